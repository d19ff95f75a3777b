"""Where episodes do not end, a gain within the horizon may be borrowed from later steps. This checks a longer one."""

from contextlib import suppress

import numpy as np

from surefoot.certify.evidence import FreshKeys
from surefoot.errors import OutOfBudget
from surefoot.limits import MAX_HORIZON
from surefoot.policies.policy import Policy
from surefoot.records import LongRun
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.simulators.episodes import Episodes

# The long run is this many horizons, or on a small budget no fewer than that many.
MOST_HORIZONS = 50
FEWEST_HORIZONS = 10
FEWEST_PAIRS = 4
# A shorter long run must also gain if it goes on as in this last share of its steps. That needs them recorded.
LATE_SHARE = 1 / 4
MOST_RECORDED_NUMBERS = 2**26


def least_steps(runner: Runner) -> int:
    """The fewest steps that the check of the long run can do with."""
    return 2 * FEWEST_PAIRS * FEWEST_HORIZONS * runner.objective.steps


def check_long_run(runner: Runner, new: Policy, old: Policy, stream: Stream, risk: float, steps: float) -> LongRun:
    """A t-test on pairs of far longer episodes, which goes on until it is clear or has spent `steps`.

    A few long episodes cannot bound a rare outcome, so this can only stop a certificate, and never grant one.
    """
    objective = runner.objective
    budget = runner.budget
    longest = min(MOST_HORIZONS * objective.steps, MAX_HORIZON)
    affordable = runner.affordable_steps(0.9) / (2 * FEWEST_PAIRS)
    horizon = int(min(longest, max(affordable, FEWEST_HORIZONS * objective.steps)))
    if FEWEST_PAIRS * horizon * runner.simulator.interface.step_width > MOST_RECORDED_NUMBERS:
        horizon = longest
    scale = 1 / (horizon - objective.warmup) if objective.kind == "average" else 1.0
    keys = FreshKeys(stream, new, old)
    last_step = budget.steps + steps
    differences = np.zeros(0)
    projected = np.zeros(0)
    long_pairs = 0
    found = LongRun(horizon, 0, 0.0, 0.0, holds=False)
    with suppress(OutOfBudget):
        while len(differences) < FEWEST_PAIRS or budget.steps < last_step:
            block = keys.take(max(FEWEST_PAIRS, len(differences) // 2))
            terms = {"limits": horizon, "warmup": objective.warmup, "record": horizon < longest}
            ours, theirs = (runner.play(policy, block, **terms) for policy in (new, old))
            differences = np.append(differences, (ours.totals - theirs.totals) * scale)
            projected = np.append(projected, _projected(ours, horizon, longest) - _projected(theirs, horizon, longest))
            long_pairs += int((np.maximum(ours.lengths, theirs.lengths) > objective.steps).sum())
            mean, margin = _mean_and_margin(differences, risk)
            later, later_margin = _mean_and_margin(projected, risk)
            fades = mean > margin and later <= later_margin
            found = LongRun(horizon, len(differences), mean, margin, mean > margin and not fades, fades)
            if abs(mean) >= margin and abs(later) >= later_margin and long_pairs >= FEWEST_PAIRS:
                break
    return found


def _projected(episodes: Episodes, horizon: int, longest: int) -> np.ndarray:
    """(episodes,) the totals at `longest` steps, if those that were cut off at `horizon` went on at their late rate."""
    if horizon == longest:
        return episodes.totals
    late = episodes.recorded.rewards * (episodes.times >= (1 - LATE_SHARE) * horizon)
    rates = np.add.reduceat(late, np.cumsum(episodes.lengths) - episodes.lengths) / (LATE_SHARE * horizon)
    return np.asarray(episodes.totals + rates * (longest - horizon) * ~episodes.ended)


def _mean_and_margin(samples: np.ndarray, risk: float) -> tuple[float, float]:
    from scipy.special import stdtrit

    error = samples.std(ddof=1) / len(samples) ** 0.5
    return float(samples.mean()), float(stdtrit(len(samples) - 1, 1 - risk) * error)
