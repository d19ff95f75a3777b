"""The stored form of the journal's lines. `surefoot.records` says what each field means."""

from typing import Literal

from surefoot.runs.format import Pinned

StopReason = Literal["no_gain_found", "too_noisy", "target_reached", "out_of_budget", "interrupted", "error"]


class Objective(Pinned, frozen=True):
    kind: str
    gamma: float
    horizon: int | None
    warmup: int
    costs: bool
    open_ended: bool = False


class StepTest(Pinned, frozen=True):
    accepted: bool
    stake: float
    cap: float
    episodes: int
    log_wealth: float
    estimate: float
    return_error: float | None = None


class SideMeasure(Pinned, frozen=True):
    name: str
    per_episode: str
    episodes: int
    baseline_mean: float | None
    baseline_error: float | None
    policy_mean: float | None
    policy_error: float | None
    note: str
    certified: bool


class LongRun(Pinned, frozen=True):
    horizon: int
    episodes: int
    estimate: float
    margin: float
    holds: bool
    fades: bool = False


class FromLogs(Pinned, frozen=True):
    certified: bool
    coverage: float
    steps: int
    episodes: int
    against_logger: bool
    returns: tuple[float, float] | None
    more_episodes: int | None


class ConstraintCheck(Pinned, frozen=True):
    constraint: str
    confirmed: bool
    broken: bool
    lower: float | None
    estimate: float | None
    upper: float | None
    limit: float
    policy_value: float | None
    baseline_value: float | None
    relative: bool
    of_baseline: "ConstraintCheck | None"


class OnScenarios(Pinned, frozen=True):
    learned_on: int
    replays: int
    needed: int | None


class Certificate(Pinned, frozen=True):
    verdict: Literal[
        "confirmed", "inconclusive", "worse", "reverted", "unaudited", "uncertified", "feasible", "infeasible"
    ]
    lower: float
    estimate: float
    upper: float
    delta: float
    episodes: int
    objective: Objective
    cap: float
    range_known: bool
    exceeded: int
    worst: float
    baseline_mean: float | None
    policy_mean: float | None
    notes: tuple[str, ...]
    discarded: "Certificate | None"
    unchanged: bool
    measures: tuple[SideMeasure, ...] = ()
    hazard: float = 0.0
    exact: bool = False
    long_run: LongRun | None = None
    withheld: bool = False
    logs: FromLogs | None = None
    constraints: tuple[ConstraintCheck, ...] = ()
    scenarios: OnScenarios | None = None
    distinct_episodes: int | None = None


class TunedVerdict(Pinned, frozen=True):
    kept_steps: int
    parameters: dict[str, int | float]
    today: dict[str, int | float]
    certificate: Certificate


class Optimality(Pinned, frozen=True):
    summary: str
    gap: float | None
    bound: float | None
    loose_bound: float | None
    headroom: float | None
    delta: float | None


class Record(Pinned, frozen=True, kw_only=True, tag_field="kind"):
    seconds: float
    simulator_steps: int
    budget_left: float


class Started(Record, frozen=True, tag="started"):
    attempt: int
    objective: Objective


class Proposed(Record, frozen=True, tag="proposed"):
    round: int
    method: str
    advantage: float | None
    alpha: float | None
    reason: str
    pilot_gain: float | None
    current_return: float | None


class Staked(Record, frozen=True, tag="staked"):
    purpose: Literal["step", "audit"]
    stake: float


class Accepted(Record, frozen=True, tag="accepted"):
    alpha: float
    advantage: float | None
    test: StepTest | None
    current_return: float | None
    provisional: bool = False


class Refused(Record, frozen=True, tag="refused"):
    alpha: float
    test: StepTest


class Stopped(Record, frozen=True, tag="stopped"):
    reason: StopReason


class Finished(Record, frozen=True, tag="finished"):
    certificate: Certificate
    optimality: Optimality
    kept_steps: int = -1  # format 1 did not store it
    reverts: bool = False
    tuned: TunedVerdict | None = None


class Share(Pinned, frozen=True):
    component: str
    weight: float


class Entry(Pinned, frozen=True, omit_defaults=True):
    record: Started | Proposed | Staked | Accepted | Refused | Stopped | Finished
    candidate: list[Share] = []  # noqa: RUF012  (msgspec copies it)
