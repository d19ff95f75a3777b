"""Compiled passes over a CSR matrix, given as its three arrays. Row s·A + a is empty if the action is not legal."""

import numpy as np

from surefoot.native.jit import cached_njit


@cached_njit(inline="always")
def _expectation(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, row: int, values: np.ndarray) -> float:
    total = 0.0
    # Unsigned indices spare Numba a check for negative ones on every entry.
    for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
        total += data[entry] * values[np.uint32(indices[entry])]
    return total


@cached_njit(nogil=True)
def backup(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rewards: np.ndarray,
    gamma: float,
    values: np.ndarray,
    held: np.ndarray,
    leads: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """One Bellman backup: the new values, and the first action that reaches each. `rewards` is (S, A).

    `leads` bounds from below how far each state's `held` action is ahead of the others. Where it is positive they are
    not computed; elsewhere it is replaced by the lead of the new action.
    """
    states, actions = rewards.shape
    updated = np.empty(states)
    policy = np.empty(states, dtype=np.int64)
    for state in range(states):
        settled = leads[state] > 0
        first, last = (held[state], held[state] + 1) if settled else (0, actions)
        best = -np.inf
        second = -np.inf
        choice = 0
        for action in range(first, last):
            row = state * actions + action
            if indptr[row] < indptr[row + 1]:
                value = rewards[state, action]
                if gamma:
                    value += gamma * _expectation(indptr, indices, data, row, values)
                choice = action if value > best else choice
                best, second = max(best, value), max(second, min(best, value))
        updated[state] = best
        policy[state] = choice
        if not settled:
            leads[state] = best - second
    return updated, policy


@cached_njit(nogil=True)
def follow(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rewards: np.ndarray,
    gamma: float,
    values: np.ndarray,
    updated: np.ndarray,
) -> tuple[float, float]:
    """One backup of a chain, from `values` into `updated`. Gives the least and the greatest change."""
    low = np.inf
    high = -np.inf
    for state in range(len(values)):
        value = rewards[state] + gamma * _expectation(indptr, indices, data, state, values)
        low = min(low, value - values[state])
        high = max(high, value - values[state])
        updated[state] = value
    return low, high


@cached_njit(nogil=True)
def relax(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, rewards: np.ndarray, gamma: float, values: np.ndarray
) -> float:
    """Gauss-Seidel backups in place, up the states and down again. Gives the largest change. `rewards` is (S, A)."""
    states, actions = rewards.shape
    largest = 0.0
    for visit in range(2 * states):
        state = visit if visit < states else 2 * states - 1 - visit
        best = -np.inf
        for action in range(actions):
            row = state * actions + action
            elsewhere = 0.0
            stay = 0.0
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                if indices[entry] == state:
                    stay = data[entry]
                else:
                    elsewhere += data[entry] * values[np.uint32(indices[entry])]
            if indptr[row] < indptr[row + 1]:
                # Summing the self-loop in closed form settles an absorbing state in one visit.
                best = max(best, (rewards[state, action] + gamma * elsewhere) * (1 / (1 - gamma * stay)))
        largest = max(largest, abs(best - values[state]))
        values[state] = best
    return largest
