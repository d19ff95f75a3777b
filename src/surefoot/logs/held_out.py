"""The gain of each plan, from steps that it was not fitted to.

By the performance difference lemma, a gain is the reference's advantages summed over the plan's visits. The advantage
of each step comes from its own logged reward and next observation. The fitted model gives only the visits, and the
values that centre the advantages. So luck that a plan was fitted to earns it nothing here.
"""

from dataclasses import dataclass

import numpy as np

from surefoot.logs.chains import Forecast
from surefoot.logs.plans import Plans
from surefoot.models.counts import countable
from surefoot.models.transitions import Transitions
from surefoot.objective import Objective


@dataclass(frozen=True)
class Scores:
    """The last axis has an entry for each step. Policies are the reference and then the plans."""

    gains: np.ndarray  # (plans, steps) over all the logs they sum to each plan's gain
    corrections: np.ndarray  # (plans, steps) to that sum, where the step did not lead where the model expected
    visits: np.ndarray  # (plans, steps) the step's share of an episode's visits to its cell
    weights: np.ndarray  # (policies, steps) how many steps of an episode of the policy this one stands for
    chances: np.ndarray  # (policies, steps) of the logged action
    advantages: np.ndarray  # (steps,) under the reference
    familiar: np.ndarray  # (steps,) whether the plans know of where the step led


def forecast_of(plans: Plans, logs: Transitions, objective: Objective) -> tuple[Forecast, np.ndarray]:
    """Also gives (cells,) the share of the logged episodes that began in each cell."""
    start = np.bincount(plans.cells(logs.codes[logs.first]), minlength=plans.chains.shape[1]) / logs.first.sum()
    return Forecast.of(plans.chains, plans.rewards, start, objective), start


def score(plans: Plans, logs: Transitions, rows: np.ndarray, objective: Objective, against_logger: bool) -> Scores:
    """The scores of these rows of the logs. `against_logger` says that the reference is the rule that wrote them."""
    steps = logs[rows]
    forecast, start = forecast_of(plans, logs, objective)
    every_cell = plans.cells(logs.codes)
    cells = every_cell[rows]
    sizes = np.bincount(every_cell)[cells]
    chances, logged = plans.chances(steps)
    shares = chances / logged / sizes
    if not countable(logs.interface):
        # The true ratios have a mean of at most 1. Noise in fitted chances raises it, and would swell the gain.
        shares /= np.maximum(1, (chances / logged).mean(axis=1, keepdims=True))
    if against_logger:
        shares[0] = 1 / sizes

    counted = np.tensordot(forecast.weights, forecast.visits, 1)[:, cells]
    following = plans.value_sums(forecast, cells, steps.next_codes, 1) * ~steps.ended
    advantages = counted * steps.rewards + following - plans.value_sums(forecast, cells, steps.codes, 0)
    totals = shares * advantages

    later = forecast.later_gains
    arrivals = plans.cells(steps.next_codes)
    surprises = later[:, arrivals] * ~steps.ended - plans.chains.expected(later)[:, cells]
    corrections = shares * forecast.visits.sum(axis=0)[:, cells] * surprises
    # These sum to 0. They carry the noise in the logged starts into the gain's standard error.
    corrections += steps.first * (forecast.gains[:, cells] - (forecast.gains @ start)[:, None]) / logs.first.sum()
    return Scores(
        gains=totals[1:] - totals[0],
        corrections=corrections[1:],
        visits=counted[1:] / sizes,
        weights=shares * counted,
        chances=chances,
        advantages=advantages.sum(axis=0) / np.maximum(counted.sum(axis=0), 1e-300),
        familiar=steps.ended | (arrivals < plans.chains.shape[1] - 1),
    )
