"""The interval for the gain of one policy over another. It is a bet, so it may go on for as long as one likes."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from surefoot.certify.claims import Claims, ClaimScales
from surefoot.certify.evidence import FEW_PAIRS, Evidence
from surefoot.confidence import betting
from surefoot.confidence.ladder import ROUNDING, Rung, lowest_rung
from surefoot.errors import OutOfBudget
from surefoot.estimation.paired import Pairs
from surefoot.records import Certificate, Verdict
from surefoot.rollouts.runner import Returns, Runner, Seen
from surefoot.simulators.episodes import join

# An audit plays the usual number of pairs where that is cheap. Where it is not, it plans for fewer.
USUAL_PAIRS = 3_000
PLANNED_PAIRS = 1_000


@dataclass
class Audit:
    """Plain data, so that a stored run can carry it on.

    `risk`, `base`, `unseen` and `planned` are fixed before the first pair.
    """

    risk: float  # half of it on each side
    base: float  # the lowest cap
    range_known: bool
    unseen: float  # the most that discounted rewards after a cut-off can add to a difference
    hazard: float = 0.0  # the largest rare outcome that the run has met, which the cap must cover too
    exact: bool = False  # no noise is drawn, so every pair is the same
    pairs: Pairs | None = None
    scales: tuple[ClaimScales, ...] = ()  # of the claims about constraints
    planned: int = PLANNED_PAIRS  # the pairs for which the bets are sized

    def bets(self, differences: np.ndarray, reach: float, risk: float) -> np.ndarray:
        """Those of the adaptive gambler."""
        return betting.interval_bets(differences, reach or 1.0, risk, self.planned)

    def __len__(self) -> int:
        return 0 if self.pairs is None else len(self.pairs)

    @property
    def rung(self) -> Rung:
        if self.range_known:
            return Rung(self.base, 1.0)
        largest = 0.0 if self.pairs is None else float(np.abs(self.pairs.differences).max())
        return lowest_rung(self.base, max(largest, self.hazard))

    @property
    def gain_risk(self) -> float:
        return self.risk / 2 if self.scales else self.risk

    def claims(self, runner: Runner) -> Claims:
        assert self.pairs is not None
        return Claims(runner.constraints, self.scales, self.pairs.parts, self.risk, self.exact)

    def play(self, runner: Runner, evidence: Evidence, wanted: float) -> None:
        """Go on to `wanted` pairs, or as far as the budget lasts."""

        def keep(pairs: Pairs) -> bool:
            self.pairs = pairs if self.pairs is None else join([self.pairs, pairs])
            self.exact = evidence.is_exact(self.pairs)
            return self.exact

        if not self.exact:
            in_blocks(runner, evidence, len(self), wanted, keep)

    def missing_pairs(self, runner: Runner, errors: float = 0.0) -> float:
        """About how many more pairs would confirm the policy, given `errors` standard errors of luck."""
        for_the_gain = self._missing_for_the_gain(runner.seen, errors)
        return self.claims(runner).missing_pairs(for_the_gain, errors) if self.scales else for_the_gain

    def _missing_for_the_gain(self, seen: Seen, errors: float) -> float:
        assert self.pairs is not None
        least = self.pairs.least(seen)
        (cap, share) = self.rung
        reach = cap + self.unseen
        stake = self.gain_risk * share / 2
        if self.exact:
            return 0.0 if least[0] > 0 else math.inf
        if reach > 0 and betting.log_wealth(least, reach, self.bets(least, reach, stake)) >= -math.log(stake):
            return 0.0
        gain = float(least.mean()) + errors * self.pairs.error
        return max(len(self) / 4, betting.samples_needed(gain, self.pairs.deviation, reach, stake) - len(self))

    def certificate(self, runner: Runner, delta: float) -> Certificate:
        assert self.pairs is not None
        pairs = self.pairs
        objective = runner.objective
        (cap, share) = self.rung
        least = pairs.least(runner.seen)
        greatest = pairs.greatest(runner.seen)
        if self.exact:
            lower = float(least[0])
            upper = float(greatest[0])
        else:
            # The cap spans only what was simulated. Clipping to it alone would cut the allowance for the tails away.
            reach = cap + self.unseen
            risk = self.gain_risk * share / 2
            lower = betting.lower_bound(least, reach, risk, adaptive=self.bets(least, reach, risk))
            upper = betting.upper_bound(greatest, reach, risk, adaptive=self.bets(greatest, reach, risk))
        verdict: Verdict = "worse" if upper < 0 else "confirmed" if lower > 0 else "inconclusive"
        return Certificate(
            verdict=verdict,
            lower=lower,
            estimate=float(np.clip(pairs.mean, lower, upper)),
            upper=upper,
            delta=delta,
            episodes=len(pairs),
            objective=objective,
            cap=cap,
            range_known=self.range_known,
            exceeded=int((np.abs(pairs.differences) > cap * ROUNDING).sum()),
            worst=float(pairs.differences.min()),
            baseline_mean=objective.shown(pairs.old.values.mean()),
            policy_mean=objective.shown(pairs.new.values.mean()),
            notes=(*cut_off_notes(runner, join([pairs.new, pairs.old])), *self._sameness_notes(pairs)),
            hazard=self.hazard,
            exact=self.exact,
            constraints=self.claims(runner).checks() if self.scales else (),
        )

    def _sameness_notes(self, pairs: Pairs) -> list[str]:
        if not pairs.differences.any():
            return ["the two policies' returns were identical in every pair."]
        if not self.exact and np.ptp(pairs.new.values) == 0 and np.ptp(pairs.old.values) == 0:
            return ["every episode of each policy had the same return."]
        return []


def in_blocks(runner: Runner, evidence: Evidence, played: int, wanted: float, keep: Callable[[Pairs], object]) -> None:
    """Hand `keep` one block after another, until there are `wanted`, or it says that it has enough."""
    first = played
    began = runner.budget.steps
    affordable = 2.0
    with suppress(OutOfBudget):
        while played < wanted:
            # Many small blocks let the keys follow the returns closely; see `FreshKeys`.
            count = min(math.ceil(wanted) - played, evidence.block(min(8 * played, math.ceil(wanted))), affordable)
            pairs = evidence.draw(int(min(count, FEW_PAIRS - played) if played < FEW_PAIRS else count))
            played += len(pairs)
            if keep(pairs):
                return
            # A block that the budget cuts short is lost whole, so each is priced by those before it.
            affordable = max(1, runner.affordable_steps(0.5) * (played - first) / (runner.budget.steps - began))


def largest_tail(runner: Runner, pilot: Pairs | None) -> float:
    """The most that discounted rewards after a cut-off can add to a difference."""
    objective = runner.objective
    seen = runner.seen
    if objective.kind != "discounted":
        return 0.0
    weight = objective.gamma**objective.steps / (1 - objective.gamma)
    if pilot is not None:  # a simulator may cut episodes off before the horizon
        weight = max(weight, pilot.new.tails.max(), pilot.old.tails.max())
    return float(weight * (seen.greatest_reward - seen.least_reward))


def cut_off_notes(runner: Runner, returns: Returns) -> list[str]:
    objective = runner.objective
    seen = runner.seen
    bias = float(returns.tails.mean()) * (seen.greatest_reward - seen.least_reward)
    if bias > 1e-3 * seen.span:
        return [f"cut-off episodes leave up to {bias:.3g} of the discounted sum unseen, which widens the interval."]
    if objective.kind == "total" and objective.open_ended and returns.at_horizon.any():
        share = returns.at_horizon.mean()
        return [f"the horizon of {objective.horizon:,} steps cut off {share:.1%} of the episodes; horizon= changes it."]
    return []
