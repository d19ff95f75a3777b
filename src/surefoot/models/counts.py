"""All that has been seen of a finite problem, in memory that the size of its table bounds."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from surefoot.models.from_arrays import MOST_COUNTED_PAIRS
from surefoot.models.transitions import Transitions
from surefoot.spaces.interface import Interface

if TYPE_CHECKING:
    from scipy import sparse


def countable(interface: Interface) -> bool:
    return 0 < interface.observations.count * interface.actions.count <= MOST_COUNTED_PAIRS


@dataclass(frozen=True, eq=False)
class Counts:
    """With S states and A actions, the pair (s, a) is number s·A + a, and the successor number S is the ending."""

    keys: np.ndarray  # (outcomes,) pair·(S + 1) + successor for each outcome seen, in order
    visits: np.ndarray  # (outcomes,)
    paid: np.ndarray  # (outcomes,) the sum of the rewards
    starts: np.ndarray  # (S,) episodes begun
    offered: np.ndarray  # (S, A) how often the action was legal

    @classmethod
    def empty(cls, interface: Interface) -> "Counts":
        shape = (interface.observations.count, interface.actions.count)
        return cls(np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros(shape[0]), np.zeros(shape))

    @classmethod
    def of(cls, steps: Transitions) -> "Counts":
        return cls.empty(steps.interface).after(steps)

    def after(self, steps: Transitions) -> "Counts":
        states = steps.interface.observations.indices(steps.codes)
        keys, places = np.unique(np.append(self.keys, self.keys_of(steps)), return_inverse=True)
        offered = self.offered.copy()
        if steps.masks is None:
            offered += np.bincount(states, minlength=self.states)[:, None]
        else:
            np.add.at(offered, states, steps.masks.astype(np.float64))
        return Counts(
            keys,
            np.bincount(places, np.append(self.visits, np.ones(len(steps)))),
            np.bincount(places, np.append(self.paid, steps.rewards)),
            self.starts + np.bincount(states[steps.first], minlength=self.states),
            offered,
        )

    def keys_of(self, steps: Transitions) -> np.ndarray:
        encoding = steps.interface.observations
        pairs = encoding.indices(steps.codes) * self.offered.shape[1] + steps.actions
        successors = np.where(steps.ended, self.states, encoding.indices(steps.next_codes))
        return np.asarray(pairs * (self.states + 1) + successors)

    @property
    def states(self) -> int:
        return len(self.starts)

    @property
    def steps(self) -> int:
        return int(self.visits.sum())

    @cached_property
    def pairs(self) -> np.ndarray:
        return self.keys // (self.states + 1)

    @cached_property
    def successors(self) -> np.ndarray:
        return self.keys % (self.states + 1)

    @cached_property
    def tries(self) -> np.ndarray:
        """(S, A)"""
        return self._by_pair(self.visits)

    @cached_property
    def pairs_tried(self) -> int:
        return int(np.count_nonzero(self.tries))

    @cached_property
    def rewards(self) -> np.ndarray:
        """(S, A) mean rewards, 0 where the action was never tried."""
        return np.asarray(self._by_pair(self.paid) / np.maximum(self.tries, 1))

    @cached_property
    def availability(self) -> np.ndarray:
        """(S, A) the share of the state's visits in which the action was legal."""
        return np.asarray(self.offered / np.maximum(self.tries.sum(axis=1, keepdims=True), 1))

    @cached_property
    def transitions(self) -> "sparse.csr_array":
        """(S·A, S + 1) the share of each successor. The row of an untried pair is empty."""
        from scipy import sparse

        rows = np.append(0, np.cumsum(np.bincount(self.pairs, minlength=self.offered.size)))
        shares = self.visits / self.tries.ravel()[self.pairs]
        return sparse.csr_array((shares, self.successors, rows), shape=(self.offered.size, self.states + 1))

    @cached_property
    def met(self) -> np.ndarray:
        """The states that were acted in or arrived at."""
        return np.union1d(self.pairs // self.offered.shape[1], self.successors[self.successors < self.states])

    @property
    def idle_reward(self) -> float:
        """What a step is taken to pay in a state where nothing is known: never enough to make it attractive."""
        return min(0.0, float(self.paid.sum()) / max(self.steps, 1))

    def _by_pair(self, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(self.pairs, amounts, self.offered.size).astype(np.float64).reshape(self.offered.shape)
