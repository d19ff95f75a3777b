"""A finite Markov decision process, held as one sparse matrix."""

import copy
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from surefoot.errors import SurefootError
from surefoot.tabular.distributions import state_distribution
from surefoot.tabular.from_arrays import read_action_matrices, read_arrays
from surefoot.tabular.from_gymnasium import read_gymnasium
from surefoot.tabular.from_transitions import read_transitions
from surefoot.tabular.table import Labels, Names, Table

if TYPE_CHECKING:
    from surefoot.api.types import TableSource
    from surefoot.sheets.headers import ColumnNames


class MDP:
    """A finite MDP with S states and A actions. Observations are state indices.

    Args:
        transitions: probabilities of shape (S, A, S) or (S·A, S), dense or SciPy sparse. They are copied.
        rewards: of shape (S,), (S, A), or that of the transitions. A reward of −∞, like a row of zeros
            among the transitions, marks an action that the state lacks.
        gamma: the discount, from 0 to 1.
        start: an (S,) array, one state, or a mapping from states to probabilities. Default: uniform over all states.

    Attributes:
        states, actions: S and A.
        gamma: the discount.
        start: (S,) the start distribution.
        transitions: (S·A, S) `csr_array` whose row s·A + a is empty where the action is not legal. Indices are
            sorted, with no duplicates and no stored zeros.
        rewards: (S, A) expected rewards, 0 where the action is not legal.
        transition_rewards: aligned with `transitions.data`, or None if rewards depend only on state and action.
        legal: (S, A) whether the state has the action.
        ending: (S,) whether every legal action stays put and pays 0.
        state_names, action_names: tuples of text, or None.
        labels: words a state or a pair for a message.
        unused_columns: the headers of a file's columns that were left out.
        notes: what a result must say about how the file was read.
    """

    states: int
    actions: int
    gamma: float
    start: np.ndarray
    transitions: sparse.csr_array
    rewards: np.ndarray
    transition_rewards: np.ndarray | None
    legal: np.ndarray
    ending: np.ndarray
    state_names: Names
    action_names: Names
    labels: Labels
    unused_columns: tuple[str, ...]
    notes: tuple[str, ...]

    def __init__(self, transitions: Any, rewards: Any, *, gamma: float, start: Any = None) -> None:
        self._adopt(read_arrays(transitions, rewards), gamma, start)

    @classmethod
    def from_action_matrices(cls, transitions: Any, rewards: Any, *, gamma: float, start: Any = None) -> Self:
        """From one dense or sparse (S, S) matrix an action. Rewards are (S,), (S, A), or one matrix an action."""
        return cls._of(read_action_matrices(transitions, rewards), gamma, start)

    @classmethod
    def from_transitions(
        cls,
        state: Any,
        action: Any,
        next_state: Any,
        probability: Any,
        reward: Any,
        *,
        gamma: float,
        start: Any = None,
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
    ) -> Self:
        """From five parallel arrays, the first three of indices.

        Repeated transitions add their probabilities and average their rewards by them. An action that a state does
        not list is not legal there.
        """
        table = read_transitions(state, action, next_state, probability, reward, state_names, action_names)
        return cls._of(table, gamma, start)

    @classmethod
    def from_gymnasium(cls, env: Any, *, gamma: float, start: Any = None) -> Self:
        """From a toy-text env or its id, without its time limit. Episodes end in one added last state."""
        table, own_start = read_gymnasium(env)
        return cls._of(table, gamma, own_start if start is None else start)

    @classmethod
    def from_csv(
        cls, path: "TableSource", *, gamma: float, start: Any = None, columns: "ColumnNames | None" = None
    ) -> Self:
        """From a CSV, xlsx or Parquet file, or a DataFrame, with a row for each transition.

        Its columns are state, action, next_state, probability, reward and, optionally, ended. `columns` gives other
        headers, as in `{"reward": "profit"}`. `start` may also be such a file, with the columns state and probability.
        """
        from surefoot.tabular.from_csv import read_csv

        table, start = read_csv(path, start, columns)
        return cls._of(table, gamma, start)

    def distribution(self, given: Any = None) -> np.ndarray:
        """(S,) probabilities from anything that `start` accepts. `None` gives the start distribution."""
        return self.start if given is None else state_distribution(given, self.labels, "distribution over states")

    def with_gamma(self, gamma: float) -> Self:
        """The same table under another discount."""
        changed = copy.copy(self)
        changed.gamma = _checked_gamma(gamma)
        return changed

    def with_start(self, start: Any) -> Self:
        """The same table from another start distribution, which may also be the `Path` of a file."""
        if isinstance(start, Path):
            from surefoot.tabular.from_csv import read_start

            names = self.state_names or map(str, range(self.states))
            start = read_start(start, {name: index for index, name in enumerate(names)})
        changed = copy.copy(self)
        changed.start = state_distribution(start, self.labels, "start distribution")
        return changed

    def __repr__(self) -> str:
        sizes = f"states={self.states}, actions={self.actions}, transitions={self.transitions.nnz}"
        return f"MDP({sizes}, gamma={self.gamma})"

    @classmethod
    def _of(cls, table: Table, gamma: float, start: Any) -> Self:
        mdp = cls.__new__(cls)
        mdp._adopt(table, gamma, start)
        return mdp

    def _adopt(self, table: Table, gamma: float, start: Any) -> None:
        self.labels = table.labels
        self.states = table.labels.states
        self.actions = table.labels.actions
        self.state_names = table.labels.state_names
        self.action_names = table.labels.action_names
        self.gamma = _checked_gamma(gamma)
        self.start = state_distribution(start, table.labels, "start distribution")
        self.transitions = table.transitions
        self.rewards = table.rewards
        self.transition_rewards = table.transition_rewards
        self.legal = table.legal
        self.ending = _endings(table)
        self.unused_columns = table.unused_columns
        self.notes = table.notes


def _checked_gamma(gamma: float) -> float:
    if not isinstance(gamma, Real) or not 0 <= gamma <= 1:
        raise SurefootError(f"gamma must be a number from 0 to 1, not {gamma!r}.")
    return float(gamma)


def _endings(table: Table) -> np.ndarray:
    matrix = table.transitions
    actions = table.labels.actions
    rows = np.flatnonzero((np.diff(matrix.indptr) == 1) & (table.rewards.ravel() == 0))
    idle = ~table.legal
    idle.flat[rows] = matrix.indices[matrix.indptr[rows]] == rows // actions
    return np.asarray(idle.all(axis=1))
