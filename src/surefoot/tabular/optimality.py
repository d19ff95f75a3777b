"""How far a policy is from optimal, beside what the paper's bounds can say about it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot import theory
from surefoot.tabular.chains import policy_table
from surefoot.tabular.exact import best_policy_advantage, performance, visitation
from surefoot.tabular.mdp import MDP
from surefoot.tabular.solve import solve


@dataclass(frozen=True)
class OptimalityGap:
    """In plain discounted sums, with gap ≤ bound ≤ restart_bound. A bound is infinite where its mismatch is."""

    value: float  # η_D(π)
    optimal_value: float  # η_D(π*)
    gap: float
    bound: float  # OPT/(1−γ) · mismatch
    restart_bound: float  # OPT/(1−γ)² · restart_mismatch
    best_advantage: float  # OPT, on μ
    mismatch: float  # max d_{π*,D}/d_{π,μ}
    restart_mismatch: float  # max d_{π*,D}/μ


def optimality_gap(mdp: MDP, policy: Any, restarts: Any = None) -> OptimalityGap:
    """The true gap from the MDP's start, and the two bounds that follow from OPT on `restarts`."""
    policy = policy_table(mdp, policy)
    optimal = solve(mdp)
    wanted = visitation(mdp, optimal.policy)
    mismatch = _largest_ratio(wanted, visitation(mdp, policy, restarts))
    restart_mismatch = _largest_ratio(wanted, mdp.distribution(restarts))
    value = performance(mdp, policy)
    best_advantage = best_policy_advantage(mdp, policy, restarts)
    return OptimalityGap(
        value=value,
        optimal_value=optimal.value,
        gap=max(optimal.value - value, 0.0),
        bound=theory.optimality_bound(best_advantage, mismatch, mdp.gamma),
        restart_bound=theory.restart_optimality_bound(best_advantage, restart_mismatch, mdp.gamma),
        best_advantage=best_advantage,
        mismatch=mismatch,
        restart_mismatch=restart_mismatch,
    )


def mismatch_coefficient(mdp: MDP, restarts: Any = None, policy: Any = None) -> float:
    """max d_{π*,D}/μ, or max d_{π*,D}/d_{π,μ} when a policy is given. π* is the one that `solve` finds."""
    covered = mdp.distribution(restarts) if policy is None else visitation(mdp, policy, restarts)
    return _largest_ratio(visitation(mdp, solve(mdp).policy), covered)


def _largest_ratio(wanted: np.ndarray, covered: np.ndarray) -> float:
    with np.errstate(divide="ignore", over="ignore"):
        return float((wanted[wanted > 0] / covered[wanted > 0]).max())
