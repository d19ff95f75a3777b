"""The bundled problems as Gymnasium environments. None of them renders, but each takes Gymnasium's `render_mode`."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from surefoot.limits import MAX_HORIZON
from surefoot.problems import lost_sales, tetris
from surefoot.problems.chain import Chain
from surefoot.problems.simulator_env import SimulatorEnv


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


class TetrisEnv(SimulatorEnv):
    def __init__(self, render_mode: str | None = None, **arguments: Any) -> None:
        game = tetris.Tetris(**arguments)
        width = game.width
        height = game.height
        cells = width * height
        deepest_well = height * (height + 1) // 2
        most = [height, 16, cells + height, cells + width, cells, width * deepest_well, cells, height, 5]
        highs = np.tile(np.array(most, np.float64), (game.interface.actions.count, 1))
        super().__init__(game, spaces.Box(0, highs, dtype=np.float64))

    def action_masks(self) -> np.ndarray:
        """The legal moves, as MaskablePPO asks for them."""
        return self._legal.copy()


def chain_env(render_mode: str | None = None, **arguments: Any) -> Chain:
    """The chain brings its own time limit, which depends on its length."""
    return Chain(**arguments)


def register() -> None:
    for name, entry, limit in (
        ("Chain", "chain_env", None),
        ("LostSales", "LostSalesEnv", lost_sales.OBJECTIVE.steps),
        ("Tetris", "TetrisEnv", tetris.HORIZON),
    ):
        if f"surefoot/{name}-v0" not in gym.registry:
            gym.register(f"surefoot/{name}-v0", f"{__name__}:{entry}", max_episode_steps=limit)
