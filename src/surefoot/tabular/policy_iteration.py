"""The solver for small MDPs, and for discounts at or next to 1."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from surefoot.errors import SurefootError
from surefoot.native.jit import cached_njit
from surefoot.tabular.chains import chain_of_actions, chain_values
from surefoot.tabular.mdp import MDP

_ROUNDING = 32 * np.finfo(float).eps
# Without a discount, a tie broken by rounding can trade the way to the goal for a loop that earns nothing.
_UNDISCOUNTED_TIE = 1e-11


def look_ahead(mdp: MDP, values: np.ndarray, gamma: float) -> np.ndarray:
    """(S, A) the reward plus γ times the next state's value; −∞ where the action is not legal."""
    return np.where(mdp.legal, mdp.rewards + gamma * (mdp.transitions @ values).reshape(mdp.legal.shape), -np.inf)


def policy_iteration(mdp: MDP, max_iterations: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Optimal values and actions, or None if the policy still changes after `max_iterations`."""
    states = np.arange(mdp.states)
    undiscounted = mdp.gamma == 1
    policy = _ending_policy(mdp) if undiscounted else look_ahead(mdp, np.zeros(mdp.states), 0.0).argmax(axis=1)
    values = chain_values(chain_of_actions(mdp, policy), mdp.gamma)
    for _ in range(max_iterations):
        action_values = look_ahead(mdp, values, mdp.gamma)
        margin = _ROUNDING * np.abs(values).max() + undiscounted * _UNDISCOUNTED_TIE * np.abs(values)
        better = action_values.max(axis=1) > action_values[states, policy] + margin
        if not better.any():
            return values, policy
        policy = np.where(better, action_values.argmax(axis=1), policy)
        previous = values
        values = chain_values(chain_of_actions(mdp, policy), mdp.gamma)
        if not undiscounted and (values - previous).sum() <= 0:
            return values, policy  # only rounding told the two policies apart
    return None


def _ending_policy(mdp: MDP) -> np.ndarray:
    """A policy whose rewards stop, from every state.

    Strict improvements keep it so, unless they find a loop that gains, which is then a true divergence.
    """
    resting = _resting_actions(mdp)
    rests = np.asarray(resting.any(axis=1))
    distance = _distance_to(mdp, rests)
    if np.isinf(distance).any():
        raise SurefootError(
            f"With gamma=1 the sum of rewards diverges: from {mdp.labels.state(int(distance.argmax()))} no policy "
            "reaches an ending, so rewards never stop. Use a gamma below 1, add an ending, or solve for the average "
            "reward per step: objective='average', or --objective average."
        )
    matrix = mdp.transitions
    nearest = np.full(mdp.legal.shape, np.inf)
    nearest[mdp.legal] = np.minimum.reduceat(distance[matrix.indices], matrix.indptr[:-1][mdp.legal.ravel()])
    expected = np.where(nearest < distance[:, None], (matrix @ distance).reshape(nearest.shape), np.inf)
    return np.where(rests, resting.argmax(axis=1), expected.argmin(axis=1))


def _distance_to(mdp: MDP, targets: np.ndarray) -> np.ndarray:
    """(S,) the fewest steps in which the state can reach a target."""
    if not targets.any():
        return np.full(mdp.states, np.inf)
    matrix = mdp.transitions
    arrays = (matrix.data, matrix.indices, matrix.indptr[:: mdp.actions].copy())
    backwards = sparse.csr_array(arrays, shape=(mdp.states, mdp.states)).T.tocsr()
    return csgraph.dijkstra(backwards, indices=np.flatnonzero(targets), unweighted=True, min_only=True)


def _resting_actions(mdp: MDP) -> np.ndarray:
    """(S, A) the actions that pay 0 and lead only to states that have such an action too."""
    resting = mdp.legal & (mdp.rewards == 0)
    rows = np.flatnonzero(resting)
    arrivals = mdp.transitions[rows].tocsc()
    _strike_out(resting, arrivals.indptr.astype(np.int64), rows[arrivals.indices])
    return resting


@cached_njit()
def _strike_out(resting: np.ndarray, indptr: np.ndarray, arriving_rows: np.ndarray) -> None:
    left = resting.sum(axis=1)
    restless = [state for state in range(len(left)) if left[state] == 0]
    while restless:
        target = restless.pop()
        for row in arriving_rows[indptr[target] : indptr[target + 1]]:
            state, action = divmod(row, resting.shape[1])
            if resting[state, action]:
                resting[state, action] = False
                left[state] -= 1
                if left[state] == 0:
                    restless.append(state)
