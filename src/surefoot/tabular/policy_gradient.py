"""Exact gradient ascent on a softmax policy with one logit for each state and action.

The gradient is that of the paper's normalised η_μ, or with `average=True` of the average reward, its limit as γ → 1.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import integrate, special

from surefoot.errors import SurefootError
from surefoot.tabular import exact
from surefoot.tabular.average import stationary_and_bias
from surefoot.tabular.chains import policy_table
from surefoot.tabular.history import History, Iterate
from surefoot.tabular.mdp import MDP
from surefoot.tabular.policy_iteration import look_ahead


def softmax_gradient(mdp: MDP, policy: Any, restarts: Any = None, *, average: bool = False) -> np.ndarray:
    """(S, A) the gradient in the logits: d(s) π(a|s) A(s, a), with A in plain sums."""
    return _examine(mdp, policy_table(mdp, policy), restarts, average)[0]


def exact_policy_gradient(
    mdp: MDP,
    policy: Any = None,
    restarts: Any = None,
    *,
    learning_rate: float = 1.0,
    updates: int = 1_000,
    average: bool = False,
) -> History:
    """Take `updates` steps of a fixed size, from a uniform policy unless one is given."""
    if not 0 < learning_rate < np.inf or updates < 0:
        raise SurefootError(f"learning_rate must be positive and updates at least 0, not {learning_rate}, {updates}.")
    logits = _logits(mdp, policy)
    iterates = []
    for update in range(updates + 1):
        policy = special.softmax(logits, axis=1)
        gradient, iterate = _examine(mdp, policy, restarts, average, update)
        iterates.append(iterate)
        logits += learning_rate * gradient
    return History(tuple(iterates), policy, "max_updates")


def gradient_flow(
    mdp: MDP, policy: Any = None, restarts: Any = None, *, times: Sequence[float] | np.ndarray, average: bool = False
) -> History:
    """The limit of small steps, seen at rising `times`. The integrator's own steps grow to cross a plateau."""
    times = np.asarray(times, dtype=np.float64)
    if times.ndim != 1 or not times.size or times[0] < 0 or not 0 < times[-1] < np.inf or (np.diff(times) <= 0).any():
        raise SurefootError("times must be a rising sequence of finite numbers that ends above 0, and none below it.")
    first = _logits(mdp, policy)

    def policy_at(shift: np.ndarray) -> np.ndarray:
        return special.softmax(first + shift.reshape(first.shape), axis=1)

    def velocity(_: float, shift: np.ndarray) -> np.ndarray:
        return _examine(mdp, policy_at(shift), restarts, average)[0].ravel()

    path = integrate.solve_ivp(velocity, (0, times[-1]), np.zeros(first.size), t_eval=times, rtol=1e-7, atol=1e-9)
    if not path.success:
        raise SurefootError(f"The gradient flow could not be followed to time {times[-1]:g}: {path.message}")
    iterates = [
        _examine(mdp, policy_at(shift), restarts, average, float(time))[1]
        for time, shift in zip(times, path.y.T, strict=True)
    ]
    return History(tuple(iterates), policy_at(path.y[:, -1]), "end_of_time")


def _logits(mdp: MDP, policy: Any) -> np.ndarray:
    """An action with probability 0 gets −∞, and so keeps probability 0."""
    with np.errstate(divide="ignore"):
        return np.log(exact.uniform_policy(mdp) if policy is None else policy_table(mdp, policy))


def _examine(mdp: MDP, policy: np.ndarray, restarts: Any, average: bool, time: float = 0) -> tuple[np.ndarray, Iterate]:
    if average:
        weights, bias = stationary_and_bias(mdp, policy)
        value = restart_value = float(weights @ (policy * mdp.rewards).sum(axis=1))
        advantages = look_ahead(mdp, bias, 1.0) - value - bias[:, None]
    else:
        weights = exact.visitation(mdp, policy, restarts)
        values = exact.state_values(mdp, policy)
        value = float(mdp.start @ values)
        restart_value = float(mdp.distribution(restarts) @ values)
        advantages = look_ahead(mdp, values, mdp.gamma) - values[:, None]
    gradient = weights[:, None] * policy * np.where(mdp.legal, advantages, 0.0)
    return gradient, Iterate(time, value, restart_value, float(weights @ advantages.max(axis=1)), None)
