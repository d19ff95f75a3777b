"""The Markov chain that a policy makes of an MDP, and what it earns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from surefoot.errors import PolicyError, SurefootError
from surefoot.tabular.linear import fixed_point, too_slow_to_end
from surefoot.tabular.mdp import MDP
from surefoot.tabular.table import SUM_TOLERANCE, Labels, as_numbers

_STATES_PER_CALL = 65_536
# Rounding errors grow with the length of an episode; past this, few digits are left.
_LONGEST_EPISODE = 1e11


@dataclass(frozen=True)
class Chain:
    """Transitions (S, S) and expected rewards (S,) under one policy."""

    transitions: sparse.csr_array
    rewards: np.ndarray
    labels: Labels


def policy_table(mdp: MDP, policy: Any) -> np.ndarray:
    """(S, A) probabilities from (S,) actions, (S, A) probabilities, or an object with `.probabilities`."""
    if hasattr(policy, "probabilities"):
        batches = np.array_split(np.arange(mdp.states), -(-mdp.states // _STATES_PER_CALL))
        policy = np.concatenate([policy.probabilities(states, mdp.legal[states]) for states in batches])
    table = as_numbers(policy, "policy's actions or probabilities")
    if table.shape == (mdp.states,):
        table = _one_hot(mdp, table)
    if table.shape != mdp.legal.shape:
        raise PolicyError(
            f"The policy has shape {table.shape}: give {mdp.states} actions, or probabilities of {mdp.legal.shape}."
        )
    valid = (table >= 0).all(axis=1) & (np.abs(table.sum(axis=1) - 1) <= SUM_TOLERANCE)
    if not valid.all():
        state = int(valid.argmin())
        raise PolicyError(
            f"The policy's probabilities in {mdp.labels.state(state)} are {table[state]}: not a distribution."
        )
    if (illegal := np.flatnonzero((table > 0) & ~mdp.legal)).size:
        raise PolicyError(f"The policy can choose {mdp.labels.pair(illegal[0])}, which is not legal.")
    return table / table.sum(axis=1, keepdims=True)


def _one_hot(mdp: MDP, actions: np.ndarray) -> np.ndarray:
    table = actions[:, None] == np.arange(mdp.actions)
    if not table.any(axis=1).all():
        state = int(table.any(axis=1).argmin())
        raise PolicyError(
            f"The policy takes action {actions[state]:g} in {mdp.labels.state(state)}; "
            f"actions run from 0 to {mdp.actions - 1}."
        )
    return table.astype(np.float64)


def chain_of(mdp: MDP, policy: Any) -> Chain:
    table = policy_table(mdp, policy)
    rows = np.flatnonzero(table).astype(np.int32)
    indptr = np.searchsorted(rows, np.arange(mdp.states + 1) * mdp.actions).astype(np.int32)
    choice = sparse.csr_array((table.ravel()[rows], rows, indptr), shape=(mdp.states, table.size))
    return Chain(choice @ mdp.transitions, (table * mdp.rewards).sum(axis=1), mdp.labels)


def chain_of_actions(mdp: MDP, actions: np.ndarray) -> Chain:
    """The solvers' fast path, for (S,) actions that are known to be legal."""
    rows = np.arange(mdp.states) * mdp.actions + actions
    return Chain(mdp.transitions[rows], mdp.rewards.ravel()[rows], mdp.labels)


def chain_values(chain: Chain, gamma: float) -> np.ndarray:
    """(S,) the expected sum of γᵗ rₜ."""
    if gamma < 1:
        return fixed_point(chain.transitions, gamma, chain.rewards)
    recurrent = closed_classes(chain) >= 0
    if (paying := np.flatnonzero(recurrent & (chain.rewards != 0))).size:
        raise SurefootError(
            f"With gamma=1 the sum of rewards diverges: a policy returns to {chain.labels.state(paying[0])} for ever, "
            f"and gets {chain.rewards[paying[0]]:g} each time. Use a gamma below 1, or the average reward per step: "
            "objective='average', or --objective average."
        )
    steps = sum_until(chain, recurrent, np.ones(len(recurrent)))
    if not 0 <= steps.min() <= steps.max() < _LONGEST_EPISODE:
        raise too_slow_to_end()
    return sum_until(chain, recurrent, chain.rewards)


def sum_until(chain: Chain, stop: np.ndarray, earned: np.ndarray) -> np.ndarray:
    """(S,) the expected sum of `earned` over the states visited before the first where `stop` holds."""
    sums = np.zeros(len(stop))
    sums[~stop] = fixed_point(chain.transitions[~stop][:, ~stop], 1.0, earned[~stop])
    return sums


def closed_classes(chain: Chain) -> np.ndarray:
    """(S,) a number from 0 for each set of states that is never left, and −1 for the transient states."""
    count, component = csgraph.connected_components(chain.transitions, connection="strong")
    entries = chain.transitions.tocoo()
    closed = np.ones(count, dtype=bool)
    closed[component[entries.row[component[entries.row] != component[entries.col]]]] = False
    return np.where(closed, closed.cumsum() - 1, -1)[component]


def reachable(chain: Chain, sources: np.ndarray) -> np.ndarray:
    """(S,) whether some path leads to the state from one where `sources` holds."""
    if sources.all():
        return sources
    steps = csgraph.dijkstra(chain.transitions, indices=np.flatnonzero(sources), unweighted=True, min_only=True)
    return np.isfinite(steps)
