"""Finite problems with constraints, whose best policies a linear programme over state-action frequencies gives.

Each is a function of (state, action, event), so drawing events gives a simulator and trying them all gives a table.
By default episodes have a long warm-up, so that their means are the long-run means which the programme is about.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
from scipy import optimize, stats

import surefoot
from surefoot.constraints.syntax import read_constraints


@dataclass(frozen=True, eq=False)
class Problem:
    """`outcome(state, action, event)` gives the next state, the cost and two measures. A state is a pair of numbers."""

    outcome: Callable
    rule: Callable
    chances: Sequence[float]
    shape: tuple[int, int]
    actions: int
    measures: tuple[str, str]
    constraints: tuple[str, ...]
    horizon: int = 300
    warmup: int = 100

    @cached_property
    def states(self) -> np.ndarray:
        return np.array(list(np.ndindex(self.shape)), float)

    @cached_property
    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """Transitions (states, actions, states), and the mean cost and measures (states, actions, 3)."""
        moves = np.zeros((len(self.states), self.actions, len(self.states)))
        means = np.zeros((len(self.states), self.actions, 3))
        for number, state in enumerate(self.states):
            for action in range(self.actions):
                for event, chance in enumerate(self.chances):
                    first, second, *figures = self.outcome(int(state[0]), int(state[1]), action, event)
                    moves[number, action, first * self.shape[1] + second] += chance
                    means[number, action] += chance * np.array(figures)
        return moves, means

    @cached_property
    def simulator(self) -> surefoot.CompiledSimulator:
        outcome = numba.njit(self.outcome)
        edges = np.cumsum(self.chances)[:-1]

        def step(state, action, noise):
            event = np.searchsorted(edges, noise.random())
            state[0], state[1], cost, first, second = outcome(int(state[0]), int(state[1]), action, event)
            return -cost, False, (first, second)

        return surefoot.CompiledSimulator(
            step=step,
            start=lambda state, noise: None,
            state_size=2,
            actions=self.actions,
            heuristic=self.rule,
            measures=self.measures,
            objective=surefoot.Objective.average(self.horizon, self.warmup, costs=True),
        )

    def means(self, probabilities: np.ndarray) -> np.ndarray:
        """The exact cost and measures of a step, as an episode of the simulator averages them."""
        moves, means = self.table
        forward = np.einsum("sa,sat->st", probabilities, moves)
        shares = np.eye(len(forward))[0]
        visits = 0
        for time in range(self.warmup + self.horizon):
            visits = visits + shares * (time >= self.warmup) / self.horizon
            shares = shares @ forward
        return np.einsum("s,sa,sak->k", visits, probabilities, means)

    def rule_means(self, **keywords: float) -> np.ndarray:
        return self.means(np.eye(self.actions)[[int(self.rule(state, **keywords)) for state in self.states]])

    def policy_means(self, policy: surefoot.Policy) -> np.ndarray:
        return self.means(policy.probabilities(self.states))

    def limits(self, constraints: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Rows and floors, such that rows @ means >= floors."""
        today = self.rule_means()
        rows = []
        floors = []
        for each in read_constraints(constraints):
            above, below = (
                signal and np.eye(3)[1 + self.measures.index(signal.name)] for signal in (each.measure, each.per)
            )
            above = above * (self.horizon if each.measure.per_episode == "sum" and below is None else 1)
            limit = each.limit + each.factor * (above @ today) / (1 if below is None else below @ today)
            rows.append(each.sign * (above if below is None else above - limit * below))
            floors.append(each.sign * limit if below is None else 0.0)
        return np.array(rows), np.array(floors)

    def keeps(self, means: np.ndarray, constraints: Sequence[str]) -> bool:
        rows, floors = self.limits(constraints)
        return bool((rows @ means >= floors - 1e-9).all())

    def least_cost(self, constraints: Sequence[str]) -> float:
        moves, means = self.table
        means = means.reshape(-1, 3)
        balance = np.repeat(np.eye(len(moves)), self.actions, axis=0) - moves.reshape(len(means), -1)
        rows, floors = self.limits(constraints) if constraints else (np.zeros((1, 3)), np.zeros(1))
        equal = {"A_eq": np.vstack([balance.T, np.ones(len(means))]), "b_eq": np.eye(len(moves) + 1)[-1]}
        return optimize.linprog(means[:, 0], A_ub=-rows @ means.T, b_ub=-floors, **equal).fun

    def on_the_limit(self) -> tuple[str, ...]:
        """The constraints, each with its limit moved to exactly where the rule is."""
        return tuple(re.sub(r"([<>]=).*", r"\1 baseline", text) for text in self.constraints)


SHELF = 30


def _stock(on_hand, arriving, order, demand):
    """An order costs 12 and comes after a day. A unit costs 1 a night, and a lost sale costs nothing."""
    sold = min(on_hand, demand)
    left = min(on_hand - sold + 2 * arriving, SHELF)
    return left, order, 12.0 * (order > 0) + on_hand - sold, sold, demand


def _reorder(state, low=13, high=16):
    position = state[0] + 2 * state[1]
    return min((high - position + 1) // 2, 10) if position <= low and position < high else 0


def _serve(queue, running, action, event):
    """Two speeds, a cost for changing between them, and a sleep."""
    arrives = event < 4
    leaves = queue > 0 and 4 <= event < 4 + (0, 4, 6)[action]
    cost = (0.0, 2.0, 6.0)[action] + 3.0 * (action != running)
    return min(queue + arrives, 19) - leaves, action, cost, queue, queue >= 6


def _speed_up(state, above=2):
    return 2 if state[0] > above else 1


def _admit(cheap, dear, action, event):
    """Eight beds. Electives (cheap) pay when admitted, and an emergency (dear) that finds no bed is turned away."""
    free = 8 - cheap - dear
    if event == 0:
        admitted = action == 1 and free > 0
        return cheap + admitted, dear, 10.0 * (not admitted), 0, 0
    if event == 1:
        return cheap, dear + (free > 0), 0.0, free == 0, 1
    bed = event - 2
    return cheap - (bed < cheap), dear - (cheap <= bed < cheap + dear), 0.0, 0, 0


def _quota(state, beds=3):
    return 1 if state[0] < beds else 0


def _wear(wear, age, action, event):
    """Action 1 services the machine and 2 replaces it. Old machines wear faster, and worn ones fail."""
    if action == 2:
        return 0, 0, 14.0, 0, 1
    if action == 1:
        return max(wear - 3, 0), min(age + 1, 4), 3.0, 0, 1
    if event >= 12 - wear:
        return 0, 0, 8.0, 1, 1
    return min(wear + (event < 3 + age), 6), age, 0.0, 0, 0


def _replace(state, at=4):
    return 2 if state[0] >= at else 0


def _cycle(charge, price, action, event):
    """A battery buys (1) or sells (2) a unit. The price walks between five levels."""
    change = int(action == 1 and charge < 6) - int(action == 2 and charge > 0)
    following = min(max(price + (event % 5) - 2, 0), 4)
    return charge + change, following, 6.0 + change * (1.0 + 2 * price), abs(change), charge == 0


def _trade(state, below=2, above=2):
    return 1 if state[1] < below and state[0] < 2 else 2 if state[1] > above else 0


def _route(fast, slow, action, event):
    """Jobs go to a fast server (0), to a slow one (1), or to an outside firm (2), which is what costs."""
    if event < 4:
        to_fast = action == 0 and fast < 9
        to_slow = action == 1 and slow < 5
        return fast + to_fast, slow + to_slow, 10.0 * (not (to_fast or to_slow)), fast + slow, slow
    return fast - (4 <= event < 7 and fast > 0), slow - (event == 7 and slow > 0), 0.0, fast + slow, slow


def _outsource(state, at=2):
    return 1 if state[1] < at else 0 if state[0] < at else 2


_DEMANDS = np.diff(stats.poisson.cdf(np.arange(14), 4), prepend=0, append=1)
_BED_EVENTS = np.array([5, 2.5, *[1] * 8]) / 15.5

# Defaults were settled on the first three.
PROBLEMS = {
    "stock": Problem(
        _stock, _reorder, _DEMANDS, (SHELF + 1, 11), 11, ("sold", "demand"), ("sold:sum / demand:sum >= 0.95",)
    ),
    "server": Problem(_serve, _speed_up, [0.1] * 10, (20, 3), 3, ("queue", "long"), ("queue <= 3.5",)),
    "beds": Problem(
        _admit, _quota, _BED_EVENTS, (9, 9), 2, ("refused", "urgent"), ("refused:sum / urgent:sum <= 0.1",)
    ),
    "machine": Problem(_wear, _replace, [0.1] * 10, (7, 5), 3, ("failures", "stops"), ("failures:sum <= 6.5",)),
    "battery": Problem(
        _cycle, _trade, [0.2] * 5, (7, 5), 3, ("wear", "empty"), ("wear:sum <= 1.2 * baseline", "empty <= 0.35")
    ),
    "routing": Problem(_route, _outsource, [0.125] * 8, (10, 6), 3, ("jobs", "slow"), ("jobs <= 3",)),
}
