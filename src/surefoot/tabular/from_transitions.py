"""Reads an MDP from parallel arrays, with one entry for each transition."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from surefoot.errors import SurefootError
from surefoot.tabular.table import (
    Labels,
    Names,
    Table,
    as_numbers,
    first_non_probability,
    normalise_rows,
    require_an_action,
    require_size,
    weighted_means,
    with_transition_rewards,
)


def read_transitions(
    state: Any,
    action: Any,
    next_state: Any,
    probability: Any,
    reward: Any,
    state_names: Sequence[str] | None = None,
    action_names: Sequence[str] | None = None,
) -> Table:
    state = _indices(state, "states")
    action = _indices(action, "actions")
    next_state = _indices(next_state, "next states")
    probability = as_numbers(probability, "probabilities")
    reward = as_numbers(reward, "rewards")
    shapes = [column.shape for column in (state, action, next_state, probability, reward)]
    if len(set(shapes)) != 1 or state.ndim != 1 or state.size == 0:
        raise SurefootError(f"The five arrays must be flat, not empty, and of one length; their shapes are {shapes}.")
    labels = Labels(
        int(state.max()) + 1 if state_names is None else len(state_names),
        int(action.max()) + 1 if action_names is None else len(action_names),
        _names(state_names, "state"),
        _names(action_names, "action"),
    )
    require_size(labels.states, labels.actions, state.size)
    _require_in_range(state, action, next_state, labels)
    rows = state * labels.actions + action
    # A reward of −∞, or no probability at all, marks an action that the state lacks.
    legal = np.zeros((labels.states, labels.actions), dtype=bool)
    legal.flat[rows[probability != 0]] = True
    legal.flat[rows[(probability != 0) & (reward == -np.inf)]] = False
    kept = legal.ravel()[rows] & (probability != 0)
    rows, next_state, probability, reward = (column[kept] for column in (rows, next_state, probability, reward))
    _require_valid_numbers(rows, probability, reward, labels)
    require_an_action(legal, labels)
    matrix, paid = _merge(rows * labels.states + next_state, probability, reward, labels)
    normalise_rows(matrix, legal, labels)
    return with_transition_rewards(labels, matrix, paid, legal)


def _indices(values: Any, what: str) -> np.ndarray:
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        return values.astype(np.int64, copy=False)
    numbers = as_numbers(values, what)
    whole = (np.abs(numbers) < 2**53) & (numbers == np.round(numbers))
    if not whole.all():
        raise SurefootError(f"The {what} must be indices counted from 0, but one is {numbers[~whole][0]}.")
    return numbers.astype(np.int64)


def _names(names: Sequence[str] | None, what: str) -> Names:
    if names is None:
        return None
    texts = tuple(str(name) for name in names)
    if len(set(texts)) != len(texts):
        raise SurefootError(f"Each {what} needs a name of its own, but some {what} names are repeated.")
    return texts


def _require_in_range(state: np.ndarray, action: np.ndarray, next_state: np.ndarray, labels: Labels) -> None:
    outside = (state < 0) | (state >= labels.states) | (action < 0) | (action >= labels.actions)
    if outside.any():
        entry = np.argmax(outside)
        raise SurefootError(
            f"The transition from state {state[entry]}, action {action[entry]} is out of range: "
            f"states run from 0 to {labels.states - 1} and actions from 0 to {labels.actions - 1}."
        )
    outside = (next_state < 0) | (next_state >= labels.states)
    if outside.any():
        entry = np.argmax(outside)
        raise SurefootError(
            f"The next state {next_state[entry]} of {labels.pair(state[entry] * labels.actions + action[entry])} "
            f"is out of range: the states that have an action run from 0 to {labels.states - 1}."
        )


def _require_valid_numbers(rows: np.ndarray, probability: np.ndarray, reward: np.ndarray, labels: Labels) -> None:
    if (entry := first_non_probability(probability)) is not None:
        pair = labels.pair(rows[entry])
        raise SurefootError(f"A probability of {pair} is {probability[entry]}; it must lie between 0 and 1.")
    if not np.isfinite(reward).all():
        entry = int(np.argmin(np.isfinite(reward)))
        raise SurefootError(f"A reward of {labels.pair(rows[entry])} is {reward[entry]}; rewards must be finite.")


def _merge(
    cells: np.ndarray, probability: np.ndarray, reward: np.ndarray, labels: Labels
) -> tuple[sparse.csr_array, np.ndarray]:
    """Add up the entries that share a cell of the matrix, weighting their rewards by probability."""
    order = np.argsort(cells, kind="stable")
    cells = cells[order]
    probability = probability[order]
    reward = reward[order]
    firsts = np.flatnonzero(np.diff(cells, prepend=-1))
    paid, _ = weighted_means(reward, probability, firsts)
    rows, columns = np.divmod(cells[firsts], labels.states)
    indptr = np.searchsorted(rows, np.arange(labels.states * labels.actions + 1))
    arrays = (np.add.reduceat(probability, firsts), columns.astype(np.int32), indptr.astype(np.int32))
    return sparse.csr_array(arrays, shape=(labels.states * labels.actions, labels.states)), paid
