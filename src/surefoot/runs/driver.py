"""Driving the loop to its end: each move is stored, then shown; last comes the audit."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from surefoot.certify.auditor import AUDIT_SHARE, Auditor, share_to_reserve
from surefoot.checks.guard import Guard
from surefoot.cpi.halting import out_of_budget
from surefoot.cpi.loop import Loop, Move
from surefoot.cpi.state import State
from surefoot.errors import OutOfBudget, StoredRunError, SurefootError
from surefoot.estimation.side_measures import SideMeasures
from surefoot.optimality.answer import near_optimal
from surefoot.records import (
    Accepted,
    AnyRecord,
    Certificate,
    Finished,
    Optimality,
    Staked,
    Started,
    Stopped,
    StopReason,
)
from surefoot.rollouts.watchdog import Stuck
from surefoot.runs.attachments import AuditReturns, StateSample, read_evidence, write_evidence
from surefoot.runs.history import History
from surefoot.runs.manifest import Checkpoint, Grant
from surefoot.runs.result import Result
from surefoot.runs.state_sample import sample_states
from surefoot.runs.writing import Writer
from surefoot.seeding import Stream

# Under a clock, where no seed fixes the result, the audit leaves this share for the side measures and the report.
EVIDENCE_SHARE = 0.02
# How long the audit may take after a first Ctrl-C.
BRIEF_SECONDS = 5.0

Listener = Callable[[AnyRecord], object]


@dataclass
class Run:
    history: History
    loop: Loop
    guard: Guard
    grant: Grant
    measures: Sequence[str] | None = None
    headroom: bool = False
    progress: list[Listener] = field(default_factory=list)
    callback: Listener | None = None
    writer: Writer | None = None
    evidence: list[AuditReturns | StateSample] = field(default_factory=list)  # stored once the verdict is

    def __post_init__(self) -> None:
        self.runner = self.loop.runner
        self.certifier = self.loop.certifier
        self.sides = SideMeasures(self.runner, self.measures)
        self._auditor: Auditor | None = None

    def go(self, checked: bool) -> Result:
        """Run to the end. `checked` says that the guard's checks were finished; without them nothing is tested."""
        try:
            try:
                self._commit(self.history.state, [Started(self.history.state.ledger.attempt, self.runner.objective)])
                if checked:
                    self._improve()
                if self.history.state.ledger.stop_reason is None:
                    self._stop(out_of_budget(self.history.state.ledger, self.loop.schedule))
                self._finish(checked)
            except Stuck as stuck:
                raise stuck.as_error() from None
            except BaseException as error:
                if not is_interruption(error):
                    raise
                return self.interrupted(audit=checked)
            return self._result()
        except SurefootError as error:
            self.progress = []
            self.callback = None
            with suppress(StoredRunError):
                self._stop("error")
            error.result = self._result()
            raise

    def interrupted(self, audit: bool = False) -> Result:
        """The result after a brief audit, which a second Ctrl-C ends at once.

        If the folder cannot take the news, it still holds the last whole move.
        """
        self.callback = None  # it may be what interrupted the run
        records = self.history.records
        try:
            if records and isinstance(records[-1], Finished):
                self._store()
                return self._result()
            self._stop("interrupted")
            if audit and self.history.moved:
                with self.runner.budget.briefly(BRIEF_SECONDS):
                    self._conclude(self._verdict(brief=True))
        except BaseException as error:
            if not (is_interruption(error) or isinstance(error, StoredRunError)):
                raise
        return self._result()

    def checkpoint(self) -> Checkpoint:
        self.certifier.note_checks()
        target = None if self.loop.target is None else self.runner.objective.shown(self.loop.target)
        return Checkpoint(self.history.state.ledger, self.certifier.accounts, self.grant, target)

    def _improve(self) -> None:
        with suppress(OutOfBudget):
            while self.history.state.ledger.stop_reason is None:
                moves = self.loop.advance(self.history.state)
                if self._make(moves, tested=False):
                    self._make(moves, tested=True)

    def _make(self, moves: Iterator[Move], tested: bool) -> bool:
        """Make the round's next move, check it and store it. Says whether it staked a test, which then comes next."""
        budget = self.runner.budget
        with budget.holding_back(share_to_reserve(self.certifier, self.history.records)):
            budget.allowance()
            state, records = next(moves)
            staked = any(isinstance(record, Staked) for record in records)
            if staked and state.candidate is not None:
                self.guard.examine_rules(state.candidate)
            if tested:
                self.guard.verify()
        if state.ledger.stop_reason is not None:
            records.append(Stopped(state.ledger.stop_reason))
        if any(isinstance(record, Accepted) for record in records):
            self.certifier.accounts.open_audit = None
        self._commit(state, records)
        return staked

    def _finish(self, checked: bool) -> None:
        finished = self._verdict(brief=False) if checked else self.history.standing(self._unaudited())
        policy = self.history.policy_after(finished.kept_steps)
        delta = self.certifier.delta if self.headroom else None
        try:
            with suppress(OutOfBudget):
                optimality = near_optimal(self.runner, policy, self.loop.restarts, self._stream("headroom"), delta)
                finished = msgspec.structs.replace(finished, optimality=optimality)
            if checked:
                finished = msgspec.structs.replace(finished, certificate=self._measured(finished))
                self._sample(finished)
        finally:  # an audit that is done stands, above all one that reverts
            self._conclude(finished)

    def _verdict(self, brief: bool) -> Finished:
        """Audit the held policy if it needs that, and decide what to hand over."""
        history = self.history
        standing = history.standing(self._unaudited())
        if standing.kept_steps and history.tested and not self._still_holds(standing):
            standing = Finished(self._unaudited(), Optimality())
        settled = history.policy_after(standing.kept_steps) is history.state.policy and standing.certificate.episodes
        if not history.moved or (settled and self.certifier.accounts.open_audit is None and self._auditor is None):
            return standing
        audit = self._audit(brief)
        if audit is None:
            return standing
        if audit.verdict == "confirmed" or not history.tested:
            return Finished(audit, Optimality(), len(history.steps))
        if standing.kept_steps and not settled and self._still_holds(standing):
            self.evidence = []  # the pairs are not those of the certificate that is handed over
            return Finished(standing.certificate, Optimality(), standing.kept_steps, reverts=audit.refutes)
        return Finished(audit.withholding(), Optimality(), reverts=audit.refutes)

    def _still_holds(self, earlier: Finished) -> bool:
        """Whether an earlier verdict confirmed its policy, and nothing seen since gives reason to doubt it."""
        certificate = earlier.certificate
        history = self.history
        if certificate.verdict not in ("confirmed", "uncertified") or not certificate.episodes:
            return False
        stream = self._stream("doubts")
        return not self.certifier.doubts(
            certificate, history.policy_after(earlier.kept_steps), history.baseline, stream
        )

    def _audit(self, brief: bool) -> Certificate | None:
        accounts = self.certifier.accounts
        budget = self.runner.budget
        if self._auditor is None:
            # An audit that a kill cuts short must not be tried again, so it is not open while it is played.
            carried = accounts.open_audit
            accounts.open_audit = None
            stake = self.certifier.audit_stake if carried is None else 0.0
            state = self.history.state
            stream = self._stream("audit")
            self._commit(state, [Staked("audit", stake)])
            self._auditor = Auditor(self.certifier, state.policy, self.history.baseline, stream, stake, carried)
        with budget.at_most(self._audit_share(brief)):
            self._auditor.play(until_settled=not brief)
        certificate = self._auditor.certificate()
        audit = self._auditor.audit
        if certificate is None or audit is None or audit.pairs is None:
            return None
        self.guard.verify()
        if not certificate.refutes and (brief or certificate.verdict != "confirmed"):
            accounts.open_audit = audit
        old = audit.pairs.old
        new = audit.pairs.new
        returns = self.runner.objective.shown(1.0) * np.array([old.values, new.values])
        self.evidence.append(AuditReturns(returns, np.array([old.lengths, new.lengths])))
        return certificate

    def _audit_share(self, brief: bool) -> float:
        budget = self.runner.budget
        if brief:  # the rest is left for resuming
            return AUDIT_SHARE
        if self.grant.max_seconds is not None and (self.writer is not None or self.sides.wanted):
            return max(budget.left - EVIDENCE_SHARE, budget.left / 2)
        return 1.0

    def _measured(self, finished: Finished) -> Certificate:
        """Side measures, like the sample of states, come after the audit and get only what it left of the budget."""
        history = self.history
        budget = self.runner.budget
        certificate = finished.certificate
        if any(measure.episodes for measure in certificate.measures):
            return certificate
        stream = self._stream("measures")
        policy = history.described_by(finished)
        measures = certificate.measures
        with budget.at_most(0.8 * budget.left):
            measures = self.sides.measure(history.baseline, None if policy is history.baseline else policy, stream)
        return replace(certificate, measures=measures)

    def _sample(self, finished: Finished) -> None:
        writer = self.writer
        history = self.history
        if writer is None:
            return
        earlier = read_evidence(writer.folder, writer.committed, StateSample)
        if earlier is None or earlier.obstacle:
            stream = self._stream("sample")
            with suppress(Exception):  # no part of a report is worth a run
                policies = (history.baseline, history.described_by(finished))
                self.evidence.append(sample_states(self.guard, *policies, self.loop.restarts, stream))

    def _conclude(self, finished: Finished) -> None:
        finished = msgspec.structs.replace(finished, certificate=self.guard.qualify(finished.certificate))
        try:
            self._commit(self.history.state, [finished])
        finally:  # a callback may raise at the last record
            with suppress(OSError):
                for evidence in self.evidence:
                    if self.writer is not None:
                        write_evidence(self.writer.folder, self.writer.committed, evidence)

    def _stream(self, purpose: str) -> Stream:
        return Stream(*self.loop.seed, purpose, self.history.state.ledger.attempt)

    def _stop(self, reason: StopReason) -> None:
        self._commit(self.history.state.counting(stop_reason=reason), [Stopped(reason)])

    def _commit(self, state: State, records: list[AnyRecord]) -> None:
        budget = self.runner.budget
        grant = self.grant
        now = {
            "seconds": grant.seconds_before + budget.seconds,
            "simulator_steps": int(grant.steps_before + budget.steps),
            "budget_left": float(max(0.0, 1 - budget.used)),
        }
        records = [msgspec.structs.replace(record, **now) for record in records]
        self.history = self.history.after(state, records)
        self.certifier.book(self.history.records)
        self._store()
        for record in records:
            for listener in [*self.progress, *([self.callback] if self.callback else [])]:
                listener(record)

    def _store(self) -> None:
        if self.writer is not None:
            self.writer.commit(self.history, self.checkpoint())

    def _unaudited(self) -> Certificate:
        known = self.runner.return_range is not None
        return self.history.unaudited(self.runner.objective, self.certifier.delta, self.certifier.cap, known)

    def _result(self) -> Result:
        folder = None if self.writer is None else self.writer.folder
        finished = self.history.standing(self.guard.qualify(self._unaudited()))
        return self.history.result(finished, self.certifier.accounts, folder)


def is_interruption(error: BaseException | None) -> bool:
    """Whether Ctrl-C lies behind this. When it lands inside native code, it comes out wrapped in another error."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or is_interruption(error.__cause__))


def run_checks(guard: Guard, history: History) -> bool:
    """Whether the budget lasted for the guard's checks."""
    try:
        guard.examine_rules(history.baseline)
        guard.runner.budget.allowance()
        guard.examine_simulator()
    except OutOfBudget:
        return False
    return True
