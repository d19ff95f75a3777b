"""What a run has done so far, and which policy that lets it hand over."""

from dataclasses import dataclass, replace
from pathlib import Path

from surefoot.certify.certifier import Accounts
from surefoot.cpi.parts import Search
from surefoot.cpi.state import State
from surefoot.objective import Objective
from surefoot.policies.policy import Policy
from surefoot.policies.tunable import Tunable
from surefoot.records import Accepted, AnyRecord, Certificate, Finished, Optimality, TunedVerdict
from surefoot.runs.result import Result, Step, Terms, Tuned, all_tested


@dataclass(frozen=True)
class History:
    """Replaced whole at every move, so that an interruption always finds one that is consistent."""

    baseline: Policy
    state: State
    steps: tuple[Step, ...] = ()
    records: tuple[AnyRecord, ...] = ()
    verdict: Finished | None = None  # the latest
    judged_steps: int = 0  # the steps that had been accepted by then

    def after(self, state: State, records: list[AnyRecord]) -> "History":
        history = self
        for record in records:
            if isinstance(record, Accepted):
                assert state.candidate is not None
                made = (record.alpha, record.advantage, record.test, record.seconds, record.simulator_steps)
                step = Step(state.policy, state.candidate, *made, record.provisional)
                history = replace(history, steps=(*history.steps, step))
            elif isinstance(record, Finished):
                history = replace(history, verdict=record, judged_steps=len(history.steps))
                if record.reverts:
                    # The chooser's memory led to the refuted policy, so it starts again. What the explorers have found
                    # is about the problem, and stays.
                    state = replace(state, policy=history.policy_after(record.kept_steps), memory={}, search=Search())
                    state = state.counting(current_return=None)
        return replace(history, state=state, records=self.records + tuple(records))

    def policy_after(self, steps: int) -> Policy:
        return self.steps[steps - 1].policy if steps else self.baseline

    @property
    def moved(self) -> bool:
        return self.state.policy is not self.baseline

    @property
    def tuned_steps(self) -> int:
        """The last step that led to a setting of the baseline's own rule, or 0."""
        rules = (number for number, step in enumerate(self.steps, 1) if _is_tuned(step.policy))
        return max(rules, default=0)

    @property
    def has_two_offers(self) -> bool:
        """Whether there is a tuned rule, and a later policy beside it."""
        return 0 < self.tuned_steps < len(self.steps)

    @property
    def tested(self) -> bool:
        """False under a step rule that tests nothing, whose policy is handed over whatever the audit finds."""
        return all_tested(self.steps)

    def standing(self, unaudited: Certificate) -> Finished:
        """The verdict as it is without another audit."""
        verdict = self.verdict
        if verdict is not None and (self.judged_steps == len(self.steps) or (self.tested and verdict.kept_steps)):
            return verdict
        return Finished(unaudited, Optimality(), 0 if self.tested else len(self.steps))

    def unaudited(self, objective: Objective, delta: float, cap: float, range_known: bool) -> Certificate:
        """With no audit, all that is known of a changed policy's gain is that it lies within the cap."""
        reach = 0.0 if self.tested else cap
        traits = {"unchanged": not self.moved, "withheld": self.moved and self.tested}
        return Certificate("unaudited", 0.0 - reach, 0.0, reach, delta, 0, objective, cap, range_known, **traits)  # type: ignore[arg-type]

    def described_by(self, finished: Finished) -> Policy:
        """The policy that this verdict's audit played, which the side measures and the report then describe."""
        return self.policy_after(finished.kept_steps) if finished.kept_steps else self.state.policy

    def result(self, finished: Finished, accounts: Accounts, out: Path | None, terms: Terms) -> Result:
        last = self.records[-1] if self.records else finished
        return Result(
            policy=self.policy_after(finished.kept_steps),
            certificate=finished.certificate,
            improved=finished.kept_steps > 0,
            stop_reason=self.state.ledger.stop_reason or "interrupted",
            simulator_steps=last.simulator_steps,
            seconds=last.seconds,
            optimality=finished.optimality,
            baseline=self.baseline,
            steps=self.steps,
            records=self.records,
            out=out,
            unconfirmed=self.steps[-1].policy if finished.kept_steps < len(self.steps) else None,
            accounts=accounts,
            tuned=self._tuned(finished.tuned),
            **vars(terms),
        )

    def _tuned(self, verdict: TunedVerdict | None) -> Tuned | None:
        if verdict is None:
            return None
        return Tuned(verdict.parameters, self.policy_after(verdict.kept_steps), verdict.certificate, verdict.today)


def _is_tuned(policy: Policy) -> bool:
    rule = policy.anchor
    return len(policy.components) == 1 and isinstance(rule, Tunable) and rule.untuned is not None
