"""What a run has done so far, and the result that follows from that."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from surefoot.algorithms.loop import State
from surefoot.display import Rows, lines_as_html
from surefoot.objective import Objective
from surefoot.policies.policy import Policy
from surefoot.records import Accepted, AnyRecord, Certificate, Finished, Optimality, SideMeasure, StepTest, StopReason
from surefoot.runs.format import REPORT
from surefoot.runs.rounds import rounds

WHY: dict[StopReason, str] = {
    "no_gain_found": "no further gain was found",
    "too_noisy": "a further gain may exist, but it is too small beside the noise to prove on this budget",
    "target_reached": "the target was reached",
    "out_of_budget": "the budget ran out",
    "interrupted": "the run was interrupted",
    "error": "an error ended the run",
}


@dataclass(frozen=True)
class Step:
    """One accepted step: `policy` is `alpha` of `candidate`, and the rest the policy before."""

    policy: Policy
    candidate: Policy
    alpha: float
    advantage: float | None  # the estimate of 𝔸, in plain rewards
    test: StepTest | None  # against the step before; None if the step rule does not certify
    seconds: float
    simulator_steps: int


@dataclass(frozen=True)
class Result:
    policy: Policy
    certificate: Certificate  # of `policy` against `baseline`
    improved: bool  # whether `policy` is not the baseline
    stop_reason: StopReason
    simulator_steps: int
    seconds: float
    optimality: Optimality
    baseline: Policy
    steps: tuple[Step, ...] = field(repr=False)
    records: tuple[AnyRecord, ...] = field(repr=False)
    out: Path | None = None

    @property
    def history(self) -> Rows:
        """One row for each round, as `pandas.DataFrame` takes them.

        `outcome` is "accepted", "refused" by its test, "not tested", or "cut short" before its test ended. `gain` is
        the mean over the test's `pairs`, or else the pilot's. `current_return` is the held policy's after the round.
        These are estimates: only `certificate` has a bound.
        """
        return rounds(self.records)

    @property
    def measures(self) -> tuple[SideMeasure, ...]:
        return self.certificate.measures

    @property
    def report(self) -> Path | None:
        """The page in the run's folder, if there is one."""
        return self.out / REPORT if self.out is not None and (self.out / REPORT).is_file() else None

    def __str__(self) -> str:
        untested = sum(step.test is None for step in self.steps)
        kind = "uncertified" if untested or self.certificate.verdict == "uncertified" else "certified"
        count = f"{len(self.steps):,} {kind} step{'' if len(self.steps) == 1 else 's'}"
        where = "result.policy (not stored; pass out= to keep it)" if self.out is None else str(self.out)
        return "\n".join(
            [
                str(self.certificate),
                f"Stopped: {WHY[self.stop_reason]} ({count}, {self.simulator_steps:,} simulator steps, "
                f"{self.seconds:.1f} s).",
                f"Distance from optimal: {self.optimality.summary}",
                f"Policy: {where}",
                *([] if self.out is None else [f"Report: {self.report or 'not written; `surefoot report` makes it'}"]),
            ]
        )

    def _repr_html_(self) -> str:
        table = f"<details><summary>History</summary>{self.history._repr_html_()}</details>"
        return lines_as_html(str(self)) + table

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain data, without the policies."""
        steps = [{k: v for k, v in vars(step).items() if not isinstance(v, Policy)} for step in self.steps]
        left_out = ("policy", "baseline", "records")
        plain = {name: value for name, value in vars(self).items() if name not in left_out}
        paths = {"out": self.out and str(self.out), "report": self.report and str(self.report)}
        return dict(msgspec.to_builtins(plain | {"steps": steps} | paths))


@dataclass(frozen=True)
class History:
    """Replaced whole at every move, so that an interruption always finds one that is consistent."""

    baseline: Policy
    state: State
    steps: tuple[Step, ...] = ()
    records: tuple[AnyRecord, ...] = ()
    finished: Finished | None = None  # the latest verdict, if the policy has not moved since

    def after(self, state: State, records: list[AnyRecord]) -> "History":
        steps, finished = self.steps, self.finished
        for record in records:
            if isinstance(record, Accepted):
                assert state.taken is not None
                made = (record.alpha, record.advantage, record.test, record.seconds, record.simulator_steps)
                steps, finished = (*steps, Step(state.policy, state.taken.candidate, *made)), None
            elif isinstance(record, Finished):
                finished = record
                if record.certificate.discarded is not None:
                    state = replace(state, policy=self.baseline, memory={}).counting(current_return=None)
        return History(self.baseline, state, steps, self.records + tuple(records), finished)

    @property
    def improved(self) -> bool:
        return self.state.policy is not self.baseline

    def unaudited(self, objective: Objective, delta: float, cap: float, range_known: bool) -> Certificate:
        """With no audit, all that is known of a changed policy's capped gain is that it lies within the cap."""
        reach = cap if self.improved else 0.0
        estimate = min(reach, sum(step.test.estimate for step in self.steps if step.test))
        interval = (0.0 - reach, estimate, reach)
        return Certificate("unaudited", *interval, delta, 0, objective, cap, range_known, unchanged=not self.improved)

    def crash_size(self, cap: float) -> float:
        """The loss in an audit that the accepted steps did not reckon with.

        A crash first met after a step was accepted widens the cap, which would hide it from the audit's own rule.
        Ordinary noise widens the cap too, but does not double it.
        """
        return min([cap, *(2 * step.test.cap for step in self.steps if step.test)])

    def result(self, unaudited: Certificate, out: Path | None) -> Result:
        finished = self.finished or Finished(unaudited, Optimality())
        last = self.records[-1] if self.records else finished
        return Result(
            self.state.policy,
            finished.certificate,
            self.improved,
            self.state.ledger.stop_reason or "interrupted",
            last.simulator_steps,
            last.seconds,
            finished.optimality,
            self.baseline,
            self.steps,
            self.records,
            out,
        )
