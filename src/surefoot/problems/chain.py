"""Thrun's chain, as a Gymnasium environment that always starts at the left."""

from typing import Any

import gymnasium as gym
from gymnasium import spaces

from surefoot.errors import SurefootError

RIGHT = 2


class Chain(gym.wrappers.TimeLimit):
    """`n` states in a row. Actions 0 and 1 go left, where a wall holds, and action 2 goes right.

    Entering the last state pays 1 and ends the episode, which is cut off after 4n steps. With no limit the uniform
    policy would need 3(2ⁿ − n − 1) steps on average.
    """

    def __init__(self, n: int = 50) -> None:
        if not isinstance(n, int) or n < 2:
            raise SurefootError(f"A chain needs a whole number of states, 2 or more; got {n!r}.")
        super().__init__(ThrunChain(n), 4 * n)
        self.arguments = {"n": n}


class ThrunChain(gym.Env):
    def __init__(self, n: int) -> None:
        self.observation_space = spaces.Discrete(n)
        self.action_space = spaces.Discrete(3)
        self.last = n - 1
        self.state = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = 0
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self.state = min(self.state + 1, self.last) if action == RIGHT else max(self.state - 1, 0)
        return self.state, float(self.state == self.last), self.state == self.last, False, {}
