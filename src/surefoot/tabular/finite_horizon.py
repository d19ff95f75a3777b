"""Exact returns over a fixed number of steps, as under a Gymnasium time limit. The MDP's own γ is not used."""

from collections.abc import Callable
from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.limits import MAX_HORIZON, require_at_most
from surefoot.tabular.chains import chain_of
from surefoot.tabular.mdp import MDP
from surefoot.tabular.policy_iteration import look_ahead


def finite_horizon_value(mdp: MDP, policy: Any, horizon: int, start: Any = None, *, gamma: float = 1.0) -> float:
    """The policy's expected total reward over `horizon` steps from `start`."""
    chain = chain_of(mdp, policy)
    return _induct(mdp, lambda values: chain.rewards + gamma * (chain.transitions @ values), horizon, start)


def finite_horizon_optimum(mdp: MDP, horizon: int, start: Any = None, *, gamma: float = 1.0) -> float:
    """The most that any policy expects over `horizon` steps, even one that knows the time left."""
    return _induct(mdp, lambda values: look_ahead(mdp, values, gamma).max(axis=1), horizon, start)


def _induct(mdp: MDP, backup: Callable[[np.ndarray], np.ndarray], horizon: int, start: Any) -> float:
    if not isinstance(horizon, int | np.integer) or horizon < 0:
        raise SurefootError(f"horizon must be a whole number of steps, 0 or more, not {horizon!r}.")
    require_at_most(horizon, MAX_HORIZON, "steps", "Use a discount or the average reward instead.")
    values = np.zeros(mdp.states)
    for _ in range(horizon):
        previous = values
        values = backup(values)
        if np.array_equal(previous, values):
            break
    return float(mdp.distribution(start) @ values)
