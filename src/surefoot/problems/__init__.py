"""Bundled problems. Each uses only what a user's own problem can use."""

from surefoot.problems.chain import Chain
from surefoot.problems.lost_sales import LostSales

__all__ = ["Chain", "LostSales"]

BUNDLED: dict[str, type] = {"Chain": Chain, "LostSales": LostSales}
