"""Counter-based directed exploration (Thrun), with the counters of Koenig and Simmons.

Each pair has a counter, and the explorer takes the action with the lowest. Adding 1 to it would take exponential time
on Thrun's chain. Instead it becomes 1 more than the lowest counter expected next, which makes it an estimate of the
steps from there to something rarely done.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.algorithms.counts.gathering import Gathering, round_steps
from surefoot.algorithms.counts.planning import MOST_GREEDY_STEPS, Planner
from surefoot.algorithms.offsets import counts_less_offset
from surefoot.cpi.parts import Proposal, Round
from surefoot.models.counts import Counts
from surefoot.native.jit import kernel
from surefoot.policies.components import Component, View
from surefoot.policies.policy import Policy
from surefoot.spaces.actions import one_hot
from surefoot.spaces.interface import Interface


@dataclass(frozen=True)
class Tallies:
    counts: Counts
    counters: np.ndarray  # (states, actions)

    @classmethod
    def empty(cls, interface: Interface) -> "Tallies":
        counts = Counts.empty(interface)
        return cls(counts, np.zeros(counts.offered.shape))


@dataclass(frozen=True)
class Counters:
    """Explores by counters alone, and offers the best table for what they found."""

    state_type = Tallies

    def init(self, round: Round) -> Tallies:
        return Tallies.empty(round.policy.interface)

    def update(self, state: Tallies, round: Round) -> tuple[Tallies, Proposal]:
        state, discovered = explore(state, round, round_steps(round))
        planner = Planner(counts_less_offset(round, state.counts), round.runner.objective, state.counts.tries > 0)
        candidate, advantage = planner.offer(round.policy, MOST_GREEDY_STEPS)
        return state, Proposal(candidate, advantage, "counters", progress=discovered)

    def timeless(self, state: Tallies) -> Tallies:
        return state


def explore(tallies: Tallies, round: Round, steps: float) -> tuple[Tallies, bool]:
    """Also says whether any pair was new."""
    gathering = Gathering(round, tallies.counts, steps)
    walker = Walker(round, tallies.counters)
    while gathering.unfinished:
        gathering.play(walker.policy(gathering.counts))
    return Tallies(gathering.counts, walker.counters), gathering.discovered


class Walker(Component):
    """It moves its own copy of the counters as it acts. It only gathers data, and is never offered."""

    is_local = True

    def __init__(self, round: Round, counters: np.ndarray) -> None:
        self._interface = round.policy.interface
        self._generator = round.stream.generator()
        self.counters = counters.copy()

    def policy(self, counts: Counts) -> Policy:
        """The walker, which from now on expects the successors that `counts` has seen."""
        matrix = counts.transitions
        starts = counts.starts + (not counts.steps)
        restarts = self._generator.choice(counts.states, 8, p=starts / starts.sum())
        legal = (counts.offered > 0) | ~counts.offered.any(axis=1, keepdims=True)
        self._model = (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data, restarts, legal)
        return Policy(self._interface, [self])

    def probabilities(self, view: View) -> np.ndarray:
        states = self._interface.observations.indices(view.codes)
        ties = self._generator.random(view.masks.shape)
        actions = _walk(self._model, self.counters, states, np.ascontiguousarray(view.masks), ties)
        return one_hot(actions, view.masks.shape[1])


@kernel
def _walk(model: Any, counters: Any, states: Any, masks: Any, ties: Any) -> Any:
    rows, successors, shares, restarts, legal = model
    actions = np.empty(len(states), np.int64)
    for row, state in enumerate(states):
        action = np.argmin(np.where(masks[row], counters[state] + 1e-3 * ties[row], np.inf))
        pair = state * counters.shape[1] + action
        expected = counters[state, action] if rows[pair] == rows[pair + 1] else 0.0
        for entry in range(rows[pair], rows[pair + 1]):
            if successors[entry] < len(counters):
                expected += shares[entry] * _lowest(counters, legal, successors[entry])
            else:
                # After an ending comes a fresh start.
                for restart in restarts:
                    expected += shares[entry] * _lowest(counters, legal, restart) / len(restarts)
        # Over a long wait for a rare state, every action is still retried now and then.
        counters[state, action] = max(1 + expected, counters[state, action] + 0.05)
        actions[row] = action
    return actions


@kernel
def _lowest(counters: Any, legal: Any, state: int) -> float:
    lowest = np.inf
    for action in range(counters.shape[1]):
        if legal[state, action]:
            lowest = min(lowest, counters[state, action])
    return lowest
