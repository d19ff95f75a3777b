"""Small MDPs that show what the paper's theorems do and do not say."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from surefoot.errors import SurefootError
from surefoot.tabular.mdp import MDP
from surefoot.tabular.table import require_size


@dataclass(frozen=True, eq=False)
class Example:
    """An MDP with the π, π′ and μ that make its point."""

    mdp: MDP
    policy: np.ndarray
    candidate: np.ndarray
    restarts: np.ndarray


def garnet(states: int, actions: int, successors: int, *, gamma: float = 0.9, seed: int = 0) -> MDP:
    """A random MDP: each action leads to `successors` distinct states and pays a uniform draw from [0, 1)."""
    require_size(states, actions, states * actions * successors)
    if not 1 <= successors <= states:
        raise SurefootError(f"successors must be from 1 to the number of states, {states}, not {successors}.")
    generator = np.random.default_rng(seed)
    pairs = states * actions
    probabilities = generator.dirichlet(np.ones(successors), size=pairs)
    indptr = np.arange(0, pairs * successors + 1, successors, dtype=np.int32)
    arrays = (probabilities.ravel(), _subsets(generator, pairs, states, successors).ravel(), indptr)
    return MDP(sparse.csr_array(arrays, shape=(pairs, states)), generator.random((states, actions)), gamma=gamma)


def _subsets(generator: np.random.Generator, count: int, population: int, size: int) -> np.ndarray:
    """(count, size) uniform subsets, by Floyd's algorithm."""
    chosen = np.empty((count, size), dtype=np.int32)
    for place, last in enumerate(range(population - size, population)):
        draw = generator.integers(last + 1, size=count, dtype=np.int32)
        chosen[:, place] = np.where((chosen[:, :place] == draw[:, None]).any(axis=1), last, draw)
    return chosen


def ruinous_step(gamma: float = 0.9) -> Example:
    """The candidate has a positive advantage, yet α = 1 loses nearly everything. Theorem 4.1 is tight here."""
    mdp = _deterministic([[0, 1], [1, 1]], [[0.9, 1.0], [1.0, 0.0]], gamma, start=0)
    return Example(mdp, np.array([0, 0]), np.array([1, 1]), mdp.start)


def restart_counterexample(gamma: float = 0.9) -> Example:
    """The paper's step gains on μ and loses on D. Both states absorb, and action i pays 1 only in state i."""
    mdp = _deterministic([[0, 0], [1, 1]], [[1.0, 0.0], [0.0, 1.0]], gamma, start=0)
    return Example(mdp, np.array([0, 0]), np.array([1, 1]), np.array([0.1, 0.9]))


def plateau(gamma: float = 0.99) -> Example:
    """Action 0 stays, and pays 1 in state 0 and 2 in state 1; action 1 crosses, and pays nothing.

    The gradient first teaches the policy to stay in state 0, and so all but stops it from seeing state 1.
    """
    mdp = _deterministic([[0, 1], [1, 0]], [[1.0, 0.0], [2.0, 0.0]], gamma, start=0)
    return Example(mdp, np.array([[0.8, 0.2], [0.1, 0.9]]), np.array([1, 0]), np.array([0.5, 0.5]))


def thrun_chain(states: int, gamma: float = 0.99) -> MDP:
    """Actions 0 and 1 go left, where a wall holds, and action 2 goes right.

    The start is state 0. Entering the last state pays 1 and ends the episode, which takes the uniform policy
    3(2ⁿ − n − 1) steps on average.
    """
    if states < 2:
        raise SurefootError(f"A chain needs at least 2 states, not {states}.")
    require_size(states, 3)
    position = np.arange(states)
    left = np.maximum(position - 1, 0)
    successors = np.column_stack([left, left, position + 1])
    rewards = np.zeros((states, 3))
    successors[-1] = states - 1
    rewards[-2, 2] = 1.0
    return _deterministic(successors, rewards, gamma, start=0)


def combination_lock(states: int, gamma: float = 0.8) -> MDP:
    """Action 2 goes right, and the other two go back to the start. Each step in the last state pays 1."""
    require_size(states, 3)
    successors = np.zeros((states, 3), np.int64)
    rewards = np.zeros((states, 3))
    successors[:, 2] = np.minimum(np.arange(states) + 1, states - 1)
    rewards[-1] = 1.0
    return _deterministic(successors, rewards, gamma, start=0)


def switched_corridor(gamma: float = 0.9) -> MDP:
    """Three cells and an exit, at −1 a step. Action 0 goes left and action 1 right, but the middle cell swaps them.

    A policy that cannot tell the cells apart gets out only if it is random, so every greedy one is the worst there is.
    """
    return _deterministic([[0, 1], [2, 0], [1, 3], [3, 3]], [[-1.0, -1.0]] * 3 + [[0.0, 0.0]], gamma, start=0)


def _deterministic(successors: list | np.ndarray, rewards: list | np.ndarray, gamma: float, start: int) -> MDP:
    state, action = np.indices(np.shape(successors)).reshape(2, -1)
    certain = np.ones(state.size)
    return MDP.from_transitions(
        state, action, np.ravel(successors), certain, np.ravel(rewards), gamma=gamma, start=start
    )
