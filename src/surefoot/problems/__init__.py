"""Bundled problems. Each uses only what a user's own problem can use.

Importing this package registers them with Gymnasium, as `surefoot/LostSales-v0` and so on.
"""

from surefoot.problems.chain import Chain
from surefoot.problems.criss_cross import CrissCross
from surefoot.problems.dual_sourcing import DualSourcing
from surefoot.problems.lost_sales import LostSales, ManyItems
from surefoot.problems.lost_sales_exact import exact_cost
from surefoot.problems.registered import register
from surefoot.problems.serial_chain import SerialChain
from surefoot.problems.simulator_env import SimulatorEnv
from surefoot.problems.six_class import SixClassNetwork
from surefoot.problems.tetris import Tetris

__all__ = [
    "Chain",
    "CrissCross",
    "DualSourcing",
    "LostSales",
    "ManyItems",
    "SerialChain",
    "SimulatorEnv",
    "SixClassNetwork",
    "Tetris",
    "exact_cost",
]

BUNDLED: dict[str, type] = {
    problem.__name__: problem
    for problem in (Chain, CrissCross, DualSourcing, LostSales, ManyItems, SerialChain, SixClassNetwork, Tetris)
}

register()
