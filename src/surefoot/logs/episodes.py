"""Logged steps as whole episodes with returns, and what a policy would have done in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefoot.logs.chains import step_weights
from surefoot.models.transitions import Transitions
from surefoot.objective import Objective
from surefoot.policies.components import View
from surefoot.policies.policy import Policy

_MOST_NUMBERS = 2**21


@dataclass(frozen=True)
class LoggedEpisodes:
    steps: Transitions  # only those within the horizon
    objective: Objective

    @classmethod
    def of(cls, logs: Transitions, objective: Objective) -> "LoggedEpisodes":
        return cls(logs[step_numbers(logs.first) < objective.steps], objective)

    def __len__(self) -> int:
        return len(self.firsts)

    @cached_property
    def firsts(self) -> np.ndarray:
        return np.flatnonzero(self.steps.first)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.firsts, append=len(self.steps))

    @cached_property
    def lasts(self) -> np.ndarray:
        return np.asarray(self.firsts + self.lengths - 1)

    @cached_property
    def times(self) -> np.ndarray:
        return step_numbers(self.steps.first)

    @cached_property
    def earned(self) -> np.ndarray:
        """(steps,) what each step adds to its episode's return."""
        return np.asarray(step_weights(self.objective)[self.times] * self.steps.rewards)

    @cached_property
    def weight_left(self) -> np.ndarray:
        """(steps,) the weight of all the steps that may still follow."""
        weights = step_weights(self.objective)
        return np.asarray(np.maximum(weights.sum() - np.cumsum(weights), 0)[self.times])

    @cached_property
    def returns(self) -> np.ndarray:
        return np.add.reduceat(self.earned, self.firsts)

    @cached_property
    def by_step(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each step in turn, the episodes that last so long, and their rows."""
        going = (np.flatnonzero(self.lengths > time) for time in range(self.lengths.max()))
        return [(episodes, self.firsts[episodes] + time) for time, episodes in enumerate(going)]

    @property
    def cut_short(self) -> int:
        """How many stop before both their ending and the horizon."""
        return int(np.count_nonzero(~self.steps.ended[self.lasts] & (self.lengths < self.objective.steps)))

    def running(self, amounts: np.ndarray) -> np.ndarray:
        """(steps,) each episode's sum of the `amounts` so far."""
        # Each episode takes back the sum of the one before, or rounding would grow with the whole log.
        amounts = amounts.copy()
        amounts[self.firsts[1:]] -= np.add.reduceat(amounts, self.firsts)[:-1]
        return np.cumsum(amounts)

    def split(self, share: float, generator: np.random.Generator) -> tuple["LoggedEpisodes", "LoggedEpisodes"]:
        """That share of the episodes, drawn at random, and the others."""
        drawn = np.repeat(generator.permutation(len(self)) < share * len(self), self.lengths)
        return LoggedEpisodes(self.steps[drawn], self.objective), LoggedEpisodes(self.steps[~drawn], self.objective)


def step_numbers(first: np.ndarray) -> np.ndarray:
    """(steps,) each step's place in its episode, from 0."""
    rows = np.arange(len(first))
    return np.asarray(rows - np.maximum.accumulate(np.where(first, rows, 0)))


def in_blocks(steps: Transitions, width: int) -> Iterator[Transitions]:
    """The steps in order, in blocks small enough to hold `width` numbers for each."""
    size = max(1, _MOST_NUMBERS // width)
    return (steps[first : first + size] for first in range(0, len(steps), size))


def distribution(policy: Policy, steps: Transitions) -> np.ndarray:
    """(steps, actions) the policy's chances. A log does not tell what was legal, so every action is."""
    return policy.distribution(View(steps.codes, steps.interface.action_space.all_legal(len(steps))))


def of_logged(table: np.ndarray, steps: Transitions) -> np.ndarray:
    """(..., steps) the entries of `table` (..., steps, actions) for the actions that were logged."""
    return np.asarray(table[..., np.arange(len(steps)), steps.actions])
