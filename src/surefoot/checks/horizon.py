"""Finding a horizon where nobody gave one, so that episodes which end by themselves are played whole."""

import math
from dataclasses import replace

import numpy as np

from surefoot.limits import MAX_HORIZON
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.simulators.gym.simulator import Environment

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
    if isinstance(runner.simulator, Environment) and runner.simulator.host is not None:
        # A model's total is that of its whole run, however many decisions a policy makes it take.
        runner.objective = replace(objective, horizon=MAX_HORIZON)
        return
    lengths: list[int] = []
    truncations = 0
    stream = Stream("horizon")
    with runner.budget.at_most(0.06):
        limit = int(min(LONGEST_SEARCH, runner.affordable_steps(0.9) / len(policies)))
        for policy in 2 * policies if limit > objective.steps else ():
            episode = runner.play(policy, stream.keys(1), limits=limit)
            length = int(episode.lengths[0])
            if length == limit:
                break
            lengths.append(length)
            truncations += not episode.ended[0]
    longest = max(lengths, default=0)
    if truncations == 2 * len(policies) and min(lengths) == longest >= objective.steps:
        # The simulator keeps a time limit of its own, so nothing lies past this horizon.
        runner.objective = replace(objective, horizon=longest, open_ended=False)
    elif longest > objective.steps:
        # Even if these episodes ended alike, a better policy may last longer.
        runner.objective = replace(objective, horizon=1_000 * math.ceil(2 * longest / 1_000))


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
