"""A policy that repeats given actions, whatever it sees."""

import numpy as np

from surefoot.policies.components import Component, View
from surefoot.policies.policy import Policy
from surefoot.spaces.actions import action_flags


class Script(Component):
    """Takes its actions in turn, and a random one where the next is illegal. After the last, `then` takes over."""

    is_local = True

    def __init__(self, actions: list[int], then: Policy | None = None) -> None:
        self._actions = iter(actions)
        self._then = then

    def probabilities(self, view: View) -> np.ndarray:
        action = next(self._actions, -1)
        if action < 0 and self._then is not None:
            return self._then.distribution(view)
        planned = action_flags(np.full(len(view), action), view.masks.shape[1]) & view.masks
        allowed = np.where(planned.any(axis=1, keepdims=True), planned, view.masks)
        return np.asarray(allowed / allowed.sum(axis=1, keepdims=True))
