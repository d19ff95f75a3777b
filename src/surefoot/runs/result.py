"""What a run gives back."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from surefoot.certify.certifier import Accounts
from surefoot.display import Rows, lines_as_html
from surefoot.names import Names
from surefoot.policies.policy import Policy
from surefoot.records import AnyRecord, Certificate, Optimality, SideMeasure, StepTest, StopReason
from surefoot.runs.format import REPORT
from surefoot.runs.rounds import rounds
from surefoot.wording import gain_in_words, summary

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
    test: StepTest | None  # against the step before; None if it is provisional, or its rule tests nothing
    seconds: float
    simulator_steps: int
    provisional: bool = False  # only the audit tests it: on scenarios, on the way to a constraint, or on a small budget


def all_tested(steps: Iterable[Step]) -> bool:
    """Whether each step passed a test of its own, or was left to the audit."""
    return all(step.test is not None or step.provisional for step in steps)


@dataclass(frozen=True)
class Tuned:
    """The user's own rule with the parameters that `tune=` found, or with today's if none were confirmed as better."""

    parameters: dict[str, int | float]
    policy: Policy
    certificate: Certificate  # of `policy` against the baseline, within the run's δ
    today: dict[str, int | float]

    @property
    def changed(self) -> bool:
        return self.parameters != self.today

    def __str__(self) -> str:
        return self.in_words(Names())

    def in_words(self, names: Names, with_gain: bool = True) -> str:
        if not self.changed:
            return "Tuned rule: no setting was confirmed as better than today's."
        settings = ", ".join(
            f"{name}={value:.6g} (today {self.today[name]:.6g})" for name, value in self.parameters.items()
        )
        return f"Tuned rule: set {settings}." + (f" Its {gain_in_words(self.certificate, names)}" if with_gain else "")


@dataclass(frozen=True)
class Terms:
    """What a run was asked, as far as work that follows it must know. It holds whether or not there was an audit."""

    names: Names = field(default_factory=Names)
    constraints: tuple[str, ...] = ()
    on_scenarios: bool = False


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
    unconfirmed: Policy | None = field(default=None, repr=False)  # the last accepted policy, if it is not handed over
    accounts: Accounts | None = field(default=None, repr=False, compare=False)  # all that the run has seen
    tuned: Tuned | None = None
    names: Names = field(default_factory=Names, repr=False)
    constraints: tuple[str, ...] = field(default=(), repr=False)
    on_scenarios: bool = field(default=False, repr=False)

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
        kind = "accepted" if any(step.provisional for step in self.steps) else kind
        count = f"{len(self.steps):,} {kind} step{'' if len(self.steps) == 1 else 's'}"
        where = "result.policy (not stored; pass out= to keep it)" if self.out is None else str(self.out)
        course = [
            f"Stopped: {WHY[self.stop_reason]} ({count}, {self.simulator_steps:,} simulator steps, "
            f"{self.seconds:.1f} s).",
            *(
                [f"Last round: {self.history[-1]['reason']}."]
                if self.constraints and self.history and not self.steps
                else []
            ),
            *([] if self.unconfirmed is None else [self._about_unconfirmed()]),
            *([] if self.optimality == Optimality() else [f"Distance from optimal: {self.optimality.summary}"]),
        ]
        if (logs := self.certificate.logs) is not None:
            course = [f"Planned from {logs.steps:,} logged steps in {self.seconds:.1f} s."]
            course += [] if self.unconfirmed is None else ["The plan that was not handed over is result.unconfirmed."]
        tuned = self.tuned
        rule = () if tuned is None else (tuned.in_words(self.names, with_gain=tuned.policy is not self.policy),)
        return "\n".join(
            [
                *summary(self.certificate, self.names, rule),
                *course,
                f"Policy: {where}",
                *([] if self.out is None else [f"Report: {self.report or 'not written; `surefoot report` makes it'}"]),
            ]
        )

    def _about_unconfirmed(self) -> str:
        more = (
            self.out is not None
            and not (self.on_scenarios and self.certificate.episodes)
            and self.certificate.verdict not in ("reverted", "infeasible")
        )
        return "The last accepted policy is result.unconfirmed." + (" `resume` can carry its audit on." if more else "")

    def _repr_html_(self) -> str:
        table = f"<details><summary>History</summary>{self.history._repr_html_()}</details>"
        return lines_as_html(str(self)) + table

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain data, without the policies."""
        steps = [{k: v for k, v in vars(step).items() if not isinstance(v, Policy)} for step in self.steps]
        left_out = ("policy", "baseline", "records", "accounts")
        plain = {name: value for name, value in vars(self).items() if name not in left_out}
        paths = {"out": self.out and str(self.out), "report": self.report and str(self.report)}
        tuned = self.tuned and {name: value for name, value in vars(self.tuned).items() if name != "policy"}
        parts = {"steps": steps, "unconfirmed": self.unconfirmed is not None, "tuned": tuned}
        return dict(msgspec.to_builtins(plain | parts | paths))
