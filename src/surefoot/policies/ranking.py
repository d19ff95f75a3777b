"""A look-up table that stays deterministic under any mask."""

from dataclasses import dataclass

import numpy as np

from surefoot.policies.components import Component, Neural, Table, View, greedy
from surefoot.policies.policy import Policy
from surefoot.spaces.encoding import Encoding


@dataclass(frozen=True, eq=False)
class Ranking:
    """The legal action that a state ranks highest. A 0/1 `Table` would toss a coin where its action is forbidden."""

    observations: Encoding
    ranks: np.ndarray  # (states, actions) higher is better

    program = None

    @classmethod
    def of(cls, observations: Encoding, scores: np.ndarray) -> "Ranking":
        """Of two actions with one score the first comes first, as in `greedy`."""
        places = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
        return cls(observations, (-places).astype(np.int16))

    def probabilities(self, view: View) -> np.ndarray:
        return greedy(self.ranks[self.observations.indices(view.codes)], view.masks)


def is_deterministic(policy: Policy) -> bool:
    """Whether it is one network or table that gives one action, whatever the observation and the mask."""
    component: Component = policy.components[0]
    if len(policy.components) > 1:
        return False
    if isinstance(component, Table):
        return not policy.interface.masked and bool((np.count_nonzero(component.weights, axis=1) == 1).all())
    return isinstance(component, Ranking) or (isinstance(component, Neural) and not component.soft)
