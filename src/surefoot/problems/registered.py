"""The bundled problems as Gymnasium environments. None of them renders, but each takes Gymnasium's `render_mode`."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from surefoot.limits import MAX_HORIZON
from surefoot.problems import dual_sourcing, lost_sales, serial_chain, tetris
from surefoot.problems.chain import Chain
from surefoot.problems.criss_cross import CrissCross
from surefoot.problems.serial_chain import SerialChain
from surefoot.problems.simulator_env import SimulatorEnv
from surefoot.problems.six_class import SixClassNetwork


class LostSalesEnv(SimulatorEnv):
    """`info` gives the period's `demand`, and how it splits into `sales` and `lost`."""

    def __init__(self, render_mode: str | None = None, **arguments: Any) -> None:
        problem = lost_sales.LostSales(**arguments)
        self.penalty = problem.penalty
        most = np.full(problem.lead_time, float(problem.max_order))
        most[0] *= MAX_HORIZON  # nothing but time limits the stock on hand
        super().__init__(problem, spaces.Box(0, most, dtype=np.float64))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before = self.state
        observation, reward, ended, cut, info = super().step(action)
        left_over = self.state[0] - (before[1] if len(before) > 1 else np.asarray(action).item())
        sales = round(before[0] - left_over)
        lost = round((-reward - left_over) / self.penalty)
        return observation, reward, ended, cut, {**info, "demand": sales + lost, "sales": sales, "lost": lost}


class DualSourcingEnv(SimulatorEnv):
    def __init__(self, render_mode: str | None = None, **arguments: Any) -> None:
        problem = dual_sourcing.DualSourcing(**arguments)
        least = np.zeros(problem.lead_time)
        most = np.full(problem.lead_time, float(dual_sourcing.MAX_REGULAR))
        # Nothing but time limits the stock or the backlog.
        least[0] = -dual_sourcing.MAX_DEMAND * MAX_HORIZON
        most[0] = (dual_sourcing.MAX_REGULAR + dual_sourcing.MAX_EXPEDITED) * MAX_HORIZON
        super().__init__(problem, spaces.Box(least, most, dtype=np.float64))


class MaskedEnv(SimulatorEnv):
    def action_masks(self) -> np.ndarray:
        """The legal actions, as MaskablePPO asks for them."""
        return self._legal.copy()


class NetworkEnv(MaskedEnv):
    """A queueing network brings its own time limit, since its warm-up depends on its arguments."""

    def __init__(self, network: CrissCross | SixClassNetwork) -> None:
        self.time_limit = network.objective.steps
        self.steps = 0
        super().__init__(network, spaces.Box(0, MAX_HORIZON, (network.state_size,), np.float64))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.steps = 0
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, ended, _, info = super().step(action)
        self.steps += 1
        return observation, reward, ended, self.steps >= self.time_limit, info


class TetrisEnv(MaskedEnv):
    def __init__(self, render_mode: str | None = None, **arguments: Any) -> None:
        game = tetris.Tetris(**arguments)
        width = game.width
        height = game.height
        cells = width * height
        deepest_well = height * (height + 1) // 2
        most = [height, 16, cells + height, cells + width, cells, width * deepest_well, cells, height, 5]
        highs = np.tile(np.array(most, np.float64), (game.interface.actions.count, 1))
        super().__init__(game, spaces.Box(0, highs, dtype=np.float64))


def chain_env(render_mode: str | None = None, **arguments: Any) -> Chain:
    """The chain brings its own time limit, which depends on its length."""
    return Chain(**arguments)


def criss_cross_env(render_mode: str | None = None, **arguments: Any) -> NetworkEnv:
    return NetworkEnv(CrissCross(**arguments))


def many_items_env(render_mode: str | None = None, **arguments: Any) -> SimulatorEnv:
    items = lost_sales.ManyItems(**arguments)
    most = float(items.max_order) * MAX_HORIZON
    return SimulatorEnv(items, spaces.Box(0, most, (items.state_size,), np.float64))


def serial_chain_env(render_mode: str | None = None, **arguments: Any) -> SimulatorEnv:
    return SimulatorEnv(SerialChain(**arguments))


def six_class_env(render_mode: str | None = None, **arguments: Any) -> NetworkEnv:
    return NetworkEnv(SixClassNetwork(**arguments))


def register() -> None:
    for name, entry, limit in (
        ("Chain", "chain_env", None),
        ("CrissCross", "criss_cross_env", None),
        ("DualSourcing", "DualSourcingEnv", dual_sourcing.OBJECTIVE.steps),
        ("LostSales", "LostSalesEnv", lost_sales.OBJECTIVE.steps),
        ("ManyItems", "many_items_env", lost_sales.OBJECTIVE.steps),
        ("SerialChain", "serial_chain_env", serial_chain.OBJECTIVE.steps),
        ("SixClassNetwork", "six_class_env", None),
        ("Tetris", "TetrisEnv", tetris.HORIZON),
    ):
        if f"surefoot/{name}-v0" not in gym.registry:
            gym.register(f"surefoot/{name}-v0", f"{__name__}:{entry}", max_episode_steps=limit)
