"""A policy that repeats given actions, whatever it sees."""

import numpy as np

from surefoot.policies.components import Component, View
from surefoot.spaces.actions import action_flags


class Script(Component):
    """Takes its actions in turn, and a random one where the next is illegal or there is none."""

    is_local = True

    def __init__(self, actions: list[int]) -> None:
        self._actions = iter(actions)

    def probabilities(self, view: View) -> np.ndarray:
        planned = action_flags(np.full(len(view), next(self._actions, -1)), view.masks.shape[1]) & view.masks
        allowed = np.where(planned.any(axis=1, keepdims=True), planned, view.masks)
        return np.asarray(allowed / allowed.sum(axis=1, keepdims=True))
