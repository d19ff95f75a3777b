"""The end of a run: its audit, and which policy that lets it hand over."""

import numpy as np

from surefoot.certify.auditor import Auditor
from surefoot.checks.guard import Guard
from surefoot.records import Certificate, Finished, Optimality, Staked
from surefoot.runs.attachments import AuditReturns
from surefoot.runs.recorder import Recorder


class Judge:
    """If Ctrl-C cuts a verdict short, asking again carries on the same audit."""

    def __init__(self, recorder: Recorder, guard: Guard) -> None:
        self.recorder = recorder
        self.guard = guard
        self.certifier = recorder.loop.certifier
        self.returns: AuditReturns | None = None  # the pairs behind the verdict, if they were played here
        self._auditor: Auditor | None = None

    def verdict(self, share: float, brief: bool) -> Finished:
        """Audit the held policy, if it needs that, within `share` of the budget."""
        history = self.recorder.history
        standing = history.standing(self.recorder.unaudited())
        if standing.kept_steps and history.tested and not self._still_holds(standing):
            standing = Finished(self.recorder.unaudited(), Optimality())
        is_current = history.policy_after(standing.kept_steps) is history.state.policy
        audited = is_current and standing.certificate.episodes > 0
        unfinished = self.certifier.accounts.open_audit is not None or self._auditor is not None
        if not history.moved or (audited and not unfinished):
            return standing
        audit = self._audit(share, brief)
        if audit is None:
            return standing
        if audit.verdict == "confirmed" or not history.tested:
            return Finished(audit, Optimality(), len(history.steps))
        if standing.kept_steps and not is_current and self._still_holds(standing):
            self.returns = None
            return Finished(standing.certificate, Optimality(), standing.kept_steps, reverts=audit.refutes)
        return Finished(audit.withholding(), Optimality(), reverts=audit.refutes)

    def _still_holds(self, earlier: Finished) -> bool:
        """Whether an earlier verdict confirmed its policy, and nothing seen since gives reason to doubt it."""
        certificate = earlier.certificate
        if certificate.verdict not in ("confirmed", "uncertified") or not certificate.episodes:
            return False
        history = self.recorder.history
        policy = history.policy_after(earlier.kept_steps)
        return not self.certifier.doubts(certificate, policy, history.baseline, self.recorder.stream("doubts"))

    def _audit(self, share: float, brief: bool) -> Certificate | None:
        runner = self.certifier.runner
        auditor = self._auditor = self._auditor or self._stake()
        with runner.budget.at_most(share):
            auditor.play(until_settled=not brief)
        certificate = auditor.certificate()
        if certificate is None or auditor.audit is None or (pairs := auditor.audit.pairs) is None:
            return None
        self.guard.verify()
        if not certificate.refutes and (brief or certificate.verdict != "confirmed"):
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
        return Auditor(self.certifier, history.state.policy, history.baseline, stream, stake, carried)
