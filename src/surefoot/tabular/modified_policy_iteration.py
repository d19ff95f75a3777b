"""The solver for large discounted MDPs (Puterman, Markov Decision Processes, sections 6.5 and 6.6).

A backup that changes every value by between `low` and `high` puts the optimal values between γ/(1−γ) times those
above the new ones. That gives the stopping rule, so the work between two backups affects only the speed.

Between two backups, an action gains on another by at most γ times the span of the change in the values. So a backup
can pass over the rivals of an action that led by more and still give the same result.
"""

import numpy as np

from surefoot.tabular import sweeps
from surefoot.tabular.chains import Chain, chain_of_actions, chain_values
from surefoot.tabular.linear import factor_width
from surefoot.tabular.mdp import MDP

_SWEEPS = 40
_RELAXATIONS = 8
_SLOW_MIXING = 0.9  # the share of the span that one sweep leaves
_STALLED = 0.98  # the share of the change that one relaxation leaves
_ROUNDS_PER_LINEAR_SOLVE = 8
_FAST_ROUNDS = 25  # a policy still changing after these is spreading along a long path
_SETTLED = 0.01  # the share of states that changed action
_THIN_FACTORS = 20


def modified_policy_iteration(mdp: MDP, tolerance: float, max_iterations: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Optimal values and actions, or None if `max_iterations` backups do not reach the tolerance."""
    matrix = mdp.transitions
    gamma = mdp.gamma
    problem = (matrix.indptr, matrix.indices, matrix.data, mdp.rewards, gamma)
    future = gamma / (1 - gamma)
    rounding = np.finfo(float).eps * (8 + 2 * np.sqrt(np.diff(matrix.indptr).max()))
    values = np.zeros(mdp.states)
    held = np.full(mdp.states, -1)
    slow_rounds = 0
    before = values
    leads = np.zeros(mdp.states)
    for iteration in range(1, max_iterations + 1):
        leads -= gamma * np.ptp(values - before) + 4 * rounding * (np.abs(values).max() + np.abs(before).max())
        # The first values are 0, so the transitions need not be read.
        updated, policy = sweeps.backup(*problem[:-1], gamma if iteration > 1 else 0.0, values, held, leads)
        before = values
        change = updated - values
        low = change.min()
        high = change.max()
        estimate = updated + future * (low + high) / 2
        enough = np.abs(estimate).max() * max(tolerance * (1 - gamma), rounding)
        if gamma * (high - low) <= enough:
            return estimate, policy
        if switched := np.mean(policy != held):
            chain = chain_of_actions(mdp, policy)
            held = policy
        if slow_rounds < 2 and iteration <= _FAST_ROUNDS:
            # Precise values are wasted on a policy that is still changing.
            goal = max(enough / 2, (high - low) * min(0.03, float(switched)))
            values, mixes_fast = _follow(chain, gamma, updated, goal)
            slow_rounds += not mixes_fast
        elif switched < _SETTLED and factor_width(chain.transitions) <= _THIN_FACTORS:
            values = chain_values(chain, gamma)
            sweeps.relax(*problem, values)
        else:
            values = _relax(chain, gamma, updated, may_solve=iteration % _ROUNDS_PER_LINEAR_SOLVE == 0)
            sweeps.relax(*problem, values)
    return None


def _follow(chain: Chain, gamma: float, values: np.ndarray, goal: float) -> tuple[np.ndarray, bool]:
    """Plain sweeps, whose error soon becomes a constant if the chain mixes fast; and whether it does."""
    matrix = chain.transitions
    spare = np.empty_like(values)
    spans = []
    for _ in range(_SWEEPS):
        low, high = sweeps.follow(matrix.indptr, matrix.indices, matrix.data, chain.rewards, gamma, values, spare)
        values, spare = spare, values
        spans.append(high - low)
        if spans[-1] <= goal:
            break
    mixes_fast = spans[-1] <= goal or spans[-1] <= spans[len(spans) // 2] * _SLOW_MIXING ** (len(spans) // 2)
    # From this lower bound every later backup, in any order, only raises the values, so the iteration converges.
    return values + gamma / (1 - gamma) * low, mixes_fast


def _relax(chain: Chain, gamma: float, values: np.ndarray, may_solve: bool) -> np.ndarray:
    """Gauss-Seidel sweeps, which carry values far along a slow chain; a linear solve where even they stall."""
    matrix = chain.transitions
    problem = (matrix.indptr, matrix.indices, matrix.data, chain.rewards.reshape(-1, 1), gamma)
    changes = [sweeps.relax(*problem, values)]
    while len(changes) < _RELAXATIONS and changes[-1] > 1e-3 * changes[0]:
        changes.append(sweeps.relax(*problem, values))
    stalled = len(changes) == _RELAXATIONS and changes[-1] > _STALLED * changes[-2]
    return chain_values(chain, gamma) if stalled and may_solve else values
