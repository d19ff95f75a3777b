"""Bundled problems. Each uses only what a user's own problem can use."""

from surefoot.problems.chain import Chain
from surefoot.problems.lost_sales import LostSales
from surefoot.problems.lost_sales_exact import exact_cost
from surefoot.problems.tetris import Tetris

__all__ = ["Chain", "LostSales", "Tetris", "exact_cost"]

BUNDLED: dict[str, type] = {"Chain": Chain, "LostSales": LostSales, "Tetris": Tetris}
