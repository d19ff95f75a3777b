"""What an action loses against the teacher's, in each state of a sample. A tree is fitted to lose least.

By the performance difference lemma, a tree falls short of its teacher by the sum of these regrets over the states that
the tree itself visits. Actions are rows of codes here, whether they are listed or vectors.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from surefoot.spaces.encoding import Encoding


@dataclass(frozen=True)
class Sample:
    """Distinct states."""

    codes: np.ndarray  # (states, width)
    masks: np.ndarray  # (states, flags)
    weights: np.ndarray  # (states,) how often each is met
    taught: np.ndarray  # (states, dimensions) the teacher's actions
    usual: np.ndarray | None  # (states, dimensions) those of the user's rule, if a tree may defer to it

    def __len__(self) -> int:
        return len(self.codes)


class Regrets(Protocol):
    def of(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """(rows,) the regret of each row's action."""

    def varied(self, rows: np.ndarray, actions: np.ndarray, dimension: int, values: np.ndarray) -> np.ndarray:
        """(rows, variants) the same with each of these `values` in one dimension, up to a constant in each row."""


@dataclass(frozen=True)
class Listed:
    """A regret for every state and action."""

    actions: Encoding
    table: np.ndarray  # (states, actions)

    @classmethod
    def under_masks(cls, actions: Encoding, table: np.ndarray, masks: np.ndarray) -> "Listed":
        """An illegal action has the regret of the one that a tree takes in its place."""
        codes = actions.codes_at(np.arange(actions.count))
        distances = np.abs(codes[:, None] - codes).sum(axis=2)
        kinds, places = np.unique(masks, axis=0, return_inverse=True)
        nearest = np.array([np.where(legal, distances, np.inf).argmin(axis=1) for legal in kinds])
        return cls(actions, np.take_along_axis(table, nearest[places.ravel()], axis=1))

    def of(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.asarray(self.table[rows, self._indices(actions)])

    def varied(self, rows: np.ndarray, actions: np.ndarray, dimension: int, values: np.ndarray) -> np.ndarray:
        moves = (values - actions[:, dimension, None]).astype(np.int64) * self._strides[dimension]
        return np.asarray(self.table.take((rows * self.table.shape[1] + self._indices(actions))[:, None] + moves))

    def _indices(self, actions: np.ndarray) -> np.ndarray:
        return np.asarray((actions - self.actions.lows) @ self._strides, np.int64)

    @cached_property
    def _strides(self) -> np.ndarray:
        return np.asarray(self.actions.count // np.cumprod(self.actions.categories))


@dataclass(frozen=True)
class Quadratic:
    """The regret grows with the square of each dimension's miss. In a dimension with no order, every miss counts 1."""

    taught: np.ndarray  # (states, dimensions)
    curvatures: np.ndarray  # (states, dimensions)
    ordered: np.ndarray  # (dimensions,)

    def of(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        misses = actions - self.taught[rows]
        return np.asarray((self.curvatures[rows] * np.where(self.ordered, misses**2, misses != 0)).sum(axis=1))

    def varied(self, rows: np.ndarray, actions: np.ndarray, dimension: int, values: np.ndarray) -> np.ndarray:
        misses = values - self.taught[rows, dimension, None]
        sizes = misses**2 if self.ordered[dimension] else misses != 0
        return np.asarray(self.curvatures[rows, dimension, None] * sizes)
