"""The paper's quantities for any policy, computed exactly.

A policy is (S,) actions, (S, A) probabilities, or an object with `.probabilities(observations, masks)`. `start` and
`restarts` (μ) are anything that `MDP` takes as its start, and default to the MDP's own. Results are plain discounted
sums; `normalised=True` gives the paper's, which are 1−γ times as large.
"""

from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.tabular.chains import chain_of, chain_values, policy_table, reachable
from surefoot.tabular.linear import fixed_point
from surefoot.tabular.mdp import MDP
from surefoot.tabular.policy_iteration import look_ahead


def uniform_policy(mdp: MDP) -> np.ndarray:
    """(S, A) equal probabilities for the legal actions."""
    return mdp.legal / mdp.legal.sum(axis=1, keepdims=True)


def greedy_policy(mdp: MDP, policy: Any) -> np.ndarray:
    """(S,) the actions of the π′ whose policy advantage is OPT."""
    return action_values(mdp, policy).argmax(axis=1)


def mixture(mdp: MDP, policy: Any, candidate: Any, alpha: float) -> np.ndarray:
    """(S, A) the policy απ′ + (1−α)π."""
    return alpha * policy_table(mdp, candidate) + (1 - alpha) * policy_table(mdp, policy)


def reward_range(mdp: MDP) -> float:
    """R: the largest expected reward, once the smallest is shifted to 0."""
    return float(np.ptp(mdp.rewards[mdp.legal]))


def state_values(mdp: MDP, policy: Any, *, normalised: bool = False) -> np.ndarray:
    """(S,) V."""
    return _unit(mdp, normalised) * chain_values(chain_of(mdp, policy), mdp.gamma)


def action_values(mdp: MDP, policy: Any, *, normalised: bool = False) -> np.ndarray:
    """(S, A) Q; −∞ where the action is not legal."""
    return _unit(mdp, normalised) * look_ahead(mdp, state_values(mdp, policy), mdp.gamma)


def advantages(mdp: MDP, policy: Any, *, normalised: bool = False) -> np.ndarray:
    """(S, A) A = Q − V; −∞ where the action is not legal."""
    values = state_values(mdp, policy)
    return _unit(mdp, normalised) * (look_ahead(mdp, values, mdp.gamma) - values[:, None])


def performance(mdp: MDP, policy: Any, start: Any = None, *, normalised: bool = False) -> float:
    """η: the mean of V over `start`."""
    return float(mdp.distribution(start) @ state_values(mdp, policy, normalised=normalised))


def visitation(mdp: MDP, policy: Any, start: Any = None) -> np.ndarray:
    """(S,) d = (1−γ) Σ γᵗ Pr(sₜ = s), which sums to 1."""
    chain = chain_of(mdp, policy)
    first = mdp.distribution(start)
    visits = fixed_point(chain.transitions.T.tocsr(), mdp.gamma, require_discount(mdp) * first)
    # Ratios of these are taken, so a state that is never visited must get exactly 0, and no other state may.
    visited = reachable(chain, first > 0) if mdp.gamma else first > 0
    return np.where(visited, np.maximum(visits, np.finfo(float).tiny), 0.0)


def candidate_advantages(mdp: MDP, policy: Any, candidate: Any, *, normalised: bool = False) -> np.ndarray:
    """(S,) Ā: the mean of the policy's A(s, a) over the candidate's actions."""
    legal_advantages = np.where(mdp.legal, advantages(mdp, policy, normalised=normalised), 0.0)
    return (policy_table(mdp, candidate) * legal_advantages).sum(axis=1)


def policy_advantage(mdp: MDP, policy: Any, candidate: Any, restarts: Any = None, *, normalised: bool = False) -> float:
    """𝔸: the mean of Ā over d_{π,μ}."""
    gains = candidate_advantages(mdp, policy, candidate, normalised=normalised)
    return float(visitation(mdp, policy, restarts) @ gains)


def best_policy_advantage(mdp: MDP, policy: Any, restarts: Any = None, *, normalised: bool = False) -> float:
    """OPT: the largest 𝔸 that any candidate has."""
    gains = advantages(mdp, policy, normalised=normalised).max(axis=1)
    return float(visitation(mdp, policy, restarts) @ np.maximum(gains, 0.0))


def require_discount(mdp: MDP) -> float:
    """1−γ, for the quantities that do not exist without a discount."""
    if mdp.gamma == 1:
        raise SurefootError("The paper's normalised values, visitation and bounds need a gamma below 1.")
    return 1 - mdp.gamma


def _unit(mdp: MDP, normalised: bool) -> float:
    return require_discount(mdp) if normalised else 1.0
