"""What is done where neither the user nor the simulator gives a horizon.

Episodes that end by themselves are played whole. Where they do not end, a gain within the horizon may be borrowed from
later steps, so it must also show over a far longer one.
"""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from surefoot.certify.evidence import FreshKeys
from surefoot.limits import MAX_HORIZON
from surefoot.policies.policy import Policy
from surefoot.records import LongRun
from surefoot.rollouts.budget import OutOfBudget
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream

# How far a policy is followed in search of its episode's end.
LONGEST_SEARCH = 100_000
# The long run is this many horizons, or on a small budget no fewer than that many.
MOST_HORIZONS, FEWEST_HORIZONS = 50, 10
FEWEST_PAIRS = 4
# Rewards that are this many times their own spread hold a constant that matters.
LARGE_OFFSET = 100


def fit_horizon(runner: Runner, policies: list[Policy]) -> None:
    """Lengthen a horizon that nobody gave, so that these policies' episodes end within it if they end at all."""
    objective = runner.objective
    if hasattr(runner.simulator, "return_range"):  # a table's range was worked out for this horizon
        return
    if objective.kind == "discounted":
        _outlast_offset(runner, policies[0])
    if not objective.open_ended or objective.kind != "total":
        return
    lengths, stream = list[int](), Stream("horizon")
    with runner.budget.at_most(0.06):
        limit = int(min(LONGEST_SEARCH, runner.affordable_steps(0.9) / len(policies)))
        for policy in 2 * policies if limit > objective.steps else ():
            length = int(runner.play(policy, stream.keys(1), limits=limit).lengths[0])
            if length == limit:
                break
            lengths.append(length)
    if max(lengths, default=0) <= objective.steps:
        return
    # Equal lengths are a limit that the simulator keeps to. Others vary, and so need room.
    horizon = lengths[0] if len(lengths) > 1 and np.ptp(lengths) == 0 else 1_000 * math.ceil(2 * max(lengths) / 1_000)
    runner.objective = replace(objective, horizon=horizon)


def _outlast_offset(runner: Runner, policy: Policy) -> None:
    """A large constant in every reward makes the unseen tail of a discounted sum dwarf any gain, so cut it later."""
    objective, simulator = runner.objective, runner.simulator
    if not objective.gamma or objective != replace(objective, horizon=None).within(None):
        return
    with runner.budget.at_most(0.01):
        rewards = runner.play(
            policy, Stream("horizon").keys(2), limits=min(32, objective.steps), record=True
        ).recorded.rewards
        offset = np.abs(rewards).min() / (np.ptp(rewards) or math.inf)
        if offset > LARGE_OFFSET:
            horizon = min(MAX_HORIZON, objective.steps + math.ceil(math.log(offset) / -math.log(objective.gamma)))
            runner.objective = replace(objective, horizon=horizon).within(simulator.time_limit)


def least_steps(runner: Runner) -> int:
    """The fewest steps that the check of the long run can do with."""
    return 2 * FEWEST_PAIRS * FEWEST_HORIZONS * runner.objective.steps


def check_long_run(runner: Runner, new: Policy, old: Policy, stream: Stream, risk: float, steps: float) -> LongRun:
    """A t-test on pairs of far longer episodes, which goes on until it is clear or has spent `steps`.

    A few long episodes cannot bound a rare outcome, so this can only stop a certificate, and never grant one.
    """
    from scipy.special import stdtrit

    objective, budget = runner.objective, runner.budget
    affordable = runner.affordable_steps(0.9) / (2 * FEWEST_PAIRS)
    horizon = int(min(MOST_HORIZONS * objective.steps, MAX_HORIZON, max(affordable, FEWEST_HORIZONS * objective.steps)))
    scale = 1 / (horizon - objective.warmup) if objective.kind == "average" else 1.0
    keys, last_step = FreshKeys(stream, new, old), budget.steps + steps
    differences, long_pairs = np.zeros(0), 0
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
