"""The best mixture of some policies under constraints, if returns and slacks were linear in its weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surefoot.policies.policy import Policy

# A smaller share is rounding, and not worth a component.
LEAST_WEIGHT = 1e-4


class Mixing(NamedTuple):
    weights: np.ndarray  # (policies,)
    multipliers: np.ndarray  # (constraints,) the return that a unit of slack costs: the programme's dual


def best_mixing(returns: np.ndarray, slacks: np.ndarray) -> Mixing | None:
    """From returns (policies,) and slacks (policies, constraints). None if no mixture has every slack at 0 or more."""
    from scipy.optimize import linprog

    # The solver's tolerances are absolute, so each row is brought to about 1.
    unit = np.ptp(returns) or 1.0
    units = _units(slacks)
    total = {"A_eq": np.ones((1, len(returns))), "b_eq": [1]}
    solved = linprog((returns.max() - returns) / unit, A_ub=-(slacks / units).T, b_ub=np.zeros(len(units)), **total)
    return Mixing(solved.x, -solved.ineqlin.marginals * unit / units) if solved.success else None


def nearest_mixing(slacks: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The weights that fall short by the least, summed over the constraints in these `units`."""
    from scipy.optimize import linprog

    policies, constraints = slacks.shape
    is_shortfall = np.repeat([0.0, 1.0], [policies, constraints])
    covered = -np.hstack([(slacks / units).T, np.eye(constraints)])
    solved = linprog(is_shortfall, A_ub=covered, b_ub=np.zeros(constraints), A_eq=[1 - is_shortfall], b_eq=[1])
    return np.asarray(solved.x[:policies])


def blend(policies: Sequence[Policy], weights: np.ndarray) -> Policy:
    used = [(policy, float(weight)) for policy, weight in zip(policies, weights, strict=True) if weight > LEAST_WEIGHT]
    mixture, so_far = used[0]
    for policy, weight in used[1:]:
        so_far += weight
        mixture = mixture.mix(policy, weight / so_far)
    return mixture


def _units(slacks: np.ndarray) -> np.ndarray:
    sizes = np.abs(slacks).max(axis=0)
    return np.where(sizes > 0, sizes, 1.0)
