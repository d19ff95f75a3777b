"""Joint limits on the actions of a Gymnasium env."""

from copy import deepcopy
from typing import Any

import gymnasium as gym

from surefoot.errors import SimulatorError
from surefoot.simulators.gym.declared import as_space
from surefoot.spaces.interface import Interface
from surefoot.spaces.projection import Projection, projected


class Projected(gym.Wrapper):
    """An env that is given `project(observation, action)` in place of each action.

    A policy that was learned in it asks for the same function whenever it is called.
    """

    def __init__(self, env: gym.Env, project: Projection) -> None:
        super().__init__(env)
        self._project = project
        self._checker = _Checker(as_space(env.action_space))
        self._observation: Any = None

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._observation = deepcopy(observation)  # a rule may write to the one that it is given
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        try:
            action = projected(self._checker.space, self._project, self._observation, action)
        except ValueError as error:
            raise SimulatorError(f"The projection {error}.") from error.__cause__
        outcome = self.env.step(action)
        self._observation = deepcopy(outcome[0])
        return outcome


class _Checker:
    """The space fills caches as it is used, which the search for an env's memory must not take for the env's."""

    sealed_for_surefoot = True

    def __init__(self, action_space: gym.Space) -> None:
        self.space = Interface.of_simulator(gym.spaces.Discrete(1), action_space).action_space
