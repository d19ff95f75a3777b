"""Driving the loop to its end: each move is stored, then shown; last comes the audit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from surefoot.algorithms.loop import State, advance, out_of_budget
from surefoot.algorithms.parts import Parts
from surefoot.api.guard import Guard
from surefoot.api.optimality import near_optimal
from surefoot.api.sampling import sample_states
from surefoot.api.settings import Settings
from surefoot.confidence.stakes import audit_stake
from surefoot.errors import StoredRunError, SurefootError
from surefoot.estimation.audit import AUDIT_PAIRS, audit, reverted, reverts
from surefoot.estimation.paired import Pairs
from surefoot.estimation.side_measures import SideMeasures
from surefoot.records import AnyRecord, Certificate, Finished, Optimality, Staked, Started, Stopped, StopReason
from surefoot.rollouts.budget import OutOfBudget
from surefoot.rollouts.runner import ONE_BY_ONE, Runner
from surefoot.runs.evidence import AuditReturns, StateSample, read_evidence, write_evidence
from surefoot.runs.manifest import Checkpoint, Grant
from surefoot.runs.result import History, Result
from surefoot.runs.writing import Writer
from surefoot.seeding import Stream

AUDIT_SHARE = 0.25
# Under a clock, where no seed fixes the result, the audit leaves this share for the side measures and the report.
EVIDENCE_SHARE = 0.02
OUTGROWN_NOTE = (
    "since a step was accepted, returns far outside the cap of its test have been seen. If this policy can meet them, "
    "they may reverse the gain; run again with return_range."
)


@dataclass
class Run:
    history: History
    settings: Settings
    parts: Parts
    runner: Runner
    guard: Guard
    grant: Grant
    listeners: list[Callable[[AnyRecord], object]]
    writer: Writer | None = None
    evidence: list[AuditReturns | StateSample] = field(default_factory=list)  # stored once the verdict is

    def __post_init__(self) -> None:
        self.sides = SideMeasures(self.runner, self.settings.measures)

    def go(self, checked: bool) -> Result:
        """Run to the end. `checked` says that the guard's checks were finished; without them nothing is tested."""
        try:
            self._commit(self.history.state, [Started(self.history.state.ledger.attempt, self.runner.objective)])
            if checked:
                self._improve()
            if self.history.state.ledger.stop_reason is None:
                self._stop(out_of_budget(self.history.state.ledger))
            self._finish(checked)
            return self._result()
        except BaseException as error:
            if is_interruption(error):
                return self.interrupted()
            if isinstance(error, SurefootError):
                self.listeners = []
                with suppress(StoredRunError):
                    self._stop("error")
                error.result = self._result()
            raise

    def interrupted(self) -> Result:
        """The last certified policy. If the folder cannot take the news, it still holds the last whole move."""
        self.listeners, records = [], self.history.records
        with suppress(StoredRunError):
            if records and isinstance(records[-1], Finished):
                self._store()
            else:
                self._stop("interrupted")
        return self._result()

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.history.state.ledger, self.runner.seen, self.grant, self.settings.target)

    def _improve(self) -> None:
        budget = self.runner.budget
        with budget.at_most(1 - AUDIT_SHARE - budget.used):
            while (state := self.history.state).ledger.stop_reason is None:
                budget.allowance()
                moved, records = advance(state, self.parts, self.runner)
                if moved.pending is not None:
                    self.guard.examine_rules(moved.pending.candidate)
                elif state.pending is not None:
                    self.guard.verify()
                if moved.ledger.stop_reason is not None:
                    records.append(Stopped(moved.ledger.stop_reason))
                self._commit(moved, records)

    def _finish(self, checked: bool) -> None:
        earlier = self.history.finished
        certificate = self._unaudited() if earlier is None else earlier.certificate
        if checked and self.history.improved and not certificate.episodes:
            certificate = self._audit() or certificate
        policy = self.history.baseline if certificate.discarded else self.history.state.policy
        certificate, optimality = self.guard.qualify(certificate), Optimality()
        try:
            with suppress(OutOfBudget):
                optimality = near_optimal(self.runner, policy, self.parts, self.settings, self.history.state.ledger)
            if checked:
                certificate = self._measured(certificate)
                self._sample()
        finally:  # an audit that is done stands, above all one that reverts
            self._conclude(Finished(certificate, optimality))

    def _measured(self, certificate: Certificate) -> Certificate:
        """Side measures, like the sample of states, come after the audit and get only what it left of the budget."""
        history, budget = self.history, self.runner.budget
        if any(measure.episodes for measure in certificate.measures):
            return certificate
        stream = Stream(*self.parts.seed, "measures", history.state.ledger.attempt)
        policy, measures = history.state.policy if history.improved else None, certificate.measures
        with budget.at_most(0.8 * budget.left):
            measures = self.sides.measure(history.baseline, policy, stream)
        return replace(certificate, measures=measures)

    def _sample(self) -> None:
        writer, history = self.writer, self.history
        if writer is None:
            return
        earlier = read_evidence(writer.folder, writer.committed, StateSample)
        if earlier is None or earlier.obstacle:
            stream = Stream(*self.parts.seed, "sample", history.state.ledger.attempt)
            with suppress(Exception):  # no part of a report is worth a run
                policies = (history.baseline, history.state.policy)
                self.evidence.append(sample_states(self.guard, *policies, self.parts.restarts, stream))

    def _conclude(self, finished: Finished) -> None:
        try:
            self._commit(self.history.state, [finished])
        finally:  # a callback may raise at the last record
            with suppress(OSError):
                for evidence in self.evidence:
                    if self.writer is not None:
                        write_evidence(self.writer.folder, self.writer.committed, evidence)

    def _audit(self) -> Certificate | None:
        state = self.history.state.counting(audits=self.history.state.ledger.audits + 1)
        stake, certificate = audit_stake(self.parts.delta, state.ledger.audits), None
        self._commit(state, [Staked("audit", stake)])
        stream = Stream(*self.parts.seed, "audit", state.ledger.audits)
        policies, cap = (state.policy, self.history.baseline), self.runner.cap
        crash = self.history.crash_size(cap)
        with self.runner.budget.at_most(self._audit_share()):
            certificate = audit(self.runner, *policies, stream, stake, self.parts.delta, AUDIT_PAIRS, crash, self._keep)
        if certificate is None:
            return None
        self.guard.verify()
        if certificate.verdict == "inconclusive" and crash < cap:
            certificate = replace(certificate, notes=(*certificate.notes, OUTGROWN_NOTE))
        certified = all(step.test is not None for step in self.history.steps)
        return reverted(certificate) if certified and reverts(certificate) else certificate

    def _keep(self, pairs: Pairs) -> None:
        returns = self.runner.objective.shown(1.0) * np.array([pairs.old.values, pairs.new.values])
        self.evidence.append(AuditReturns(returns, np.array([pairs.old.lengths, pairs.new.lengths])))

    def _audit_share(self) -> float:
        """A Gymnasium run that halts early is given only half of the default budget, lest the audit dwarf the run."""
        budget = self.runner.budget
        if self.settings.max_seconds is not None and (self.writer is not None or self.sides.wanted):
            return min(AUDIT_SHARE, max(budget.left - EVIDENCE_SHARE, budget.left / 2))
        by_default = self.settings.max_steps is None and budget.max_steps == ONE_BY_ONE.default_steps
        return AUDIT_SHARE / 2 if by_default and budget.used <= (1 - AUDIT_SHARE) / 2 else AUDIT_SHARE

    def _stop(self, reason: StopReason) -> None:
        self._commit(replace(self.history.state, pending=None).counting(stop_reason=reason), [Stopped(reason)])

    def _commit(self, state: State, records: list[AnyRecord]) -> None:
        budget, grant = self.runner.budget, self.grant
        now = {
            "seconds": grant.seconds_before + budget.seconds,
            "simulator_steps": int(grant.steps_before + budget.steps),
            "budget_left": float(max(0.0, 1 - budget.used)),
        }
        records = [msgspec.structs.replace(record, **now) for record in records]
        self.history = self.history.after(state, records)
        self._store()
        for record in records:
            for listener in self.listeners:
                listener(record)

    def _store(self) -> None:
        if self.writer is not None:
            self.writer.commit(self.history, self.checkpoint())

    def _unaudited(self) -> Certificate:
        runner = self.runner
        return self.history.unaudited(runner.objective, self.parts.delta, runner.cap, runner.return_range is not None)

    def _result(self) -> Result:
        folder = None if self.writer is None else self.writer.folder
        return self.history.result(self.guard.qualify(self._unaudited()), folder)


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
