"""Intervals from a number of episodes fixed beforehand: for a gain, and for one policy's mean."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from surefoot.confidence import betting
from surefoot.estimation.paired import Pairs, next_block
from surefoot.objective import DEFAULT_HORIZON
from surefoot.policies.policy import Policy
from surefoot.records import Certificate, Evaluation, Verdict
from surefoot.rollouts.budget import OutOfBudget
from surefoot.rollouts.episodes import join
from surefoot.rollouts.runner import Returns, Runner
from surefoot.seeding import Stream

AUDIT_PAIRS = 3_000
CRASH_NOTE = "a loss went past the cap of a test, and with losses counted in full the pairs do not show a gain."
# A difference as large as the cap is not past it, however its sums were rounded.
_ROUNDING = 1 + 1e-8

Batch = TypeVar("Batch", Pairs, Returns)


def audit(
    runner: Runner,
    new: Policy,
    old: Policy,
    stream: Stream,
    risk: float,
    delta: float,
    wanted: int,
    crash: float = math.inf,
    keep: Callable[[Pairs], object] = lambda pairs: None,
) -> Certificate | None:
    """The gain of `new` over `old` at `risk`, half a side. None if the budget does not buy a single pair.

    A pilot comes first, to widen the cap and to price a pair. Its pairs are not part of the interval.
    A loss past the cap or past `crash`, in the pilot too, demands a wealth that confirms the gain in spite of it.
    `keep` is given the pairs of the interval.
    """

    def play(count: int) -> Pairs:
        return Pairs.play(runner, new, old, stream.keys(count))

    with runner.budget.at_most(0.15 * runner.budget.left):
        pilot = _gather(runner, play, max(32, wanted // 20), new, old)
    cap, unseen = runner.cap, _largest_tail(runner, pilot)
    count = wanted if pilot is None else math.ceil(min(wanted, runner.budget.affords(*pilot.cost, share=0.95)))
    pairs = _gather(runner, play, count, new, old)
    if pairs is None:
        return None
    keep(pairs)
    worst = min(part.differences.min() for part in (pilot, pairs) if part is not None)
    return certificate_from(runner, pairs, cap, risk, delta, unseen, bool(worst < -crash * _ROUNDING))


def certificate_from(
    runner: Runner, pairs: Pairs, cap: float, risk: float, delta: float, unseen: float = 0.0, alarmed: bool = False
) -> Certificate:
    """`unseen` is the most that discounted rewards after a cut-off can add to a difference. `alarmed` says that a crash
    has been seen already. `cap` and `unseen` must be fixed before the pairs are played.
    """
    differences, least, objective = pairs.differences, pairs.least(runner.seen), runner.objective
    # The cap spans only what was simulated. Clipping to it alone would cut the allowance for the tails away again.
    reach = cap + unseen
    lower = betting.lower_bound(least, reach, risk / 2)
    upper = betting.upper_bound(pairs.greatest(runner.seen), reach, risk / 2)
    beyond = np.abs(differences) > cap * _ROUNDING
    # The interval clips losses, so a crash must also be survived by a wealth that does not.
    crashed = (alarmed or bool((beyond & (differences < 0)).any())) and not (
        reach > 0 and betting.log_wealth(least, reach) >= -math.log(risk / 2)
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
    played, began, affordable = 0, runner.budget.steps, 2.0
    with suppress(OutOfBudget):
        while played < wanted:
            parts.append(play(int(min(wanted - played, next_block(runner, 8 * played, *policies), affordable))))
            played += len(parts[-1])
            # A block that the budget cuts short is lost whole, so each is priced by those before it.
            affordable = max(1, runner.affordable_steps(0.5) * played / (runner.budget.steps - began))
    return join(parts) if parts else None


def _largest_tail(runner: Runner, pilot: Pairs | None) -> float:
    objective, seen = runner.objective, runner.seen
    if objective.kind != "discounted":
        return 0.0
    weight = objective.gamma**objective.steps / (1 - objective.gamma)
    if pilot is not None:  # a simulator may cut episodes off before the horizon
        weight = max(weight, pilot.new.tails.max(), pilot.old.tails.max())
    return float(weight * (seen.greatest_reward - seen.least_reward))


def _cut_off_notes(runner: Runner, returns: Returns) -> list[str]:
    objective, seen = runner.objective, runner.seen
    bias = float(returns.tails.mean()) * (seen.greatest_reward - seen.least_reward)
    if bias > 1e-3 * seen.span:
        return [f"cut-off episodes leave up to {bias:.3g} of the discounted sum unseen, which widens the interval."]
    declared = (runner.simulator.time_limit, runner.simulator.objective.horizon)
    by_default = objective.horizon == DEFAULT_HORIZON and DEFAULT_HORIZON not in declared
    if objective.kind == "total" and by_default and returns.at_horizon.any():
        share = returns.at_horizon.mean()
        return [f"the horizon of {objective.horizon:,} steps cut off {share:.1%} of the episodes; horizon= changes it."]
    return []
