"""The user's description of a model that calls its rule."""

from collections.abc import Callable
from copy import copy
from typing import Any

import gymnasium as gym

from surefoot.errors import SurefootError
from surefoot.simulators.callback.env import CallbackEnv, Habits
from surefoot.simulators.gym.declared import as_space
from surefoot.spaces.faults import brief


class CallbackSimulator:
    """A model that stays a plain function, and calls `decide` wherever it needs a decision.

    Args:
        model: `model(decide, seed)` runs one whole episode. It returns the total reward or cost, or a dict of "total"
            and measures. It calls `decide(observation, mask=None, total=None)` for each action, where `total` is the
            total so far. With `scenarios=`, the scenario is its third argument.
        observation_space, action_space: Gymnasium spaces. A count or a list of values also serves.
        costs: the total is a cost, so less is better.

    `random` and `np.random` are seeded for each episode. A policy can take the place of `decide`.
    """

    def __init__(
        self, model: Callable[..., Any], observation_space: Any, action_space: Any, *, costs: bool = False
    ) -> None:
        if not callable(model):
            raise SurefootError(f"The model must be a function, model(decide, seed); got {brief(model)}.")
        self.model = model
        self.observation_space = as_space(observation_space)
        self.action_space = as_space(action_space)
        self.costs = bool(costs)
        self._habits = Habits()

    def as_env(self) -> gym.Env:
        """A new Gymnasium env that plays the model. Its rewards are the changes of the total, negated for costs."""
        return CallbackEnv(self.model, self.observation_space, self.action_space, self.costs, self._habits)

    def env_like(self, make: Callable[[], "CallbackSimulator"]) -> gym.Env:
        """The env of another that is made as this one was, and so has the same habits."""
        made = copy(make())
        made._habits = self._habits
        return made.as_env()
