"""The cautious improvement: each action's chance moves only as far as the evidence on that action carries it."""

import numpy as np

# A plan is made at each of these: the standard errors that are taken off each action's value. With none it trusts the
# logged rewards, and with many it keeps to the actions that were logged most often.
CAUTIONS = np.array([0.0, 0.5, 1.0, 2.0, 4.0, 8.0])
# Each plan's temperature, in standard errors.
_TEMPERATURES = 0.1 + 0.05 * CAUTIONS
# The share of that deduction that also counts against the state, so that a plan avoids states that are little known.
_AVOIDANCE = 0.5
_NEWTON_STEPS = 4
_LEAST_CHANCE = 1e-30


def cautious_step(
    prior: np.ndarray, values: np.ndarray, errors: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `tilt`, at every caution. `errors` (pairs,) are the standard errors of the `values`."""
    doubts = CAUTIONS[:, None] * errors
    chances, penalties = tilt(prior, values - doubts, _TEMPERATURES[:, None] * errors, sizes)
    return chances, penalties + _AVOIDANCE * np.add.reduceat(chances * doubts, np.cumsum(sizes) - sizes, axis=1)


def tilt(
    prior: np.ndarray, values: np.ndarray, temperatures: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The π that maximises Σ π·value − Σ temperature·(π log(π/prior) − π + prior) in each state, and that penalty.

    It is π = prior·exp((value − v) / temperature), with the v that makes it sum to 1. So an action whose value is well
    known is taken or dropped, and one whose value is unknown keeps its chance.

    Args:
        prior: (pairs,) the chance of each pair of a state and an action, state by state.
        values, temperatures: (plans, pairs).
        sizes: (states,) how many pairs each state has.

    Returns:
        (plans, pairs) chances and (plans, states) penalties.
    """
    firsts = np.cumsum(sizes) - sizes
    log_prior = np.log(np.maximum(prior, _LEAST_CHANCE))
    coolness = 1 / temperatures
    # From this v no term is above 1, and Newton's steps on the convex log of their sum only raise v.
    reach = values + temperatures * log_prior
    logs = (reach - np.repeat(np.maximum.reduceat(reach, firsts, axis=1), sizes, axis=1)) * coolness
    for step in range(_NEWTON_STEPS + 1):
        chances = np.exp(np.maximum(logs, np.log(_LEAST_CHANCE)))
        totals = np.add.reduceat(chances, firsts, axis=1)
        if step < _NEWTON_STEPS:
            slopes = np.add.reduceat(chances * coolness, firsts, axis=1)
            logs -= np.repeat(totals * np.log(totals) / slopes, sizes, axis=1) * coolness
    chances /= np.repeat(totals, sizes, axis=1)
    divergences = chances * (np.log(chances) - log_prior) - chances + prior
    return chances, np.add.reduceat(temperatures * divergences, firsts, axis=1)
