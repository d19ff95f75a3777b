"""A critic that closes short branches, for problems that settle slowly.

It is fitted to pairs of branches on the same noise (differential training: Bertsekas, 1997), so the luck that both
share never enters. Only differences of its values mean anything. It is linear in random features, and least-squares
temporal differences (Bradtke and Barto, 1996) solve for its weights at once, however slowly the problem settles.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from surefoot.estimation.branches import Leg
from surefoot.networks.network import is_varying, spread
from surefoot.rollouts.runner import Runner

# Features with a kink.
FEATURES = 128
# Observations of more numbers get no critic, since its equations grow with their square.
MOST_INPUTS = 256
# λ of the temporal differences, for each leg.
TRACE_DECAY = 0.8
# The ridge penalty on the kinked features, relative to their size. The plain products get far less.
RIDGE = 1e-3
# Rows whose features are computed together, so that these stay in the cache.
_BLOCK = 512


@dataclass(frozen=True)
class PairCritic:
    """A feature is the product of two linear functions of the inputs, a gate and a slope.

    Most gates are cut off below zero. Values are thus piecewise quadratic, as those of queues and stocks roughly are.
    """

    gates: np.ndarray  # (inputs, features)
    slopes: np.ndarray  # (inputs, features)
    kinked: int  # the features after this many are plain products
    matrix: np.ndarray  # (features, features) the equations are matrix @ weights = vector
    vector: np.ndarray  # (features,)
    squares: np.ndarray  # (features,) the size of each in those equations
    weights: np.ndarray  # (features,)

    @classmethod
    def new(
        cls, runner: Runner, states: np.ndarray, time_left: np.ndarray, generator: np.random.Generator
    ) -> "PairCritic":
        """One that values everything at zero, with its features' kinks among these states."""
        inputs = _inputs(runner, states, time_left)
        centre, deviation = spread(inputs)
        scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=is_varying(centre, deviation))
        # Each column is a linear function that standardises one input.
        standard = np.diag(scale)[:, scale > 0]
        standard[-1] = -centre @ standard
        kinked = _kinked_features(standard, inputs, generator)
        gates, slopes = (np.hstack(parts) for parts in zip(kinked, _plain_features(standard), strict=True))
        count = gates.shape[1]
        return cls(gates, slopes, kinked[0].shape[1], np.zeros((count, count)), *np.zeros((3, count)))

    def fitted(self, runner: Runner, legs: Iterable[Leg], memory: float) -> "PairCritic":
        """With these legs of the same pairs added to its equations, of which the earlier count `memory` as much."""
        matrix = memory * self.matrix
        vector = memory * self.vector
        squares = memory * self.squares
        gamma = runner.objective.gamma
        traces = None
        for (before, here), (after, there) in pairwise((leg, self._differences(runner, leg)) for leg in legs):
            if not len(before.open):
                break
            traces = here if traces is None else here + traces
            going = np.searchsorted(before.open, after.open)
            discount = gamma ** (after.stop - before.stop)
            change = here.copy()
            change[going] -= discount * there
            matrix = matrix + traces.T @ change
            vector = vector + traces.T @ ((after.gains - before.gains)[before.open] / gamma**before.stop)
            squares = squares + np.einsum("pf,pf->f", here, here)
            traces = TRACE_DECAY * discount * traces[going]
        ridge = np.where(np.arange(len(squares)) < self.kinked, RIDGE, RIDGE / 1000) * squares + 1e-30
        weights = np.linalg.solve(matrix + np.diag(ridge), vector)
        return replace(self, matrix=matrix, vector=vector, squares=squares, weights=weights)

    def closed(self, runner: Runner, leg: Leg) -> np.ndarray:
        """(pairs,) the leg's gains, with the value of what is still to come."""
        gains = leg.gains.copy()
        gains[leg.open] += runner.objective.gamma**leg.stop * (self._differences(runner, leg) @ self.weights)
        return gains

    def _differences(self, runner: Runner, leg: Leg) -> np.ndarray:
        """(open pairs, features) those of each branch, less those of its partner."""
        differences = np.zeros((len(leg.open), len(self.weights)))
        if not len(leg.open):
            return differences
        assert leg.states is not None and leg.time_left is not None
        for sign, states, time_left in zip((1, -1), leg.states, leg.time_left, strict=True):
            going = time_left > 0
            inputs = np.zeros((len(states), len(self.gates)))
            if going.any():
                inputs[going] = _inputs(runner, states[going], time_left[going])
            for first in range(0, len(inputs), _BLOCK):
                block = inputs[first : first + _BLOCK]
                features = block @ self.gates
                np.maximum(features[:, : self.kinked], 0, out=features[:, : self.kinked])
                features *= (sign * block) @ self.slopes
                differences[first : first + _BLOCK] += features
        return differences


def _kinked_features(
    standard: np.ndarray, inputs: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Gates and slopes. Most gates read one input or two, since a bound on a single queue or stock bends the values."""
    width = standard.shape[1]
    count = FEATURES if width else 0
    reads = generator.random((width, count)) < np.resize([0.0, 0.0, 1.0, 3.0], count) / max(1, width)
    reads[np.resize(generator.permutation(width), count), np.arange(count)] = True
    gates = standard @ (generator.normal(size=reads.shape) * reads)
    gates[-1] -= (inputs[generator.integers(len(inputs), size=count)] * gates.T).sum(axis=1)
    slopes = standard @ generator.normal(size=reads.shape)
    slopes[-1] += generator.normal(size=count)
    return gates, slopes


def _plain_features(standard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gates and slopes for 1, each input, each square, and if they are few the other products."""
    terms = np.column_stack([np.eye(len(standard))[-1], standard])
    first, second = np.triu_indices(terms.shape[1])
    kept = (first == 0) | (first == second) | (len(first) <= FEATURES)
    return terms[:, first[kept]], terms[:, second[kept]]


def _inputs(runner: Runner, states: np.ndarray, time_left: np.ndarray) -> np.ndarray:
    """(states, inputs) the observation, the time left if the return is a total, and 1."""
    clock = time_left * (runner.objective.kind == "total")
    return np.column_stack([runner.simulator.view(states).codes, clock, np.ones(len(states))])
