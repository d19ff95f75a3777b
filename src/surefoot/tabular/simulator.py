"""An MDP as a compiled simulator, written as any user's would be, so that `improve` runs where the truth is known."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from surefoot.native.jit import pointed_kernel
from surefoot.objective import Objective
from surefoot.simulators.compiled.simulator import CompiledSimulator
from surefoot.simulators.protocol import Capabilities
from surefoot.tabular.return_bounds import return_bounds

if TYPE_CHECKING:
    from surefoot.tabular.mdp import MDP

# With γ = 1 an episode is cut off here.
UNDISCOUNTED_HORIZON = 10_000

# The parameters begin with the counts of states and actions, and then the offset of each of their sections.
_STATES, _ACTIONS, _START, _ENDING, _ROWS, _SUCCESSORS, _TOTALS, _REWARDS = range(8)


class MDPSimulator(CompiledSimulator):
    def __init__(self, mdp: "MDP") -> None:
        matrix = mdp.transitions
        sizes = np.diff(mdp.transitions.indptr)
        rewards = np.repeat(mdp.rewards.ravel(), sizes) if mdp.transition_rewards is None else mdp.transition_rewards
        totals = _running_totals(matrix.data, matrix.indptr)
        sections = [np.cumsum(mdp.start), mdp.ending, matrix.indptr, matrix.indices, totals, rewards]
        offsets = np.cumsum([_REWARDS + 1, *map(len, sections[:-1])])
        super().__init__(
            step=_step,
            start=_start,
            sample_state=_sample_state,
            mask=None if mdp.legal.all() else _mask,
            state_size=1,
            actions=mdp.actions,
            observation_space=spaces.Discrete(mdp.states),
            parameters=np.concatenate([[mdp.states, mdp.actions], offsets, *sections], dtype=np.float64),
            objective=Objective(gamma=mdp.gamma, horizon=UNDISCOUNTED_HORIZON if mdp.gamma == 1 else None),
            name=repr(mdp),
        )
        self.mdp = mdp
        self.reward_range = (min(0.0, float(rewards.min())), max(0.0, float(rewards.max())))

    @property
    def capabilities(self) -> Capabilities:
        return replace(super().capabilities, table=self.mdp, notes=tuple(self.mdp.notes))

    def return_range(self, objective: Objective) -> tuple[float, float]:
        """What the table says that a return can be."""
        if objective.kind == "average":
            return self.reward_range
        return return_bounds(self.mdp, objective.gamma, objective.steps)


@pointed_kernel
def _running_totals(probabilities: Any, rows: Any) -> Any:
    totals = probabilities.copy()
    for row in range(len(rows) - 1):
        for entry in range(rows[row] + 1, rows[row + 1]):
            totals[entry] += totals[entry - 1]
    return totals


@pointed_kernel
def _draw(totals: Any, first: int, last: int, uniform: float) -> int:
    """The first place from `first` to `last` whose running total exceeds the draw."""
    goal = uniform * totals[last]
    while first < last:
        middle = (first + last) // 2
        first, last = (first, middle) if totals[middle] > goal else (middle + 1, last)
    return first


@pointed_kernel
def _start(state: Any, noise: Any, table: Any) -> None:
    first = int(table[_START])
    state[0] = _draw(table, first, first + int(table[_STATES]) - 1, noise.random()) - first


@pointed_kernel
def _sample_state(state: Any, noise: Any, table: Any) -> None:
    state[0] = int(noise.random() * table[_STATES])


@pointed_kernel
def _mask(state: Any, legal: Any, table: Any) -> None:
    row = int(table[_ROWS] + state[0] * table[_ACTIONS])
    for action in range(len(legal)):
        legal[action] = table[row + action + 1] > table[row + action]


@pointed_kernel
def _step(state: Any, action: int, noise: Any, table: Any) -> tuple[float, bool]:
    row = int(table[_ROWS] + state[0] * table[_ACTIONS]) + action
    totals = int(table[_TOTALS])
    entry = _draw(table, totals + int(table[row]), totals + int(table[row + 1]) - 1, noise.random()) - totals
    state[0] = table[int(table[_SUCCESSORS]) + entry]
    return table[int(table[_REWARDS]) + entry], table[int(table[_ENDING] + state[0])] > 0
