"""Intervals from a number of episodes fixed beforehand: for a gain, and for one policy's mean."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from surefoot.confidence import betting
from surefoot.estimation.paired import Pairs, next_block
from surefoot.policies.policy import Policy
from surefoot.records import Certificate, Evaluation, Verdict
from surefoot.rollouts.budget import OutOfBudget
from surefoot.rollouts.episodes import join
from surefoot.rollouts.runner import Returns, Runner
from surefoot.seeding import Stream

AUDIT_PAIRS = 3_000

Batch = TypeVar("Batch", Pairs, Returns)


def audit(
    runner: Runner, new: Policy, old: Policy, stream: Stream, risk: float, delta: float, wanted: int
) -> Certificate | None:
    """The gain of `new` over `old` at `risk`, half a side. None if the budget does not buy a single pair.

    A pilot comes first, to widen the cap and to price a pair. Its pairs are not part of the interval.
    """

    def play(count: int) -> Pairs:
        return Pairs.play(runner, new, old, stream.keys(count))

    with runner.budget.at_most(0.15 * runner.budget.left):
        pilot = _gather(runner, play, max(32, wanted // 20), new, old)
    cap = runner.cap
    count = wanted if pilot is None else math.ceil(min(wanted, runner.budget.affords(*pilot.cost, share=0.95)))
    pairs = _gather(runner, play, count, new, old)
    return None if pairs is None else certificate_from(runner, pairs, cap, risk, delta)


def certificate_from(runner: Runner, pairs: Pairs, cap: float, risk: float, delta: float) -> Certificate:
    differences, least, objective = pairs.differences, pairs.least(runner.seen), runner.objective
    lower = betting.lower_bound(least, cap, risk / 2)
    upper = betting.upper_bound(pairs.greatest(runner.seen), cap, risk / 2)
    beyond = np.abs(differences) > cap * (1 + 1e-8)
    # The interval clips losses, so a crash beyond the cap must also be survived by a wealth that does not.
    crashed = bool((beyond & (differences < 0)).any()) and not (
        cap > 0 and betting.log_wealth(least, cap) >= -math.log(risk / 2)
    )
    verdict: Verdict = "worse" if upper < 0 else "confirmed" if lower > 0 and not crashed else "inconclusive"
    notes = _cut_off_notes(runner, join([pairs.new, pairs.old]))
    if not differences.any():
        notes.append("the two policies' returns were identical in every pair.")
    elif np.ptp(pairs.new.values) == 0 and np.ptp(pairs.old.values) == 0:
        notes.append("every episode of each policy had the same return.")
    if crashed:
        notes.append(CRASH_NOTE)
    return Certificate(
        verdict,
        lower,
        float(np.clip(differences, -cap, cap).mean()),
        upper,
        delta,
        len(pairs),
        objective,
        cap,
        runner.return_range is not None,
        int(beyond.sum()),
        float(differences.min()),
        objective.shown(pairs.old.values.mean()),
        objective.shown(pairs.new.values.mean()),
        tuple(notes),
    )


CRASH_NOTE = "a loss went past the cap, and with losses counted in full the pairs do not show a gain."


def reverts(certificate: Certificate) -> bool:
    return certificate.verdict == "worse" or CRASH_NOTE in certificate.notes


def reverted(certificate: Certificate) -> Certificate:
    """The certificate of the baseline, which comes back in place of the policy that this one audited."""
    zero = replace(certificate, lower=0.0, estimate=0.0, upper=0.0, policy_mean=certificate.baseline_mean)
    return replace(zero, verdict="reverted", discarded=certificate)


def measure(runner: Runner, policy: Policy, stream: Stream, delta: float, wanted: int) -> Evaluation | None:
    """The policy's mean return. Where the range of returns is not known, the range seen stands in for it."""
    returns = _gather(runner, lambda count: runner.returns(policy, stream.keys(count)), wanted, policy)
    if returns is None:
        return None
    least = returns.values + returns.tails * runner.seen.least_reward
    greatest = returns.values + returns.tails * runner.seen.greatest_reward
    low, high = runner.return_range or (returns.values.min(), returns.values.max())
    low, high = min(low, least.min()), max(high, greatest.max())
    middle, reach = (low + high) / 2, (high - low) / 2
    lower, upper = runner.objective.shown_range(
        middle + betting.lower_bound(least - middle, reach, delta / 2),
        middle + betting.upper_bound(greatest - middle, reach, delta / 2),
    )
    notes = _cut_off_notes(runner, returns)
    if np.ptp(returns.values) == 0:
        notes.append("every episode had the same return.")
    mean = min(max(runner.objective.shown(returns.values.mean()), lower), upper)
    known = runner.return_range is not None
    return Evaluation(lower, mean, upper, delta, len(returns), runner.objective, known, tuple(notes))


def _gather(runner: Runner, play: Callable[[int], Batch], wanted: int, *policies: Policy) -> Batch | None:
    """`wanted` episodes, or as many as the budget lasts for: a betting interval holds at every prefix."""
    parts: list[Batch] = []
    played = 0
    with suppress(OutOfBudget):
        while played < wanted:
            parts.append(play(min(wanted - played, next_block(runner, 8 * played, *policies))))
            played += len(parts[-1])
    return join(parts) if parts else None


def _cut_off_notes(runner: Runner, returns: Returns) -> list[str]:
    objective, seen = runner.objective, runner.seen
    bias = float(returns.tails.mean()) * (seen.greatest_reward - seen.least_reward)
    if bias > 1e-3 * seen.span:
        return [f"cut-off episodes leave up to {bias:.3g} of the discounted sum unseen, which widens the interval."]
    if objective.kind == "total" and objective.horizon != runner.simulator.time_limit and returns.at_horizon.any():
        share = returns.at_horizon.mean()
        return [f"the horizon of {objective.horizon:,} steps cut off {share:.1%} of the episodes; horizon= changes it."]
    return []
