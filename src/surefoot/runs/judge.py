"""The end of a run: its audits, and which policy they let it hand over."""

from dataclasses import replace

import msgspec
import numpy as np

from surefoot.certify.audit import PLANNED_PAIRS
from surefoot.certify.auditor import Auditor
from surefoot.certify.scenario_audit import auditor_for
from surefoot.checks.guard import Guard
from surefoot.policies.tunable import Tunable
from surefoot.records import Certificate, Finished, Optimality, Staked, TunedVerdict
from surefoot.runs.attachments import AuditReturns
from surefoot.runs.recorder import Recorder

# Of the audits' budget, where the tuned rule needs an audit of its own.
TUNED_SHARE = 0.4


class Judge:
    """If Ctrl-C cuts a verdict short, asking again carries on the same audit."""

    def __init__(self, recorder: Recorder, guard: Guard, today: dict[str, int | float] | None) -> None:
        """`today` has the baseline's value of each parameter that the run tunes."""
        self.recorder = recorder
        self.guard = guard
        self.certifier = recorder.loop.certifier
        self.returns: AuditReturns | None = None  # the pairs behind the verdict, if they were played here
        self._today = today
        self._under_way: Auditor | None = None  # of the held policy, from when it is staked
        self._auditors: dict[int, Auditor] = {}  # those that gave a verdict, by the steps that led to the policy

    def verdict(self, share: float, brief: bool) -> Finished:
        """Audit what needs it, within `share` of the budget."""
        history = self.recorder.history
        budget = self.certifier.runner.budget
        share = min(share, budget.left) if history.has_two_offers and not budget.elastic else share
        self.certifier.audits_planned = 1 + history.has_two_offers
        finished = self._of_the_held_policy(share * (1 - TUNED_SHARE * history.has_two_offers), brief)
        if self._today is None:
            return finished
        return self._with_tuned(finished, self._of_the_tuned_rule(finished, self._today, share * TUNED_SHARE, brief))

    def reviewed(self, finished: Finished) -> Finished:
        """The verdict again, since a disaster in an episode after the audit counts like any other."""
        tuned = finished.tuned
        if steps := finished.kept_steps:
            found = replace(self._reviewed(finished.certificate, steps), measures=finished.certificate.measures)
            if found.approves or found.verdict == finished.certificate.verdict or not self.recorder.history.tested:
                finished = msgspec.structs.replace(finished, certificate=found)
            else:
                finished = Finished(found.withholding(), Optimality(), reverts=finished.reverts)
        if tuned is None:
            return finished
        if tuned.kept_steps:
            found = self._reviewed(tuned.certificate, tuned.kept_steps)
            tuned = self._tuned_verdict(found if found.approves else found.withholding(), tuned.kept_steps, tuned.today)
        return self._with_tuned(finished, tuned)

    def _reviewed(self, certificate: Certificate, steps: int) -> Certificate:
        if (auditor := self._auditors.get(steps)) is not None and (found := auditor.reviewed()) is not None:
            return found
        is_doubted = certificate.approves and not self._still_holds(certificate, steps)
        return self.recorder.unaudited() if is_doubted else certificate

    def _with_tuned(self, finished: Finished, tuned: TunedVerdict) -> Finished:
        if tuned.kept_steps > finished.kept_steps:
            self.returns = None
            finished = Finished(tuned.certificate, Optimality(), tuned.kept_steps, finished.reverts)
        return msgspec.structs.replace(finished, tuned=tuned)

    def _of_the_held_policy(self, share: float, brief: bool) -> Finished:
        history = self.recorder.history
        standing = history.standing(self.recorder.unaudited())
        if standing.kept_steps and history.tested and not self._still_holds(standing.certificate, standing.kept_steps):
            standing = Finished(self.recorder.unaudited(), Optimality())
        is_current = history.policy_after(standing.kept_steps) is history.state.policy
        audited = is_current and standing.certificate.episodes > 0
        unfinished = self.certifier.accounts.open_audit is not None or self._under_way is not None
        if not history.moved:
            return self._with_constraints(standing, share)
        if audited and not unfinished:
            return standing
        audit = self._audit(share, brief)
        if audit is None:
            return standing
        if audit.approves or not history.tested:
            return Finished(audit, Optimality(), len(history.steps))
        if standing.kept_steps and not is_current and self._still_holds(standing.certificate, standing.kept_steps):
            self.returns = None
            return Finished(standing.certificate, Optimality(), standing.kept_steps, reverts=audit.refutes)
        return Finished(audit.withholding(), Optimality(), reverts=audit.refutes)

    def _with_constraints(self, standing: Finished, share: float) -> Finished:
        """A user who gets their own rule back must still learn whether it keeps the constraints."""
        if not self.certifier.runner.constraints or standing.certificate.constraints:
            return standing
        if (audit := self._apart(0, share, until_settled=False)) is None:
            return standing
        found = audit.withholding()
        verdict = "infeasible" if found.verdict == "infeasible" else standing.certificate.verdict
        certificate = replace(
            standing.certificate, verdict=verdict, constraints=found.constraints, scenarios=found.scenarios
        )
        return Finished(certificate, Optimality())

    def _of_the_tuned_rule(
        self, finished: Finished, today: dict[str, int | float], share: float, brief: bool
    ) -> TunedVerdict:
        history = self.recorder.history
        steps = history.tuned_steps
        earlier = None if history.verdict is None else history.verdict.tuned
        if steps == len(history.steps) and (finished.kept_steps == steps or not finished.kept_steps):
            certificate: Certificate | None = finished.certificate
        elif earlier and earlier.kept_steps == steps > 0 and self._still_holds(earlier.certificate, steps):
            return earlier
        else:
            certificate = self._apart(steps, share, until_settled=True) if steps and not brief else None
            certificate = certificate if certificate is None or certificate.approves else certificate.withholding()
        return self._tuned_verdict(certificate, steps, today)

    def _tuned_verdict(
        self, certificate: Certificate | None, steps: int, today: dict[str, int | float]
    ) -> TunedVerdict:
        if certificate is None or not certificate.approves:
            unaudited = replace(self.recorder.unaudited(), unchanged=not steps, withheld=steps > 0)
            return TunedVerdict(0, today, today, self.guard.qualify(certificate or unaudited))
        rule = self.recorder.history.policy_after(steps).anchor
        assert isinstance(rule, Tunable)
        return TunedVerdict(
            steps, {name: rule.keywords[name] for name in today}, today, self.guard.qualify(certificate)
        )

    def _still_holds(self, certificate: Certificate, kept_steps: int) -> bool:
        """Whether an earlier verdict confirmed its policy, and nothing seen since gives reason to doubt it."""
        if not (certificate.approves or certificate.verdict == "uncertified") or not certificate.episodes:
            return False
        history = self.recorder.history
        policy = history.policy_after(kept_steps)
        return not self.certifier.doubts(certificate, policy, history.baseline, self.recorder.stream("doubts"))

    def _audit(self, share: float, brief: bool) -> Certificate | None:
        runner = self.certifier.runner
        auditor = self._under_way = self._under_way or self._stake()
        with runner.budget.at_most(share):
            auditor.play(until_settled=not brief, thrifty=not brief)
        certificate = auditor.certificate()
        if certificate is None or auditor.audit is None or (pairs := auditor.audit.pairs) is None:
            return None
        self.guard.verify()
        self._auditors[len(self.recorder.history.steps)] = auditor
        if not certificate.refutes and (brief or not certificate.approves) and runner.scenarios is None:
            self.certifier.accounts.open_audit = auditor.audit
        returns = runner.objective.shown(1.0) * np.array([pairs.old.values, pairs.new.values])
        self.returns = AuditReturns(returns, np.array([pairs.old.lengths, pairs.new.lengths]))
        return certificate

    def _stake(self) -> Auditor:
        # An audit that a kill cuts short must not be tried again, so it is not stored as open while it is played.
        accounts = self.certifier.accounts
        carried = accounts.open_audit
        accounts.open_audit = None
        stake = self.certifier.audit_stake if carried is None else 0.0
        self.recorder.note(Staked("audit", stake))
        history = self.recorder.history
        stream = self.recorder.stream("audit")
        return auditor_for(self.certifier, history.state.policy, history.baseline, stream, stake, carried)

    def _apart(self, steps: int, share: float, until_settled: bool) -> Certificate | None:
        """An audit of the policy after so many steps, with a stake of its own. It is never carried on."""
        history = self.recorder.history
        stake = self.certifier.audit_stake
        self.recorder.note(Staked("audit", stake))
        stream = self.recorder.stream("audit").child("after", steps)
        auditor = auditor_for(self.certifier, history.policy_after(steps), history.baseline, stream, stake)
        with self.certifier.runner.budget.at_most(share):
            auditor.play(PLANNED_PAIRS, until_settled=until_settled)
        self.guard.verify()
        self._auditors[steps] = auditor
        return auditor.certificate()
