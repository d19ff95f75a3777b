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

# The long run is this many horizons, or on a small budget no fewer than that many.
MOST_HORIZONS = 50
FEWEST_HORIZONS = 10
FEWEST_PAIRS = 4


def least_steps(runner: Runner) -> int:
    """The fewest steps that the check of the long run can do with."""
    return 2 * FEWEST_PAIRS * FEWEST_HORIZONS * runner.objective.steps


def check_long_run(runner: Runner, new: Policy, old: Policy, stream: Stream, risk: float, steps: float) -> LongRun:
    """A t-test on pairs of far longer episodes, which goes on until it is clear or has spent `steps`.

    A few long episodes cannot bound a rare outcome, so this can only stop a certificate, and never grant one.
    """
    from scipy.special import stdtrit

    objective = runner.objective
    budget = runner.budget
    affordable = runner.affordable_steps(0.9) / (2 * FEWEST_PAIRS)
    horizon = int(min(MOST_HORIZONS * objective.steps, MAX_HORIZON, max(affordable, FEWEST_HORIZONS * objective.steps)))
    scale = 1 / (horizon - objective.warmup) if objective.kind == "average" else 1.0
    keys = FreshKeys(stream, new, old)
    last_step = budget.steps + steps
    differences = np.zeros(0)
    long_pairs = 0
    found = LongRun(horizon, 0, 0.0, 0.0, holds=False)
    with suppress(OutOfBudget):
        while len(differences) < FEWEST_PAIRS or budget.steps < last_step:
            block = keys.take(max(FEWEST_PAIRS, len(differences) // 2))
            ours, theirs = (
                runner.play(policy, block, limits=horizon, warmup=objective.warmup) for policy in (new, old)
            )
            differences = np.append(differences, (ours.totals - theirs.totals) * scale)
            long_pairs += int((np.maximum(ours.lengths, theirs.lengths) > objective.steps).sum())
            mean = float(differences.mean())
            margin = float(stdtrit(len(differences) - 1, 1 - risk) * differences.std(ddof=1) / len(differences) ** 0.5)
            found = LongRun(horizon, len(differences), mean, margin, holds=mean > margin)
            if abs(mean) >= margin and long_pairs >= FEWEST_PAIRS:
                break
    return found
