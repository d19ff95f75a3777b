"""Playing an audit: how many pairs, within which budget, and what else must hold before it confirms a gain."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from surefoot.certify import long_run
from surefoot.certify.audit import PLANNED_PAIRS, USUAL_PAIRS, Audit, in_blocks, largest_tail
from surefoot.certify.certifier import PLANNED_SHARE, Certifier
from surefoot.certify.claims import ClaimScales, scales_for
from surefoot.certify.evidence import FEW_PAIRS, Evidence, PairedRollouts
from surefoot.certify.hazards import TRIES
from surefoot.checks.few_episodes import count_distinct
from surefoot.estimation.paired import Pairs
from surefoot.policies.policy import Policy
from surefoot.records import Accepted, AnyRecord, Certificate, LongRun
from surefoot.seeding import Stream
from surefoot.simulators.episodes import join

# The share of a run's budget within which an audit plays its usual number of pairs.
AUDIT_SHARE = 0.25
# Learning keeps the rest, however much a new audit is expected to need.
MOST_RESERVED = 0.6
# Where pairs are cheap it still leaves this much, for the last round to end and for describing the result.
LEAST_RESERVED = 0.06
# It leaves this much more for each outlier that the audit must examine.
OUTLIER_SHARE = 0.015
OUTLIER_SECONDS = 0.25  # and this long, since its scripts are played in Python however fast the simulator is
# A policy sits so near its limits that their proof takes all that was planned for it.
CONSTRAINED_SHARE = 1.4 * PLANNED_SHARE
PILOT_PAIRS = 32
# With no budget given, an audit may stop once it has taken this share of the default one, and half the steps of the run
# before it, if one unseen loss among its pairs would have to be this many caps in size to undo the gain.
THRIFTY_SHARE = 0.04
SURVIVED_CAPS = 150


def share_to_reserve(certifier: Certifier, records: Sequence[AnyRecord], twice: bool = False) -> float:
    """The share of the whole budget to keep from learning, so that the audit can confirm what the steps gained.

    `twice` says that a tuned rule may need an audit too.
    """
    runner = certifier.runner
    share = _share_for_one(certifier, records)
    if runner.scenarios is not None and not runner.budget.elastic:
        share = min(
            max(share, 3 * runner.scenarios.audit.stop * runner.mean_length / runner.whole_steps), MOST_RESERVED
        )
    return max(share, min(1.6 * share, MOST_RESERVED)) if twice else share


def _share_for_one(certifier: Certifier, records: Sequence[AnyRecord]) -> float:
    runner = certifier.runner
    budget = runner.budget
    audit = certifier.accounts.open_audit
    # Each test that passed, with the share of the budget that it took.
    passed = [
        (record.test, budget.share(record.simulator_steps - staked.simulator_steps, record.seconds - staked.seconds))
        for staked, record in pairwise(records)
        if isinstance(record, Accepted) and record.test is not None
    ]
    if budget.elastic:  # it stretches for the audit
        return LEAST_RESERVED
    least = CONSTRAINED_SHARE if runner.constraints else 0.0
    needed = 0.0
    if audit is not None and audit.pairs is not None:
        needed = 2 * audit.missing_pairs(runner) * budget.share(*audit.pairs.cost)
    if not passed:
        return min(max(AUDIT_SHARE, least, needed), 1.0)
    if audit is None or audit.pairs is None:
        # The whole gain is no harder to prove than its easiest step, but a test that passes has often been lucky.
        needed = 2.5 * min(share * max(1.0, certifier.cap / test.cap) for test, share in passed)
    if runner.objective.open_ended and runner.mean_length >= runner.objective.steps:
        whole = max(1.0, runner.whole_steps)
        needed = 2.2 * max(needed, long_run.least_steps(runner) / whole)
    last_test, last_share = passed[-1]
    outliers = len(certifier.accounts.outliers.beyond(certifier.cap))
    examining = OUTLIER_SHARE * outliers
    scripts = min(AUDIT_SHARE, budget.share(0, OUTLIER_SECONDS * outliers))
    usual = min(AUDIT_SHARE, LEAST_RESERVED + examining + 2 * USUAL_PAIRS * last_share / last_test.episodes)
    return min(max(usual, needed, least) + scripts + certifier.inquiry_share, MOST_RESERVED if audit is None else 1.0)


class Auditor:
    """Plays one audit within the budget. After an interruption, `certificate` still speaks for the pairs played."""

    def __init__(
        self, certifier: Certifier, new: Policy, old: Policy, stream: Stream, risk: float, carried: Audit | None = None
    ) -> None:
        """An audit that is `carried` on keeps its own risk."""
        self.certifier = certifier
        self.runner = certifier.runner
        self.policies = [new, old]
        self.stream = stream
        self.evidence: Evidence = PairedRollouts(self.runner, new, old, stream)
        self.risk = risk
        self.audit = carried
        self.long_run: LongRun | None = None
        self.distinct_episodes: int | None = None

    def _open(self, pilot_pairs: int) -> Audit:
        """A pilot comes first, to widen the lowest cap. Its pairs are not part of the interval."""
        runner = self.runner
        pilot = list[Pairs]()

        def keep(pairs: Pairs) -> bool:
            pilot.append(pairs)
            return self.evidence.is_exact(join(pilot))

        with runner.budget.at_most(runner.budget.left * (0.001 if runner.budget.elastic else 0.05)):
            in_blocks(runner, self.evidence, 0, pilot_pairs, keep)
        played: Pairs | None = join(pilot) if pilot else None
        unseen = largest_tail(runner, played)
        base = self.certifier.cap
        with runner.budget.at_most(0.25 * runner.budget.left):
            base = self.certifier.audit_base(self.policies, self.stream.child("hazards"))
        cost = (2 * runner.mean_length, 0.0) if played is None else played.cost
        planned = int(np.clip(runner.budget.affords(*cost), 1, PLANNED_PAIRS))
        known = runner.return_range is not None
        return Audit(self.risk, base, known, unseen, scales=self._scales(pilot), planned=planned)

    def _scales(self, pilot: list[Pairs]) -> tuple[ClaimScales, ...]:
        if not (constraints := self.runner.constraints):
            return ()
        parts = join(pilot).parts if pilot else [np.zeros((0, len(constraints), 2))] * 2
        return scales_for(constraints, parts[0], parts[1], self.certifier.accounts.spreads)

    def play(self, pairs: int = USUAL_PAIRS, *, until_settled: bool, thrifty: bool = False) -> None:
        """Play `pairs` pairs if they are cheap. With `until_settled`, go on while more may yet confirm a gain.

        A `thrifty` audit of a vast gain may play fewer; see `SURVIVED_CAPS`.
        """
        runner = self.runner
        budget = self.runner.budget
        usual_steps = (AUDIT_SHARE if until_settled else 1) * budget.max_steps
        usual_seconds = (AUDIT_SHARE if until_settled else 1) * budget.max_seconds
        is_thrifty = thrifty and budget.elastic and not runner.constraints
        fewest_steps = max(THRIFTY_SHARE * budget.max_steps, budget.steps / 2) if is_thrifty else math.inf
        with budget.stretched():
            if self.audit is None:
                needs_scale = runner.return_range is None or runner.constraints
                self.audit = self._open(max(PILOT_PAIRS, pairs // 20) if needs_scale else FEW_PAIRS)
            audit = self.audit
            self._show_usual_rewards(audit, pairs)
            # An outlier that stays open widens the cap, and then no number of pairs may do.
            self._answer_outliers(0.75)
            audit.play(runner, self.evidence, min(pairs, FEW_PAIRS))
            if audit.pairs is None:
                return
            steps, seconds = audit.pairs.cost
            cheap = min(usual_steps / steps, usual_seconds / max(seconds, 1e-9))
            most = min(pairs, max(PLANNED_PAIRS, cheap))
            # What follows needs steps too: the long run, or else the outliers and the report.
            with budget.at_most(budget.left * (0.5 if self._is_cut_off else 0.98)):
                with budget.at_most(0.9 * budget.left):
                    self._play_between(audit, min(fewest_steps / steps, most), most)
                self._count_episodes(audit.pairs)
                if until_settled:
                    self._settle(audit, 4 * usual_steps / steps)
            if self._is_cut_off and audit.missing_pairs(runner) == 0:
                new, old = self.policies
                stream = self.stream.child("long run")
                most_steps = 2 * len(audit) * steps
                self.long_run = long_run.check_long_run(runner, new, old, stream, audit.risk / 2, most_steps)
            self._answer_outliers(1.0)

    def certificate(self) -> Certificate | None:
        """None if not a single pair was played."""
        audit = self.audit
        if audit is None or audit.pairs is None:
            return None
        self._answer_outliers(0.0)
        certificate = audit.certificate(self.runner, self.certifier.delta)
        certificate = replace(certificate, long_run=self.long_run, distinct_episodes=self.distinct_episodes)
        if certificate.verdict == "confirmed" and self._is_cut_off and not (self.long_run and self.long_run.holds):
            unchecked = LongRun(long_run.FEWEST_HORIZONS * self.runner.objective.steps, 0, 0.0, 0.0, False)
            certificate = replace(certificate, verdict="inconclusive", long_run=self.long_run or unchecked)
        return certificate.under_constraints()

    def reviewed(self) -> Certificate | None:
        """The `certificate`, with the outliers of any episodes since the audit examined too."""
        if self.audit is not None:
            with self.runner.budget.stretched():
                self._answer_outliers(1.0)
        return self.certificate()

    def _show_usual_rewards(self, audit: Audit, most: int) -> None:
        """Clearing an outlier takes some ordinary episodes of both policies. As pairs, they count for the gain too."""
        self.certifier.note_checks()
        outliers = self.certifier.accounts.outliers
        played = min(outliers.reward_ranges.get(policy, (0,))[0] for policy in self.policies)
        if played < TRIES and outliers.beyond(audit.base):
            with self.runner.budget.at_most(0.5 * self.runner.budget.left):
                audit.play(self.runner, self.evidence, min(most, len(audit) + TRIES - played))

    def _play_between(self, audit: Audit, fewest: float, most: float) -> None:
        """Fewer than the `most` pairs do where the gain is so large that only a vast unseen loss could undo it."""
        wanted = min(most, max(fewest, SURVIVED_CAPS))
        while True:
            audit.play(self.runner, self.evidence, wanted)
            assert audit.pairs is not None
            if len(audit) < wanted:  # the budget ran out, or every pair is the same
                return
            gain = audit.pairs.mean - 2 * audit.pairs.error
            wanted = min(most, SURVIVED_CAPS * audit.rung.cap / gain) if gain > 0 else most
            if len(audit) >= wanted:
                return

    def _count_episodes(self, pairs: Pairs) -> None:
        budget = self.runner.budget
        if pairs.mean > 0 or self.runner.constraints:
            with budget.at_most(0.5 * budget.left):
                self.distinct_episodes = count_distinct(self.runner, [pairs.new, pairs.old], self.policies)

    def _settle(self, audit: Audit, most_affordable: float) -> None:
        runner = self.runner
        assert audit.pairs is not None
        limit = len(audit) + min(8 * runner.pace(*self.policies).most_pairs, most_affordable)
        while True:
            self._answer_outliers(0.25)
            played = len(audit)
            room = min(limit - played, runner.budget.affords(*audit.pairs.cost))
            # It goes on while a gain at the hopeful end of the estimate could still be confirmed.
            if not 0 < audit.missing_pairs(runner, errors=1.5) <= max(room, played / 4) or room < 1:
                return
            audit.play(runner, self.evidence, played + min(room, math.ceil(played / 4)))
            if len(audit) == played:
                return

    def _answer_outliers(self, share: float) -> None:
        """Spend at most this share of the budget left on clearing outliers. The cap covers all the others."""
        audit = self.audit
        budget = self.runner.budget
        assert audit is not None
        with budget.at_most(share * budget.left):
            audit.hazard = self.certifier.hazard(audit.base, self.policies, self.stream.child("hazards"))

    @property
    def _is_cut_off(self) -> bool:
        """Whether a horizon that nobody gave has cut any episode of the audit short."""
        pairs = None if self.audit is None else self.audit.pairs
        open_ended = self.runner.objective.open_ended and not self.policies[0].interface.timed
        return open_ended and pairs is not None and bool(pairs.new.at_horizon.any() or pairs.old.at_horizon.any())
