"""Finding a horizon where nobody gave one, so that episodes which end by themselves are played whole."""

import math
from dataclasses import replace

import numpy as np

from surefoot.limits import MAX_HORIZON
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream

# How far a policy is followed in search of its episode's end.
LONGEST_SEARCH = 100_000


# Rewards that are this many times their own spread hold a constant that matters.
LARGE_OFFSET = 100


def fit_horizon(runner: Runner, policies: list[Policy]) -> None:
    """Lengthen a horizon that nobody gave, so that these policies' episodes end within it if they end at all."""
    objective = runner.objective
    if runner.simulator.capabilities.table is not None:  # a table's range was worked out for this horizon
        return
    if objective.kind == "discounted":
        _outlast_offset(runner, policies[0])
    if not objective.open_ended or objective.kind != "total":
        return
    lengths = list[int]()
    stream = Stream("horizon")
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
    objective = runner.objective
    simulator = runner.simulator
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
