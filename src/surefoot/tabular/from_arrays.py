"""Reads an MDP from dense or sparse arrays."""

from typing import Any

import numpy as np
from scipy import sparse

from surefoot.errors import SurefootError
from surefoot.tabular.table import (
    Labels,
    Table,
    as_numbers,
    first_non_probability,
    normalise_rows,
    require_an_action,
    require_size,
    row_blocks,
    row_of_entry,
    with_transition_rewards,
)


def read_arrays(transitions: Any, rewards: Any) -> Table:
    """From transitions of shape (S, A, S) or (S·A, S)."""
    return _table(_pair_matrix(transitions, "transitions"), rewards)


def read_action_matrices(transitions: Any, rewards: Any) -> Table:
    """From one (S, S) matrix an action."""
    if _dimensions(rewards) == 3:
        rewards = _interleave(rewards, "rewards")
    if _dimensions(transitions) == 2:
        transitions = [transitions]
    return _table(_interleave(transitions, "transitions"), rewards)


def _dimensions(nested: Any) -> int:
    """Like `np.ndim`, also for a list of sparse matrices, and without converting anything."""
    if isinstance(nested, list | tuple) or (isinstance(nested, np.ndarray) and nested.dtype == object and nested.ndim):
        return 1 + (_dimensions(nested[0]) if len(nested) else 0)
    return int(getattr(nested, "ndim", 0))


def _pair_matrix(array: Any, what: str) -> sparse.csr_array:
    """A new matrix with one row for each state and action."""
    if isinstance(array, list | tuple) and any(sparse.issparse(item) for item in array):
        raise SurefootError(f"The {what} are a list of sparse matrices. Use MDP.from_action_matrices for those.")
    if not sparse.issparse(array):
        array = as_numbers(array, what)
    shape = array.shape
    by_state = len(shape) == 3 and shape[0] == shape[2]
    if not by_state and not (len(shape) == 2 and shape[1] > 0 and shape[0] % shape[1] == 0):
        raise SurefootError(
            f"The {what} have shape {shape}, not (states, actions, states) or (states * actions, states). "
            "For (actions, states, states), use MDP.from_action_matrices."
        )
    states = shape[-1]
    actions = shape[1] if by_state else shape[0] // shape[1]
    require_size(states, actions, array.nnz if sparse.issparse(array) else 0)
    matrix = sparse.csr_array(array.reshape(states * actions, states) if by_state else array)
    shared = sparse.issparse(array) and array.format == "csr"
    data = as_numbers(matrix.data, what)
    return _csr(data.copy() if shared else data, matrix.indices.astype(np.int32, copy=shared), matrix.indptr, states)


def _csr(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, states: int) -> sparse.csr_array:
    # The limits keep every index below 2³¹, and 32-bit indices save a quarter of the memory.
    return sparse.csr_array((data, indices, indptr.astype(np.int32)), shape=(len(indptr) - 1, states))


def _interleave(matrices: Any, what: str) -> sparse.csr_array:
    """Row s of matrix a goes to row s·A + a. Filled in place, since stacking and reordering would copy twice."""
    if _dimensions(matrices) != 3:
        raise SurefootError(f"The {what} must be one (states, states) matrix for each action.")
    parts: list[Any] = [part if sparse.issparse(part) else as_numbers(part, what) for part in matrices]
    states = parts[0].shape[0]
    actions = len(parts)
    for action, part in enumerate(parts):
        if part.shape != (states, states):
            raise SurefootError(f"The {what} of action {action} have shape {part.shape}, not {(states, states)}.")
    require_size(states, actions, sum(part.nnz for part in parts if sparse.issparse(part)))
    parts = [sparse.csr_array(part) for part in parts]
    indptr = np.concatenate([[0], np.column_stack([np.diff(part.indptr) for part in parts]).cumsum()])
    data = np.empty(indptr[-1])
    indices = np.empty(indptr[-1], dtype=np.int32)
    for action, part in enumerate(parts):
        places = np.repeat(indptr[action:-1:actions] - part.indptr[:-1], np.diff(part.indptr))
        places += np.arange(part.nnz)
        data[places] = as_numbers(part.data, what)
        indices[places] = part.indices
    return _csr(data, indices, indptr, states)


def _table(matrix: sparse.csr_array, rewards: Any) -> Table:
    """Check `matrix`, which is ours to change, and attach the rewards."""
    labels = Labels(matrix.shape[1], matrix.shape[0] // matrix.shape[1])
    require_size(labels.states, labels.actions, matrix.nnz)
    _require_successors_in_range(matrix, labels)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not sparse.issparse(rewards):
        rewards = as_numbers(rewards, "rewards")
    if rewards.shape in {(labels.states,), (labels.states, labels.actions), (matrix.shape[0],)}:
        paid = _pair_rewards(rewards, labels)
        legal = _keep_available(matrix, np.flatnonzero(paid == -np.inf), labels)
        paid[~legal] = 0.0
        table = Table(labels, matrix, paid, None, legal)
    else:
        paid = _entry_rewards(rewards, matrix, labels)
        forbidden = np.flatnonzero(paid == -np.inf)
        legal = _keep_available(matrix, np.searchsorted(matrix.indptr, forbidden, side="right") - 1, labels)
        if forbidden.size:
            paid = _entry_rewards(rewards, matrix, labels)
        table = with_transition_rewards(labels, matrix, paid, legal)
    if not np.isfinite(table.rewards).all():
        row = int(np.argmin(np.isfinite(table.rewards)))
        raise SurefootError(
            f"The reward of {labels.pair(row)} is {table.rewards.flat[row]}; rewards must be finite, "
            "or -inf for an action that the state lacks."
        )
    return table


def _keep_available(matrix: sparse.csr_array, forbidden_rows: np.ndarray, labels: Labels) -> np.ndarray:
    """Empty the forbidden rows, and check and normalise the rest. Gives (S, A) whether a row has entries left."""
    if forbidden_rows.size:
        forbidden = np.zeros(matrix.shape[0], dtype=bool)
        forbidden[forbidden_rows] = True
        matrix.data[np.repeat(forbidden, np.diff(matrix.indptr))] = 0.0
        matrix.eliminate_zeros()
    if (entry := first_non_probability(matrix.data)) is not None:
        pair = labels.pair(row_of_entry(matrix, entry))
        raise SurefootError(f"A probability of {pair} is {matrix.data[entry]}; it must lie between 0 and 1.")
    legal = (np.diff(matrix.indptr) > 0).reshape(labels.states, labels.actions)
    require_an_action(legal, labels)
    normalise_rows(matrix, legal, labels)
    return legal


def _require_successors_in_range(matrix: sparse.csr_array, labels: Labels) -> None:
    # SciPy does not check the indices of a matrix built from its three arrays.
    if matrix.nnz and not 0 <= matrix.indices.min() <= matrix.indices.max() < labels.states:
        entry = int(np.argmax((matrix.indices < 0) | (matrix.indices >= labels.states)))
        raise SurefootError(
            f"The next state {matrix.indices[entry]} of {labels.pair(row_of_entry(matrix, entry))} is out of range: "
            f"states run from 0 to {labels.states - 1}."
        )


def _pair_rewards(rewards: Any, labels: Labels) -> np.ndarray:
    dense = as_numbers(rewards.toarray(), "rewards") if sparse.issparse(rewards) else rewards
    return np.broadcast_to(dense.reshape(labels.states, -1), (labels.states, labels.actions)).copy()


def _entry_rewards(rewards: Any, matrix: sparse.csr_array, labels: Labels) -> np.ndarray:
    """The reward of each stored transition."""
    states = labels.states
    actions = labels.actions
    if rewards.shape not in {matrix.shape, (states, actions, states)}:
        raise SurefootError(
            f"The rewards have shape {rewards.shape}. With {states} states and {actions} actions they must have "
            f"shape {(states,)}, {(states, actions)}, or that of the transitions."
        )
    source = rewards.reshape(matrix.shape)
    source = sparse.csr_array(source) if sparse.issparse(source) else source
    paid = np.empty(matrix.nnz)
    for rows, entries, counts in row_blocks(matrix):
        paid[entries] = source[np.repeat(np.arange(rows.start, rows.stop), counts), matrix.indices[entries]]
    return paid
