"""A new env for each episode, where native code keeps something of the last one.

A physics engine that is reused may order its bodies by what came before, so one seed no longer gives one episode.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from surefoot.simulators.gym.adapter import attach, close
from surefoot.simulators.gym.factory import Wrapping


class Renewing(gym.Wrapper):
    """Each reset is the first of a new env from `make`."""

    def __init__(self, make: Callable[[], Any], wrapping: Wrapping) -> None:
        self._make = make
        self._wrapping = wrapping
        self._is_used = False
        super().__init__(self._new())

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if self._is_used:
            close(self.env)
            self.env = self._new()
        self._is_used = True
        return self.env.reset(seed=seed, options=options) if options else self.env.reset(seed=seed)

    def _new(self) -> gym.Env:
        return self._wrapping(*attach(self._make()))
