"""The components that look their actions up: one table of weights, one of ranks, and the uniform choice."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.policies import kernels
from surefoot.policies.components import Arrays, Component, View
from surefoot.spaces.actions import ActionSpace, greedy
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.interface import Interface
from surefoot.spaces.vectors import Vectors


@dataclass(frozen=True)
class Uniform(Component):
    """Every legal action alike."""

    kind = "uniform"
    is_plain = True
    program = kernels.as_program(kernels.UNIFORM)

    def probabilities(self, view: View) -> np.ndarray:
        return np.asarray(view.masks / view.masks.sum(axis=1, keepdims=True))

    def act(self, space: ActionSpace, memory: np.ndarray | None, view: View, draws: np.ndarray) -> np.ndarray:
        if isinstance(space, Vectors):
            return space.random(view.masks, draws)
        return kernels.choose(self.program, view.codes, view.masks, draws)

    def to_arrays(self) -> Arrays:
        return {}

    @classmethod
    def from_arrays(cls, arrays: Arrays, interface: Interface) -> "Uniform":
        return cls()


class Table(Component):
    """A weight for each (state, action) of a finite problem. Where no legal action has any, all are alike."""

    kind = "table"
    is_plain = True
    program: np.ndarray | None = None

    def __init__(self, observations: Encoding, weights: np.ndarray) -> None:
        self.observations = observations
        self.weights = np.array(weights, np.float32, order="C").reshape(observations.count, -1)
        # A program is float32, so a space that starts at a number with more digits is looked up in Python.
        if np.array_equal(observations.lows.astype(np.float32), observations.lows):
            header = (kernels.TABLE, observations.size, observations.lows, observations.categories)
            self.program = kernels.as_program(*header, self.weights)
            self.weights = self.program[-self.weights.size :].reshape(self.weights.shape)

    def probabilities(self, view: View) -> np.ndarray:
        weights = self.weights[self.observations.indices(view.codes)].astype(np.float64) * view.masks
        weights = np.where(weights.any(axis=1, keepdims=True), weights, view.masks)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def is_deterministic(self, interface: Interface) -> bool:
        return not interface.masked and bool((np.count_nonzero(self.weights, axis=1) == 1).all())

    def to_arrays(self) -> Arrays:
        return {"weights": self.weights}

    @classmethod
    def from_arrays(cls, arrays: Arrays, interface: Interface) -> "Table":
        return cls(interface.observations, _by_state(arrays["weights"], interface))

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Table) and np.array_equal(self.weights, other.weights))

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(self.weights.tobytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.observations, self.weights)


@dataclass(frozen=True, eq=False)
class Ranking(Component):
    """The legal action that a state ranks highest. A 0/1 `Table` would toss a coin where its action is forbidden."""

    observations: Encoding
    ranks: np.ndarray  # (states, actions) higher is better

    kind = "ranking"
    is_plain = True

    @classmethod
    def of(cls, observations: Encoding, scores: np.ndarray) -> "Ranking":
        """Of two actions with one score the first comes first, as in `greedy`."""
        places = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
        return cls(observations, (-places).astype(np.int16))

    def probabilities(self, view: View) -> np.ndarray:
        return greedy(self.ranks[self.observations.indices(view.codes)], view.masks)

    def is_deterministic(self, interface: Interface) -> bool:
        return True

    def to_arrays(self) -> Arrays:
        return {"ranks": self.ranks}

    @classmethod
    def from_arrays(cls, arrays: Arrays, interface: Interface) -> "Ranking":
        return cls(interface.observations, _by_state(arrays["ranks"], interface).astype(np.int16, casting="safe"))

    def fingerprint(self) -> int:
        return zlib.crc32(self.ranks.tobytes())


def _by_state(stored: np.ndarray, interface: Interface) -> np.ndarray:
    """(states, actions). Raises ValueError for an array of another size."""
    if interface.vectors:
        raise ValueError("a table for actions that are not listed")
    return stored.reshape(interface.observations.count, interface.actions.count)
