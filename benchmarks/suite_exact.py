"""Exact values for the test bed: of any policy, of the rule, and of an optimal policy.

A value is a long-run mean from the start, or an episode's expected total. It is a cost if the objective has costs.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numba
import numpy as np
from scipy import sparse
from suite_model import Model

import surefoot

# A policy that leaves the region more often than this, per step or per episode, is simulated instead.
NEGLIGIBLE_ESCAPE = 1e-6
MOST_STATES = 500_000
MOST_TRANSITIONS = 30_000_000
TOLERANCE = 1e-9
MOST_SWEEPS = 30_000
# Standing still part of the time leaves the long run as it is, and makes even a periodic chain settle.
MOVING = 0.9
SIMULATED_EPISODES = 400
SIMULATED_HORIZONS = 20

_VECTOR = numba.float64[::1]
_APPLY = numba.float64(_VECTOR, numba.int64, numba.int64, _VECTOR)


class NotExact(Exception):
    """The enumerated chain does not tell the policy's value."""


@dataclass(frozen=True)
class Value:
    mean: float
    margin: float = 0.0  # half the 95% interval of a simulated value

    @property
    def exact(self) -> bool:
        return self.margin == 0


@dataclass(frozen=True)
class Pairs:
    """The (state, action) pairs that can occur, sorted by state. State 0 is the start."""

    sources: np.ndarray  # (pairs,) the state
    weights: np.ndarray  # (pairs,) the action's probability in that state
    rewards: np.ndarray  # (pairs,) expected
    escapes: np.ndarray  # (pairs,) the chance of leaving the region, for whose nearest state the chain then stands in
    transitions: sparse.csr_array  # (pairs, states)


def value(model: Model, policy: surefoot.Policy) -> Value:
    """Exact, unless the policy leaves the region, reaches too many states or settles too slowly. Then simulated."""
    try:
        return Value(exact_value(model, policy))
    except NotExact:
        horizon = model.objective.horizon * (1 if model.ends else SIMULATED_HORIZONS)
        found = surefoot.evaluate(model.simulator, policy, horizon=horizon, episodes=SIMULATED_EPISODES, workers=1)
        return Value(found.mean, margin=(found.upper - found.lower) / 2)


def exact_value(model: Model, policy: surefoot.Policy) -> float:
    def probabilities(states: np.ndarray) -> np.ndarray:
        masks = None if model.mask is None else _legal(model, states)
        return policy.probabilities(model.observations(states), masks)

    pairs = _enumerate(model, probabilities)
    return _evaluate(model, pairs, pairs.weights)


def rule_value(model: Model) -> float:
    def probabilities(states: np.ndarray) -> np.ndarray:
        return np.eye(model.actions)[[int(model.rule(state, model.numbers)) for state in states]]

    pairs = _enumerate(model, probabilities)
    return _evaluate(model, pairs, pairs.weights)


def optimal_value(model: Model) -> float:
    """By value iteration. Its greedy policy is then evaluated, to show that it owes nothing to the region's edge."""
    pairs = _enumerate(model, lambda states: _legal(model, states)[:, : model.optimal_below])
    acting, firsts = np.unique(pairs.sources, return_index=True)
    values = np.zeros(pairs.transitions.shape[1])
    for _ in range(MOST_SWEEPS):
        action_values = pairs.rewards + pairs.transitions @ values
        best = np.zeros_like(values)
        best[acting] = np.maximum.reduceat(action_values, firsts)
        change = best - values
        # The optimal mean lies between the least and the greatest change. Under a total, ended states never change.
        if np.ptp(change) < 100 * TOLERANCE:
            greedy = action_values == best[pairs.sources]
            return _evaluate(model, pairs, greedy / np.bincount(pairs.sources, greedy)[pairs.sources])
        values = best if model.ends else values + MOVING * (change - change[0])
    raise NotExact(f"Value iteration did not settle in {MOST_SWEEPS:,} sweeps.")


def _evaluate(model: Model, pairs: Pairs, weights: np.ndarray) -> float:
    used = np.flatnonzero(weights)
    choice = sparse.csr_array((weights[used], (pairs.sources[used], used)), shape=pairs.transitions.shape[::-1])
    forward = (choice @ pairs.transitions).T.tocsr()
    visits = _episode_visits(forward, model.objective.horizon) if model.ends else _long_run_shares(forward)
    escape = visits @ (choice @ pairs.escapes)
    if escape > NEGLIGIBLE_ESCAPE:
        raise NotExact(f"The policy leaves the enumerated region at a rate of {escape:.2g}.")
    return model.objective.shown(visits @ (choice @ pairs.rewards))


def _episode_visits(forward: sparse.csr_array, horizon: int) -> np.ndarray:
    shares = np.eye(1, forward.shape[0])[0]
    visits = np.zeros_like(shares)
    for _ in range(horizon):
        visits += shares
        shares = forward @ shares
    return visits


def _long_run_shares(forward: sparse.csr_array) -> np.ndarray:
    shares = np.eye(1, forward.shape[0])[0]
    for _ in range(MOST_SWEEPS):
        change = forward @ shares - shares
        shares += MOVING * change
        if np.abs(change).sum() < TOLERANCE:
            return shares
    raise NotExact(f"The long run did not settle in {MOST_SWEEPS:,} steps.")


def _legal(model: Model, states: np.ndarray) -> np.ndarray:
    legal = np.ones((len(states), model.actions), bool)
    if model.mask is not None:
        for state, flags in zip(states, legal, strict=True):
            model.mask(state, flags, model.numbers)
    return legal


def _enumerate(model: Model, probabilities: Callable[[np.ndarray], np.ndarray]) -> Pairs:
    """Search outward from the start. A state's code is its place in the region, and its number the order of finding."""
    chances = np.array(model.chances, np.float64)
    lows = np.full(len(model.start), model.lows, np.int64)
    shape = np.array(model.highs) - lows + 1
    model.apply.compile(_APPLY)
    numbers = np.full(shape.prod(), -1, np.int32)
    frontier = np.array([np.ravel_multi_index(model.start - lows, shape)])
    numbers[frontier] = 0
    found = 1
    entries = 0
    parts = []
    while len(frontier):
        states = (np.column_stack(np.unravel_index(frontier, shape)) + lows).astype(np.float64)
        if model.ends:
            frontier = frontier[states[:, 0] > 0]
            states = states[states[:, 0] > 0]
        weights = probabilities(states) if len(states) else np.zeros((0, model.actions))
        rows, actions = np.nonzero(weights)
        entries += len(rows) * len(chances)
        if entries > MOST_TRANSITIONS:
            raise NotExact(f"The chain has over {MOST_TRANSITIONS:,} transitions.")
        codes = np.zeros((len(rows), len(chances)), np.int64)
        rewards = np.zeros(len(rows))
        escapes = np.zeros(len(rows))
        _try_events(
            model.apply, model.numbers, chances, lows, shape, states[rows], actions.copy(), codes, rewards, escapes
        )
        sources = numbers[frontier[rows]]
        frontier = np.unique(codes[numbers[codes] < 0])
        numbers[frontier] = found + np.arange(len(frontier))
        found += len(frontier)
        if found > MOST_STATES:
            raise NotExact(f"The chain has over {MOST_STATES:,} states.")
        parts.append((sources, weights[rows, actions], rewards, escapes, numbers[codes]))
    sources, weights, rewards, escapes, targets = map(np.concatenate, zip(*parts, strict=True))
    row_starts = np.arange(len(sources) + 1, dtype=np.int32) * len(chances)
    transitions = sparse.csr_array((np.tile(chances, len(sources)), targets.ravel(), row_starts), (len(sources), found))
    transitions.sum_duplicates()
    # A policy's probabilities may be single floats, whose rounding would leak over thousands of steps.
    weights = weights / np.bincount(sources, weights)[sources]
    return Pairs(sources, weights, rewards, escapes, transitions)


_WHOLE = numba.int64[::1]
_EVENTS = numba.void(
    numba.types.FunctionType(_APPLY),
    *(_VECTOR, _VECTOR, _WHOLE, _WHOLE),
    *(numba.float64[:, ::1], _WHOLE),
    *(numba.int64[:, ::1], _VECTOR, _VECTOR),
)


# With the signature given, `apply` is passed as a pointer, so this compiles once for all families.
@numba.njit(_EVENTS, cache=True)
def _try_events(apply, parameters, chances, lows, shape, states, actions, codes, rewards, escapes):
    """Fill `codes` (pairs, events), `rewards` and `escapes`."""
    state = np.empty(len(lows))
    for pair in range(len(actions)):
        for event in range(len(chances)):
            for place in range(len(state)):
                state[place] = states[pair, place]
            rewards[pair] += chances[event] * apply(state, actions[pair], event, parameters)
            escaped = False
            for place in range(len(state)):
                digit = int(state[place]) - lows[place]
                kept = min(max(digit, 0), shape[place] - 1)
                escaped |= kept != digit
                codes[pair, event] = codes[pair, event] * shape[place] + kept
            escapes[pair] += chances[event] * escaped
