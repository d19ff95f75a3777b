"""Bundled problems. Each uses only what a user's own problem can use.

Importing this package registers them with Gymnasium, as `surefoot/LostSales-v0` and so on.
"""

from surefoot.problems.chain import Chain
from surefoot.problems.lost_sales import LostSales
from surefoot.problems.lost_sales_exact import exact_cost
from surefoot.problems.registered import register
from surefoot.problems.simulator_env import SimulatorEnv
from surefoot.problems.tetris import Tetris

__all__ = ["Chain", "LostSales", "SimulatorEnv", "Tetris", "exact_cost"]

BUNDLED: dict[str, type] = {"Chain": Chain, "LostSales": LostSales, "Tetris": Tetris}

register()
