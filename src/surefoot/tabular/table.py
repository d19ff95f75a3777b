"""The one sparse form that every reader of an MDP produces, and the checks on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from surefoot.errors import SurefootError
from surefoot.limits import MAX_ACTIONS, MAX_TABLE_PAIRS, MAX_TABLE_TRANSITIONS, require_at_most

# Wide enough for float32 input and for thirds typed to six places.
SUM_TOLERANCE = 2e-6
_ROWS_PER_BLOCK = 1 << 17

Names = tuple[str, ...] | None


@dataclass(frozen=True)
class Labels:
    """How many states and actions there are, and what the user calls them."""

    states: int
    actions: int
    state_names: Names = None
    action_names: Names = None
    added_ending: bool = False  # the last state is not the user's: the rows marked as endings lead to it

    @property
    def own_states(self) -> int:
        return self.states - self.added_ending

    def state(self, index: int) -> str:
        return f"state {self.state_names[index]!r}" if self.state_names else f"state {index}"

    def pair(self, row: int) -> str:
        """The state and action of row `state * actions + action`, for a message."""
        state, action = divmod(int(row), self.actions)
        return f"{self.state(state)}, action {repr(self.action_names[action]) if self.action_names else action}"


@dataclass(frozen=True)
class Table:
    """Checked transitions and rewards. `MDP` documents the fields."""

    labels: Labels
    transitions: sparse.csr_array
    rewards: np.ndarray
    transition_rewards: np.ndarray | None
    legal: np.ndarray
    unused_columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def as_numbers(values: Any, what: str) -> np.ndarray:
    """`values` as a float64 array, without a copy where it already is one."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise SurefootError(f"The {what} must be a rectangular array of real numbers: {error}") from None


def require_size(states: int, actions: int, transitions: int = 0) -> None:
    if states < 1 or actions < 1:
        raise SurefootError(f"An MDP needs a state and an action; this one has {states} states and {actions} actions.")
    advice = "Give the problem to `improve` as a simulator instead of a table."
    require_at_most(actions, MAX_ACTIONS, "actions", "Merge actions that do nearly the same.")
    require_at_most(states * actions, MAX_TABLE_PAIRS, "pairs of a state and an action", advice)
    require_at_most(transitions, MAX_TABLE_TRANSITIONS, "transitions", advice)


def first_non_probability(values: np.ndarray) -> int | None:
    """The position of the first value that is negative or not finite, if there is one."""
    if values.size == 0 or (values.min() >= 0 and np.isfinite(values.max())):
        return None
    return int(np.argmin((values >= 0) & np.isfinite(values)))


def row_of_entry(matrix: sparse.csr_array, entry: int) -> int:
    return int(np.searchsorted(matrix.indptr, entry, side="right")) - 1


def row_blocks(matrix: sparse.csr_array) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """(rows, their stored entries, entries per row) in blocks, so that temporaries stay small."""
    for first in range(0, matrix.shape[0], _ROWS_PER_BLOCK):
        bounds = matrix.indptr[first : first + _ROWS_PER_BLOCK + 1]
        yield slice(first, first + len(bounds) - 1), slice(bounds[0], bounds[-1]), np.diff(bounds)


def require_an_action(legal: np.ndarray, labels: Labels) -> None:
    idle = np.flatnonzero(~legal.any(axis=1))
    if idle.size:
        raise SurefootError(
            f"There is no action in {labels.state(idle[0])}: none is listed, or the probabilities of each sum to 0, or "
            "its reward is -inf. To make it an ending, give it an action that stays there with probability 1 and "
            "reward 0."
        )


def normalise_rows(matrix: sparse.csr_array, legal: np.ndarray, labels: Labels) -> None:
    """Check that each legal row sums to 1, then remove in place what rounding left over."""
    sums = np.where(legal.ravel(), matrix @ np.ones(labels.states), 1.0)
    errors = np.abs(sums - 1)
    if errors.max() > SUM_TOLERANCE:
        row = int(np.argmax(errors > SUM_TOLERANCE))
        raise SurefootError(f"The probabilities of {labels.pair(row)} sum to {sums[row]:.9g}, not 1.")
    if errors.max() > 1e-15:
        for rows, entries, counts in row_blocks(matrix):
            matrix.data[entries] /= np.repeat(sums[rows], counts)


def with_transition_rewards(labels: Labels, matrix: sparse.csr_array, paid: np.ndarray, legal: np.ndarray) -> Table:
    """The table whose stored transitions pay `paid`. They are kept only if they depend on the next state."""
    filled = legal.ravel()
    firsts = matrix.indptr[:-1][filled]
    expected = np.zeros(legal.size)
    expected[filled], varies = weighted_means(paid, matrix.data, firsts)
    return Table(labels, matrix, expected.reshape(legal.shape), paid if varies else None, legal)


def weighted_means(values: np.ndarray, weights: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, bool]:
    """The mean of each run that begins at `firsts`, exact for a constant run, and whether any run varies."""
    low = np.minimum.reduceat(values, firsts)
    high = np.maximum.reduceat(values, firsts)
    if np.array_equal(low, high):
        return low, False
    means = np.add.reduceat(values * weights, firsts) / np.add.reduceat(weights, firsts)
    return np.clip(means, low, high), True
