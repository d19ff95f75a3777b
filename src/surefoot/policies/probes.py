"""Knowing a user's rule again, by what it did on some observations."""

from dataclasses import dataclass

import numpy as np

from surefoot.policies.components import View
from surefoot.policies.rules import ActionError, Heuristic, Rule


@dataclass(frozen=True)
class RuleProbes:
    """What a rule did on some observations, by which it is known again."""

    view: View
    actions: np.ndarray
    random: bool

    def match(self, rule: Rule | Heuristic) -> bool:
        try:
            if not self.random:
                return bool(np.array_equal(rule.actions(self.view), self.actions))
            # A rule that draws at random should agree with its stored self about as often as it does with itself.
            again = np.array([rule.actions(self.view) for _ in range(8)])
        except ActionError:
            return False
        with_stored = (again == self.actions).mean()
        with_itself = (again[1:] == again[:-1]).mean()
        return bool(abs(with_stored - with_itself) <= 2 / np.sqrt(max(1, len(self.actions))))
