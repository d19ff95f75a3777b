"""The interval for one policy's mean return."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from surefoot.certify.audit import cut_off_notes
from surefoot.certify.certifier import Certifier
from surefoot.certify.evidence import FEW_PAIRS, FreshKeys
from surefoot.checks.noiseless import plays_without_noise
from surefoot.confidence import betting
from surefoot.confidence.ladder import Rung, lowest_rung
from surefoot.errors import OutOfBudget
from surefoot.estimation.paired import next_block
from surefoot.estimation.scenarios import replays_for, scenario_returns
from surefoot.policies.policy import Policy
from surefoot.records import Evaluation
from surefoot.rollouts.runner import Returns, Runner
from surefoot.seeding import Stream
from surefoot.simulators.episodes import join

# With fewer episodes than this, their range says too little about the range of all returns to build an interval on.
FEWEST_EPISODES = 20


class Sample(NamedTuple):
    pilot: Returns | None  # it fixes the cap
    returns: Returns
    exact: bool = False


def sample_of(runner: Runner, policy: Policy, stream: Stream, wanted: int) -> Sample | None:
    """None if the budget does not buy a single episode."""
    return (_on_fresh_episodes if runner.scenarios is None else _on_scenarios)(runner, policy, stream, wanted)


def evaluation_of(certifier: Certifier, policy: Policy, sample: Sample, stream: Stream) -> Evaluation:
    """Its interval covers the hazards of every episode played so far."""
    runner = certifier.runner
    objective = runner.objective
    known = runner.return_range
    pilot, returns, exact = sample
    low, high = known or ((0.0, 0.0) if pilot is None else (pilot.values.min(), pilot.values.max()))

    middle = (low + high) / 2
    least = returns.values + returns.tails * runner.seen.least_reward
    greatest = returns.values + returns.tails * runner.seen.greatest_reward
    reach = float(max(middle - least.min(), greatest.max() - middle))
    if exact:
        lower = least[0]
        upper = greatest[0]
    elif known is None and (pilot is None or len(returns) < FEWEST_EPISODES):
        lower = -math.inf
        upper = math.inf
    else:
        half = (high - low) / 2
        cap, share = Rung(max(half, reach), 1.0)
        if known is None:
            cap, share = lowest_rung(half, max(reach, certifier.hazard(half, [policy], stream.child("hazards"))))
        lower = middle + betting.lower_bound(least - middle, cap, certifier.delta * share / 2)
        upper = middle + betting.upper_bound(greatest - middle, cap, certifier.delta * share / 2)
    lower, upper = objective.shown_range(lower, upper)
    notes = cut_off_notes(runner, returns)
    if runner.scenarios is not None:
        notes.append(
            f"each episode here is a scenario, after the first {len(runner.scenarios.earlier):,}, which fixed the cap."
        )
    if not exact and np.ptp(returns.values) == 0:
        notes.append("every episode had the same return.")
    return Evaluation(
        lower=lower,
        estimate=min(max(objective.shown(returns.values.mean()), lower), upper),
        upper=upper,
        delta=certifier.delta,
        episodes=len(returns),
        objective=objective,
        range_known=known is not None,
        notes=tuple(notes),
        exact=bool(exact),
    )


def _on_fresh_episodes(runner: Runner, policy: Policy, stream: Stream, wanted: int) -> Sample | None:
    keys = FreshKeys(stream, policy)
    pilot = None
    if runner.return_range is None and wanted >= FEWEST_EPISODES:
        with runner.budget.at_most(0.15 * runner.budget.left):
            pilot = _play(runner, policy, keys, max(FEWEST_EPISODES, wanted // 20))
    returns = _play(runner, policy, keys, min(wanted, FEW_PAIRS))
    if returns is None:
        return None
    exact = False
    with suppress(OutOfBudget):
        exact = bool(np.ptp(returns.values) == 0) and plays_without_noise(runner, policy)
    more = None if exact else _play(runner, policy, keys, wanted - len(returns))
    return Sample(pilot, returns if more is None else join([returns, more]), exact)


def _on_scenarios(runner: Runner, policy: Policy, stream: Stream, wanted: int) -> Sample:
    split = runner.scenarios
    assert split is not None
    episodes = min(wanted, runner.affordable_steps(0.7) / runner.mean_length)
    replays = replays_for(runner, [policy], split.audit, episodes, stream)
    pilot, returns = (
        scenario_returns(runner, policy, np.array(places), stream.keys(len(places) * replays).reshape(-1, replays))
        for places in (split.earlier, split.audit)
    )
    return Sample(pilot, returns)


def _play(runner: Runner, policy: Policy, keys: FreshKeys, wanted: int) -> Returns | None:
    """`wanted` episodes, or as many as the budget lasts for."""
    parts = list[Returns]()
    played = 0
    with suppress(OutOfBudget):
        while played < wanted:
            parts.append(
                runner.returns(policy, keys.take(min(wanted - played, next_block(runner, 8 * played, policy))))
            )
            keys.note(parts[-1].values)
            played += len(parts[-1])
    return join(parts) if parts else None
