"""The one owner of δ, of the caps, and of all that a run has seen."""

import math
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from surefoot.certify.audit import Audit
from surefoot.certify.claims import claim_risk, provable_margin, spread_of
from surefoot.certify.evidence import Evidence
from surefoot.certify.hazards import inquiry_steps, largest_hazard
from surefoot.certify.outliers import FAR, Outliers
from surefoot.certify.step_test import certify_step
from surefoot.confidence.betting import samples_needed
from surefoot.confidence.stakes import audit_stake, scenario_stake, step_stake
from surefoot.policies.policy import Policy
from surefoot.records import Accepted, AnyRecord, Certificate, Finished, Staked, StepTest
from surefoot.rollouts.runner import Runner, Seen
from surefoot.seeding import Stream
from surefoot.simulators.episodes import Episodes, Job

# A policy aims far enough inside its constraints for an audit that takes this share of the budget.
PLANNED_SHARE = 0.15
MOST_PLANNED_PAIRS = 400_000
# Once the steps have left a poor start far behind, a step's cap is this many times the span that is still in play.
SPANS_IN_PLAY = 4.0


@dataclass
class Accounts:
    """All that a certifier has seen, as plain data. The stakes are not here: the run's records hold them."""

    seen: Seen
    outliers: Outliers = field(default_factory=Outliers)
    tested_cap: float = 0.0  # w, when the last step was accepted
    open_audit: Audit | None = None  # of the held policy, if more pairs may yet confirm it
    spreads: tuple[float, ...] = ()  # for each constraint, the most that one episode has pulled its value


class Certifier:
    """It watches every episode that its runner plays, for whatever purpose."""

    def __init__(self, runner: Runner, delta: float, accounts: Accounts | None = None) -> None:
        self.runner = runner
        self.delta = delta
        self._accounts = Accounts(runner.seen) if accounts is None else deepcopy(accounts)
        self._failed_tests = 0
        self._audits = 0
        self._climbed = 0.0  # the sum of the gains that the tests of the held policy's steps measured
        self.audits_planned = 1  # on held-out scenarios, which allow no later one
        self._accounts.spreads = self._accounts.spreads or (0.0,) * len(runner.constraints)
        runner.recall(self._accounts.seen)
        runner.show_to(self._note)

    @property
    def accounts(self) -> Accounts:
        self._accounts.seen = self.runner.seen
        return self._accounts

    @property
    def cap(self) -> float:
        """w: the width of the known range of returns, or else the span of all returns seen so far."""
        known = self.runner.return_range
        return self.accounts.seen.span if known is None else known[1] - known[0]

    @property
    def step_stake(self) -> float:
        """What the next step's test risks."""
        return step_stake(self.delta, self._failed_tests)

    @property
    def audit_stake(self) -> float:
        """What the next new audit risks."""
        if self.runner.scenarios is not None:
            return scenario_stake(self.delta, self.audits_planned)
        return audit_stake(self.delta, self._audits + 1)

    @property
    def inquiry_share(self) -> float:
        """About how much of the budget an audit would spend on the outliers met so far."""
        runner = self.runner
        steps = sum(inquiry_steps(outlier, runner) for outlier in self.accounts.outliers.beyond(self.cap))
        return runner.budget.share(steps, 0.0)

    def book(self, records: Sequence[AnyRecord]) -> None:
        """Take the δ accounts from all of the run's records. A test counts as failed from its stake until it passes."""
        stakes = Counter(record.purpose for record in records if isinstance(record, Staked) and record.stake)
        passed = [record.test for record in records if isinstance(record, Accepted) and record.test is not None]
        self._failed_tests = stakes["step"] - len(passed)
        self._climbed = _climb(records)
        self._audits = stakes["audit"]

    def step_cap(self, pilot_low: float | None) -> float:
        """The cap of a step's test, whose pilot met no return below `pilot_low`.

        It is w, unless most of w is only the way up from the baseline. No later gain could be proved beside that.
        """
        seen = self.runner.seen
        is_left_behind = self.runner.return_range is None and self._climbed > self.cap / 2
        if pilot_low is None or seen.greatest_return is None or not is_left_behind:
            return self.cap
        sudden = (seen.greatest_reward - seen.least_reward) * self.runner.objective.step_weight
        return min(self.cap, SPANS_IN_PLAY * max(seen.greatest_return - pilot_low, sudden / 2))

    def pairs_needed(self, gain: float, deviation: float, pilot_low: float | None = None) -> float:
        """About how many pairs the next step's test would take."""
        return samples_needed(gain, deviation, self.step_cap(pilot_low), self.step_stake)

    def margins(self, slacks: np.ndarray) -> np.ndarray:
        """(constraints,) how far inside each limit a policy with these `slacks` must be, for the audit to prove it."""
        runner = self.runner
        pairs = min(MOST_PLANNED_PAIRS, PLANNED_SHARE * runner.whole_steps / (2 * runner.mean_length))
        pairs = max(1.0, pairs) if runner.scenarios is None else len(runner.scenarios.audit)
        risk = claim_risk(self.audit_stake, len(runner.constraints))
        each = zip(slacks.T, self._accounts.spreads, strict=True)
        return np.array([provable_margin(column, spread, pairs, risk) for column, spread in each])

    def test_step(
        self, evidence: Evidence, stake: float, most: int, pilot_low: float | None = None
    ) -> tuple[StepTest, float]:
        """A test whose stake has been booked, on at most `most` pairs, and the new policy's mean return in it."""
        cap = self.cap
        test, mean = certify_step(evidence, stake, self.step_cap(pilot_low), most)
        if test.accepted:
            self.accounts.tested_cap = cap
        return test, mean

    def audit_base(self, policies: list[Policy], stream: Stream) -> float:
        """The lowest cap of a new audit: w, unless only a loss that is no threat has widened it since the last step."""
        outliers = self.accounts.outliers
        earlier = self.accounts.tested_cap
        outliers.reopen()
        if not 0 < 8 * earlier < self.cap or self.hazard(earlier, policies, stream):
            return self.cap
        cleared = [outlier.size for outlier in outliers.kept if outlier.finding in ("shared", "explored")]
        return FAR * earlier if FAR * max(cleared, default=0.0) >= self.cap else self.cap

    def hazard(self, cap: float, policies: list[Policy], stream: Stream) -> float:
        """The largest rare outcome seen that `cap` does not cover and that may bear on these policies, or 0."""
        self.note_checks()
        return largest_hazard(self.runner, self.accounts.outliers, cap, policies, stream)

    def note_checks(self) -> None:
        """The checks of a Gymnasium env play it without the runner, and keep only the extremes of its rewards."""
        for reward in self.runner.simulator.check_rewards:
            if math.isfinite(reward) and self.runner.return_range is None:
                self.accounts.outliers.note_reward(reward, self.runner.objective.step_weight, self.cap)

    def doubts(self, certificate: Certificate, new: Policy, old: Policy, stream: Stream) -> bool:
        """Whether the run has since met a hazard that an earlier certificate does not cover."""
        return not certificate.exact and self.hazard(certificate.cap, [new, old], stream) > 0

    def _note(self, policy: Policy, job: Job, episodes: Episodes) -> None:
        if self.runner.return_range is None:
            self.accounts.outliers.note(self.runner, self.accounts.tested_cap or self.cap, policy, job, episodes)
        is_whole = job.is_whole(self.runner.objective.steps)
        if episodes.signals is not None and job.signals == self.runner.constraints.signals and is_whole:
            self._note_spreads(self.runner.constraints.parts(episodes.signals))

    def _note_spreads(self, parts: np.ndarray) -> None:
        """A policy whose ordinary episodes lie far past a fixed limit is never handed over, and sets no cap."""
        spreads = []
        for place, (constraint, spread) in enumerate(zip(self.runner.constraints, self._accounts.spreads, strict=True)):
            own = parts[:, place]
            far_past = not constraint.factor and 0 < spread < -np.median(constraint.slacks(own, own))
            spreads.append(spread if far_past else max(spread, spread_of(own)))
        self._accounts.spreads = tuple(spreads)


def _climb(records: Sequence[AnyRecord]) -> float:
    """The sum of the gains that the steps' tests measured, without the steps that an audit has taken back."""
    after_steps = [0.0]
    climb = 0.0
    for record in records:
        if isinstance(record, Accepted):
            climb += 0.0 if record.test is None else record.test.estimate
            after_steps.append(climb)
        elif isinstance(record, Finished) and record.reverts:
            climb = after_steps[record.kept_steps]
    return climb
