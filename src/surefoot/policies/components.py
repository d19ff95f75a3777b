"""The components that Surefoot itself makes. Each runs in native code, from its program."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from surefoot.native.matmul import padded
from surefoot.networks.losses import softmax
from surefoot.networks.network import Network
from surefoot.policies import kernels
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.interface import Interface


@dataclass(frozen=True)
class View:
    """A batch of states as a policy sees them."""

    codes: np.ndarray  # (batch, width)
    masks: np.ndarray  # (batch, actions)
    observations: Sequence[Any] | None = None  # the env's own objects, where they are at hand

    @classmethod
    def empty(cls, interface: Interface) -> "View":
        return cls(np.zeros((0, interface.width)), np.zeros((0, interface.actions.count), bool))

    def __len__(self) -> int:
        return len(self.codes)

    def rows(self, rows: np.ndarray) -> "View":
        observations = None if self.observations is None else [self.observations[row] for row in rows]
        return View(self.codes[rows], self.masks[rows], observations)


class Component(Protocol):
    @property
    def program(self) -> np.ndarray | None:
        """What native code runs, or None if only Python can run this component."""

    def probabilities(self, view: View) -> np.ndarray:
        """(batch, actions), zero for illegal actions."""


def action_flags(actions: np.ndarray, count: int) -> np.ndarray:
    """(batch, count) with only each row's action set."""
    return np.asarray(actions[:, None] == np.arange(count))


def one_hot(actions: np.ndarray, count: int) -> np.ndarray:
    return action_flags(actions, count).astype(np.float64)


def greedy(scores: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Probability 1 on the first legal action with the highest score."""
    lowest = np.finfo(np.float64).min
    return one_hot(
        np.where(masks, np.maximum(scores.astype(np.float64), lowest), -np.inf).argmax(axis=1), masks.shape[1]
    )


def _program(*parts: Any) -> np.ndarray:
    return np.concatenate([np.ravel(part) for part in parts], dtype=np.float32, casting="unsafe")


@dataclass(frozen=True)
class Uniform:
    """Every legal action alike."""

    program = _program(kernels.UNIFORM)

    def probabilities(self, view: View) -> np.ndarray:
        return np.asarray(view.masks / view.masks.sum(axis=1, keepdims=True))


class Table:
    """A weight for each (state, action) of a finite problem. Where no legal action has any, all are alike."""

    def __init__(self, observations: Encoding, weights: np.ndarray) -> None:
        self.observations = observations
        self.weights = np.array(weights, np.float32, order="C").reshape(observations.count, -1)
        self.program: np.ndarray | None = None
        # A program is float32, so a space that starts at a number with more digits is looked up in Python.
        if np.array_equal(observations.lows.astype(np.float32), observations.lows):
            header = (kernels.TABLE, observations.size, observations.lows, observations.categories)
            self.program = _program(*header, self.weights)
            self.weights = self.program[-self.weights.size :].reshape(self.weights.shape)

    def probabilities(self, view: View) -> np.ndarray:
        weights = self.weights[self.observations.indices(view.codes)].astype(np.float64) * view.masks
        weights = np.where(weights.any(axis=1, keepdims=True), weights, view.masks)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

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
class Neural:
    """The action that a network scores highest, or if `soft` a draw from the softmax of its scores."""

    network: Network
    soft: bool = False

    @cached_property
    def program(self) -> np.ndarray:
        net = self.network
        header = (kernels.NETWORK, len(net.centre), int(net.repeats), self.soft, len(net.sizes) - 1)
        return _program(header, padded(net.sizes.max()), net.packed())

    def probabilities(self, view: View) -> np.ndarray:
        scores = self.network.outputs(view.codes).astype(np.float64)
        return softmax(scores, view.masks) if self.soft else greedy(scores, view.masks)
