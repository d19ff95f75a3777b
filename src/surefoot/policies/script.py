"""A policy that repeats given actions, whatever it sees."""

from typing import Any

import numpy as np

from surefoot.policies.components import Component, View
from surefoot.policies.policy import Policy
from surefoot.policies.remembering import RememberingRule
from surefoot.spaces.actions import ActionSpace, action_flags
from surefoot.spaces.vectors import Vectors


class Script(Component):
    """Takes its actions in turn, and a random one where the next is illegal. After the last, `then` takes over."""

    is_local = True

    def __init__(self, actions: list[Any], then: Policy | None = None) -> None:
        self._actions = iter(actions)
        self._then = then

    @property
    def remembering(self) -> tuple[RememberingRule, ...]:
        """They see the scripted steps too, and so can take over."""
        return () if self._then is None else self._then.remembering

    def act(self, space: ActionSpace, memory: np.ndarray | None, view: View, draws: np.ndarray) -> np.ndarray:
        if not isinstance(space, Vectors):
            return space.sample(self.probabilities(view), draws)
        action = next(self._actions, None)
        if action is None and self._then is not None:
            return self._then.choose(view, (draws * 2**26) % 1, draws)  # a draw's last digits serve as the pick
        random = space.random(view.masks, draws)
        if action is None:
            return random
        planned = np.tile(action, (len(view), 1))
        return np.where(space.allows(planned, view.masks), planned, random)

    def probabilities(self, view: View) -> np.ndarray:
        action = next(self._actions, -1)
        if action < 0 and self._then is not None:
            return self._then.distribution(view)
        planned = action_flags(np.full(len(view), action), view.masks.shape[1]) & view.masks
        allowed = np.where(planned.any(axis=1, keepdims=True), planned, view.masks)
        return np.asarray(allowed / allowed.sum(axis=1, keepdims=True))
