"""Several policies as Markov chains on one set of cells, and what the chains foretell of an episode."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.objective import Objective

MOST_DENSE_CELLS = 128
_MOST_SWEEPS = 100
# An episode is followed until this share of its weight is left, or for as long as the work allows.
_NEGLIGIBLE = 2e-3
_FEWEST_STEPS = 128
_MOST_WORK = 2**28


class Chains:
    """`shares` (policies, outcomes) is the chance of each outcome from its cell. The target `cells` is the ending."""

    def __init__(self, cells: int, sources: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> None:
        from scipy import sparse

        self.shape = (len(shares), cells)
        size = len(shares) * cells
        onward = targets < cells
        offsets = cells * np.arange(len(shares))[:, None]
        rows = (offsets + sources[onward]).ravel()
        entries = shares[:, onward].ravel()
        self._dense = cells <= MOST_DENSE_CELLS
        self._matrix: Any
        if self._dense:
            places = rows * cells + np.tile(targets[onward], len(shares))
            self._matrix = np.bincount(places, entries, size * cells).reshape(*self.shape, cells)
        else:
            self._matrix = sparse.csr_array((entries, (rows, (offsets + targets[onward]).ravel())), (size, size))
        self.work = self._matrix.size + 8 * size

    def expected(self, values: np.ndarray) -> np.ndarray:
        """(policies, cells) the mean of `values` one step later."""
        if self._dense:
            return np.asarray(np.matvec(self._matrix, values))
        return np.asarray(self._matrix @ values.ravel()).reshape(self.shape)

    def advanced(self, chances: np.ndarray) -> np.ndarray:
        """(policies, cells) where these chances are one step later."""
        if self._dense:
            return np.asarray(np.vecmat(chances, self._matrix))
        return np.asarray(chances.ravel() @ self._matrix).reshape(self.shape)

    def values(self, rewards: np.ndarray, gamma: float, guess: np.ndarray) -> np.ndarray:
        """(policies, cells) discounted values. Many cells are swept from `guess`, until the values move as one."""
        if self._dense:
            return np.linalg.solve(np.eye(self.shape[1]) - gamma * self._matrix, rewards[..., None])[..., 0]
        for _ in range(_MOST_SWEEPS):
            before = guess
            guess = rewards + gamma * self.expected(before)
            if np.ptp(guess - before, axis=1).max() <= 1e-3 * np.ptp(guess, axis=1).max():
                break
        return guess


@dataclass(frozen=True)
class Forecast:
    """The first policy is the reference. Values are weighted as the objective weighs the steps that they cover."""

    weights: np.ndarray  # (steps,) of each step's reward
    visits: np.ndarray  # (steps, policies, cells) the chance of being in the cell at that step
    values: np.ndarray  # (steps + 1, cells) the reference's, from that step on
    gains: np.ndarray  # (policies, cells) over the reference, of a whole episode from the cell
    later_gains: np.ndarray  # (policies, cells) the same, of what is left after a typical step

    @classmethod
    def of(cls, chains: Chains, rewards: np.ndarray, start: np.ndarray, objective: Objective) -> "Forecast":
        """`rewards` is (policies, cells), and `start` (cells,)."""
        most = max(_FEWEST_STEPS, _MOST_WORK // chains.work)
        weights = step_weights(objective)[max(0, objective.warmup - most // 2) :]
        rest = np.cumsum(weights[::-1])[::-1] / weights.sum()
        visits = [np.broadcast_to(start, chains.shape)]
        while len(visits) < min(most, len(weights)):
            if len(visits) % 8 == 0 and _is_spent(visits[-1], rest[len(visits)], weights[-1] < weights.max()):
                break
            visits.append(chains.advanced(visits[-1]))
        alive = np.array([chances[0].sum() for chances in visits])
        weights = weights[: len(visits)] * _stretch(alive, weights)

        to_go = np.zeros(chains.shape)
        typical = np.zeros(chains.shape)
        values = np.zeros((len(visits) + 1, chains.shape[1]))
        for step in reversed(range(len(visits))):
            typical += alive[step] / alive.sum() * to_go
            to_go = weights[step] * rewards + chains.expected(to_go)
            values[step] = to_go[0]
        return cls(weights, np.array(visits), values, to_go - to_go[0], typical - typical[0])


def step_weights(objective: Objective) -> np.ndarray:
    """(steps,) what the reward of each step of an episode counts for in its return."""
    times = np.arange(objective.steps)
    if objective.kind == "average":
        return np.asarray((times >= objective.warmup) / (objective.steps - objective.warmup))
    return np.asarray(objective.gamma**times)


def planning_discount(objective: Objective) -> float:
    """A policy that does not read the time plans as if the horizon might come at any step."""
    return objective.gamma * (1 - 1 / objective.steps)


def _is_spent(chances: np.ndarray, rest: float, discounted: bool) -> bool:
    return bool(chances.sum(axis=1).max() * (rest if discounted else 1) < _NEGLIGIBLE)


def _stretch(alive: np.ndarray, weights: np.ndarray) -> float:
    """The steps that were not followed are taken to be like those that were, and to end at the same rate."""
    followed = len(alive)
    counted = alive @ weights[:followed]
    if followed == len(weights) or not alive[-1] or not counted:
        return 1.0
    survival = min(1.0, alive[-1] / alive[-2])
    return float(1 + alive[-1] * survival ** np.arange(1, len(weights) - followed + 1) @ weights[followed:] / counted)
