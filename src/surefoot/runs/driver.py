"""Driving the loop to its end: round after round, then the verdict, and last what describes the result."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec

from surefoot.certify.auditor import AUDIT_SHARE, share_to_reserve
from surefoot.checks.guard import Guard
from surefoot.cpi.halting import out_of_budget
from surefoot.cpi.loop import Move
from surefoot.errors import OutOfBudget, StoredRunError, SurefootError
from surefoot.estimation.side_measures import SideMeasures
from surefoot.optimality.answer import near_optimal
from surefoot.policies.policy import Policy
from surefoot.records import Accepted, Certificate, Finished, Staked, Started, Stopped
from surefoot.rollouts.watchdog import Stuck
from surefoot.runs.attachments import StateSample, read_attachment, write_attachment
from surefoot.runs.judge import Judge
from surefoot.runs.recorder import Recorder
from surefoot.runs.result import Result, Terms
from surefoot.runs.state_sample import sample_states

# Under a clock, where no seed fixes the result, the audit leaves this share for the side measures and the report.
DESCRIBING_SHARE = 0.02
# How long the audit may take after a first Ctrl-C.
BRIEF_SECONDS = 5.0


class Run:
    def __init__(
        self,
        recorder: Recorder,
        measures: Sequence[str] | None,
        headroom: bool,
        terms: Terms,
        today: dict[str, int | float] | None = None,
    ) -> None:
        self._terms = terms
        self.recorder = recorder
        self.loop = replace(recorder.loop, baseline=recorder.history.baseline)
        self.runner = recorder.loop.runner
        self.guard = Guard(self.runner)
        self.sides = SideMeasures(self.runner, measures)
        self._headroom = headroom
        self._judge = Judge(recorder, self.guard, today)
        self._states: StateSample | None = None

    def check(self) -> bool:
        """Make the guard's checks, and say whether the budget lasted for them."""
        try:
            self.guard.examine_rules(self.recorder.history.baseline)
            self.runner.budget.allowance()
            self.guard.examine_simulator()
        except OutOfBudget:
            return False
        return True

    def go(self, checked: bool) -> Result:
        """Run to the end. `checked` says that the guard's checks were finished; without them nothing is tested."""
        try:
            return self._go(checked)
        except SurefootError as error:
            self.recorder.progress = []
            self.recorder.callback = None
            with suppress(StoredRunError):
                self.recorder.stop("error")
            error.result = self._result()
            raise

    def interrupted(self, audit: bool = False) -> Result:
        """The result after a brief audit, which a second Ctrl-C ends at once.

        If the folder cannot take the news, it still holds the last whole move.
        """
        recorder = self.recorder
        recorder.callback = None  # it may be what interrupted the run
        records = recorder.history.records
        try:
            if records and isinstance(records[-1], Finished):
                recorder.store()
                return self._result()
            recorder.stop("interrupted")
            # Held-out scenarios can be spent only once, so they are kept for a resumed run.
            if audit and recorder.history.moved and self.runner.scenarios is None:
                with self.runner.budget.briefly(BRIEF_SECONDS):
                    self._conclude(self._judge.verdict(AUDIT_SHARE, brief=True))
        except BaseException as error:
            if not (is_interruption(error) or isinstance(error, StoredRunError)):
                raise
        return self._result()

    def _go(self, checked: bool) -> Result:
        recorder = self.recorder
        try:
            recorder.note(Started(recorder.history.state.ledger.attempt, self.runner.objective))
            with suppress(OutOfBudget):
                while checked and recorder.history.state.ledger.stop_reason is None:
                    history = recorder.history
                    moves = replace(self.loop, rule=self._rule()).advance(history.state)
                    if self._make(moves, tested=False):
                        self._make(moves, tested=True)
            if recorder.history.state.ledger.stop_reason is None:
                recorder.stop(out_of_budget(recorder.history.state.ledger, self.loop.schedule))
            self._finish(checked)
        except Stuck as stuck:
            raise stuck.as_error() from None
        except BaseException as error:
            if not is_interruption(error):
                raise
            return self.interrupted(audit=checked)
        return self._result()

    def _rule(self) -> Policy:
        """The baseline, as far as it has been tuned. Steps that an audit has refuted no longer count."""
        history = self.recorder.history
        held = history.state.policy
        if held.defers:
            return Policy(held.interface, [held.anchor])
        return history.policy_after(history.tuned_steps) if history.moved else history.baseline

    def _make(self, moves: Iterator[Move], tested: bool) -> bool:
        """Make the round's next move, check it and store it. Says whether it staked a test, which then comes next."""
        budget = self.runner.budget
        history = self.recorder.history
        with budget.holding_back(share_to_reserve(self.loop.certifier, history.records, history.tuned_steps > 0)):
            budget.allowance()
            state, records = next(moves)
            staked = any(isinstance(record, Staked) for record in records)
            provisional = any(isinstance(record, Accepted) and record.provisional for record in records)
            if (staked or provisional) and state.candidate is not None:
                self.guard.examine_rules(state.candidate)
            if tested:
                self.guard.verify()
        if state.ledger.stop_reason is not None:
            records.append(Stopped(state.ledger.stop_reason))
        if any(isinstance(record, Accepted) for record in records):
            self.loop.certifier.accounts.open_audit = None
        self.recorder.commit(state, records)
        return staked

    def _finish(self, checked: bool) -> None:
        recorder = self.recorder
        if checked:
            finished = self._judge.verdict(self._audit_share(), brief=False)
        else:
            finished = recorder.history.standing(recorder.unaudited())
        policy = recorder.history.policy_after(finished.kept_steps)
        delta = self.loop.certifier.delta if self._headroom else None
        try:
            with suppress(OutOfBudget):
                optimality = near_optimal(self.runner, policy, self.loop.restarts, recorder.stream("headroom"), delta)
                finished = msgspec.structs.replace(finished, optimality=optimality)
            if checked:
                finished = msgspec.structs.replace(finished, certificate=self._measured(finished))
                self._sample(finished)
                finished = self._judge.reviewed(finished)
        except BaseException:
            # No more may be played, so any disaster that was met since the audit counts in full.
            with self.runner.budget.frozen():
                finished = self._judge.reviewed(finished)
            raise
        finally:  # a finished audit is recorded whatever follows it, above all one that refutes the policy
            self._conclude(finished)

    def _audit_share(self) -> float:
        left = self.runner.budget.left
        describes = self.recorder.writer is not None or self.sides.wanted
        timed = self.recorder.grant.max_seconds is not None
        return max(left - DESCRIBING_SHARE, left / 2) if timed and describes else 1.0

    def _measured(self, finished: Finished) -> Certificate:
        """Side measures, like the sample of states, come after the audit and get only what it left of the budget."""
        certificate = finished.certificate
        if any(measure.episodes for measure in certificate.measures):
            return certificate
        baseline = self.recorder.history.baseline
        policy = self.recorder.history.described_by(finished)
        budget = self.runner.budget
        with budget.at_most(0.8 * budget.left):
            stream = self.recorder.stream("measures")
            return replace(
                certificate, measures=self.sides.measure(baseline, None if policy is baseline else policy, stream)
            )
        return certificate

    def _sample(self, finished: Finished) -> None:
        writer = self.recorder.writer
        if writer is None:
            return
        earlier = read_attachment(writer.folder, writer.committed, StateSample)
        if earlier is None or earlier.obstacle:
            history = self.recorder.history
            policies = (history.baseline, history.described_by(finished))
            with suppress(Exception):  # the sample serves only the report, so its failure must not end the run
                self._states = sample_states(self.guard, *policies, self.loop.restarts, self.recorder.stream("sample"))

    def _conclude(self, finished: Finished) -> None:
        writer = self.recorder.writer
        try:
            self.recorder.note(msgspec.structs.replace(finished, certificate=self.guard.qualify(finished.certificate)))
        finally:  # a callback may raise at the last record
            with suppress(OSError):
                for attachment in (self._judge.returns, self._states):
                    if writer is not None and attachment is not None:
                        write_attachment(writer.folder, writer.committed, attachment)

    def _result(self) -> Result:
        recorder = self.recorder
        folder = None if recorder.writer is None else recorder.writer.folder
        finished = recorder.history.standing(self.guard.qualify(recorder.unaudited()))
        return recorder.history.result(finished, self.loop.certifier.accounts, folder, self._terms)


def is_interruption(error: BaseException | None) -> bool:
    """Whether Ctrl-C lies behind this. When it lands inside native code, it comes out wrapped in another error."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or is_interruption(error.__cause__))
