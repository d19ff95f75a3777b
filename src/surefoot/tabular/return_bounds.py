"""Sure bounds on the return of one episode, whatever the policy and the luck."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from surefoot.tabular.mdp import MDP

# Under a second of sweeps. It counts work, not time, so that the bounds do not depend on the machine.
_WORK_BUDGET = 40_000_000
_WORK_PER_SWEEP = 3_000
_CONVERGED = 1e-12


def reward_bounds(mdp: "MDP") -> tuple[float, float]:
    """The least and the greatest reward that one transition pays."""
    paid = mdp.rewards[mdp.legal] if mdp.transition_rewards is None else mdp.transition_rewards
    return float(paid.min()), float(paid.max())


def return_bounds(mdp: "MDP", gamma: float, horizon: int) -> tuple[float, float]:
    """(low, high) that hold Σ γᵗ rₜ over `horizon` steps from any state that an episode can start in.

    They are the worst and best paths' returns where those are cheap to find. Steps past the budget count at the
    extreme rewards. Both are widened by a hair, so that a return summed in another order stays inside.
    """
    sweeps = min(horizon, _WORK_BUDGET // (mdp.transitions.nnz + _WORK_PER_SWEEP))
    if sweeps == 0:
        low, high = (reward * _discounted_steps(gamma, horizon) for reward in reward_bounds(mdp))
    else:
        paid = _paid(mdp)
        low = -_best_path(mdp, -paid, gamma, horizon, sweeps)
        high = _best_path(mdp, paid, gamma, horizon, sweeps)
    return low - 1e-10 * abs(low), high + 1e-10 * abs(high)


def _paid(mdp: "MDP") -> np.ndarray:
    if mdp.transition_rewards is not None:
        return mdp.transition_rewards
    return np.repeat(mdp.rewards.ravel(), np.diff(mdp.transitions.indptr))


def _best_path(mdp: "MDP", paid: np.ndarray, gamma: float, horizon: int, sweeps: int) -> float:
    successors = mdp.transitions.indices
    firsts = mdp.transitions.indptr[: -1 : mdp.actions]
    best = np.zeros(mdp.states)
    rise = 0.0
    done = 0
    while done < sweeps:
        previous = best
        best = np.maximum.reduceat(paid + gamma * best[successors], firsts)
        change = best - previous
        rise = float(change.max())
        done = done + 1
        if np.abs(change).max() <= _CONVERGED * np.abs(best).max():
            break
    # Each further sweep raises no state by more than γ times the largest rise of the sweep before.
    return float(best[mdp.start > 0].max()) + rise * gamma * _discounted_steps(gamma, horizon - done)


def _discounted_steps(gamma: float, steps: int) -> float:
    return float(steps) if gamma == 1 else (1 - gamma**steps) / (1 - gamma)
