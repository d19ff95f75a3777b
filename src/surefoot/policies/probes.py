"""Knowing a user's rule again, by what it did on some observations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surefoot.policies.components import Arrays, Component, View
from surefoot.policies.policy import Missing
from surefoot.policies.remembering import RememberingRule
from surefoot.policies.rules import ActionError, Heuristic, Rule
from surefoot.spaces.interface import Interface


@dataclass(frozen=True)
class RuleProbes:
    """What a rule did on some observations, by which it is known again."""

    view: View
    actions: np.ndarray
    random: bool
    firsts: np.ndarray | None = None  # (observations,) those that begin an episode, if the rule has memory

    def to_arrays(self) -> Arrays:
        arrays = {"codes": self.view.codes, "masks": self.view.masks, "actions": self.actions, "random": self.random}
        return arrays if self.firsts is None else arrays | {"firsts": self.firsts}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "RuleProbes":
        return cls(
            View(arrays["codes"], arrays["masks"]), arrays["actions"], bool(arrays["random"]), arrays.get("firsts")
        )

    def match(self, rule: Rule | Heuristic) -> bool:
        try:
            if not len(self.actions):
                return True
            if not self.random:
                return bool(rule.interface.action_space.same(self._ask(rule), self.actions).all())
            # A rule that draws at random should agree with its stored self about as often as it does with itself.
            again = np.array([self._ask(rule) for _ in range(8)])
        except ActionError:
            return False
        # Amounts never agree exactly, so they count as agreeing when they are as near as they usually are.
        near = np.median(np.abs(again[1:] - again[:-1]), axis=(0, 1)) if rule.interface.vectors else 0
        with_stored = (np.abs(again - self.actions) <= near).mean()
        with_itself = (np.abs(again[1:] - again[:-1]) <= near).mean()
        return bool(abs(with_stored - with_itself) <= 2 / np.sqrt(len(self.actions)))

    def _ask(self, rule: Rule | Heuristic) -> np.ndarray:
        if isinstance(rule, RememberingRule):
            return rule.replayed(self.view, np.ones(len(self.view), bool) if self.firsts is None else self.firsts)
        return rule.actions(self.view)


def find_rule(arrays: Arrays, interface: Interface, rules: Sequence[Rule | Heuristic]) -> Component:
    """Whichever of the user's own `rules` passes the stored probes, or `Missing`."""
    # The problem's heuristic may agree with a user's rule on every probe and differ elsewhere.
    own = (rule for rule in rules if rule.kind == Rule.kind)
    missing = Missing(f"the rule {arrays['name'].item()}", "Pass it again: load(path, baseline=...).")
    return next(filter(RuleProbes.from_arrays(arrays).match, own), missing)


def find_heuristic(arrays: Arrays, interface: Interface, rules: Sequence[Rule | Heuristic]) -> Component:
    """Whichever of `rules` passes the stored probes, or `Missing`."""
    missing = Missing(f"the {arrays['name'].item()}", "Pass that very problem again: load(path, problem=...).")
    return next(filter(RuleProbes.from_arrays(arrays).match, rules), missing)
