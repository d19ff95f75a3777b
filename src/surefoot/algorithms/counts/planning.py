"""Values, advantages and greedy policies of a finite problem, estimated from its counts.

A policy here is (states, actions) weights. Only tried actions count, so each row is scaled to sum to 1 over them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.algorithms.regression import held_table
from surefoot.models.counts import Counts
from surefoot.native.jit import kernel
from surefoot.objective import Objective
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Table

# A table cannot see the clock, so it is greedy under a discount, and the best discount depends on the problem. These
# are tried, as multiples of 1 / horizon.
IMPATIENCE = (4, 1, 1 / 4, 1 / 16)
# The look-ahead is shortened where it would take more products than this.
MOST_WORK = 2**26
# Policy iteration nearly always ends in fewer steps.
MOST_GREEDY_STEPS = 32


@dataclass(frozen=True)
class Planner:
    counts: Counts
    objective: Objective
    allowed: np.ndarray  # (states, actions) the pairs whose counts are trusted

    @property
    def horizon(self) -> int:
        return min(self.objective.steps, max(64, MOST_WORK // max(1, len(self.counts.keys))))

    def offer(self, held: Policy, greedy_steps: int) -> tuple[Policy, float]:
        """The table that lies this many greedy steps on from the held policy, and its policy advantage."""
        table = held_table(held)
        ranks = self._weights_of(held)
        gammas = sorted({min(self.objective.gamma, max(0.5, 1 - rate / self.horizon)) for rate in IMPATIENCE})
        best = max((self._iterate(ranks, gamma, greedy_steps) for gamma in gammas), key=self.start_value)
        known = self.allowed.any(axis=1)
        table[known] = best[known]
        return Policy(held.interface, [Table(held.interface.observations, table)]), self._advantage(ranks, best)

    def start_value(self, weights: np.ndarray) -> float:
        """η_μ, over the starts that were counted."""
        return self._from_start(self._played(weights), self.counts.rewards, self.counts.idle_reward)

    def advantage_of(self, held: Policy, candidate: Policy) -> float:
        return self._advantage(self._weights_of(held), self._weights_of(candidate))

    def _advantage(self, held: np.ndarray, candidate: np.ndarray) -> float:
        """𝔸: the slope of η_μ at α = 0, over the discounted length of an episode. That allows for the time left."""
        counts = self.counts
        alpha = 1e-5
        before = self._played(held)
        after = self._played(candidate)
        mixed = self._from_start(before + alpha * (after - before), counts.rewards, counts.idle_reward)
        return (mixed - self.start_value(held)) / alpha / self._from_start(before, np.ones_like(before), 1.0)

    def best_values(self, rewards: np.ndarray, idle: float, gamma: float) -> np.ndarray:
        """(states, actions) the optimal Q for these rewards. A state with no allowed action pays `idle` for ever."""
        values = self._values(self.allowed.astype(np.float64), rewards, idle, gamma, optimal=True)
        return self._look_ahead(values, rewards, gamma)

    def _iterate(self, weights: np.ndarray, gamma: float, greedy_steps: int) -> np.ndarray:
        rewards = self.counts.rewards
        idle = self.counts.idle_reward
        for _ in range(min(greedy_steps, MOST_GREEDY_STEPS)):
            scores = self._look_ahead(self._values(self._played(weights), rewards, idle, gamma), rewards, gamma)
            previous = weights
            weights = self._greedy(scores, weights)
            if np.array_equal(previous, weights):
                break
        return weights

    def _greedy(self, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """All weight on the best action, but for a trace on the next in line while the better ones may be masked."""
        order = np.argsort(-scores, axis=1, kind="stable")
        sure = np.take_along_axis(self.counts.availability == 1, order, axis=1)
        needed = np.cumsum(sure, axis=1) - sure == 0
        greedy = np.zeros_like(scores)
        np.put_along_axis(greedy, order, needed * 1e-6 ** np.minimum(np.arange(scores.shape[1]), 6.0), axis=1)
        # Where the counts cannot tell actions apart, picking the first would only narrow the search.
        worst = np.where(self.allowed, scores, np.inf).min(axis=1)
        undecided = (scores.max(axis=1) <= worst) & (weights * self.allowed).any(axis=1)
        return np.where(undecided[:, None], weights, greedy * self.allowed)

    def _played(self, weights: np.ndarray) -> np.ndarray:
        """How often each allowed action is taken. What a mask takes from one passes to the next heaviest."""
        weights = np.where((weights * self.allowed).any(axis=1, keepdims=True), weights, 1) * self.allowed
        shares = np.zeros_like(weights)
        passed = np.ones((len(weights), 1))
        for _ in range(4):
            legal = _normalised(weights) * self.counts.availability
            shares = shares + passed * legal
            passed = passed * (1 - legal.sum(axis=1, keepdims=True))
            if passed[self.allowed.any(axis=1)].max(initial=0) < 1e-9:
                break
            weights = np.where(weights == weights.max(axis=1, keepdims=True), 0, weights)
        return _normalised(shares)

    def _weights_of(self, policy: Policy) -> np.ndarray:
        """What the policy does in the states that it could have met. A user's rule is asked about no others."""
        interface = policy.interface
        legal = self.counts.offered > 0
        states = np.flatnonzero(legal.any(axis=1))
        weights = np.zeros(legal.shape)
        codes = interface.observations.codes_at(states)
        codes = np.pad(codes, ((0, 0), (0, int(interface.timed))), constant_values=self.objective.steps)
        weights[states] = policy.distribution(View(codes, legal[states]))
        return weights

    def _from_start(self, played: np.ndarray, rewards: np.ndarray, idle: float) -> float:
        values = self._values(played, rewards, idle, self.objective.gamma, last=True)
        return float(self.counts.starts @ values[:-1] / self.counts.starts.sum())

    def _look_ahead(self, values: np.ndarray, rewards: np.ndarray, gamma: float) -> np.ndarray:
        onward = (self.counts.transitions @ values).reshape(rewards.shape)
        return np.where(self.allowed, rewards + gamma * onward, -np.inf)

    def _values(
        self,
        played: np.ndarray,
        rewards: np.ndarray,
        idle: float,
        gamma: float,
        optimal: bool = False,
        last: bool = False,
    ) -> np.ndarray:
        """(states + 1,) V with one step of the horizon gone, or if `last` with all of it ahead."""
        matrix = self.counts.transitions
        sweeps = self.horizon - (not last)
        model = (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data, rewards, float(idle))
        return np.asarray(_induct(model, self.counts.met, played, float(gamma), sweeps, optimal))


def _normalised(weights: np.ndarray) -> np.ndarray:
    totals = weights.sum(axis=1, keepdims=True)
    return np.asarray(weights / np.where(totals > 0, totals, 1))


@kernel
def _induct(model: Any, states: Any, played: Any, gamma: float, sweeps: int, optimal: bool) -> Any:
    rows, successors, shares, rewards, idle = model
    actions = played.shape[1]
    values = np.zeros(len(played) + 1)
    earlier = np.zeros(len(played) + 1)
    for _ in range(sweeps):
        settled = True
        for state in states:
            mean = 0.0
            best = -np.inf
            for action in range(actions):
                if played[state, action] > 0:
                    pair = state * actions + action
                    score = rewards[state, action]
                    for entry in range(rows[pair], rows[pair + 1]):
                        score += gamma * shares[entry] * values[successors[entry]]
                    mean = mean + played[state, action] * score
                    best = max(best, score)
            earlier[state] = idle + gamma * values[state] if best == -np.inf else best if optimal else mean
            # The test is relative, because a value of 2⁻⁵⁰ still points the way.
            settled = settled and abs(earlier[state] - values[state]) <= 1e-13 * abs(values[state])
        values, earlier = earlier, values
        if settled:
            break
    return values
