"""What a run reports as it goes. The journal stores these records, and a callback receives them.

Returns are in the objective's units. Gains are always positive when the new policy is better.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import Struct

from surefoot import wording
from surefoot.display import lines_as_html, number
from surefoot.objective import Objective

StopReason = Literal["no_gain_found", "too_noisy", "target_reached", "out_of_budget", "interrupted", "error"]
Verdict = Literal[
    "confirmed", "inconclusive", "worse", "reverted", "unaudited", "uncertified", "feasible", "infeasible"
]


@dataclass(frozen=True)
class StepTest:
    """The test of one step against the policy before it. It gives a verdict and no bound."""

    accepted: bool
    stake: float  # the share of δ that it risked
    cap: float
    episodes: int  # pairs played
    log_wealth: float  # the step passes at log(1 / stake)
    estimate: float  # the mean difference; biased upward, because the test stops on success
    return_error: float | None = None  # the standard error of the new policy's mean return; it bounds nothing


# How a side measure's values at each step become one number for an episode.
PER_EPISODE = {
    "mean": "each episode's mean over the steps that report it",
    "sum": "each episode's sum over its steps",
    "last": "each episode's last value",
}


@dataclass(frozen=True)
class SideMeasure:
    """A number from the env's `info`: its mean over episodes under each policy, and that mean's standard error."""

    name: str
    per_episode: str  # a key of `PER_EPISODE`
    episodes: int  # played by each policy
    baseline_mean: float | None = None
    baseline_error: float | None = None
    policy_mean: float | None = None
    policy_error: float | None = None
    note: str = ""  # why there is no value
    certified: Literal[False] = False

    @property
    def method(self) -> str:
        return f"{PER_EPISODE[self.per_episode]}, averaged over {self.episodes:,} episodes"

    @property
    def figures(self) -> tuple[str, str]:
        """The baseline's and the policy's, each with two standard errors. Empty where there is none."""
        old, new = (
            "" if mean is None else number(mean) + ("" if error is None else f" ± {2 * error:.2g}")
            for mean, error in ((self.baseline_mean, self.baseline_error), (self.policy_mean, self.policy_error))
        )
        return old, new


@dataclass(frozen=True)
class LongRun:
    """The gain over far longer episodes, where a horizon that nobody gave cut some short. It is not certified."""

    horizon: int
    episodes: int  # pairs played; 0 if the budget did not buy them
    estimate: float
    margin: float
    holds: bool  # the estimate is above its margin, and does not fade
    fades: bool = False  # at the rate of the last steps, it is not clear that the gain would last

    def __str__(self) -> str:
        if not self.episodes:
            return (
                f"Episodes do not end, and the budget did not buy a check of the gain over {self.horizon:,} steps. "
                "Raise the budget, or give the horizon that you care about."
            )
        found = f"{self.estimate:.4g} ± {self.margin:.2g} ({self.episodes:,} pairs)"
        if self.fades:
            return f"Over episodes of {self.horizon:,} steps the gain is {found}, but it may not last beyond them."
        outcome = "also holds" if self.holds else "was not borne out"
        return f"Over episodes of up to {self.horizon:,} steps the gain {outcome}: {found}."


@dataclass(frozen=True)
class FromLogs:
    """How a gain was measured on logged episodes."""

    certified: bool  # by the logged propensities; otherwise the interval is an estimate's
    coverage: float  # the share of the new policy's episodes, or if not certified its decisions, that the logs show
    steps: int = 0  # in all the logs
    episodes: int = 0
    against_logger: bool = True  # the baseline is the rule that wrote the logs
    returns: tuple[float, float] | None = None  # the range that a certificate rests on, in the objective's units
    more_episodes: int | None = None  # about how many more would settle a gain that is not confirmed

    def covered(self) -> str:
        what, rest = ("episodes", "against it") if self.certified else ("decisions", "as no gain")
        lacking = f", and the rest count {rest}" if round(self.coverage, 2) < 1 else ""
        return f"The logs cover {self.coverage:.0%} of the new policy's {what}{lacking}."

    def shortfall(self) -> list[str]:
        if self.more_episodes is None:
            return []
        return [f"Settling it would take about {self.more_episodes:,} more episodes like these."]

    def limits(self, range_known: bool) -> list[str]:
        lines = [self.covered()]
        if self.against_logger:
            lines.append("The baseline is the rule that wrote the logs, with any exploring that it did.")
        if self.returns is None:
            return [*lines, "The estimate assumes that the observation holds all that bore on the logged actions."]
        low, high = map(number, self.returns)
        bounds = "as declared" if range_known else "as in the logs; return_range allows for more"
        return [*lines, f"The propensities are taken as true, and returns as staying from {low} to {high}, {bounds}."]


@dataclass(frozen=True)
class ConstraintCheck:
    """What an audit found of one constraint. The interval holds together with the gain's, and None is an open end.

    The interval is for the left side under the new policy. If the right side names the baseline, it is for the left
    side less that multiple of the baseline's value, and `limit` is what else the right side adds.
    """

    constraint: str  # as the user wrote it
    confirmed: bool  # the whole interval keeps the limit
    broken: bool  # none of it does
    lower: float | None
    estimate: float | None
    upper: float | None
    limit: float
    policy_value: float | None  # the left side under each policy, as estimated
    baseline_value: float | None
    relative: bool = False  # the right side names the baseline
    of_baseline: "ConstraintCheck | None" = None  # the same for the baseline, if this is about another policy

    @property
    def baseline_breaks(self) -> bool:
        return (self.of_baseline or self).broken


@dataclass(frozen=True)
class OnScenarios:
    """How a gain was measured on a finite history. The certificate's `episodes` then counts scenarios."""

    learned_on: int  # the earlier ones, which the audit did not use
    replays: int  # the pairs of episodes that were averaged for each scenario
    needed: int | None = None  # about how many the audit would need, to settle a gain that is not confirmed


@dataclass(frozen=True)
class Certificate:
    """The gain of one policy over another: `lower` and `upper` hold it with probability 1 − `delta`.

    `cap` covers every pair, and every rare outcome that the run met. Unless `range_known`, an outcome that never
    occurred may have been missed; `limits` says what it would take to undo the gain.
    """

    verdict: Verdict
    lower: float
    estimate: float
    upper: float
    delta: float
    episodes: int  # pairs played
    objective: Objective
    cap: float
    range_known: bool
    exceeded: int = 0  # differences beyond the cap
    worst: float = 0.0  # the least difference
    baseline_mean: float | None = None
    policy_mean: float | None = None
    notes: tuple[str, ...] = ()
    discarded: "Certificate | None" = None  # the audit of a policy that was not handed over
    unchanged: bool = False  # the policy is the baseline, and never needed an audit
    measures: tuple[SideMeasure, ...] = ()  # they stand beside the certificate, which does not cover them
    hazard: float = 0.0  # the size of a rare outcome that the run met, and that the cap was widened to cover
    exact: bool = False  # no noise is drawn, so the interval is a point
    long_run: LongRun | None = None
    withheld: bool = False  # the run's steps were not confirmed, so this is the certificate of the baseline
    logs: FromLogs | None = None  # set if the evidence is logged episodes, which `episodes` then counts
    constraints: tuple[ConstraintCheck, ...] = ()
    scenarios: OnScenarios | None = None
    distinct_episodes: int | None = None  # set if the simulator was seen to have only about this many

    def __str__(self) -> str:
        return "\n".join(wording.summary(self))

    def _repr_html_(self) -> str:
        return lines_as_html(str(self))

    @property
    def share(self) -> float | None:
        """The gain as a share of the baseline's mean, unless that is so near 0 that a share would mislead."""
        if not self.baseline_mean or abs(self.estimate) > 10 * abs(self.baseline_mean):
            return None
        return self.estimate / abs(self.baseline_mean)

    @property
    def approves(self) -> bool:
        """Whether the policy that it speaks of may be handed over."""
        return self.verdict in ("confirmed", "feasible")

    def under_constraints(self) -> "Certificate":
        """With the verdict on the gain changed as the constraints demand."""
        if any(check.broken for check in self.constraints):
            return replace(self, verdict="infeasible")
        if not all(check.confirmed for check in self.constraints):
            return replace(self, verdict="inconclusive" if self.verdict == "confirmed" else self.verdict)
        needed = self.verdict != "confirmed" and any(check.baseline_breaks for check in self.constraints)
        return replace(self, verdict="feasible") if needed else self

    @property
    def refutes(self) -> bool:
        """Whether the pairs leave no hope of approval, so that more of them are not worth playing."""
        if self.verdict == "infeasible" or any(check.baseline_breaks for check in self.constraints):
            return self.verdict == "infeasible"
        return self.estimate <= 0 or (self.long_run is not None and self.long_run.estimate < -self.long_run.margin)

    def withholding(self) -> "Certificate":
        """The certificate of the baseline, which comes back in place of the policy that this one audited."""
        zero = replace(self, lower=0.0, estimate=0.0, upper=0.0, policy_mean=self.baseline_mean)
        checks = tuple(check.of_baseline or check for check in self.constraints)
        verdict: Verdict = "reverted" if self.refutes else "inconclusive"
        verdict = "infeasible" if any(check.broken for check in checks) else verdict
        return replace(zero, verdict=verdict, discarded=self, withheld=True, constraints=checks)

    def gain_in_words(self) -> str:
        return wording.gain_in_words(self)

    def limits(self) -> list[str]:
        """What the interval rests on, in plain sentences."""
        return wording.limits(self)


@dataclass(frozen=True)
class Evaluation:
    """A policy's mean return, in the objective's units, with an interval that holds with probability 1 − `delta`.

    From a handful of episodes with no known range there is no interval: its ends are infinite.
    """

    lower: float
    estimate: float
    upper: float
    delta: float
    episodes: int
    objective: Objective
    range_known: bool
    notes: tuple[str, ...] = ()
    measures: tuple[SideMeasure, ...] = ()
    exact: bool = False  # no noise is drawn, so the interval is a point

    @property
    def mean(self) -> float:
        return self.estimate

    def __str__(self) -> str:
        interval = f"between {self.lower:.5g} and {self.upper:.5g} with {100 * (1 - self.delta):.6g}% confidence"
        if math.isinf(self.lower):
            interval = "with no interval, which needs more episodes or a return_range"
        lines = [
            f"Mean {self.objective.unit} is {self.estimate:.5g}, {interval} ({self.episodes:,} episodes).",
            f"Objective: {self.objective}.",
        ]
        if self.exact:
            lines.append(wording.NO_NOISE)
        elif not self.range_known and math.isfinite(self.lower):
            lines.append(
                f"Assumes: returns stay in the range seen. An outcome rarer than about 3 in {self.episodes:,} may have "
                "been missed; return_range closes that hole."
            )
        return "\n".join(
            [*lines, *(f"Note: {note}" for note in self.notes), *wording.side_lines(self.measures, "", "")]
        )

    def _repr_html_(self) -> str:
        return lines_as_html(str(self))


@dataclass(frozen=True)
class Optimality:
    """The answer to "is it near optimal?". Figures are in the objective's units, and None where unknown."""

    summary: str = "unknown. A chooser that finds no gain does not show that there is none."
    gap: float | None = None  # the true distance from optimal
    bound: float | None = None  # the paper's bound on it, through d_{π,μ}
    loose_bound: float | None = None  # the paper's bound through μ alone
    headroom: float | None = None  # an upper bound on OPT, the largest policy advantage
    delta: float | None = None  # the risk of the bounds, where they come from samples


class Record(Struct, frozen=True, kw_only=True, tag_field="kind", tag=str.lower):
    """When something happened: seconds and simulator steps since the run began, and the share of budget left."""

    seconds: float = 0.0
    simulator_steps: int = 0
    budget_left: float = 1.0

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()


class Started(Record, frozen=True):
    """The run began, or was resumed."""

    attempt: int
    objective: Objective


class Proposed(Record, frozen=True):
    """A chooser offered a candidate, and the step rule weighed it."""

    round: int
    method: str
    advantage: float | None
    alpha: float | None  # None when the candidate was refused without a test
    reason: str
    pilot_gain: float | None
    current_return: float | None


class Staked(Record, frozen=True):
    """A share of δ was put on a test or an audit. It is stored before the first pair is played."""

    purpose: Literal["step", "audit"]
    stake: float


class Accepted(Record, frozen=True):
    """The policy moved. `test` is None if the step is `provisional`, or its rule tests nothing."""

    alpha: float
    advantage: float | None
    test: StepTest | None
    current_return: float | None
    provisional: bool = False  # it was taken with no test, so nothing after it is handed over without the audit


class Refused(Record, frozen=True):
    """A step failed its test."""

    alpha: float
    test: StepTest


class Stopped(Record, frozen=True):
    reason: StopReason


@dataclass(frozen=True)
class TunedVerdict:
    """The verdict on the rule with tuned parameters alone."""

    kept_steps: int  # it is the policy after this many accepted steps; 0 if today's parameters stay
    parameters: dict[str, int | float]
    today: dict[str, int | float]
    certificate: Certificate


class Finished(Record, frozen=True):
    """A verdict, and the policy that it hands over."""

    certificate: Certificate
    optimality: Optimality
    kept_steps: int = 0  # the policy handed over is the one after this many accepted steps; 0 is the baseline
    reverts: bool = False  # later steps were refuted, so a resumed run goes on from the policy handed over
    tuned: TunedVerdict | None = None


AnyRecord = Started | Proposed | Staked | Accepted | Refused | Stopped | Finished
