"""The stored form of a run's manifest and checkpoint, and of a distilled policy's facts."""

from typing import Any, Literal

from msgspec import field

from surefoot.runs.format import Pinned
from surefoot.runs.format.interface import Interface
from surefoot.runs.format.journal import Certificate, Objective, Share, StopReason


class Problem(Pinned, frozen=True):
    kind: Literal["gymnasium", "bundled", "own", "logs"]
    name: str
    arguments: dict[str, Any]
    probes: list[float]


class Manifest(Pinned, frozen=True):
    format: str
    version: int
    libraries: dict[str, str]
    problem: Problem
    interface: Interface
    objective: Objective
    delta: float
    return_range: tuple[float, float] | None
    settings: dict[str, Any]
    baseline: list[Share]
    model_notes: list[str] | None = None
    asked: dict[str, Any] | None = None
    command: list[str] | None = None
    checksum: int = 0


class Ledger(Pinned, frozen=True):
    attempt: int
    rounds: int
    accepted: int
    stalls: int
    doubts: int
    tested_at: int
    current_return: float | None
    stop_reason: StopReason | None


class Ledger1(Ledger, frozen=True):
    failed_tests: int
    audits: int


class Seen(Pinned, frozen=True):
    least_return: float | None
    greatest_return: float | None
    least_reward: float
    greatest_reward: float


class Grant(Pinned, frozen=True):
    max_steps: float | None
    max_seconds: float | None
    steps_before: int
    seconds_before: float
    elastic: bool = False


class Outlier(Pinned, frozen=True):
    kind: Literal["reward", "return"]
    side: int
    size: float
    threshold: float
    key: int
    start: list[float] | None
    time_left: int
    gamma: float
    warmup: int
    actions: list[int | list[float]]
    observation: list[float]
    made_of: float
    finding: Literal["unexamined", "rare", "routine", "explored", "shared"]


class Outliers(Pinned, frozen=True):
    typical_reward: float | None
    kept: list[Outlier]


class Scale(Pinned, frozen=True):
    centre: float
    base: float
    known: bool


class ClaimScales(Pinned, frozen=True):
    ratio: float
    residual: Scale
    denominator: Scale


class Audit(Pinned, frozen=True):
    """Its pairs are arrays beside the checkpoint's JSON."""

    risk: float
    base: float
    range_known: bool
    unseen: float
    hazard: float
    exact: bool
    pairs: None
    scales: tuple[ClaimScales, ...] = ()
    planned: int = 1_000


class Accounts(Pinned, frozen=True):
    seen: Seen
    outliers: Outliers
    tested_cap: float = 0.0
    open_audit: Audit | None = None
    spreads: tuple[float, ...] = ()


class Checkpoint(Pinned, frozen=True):
    ledger: Ledger
    accounts: Accounts
    grant: Grant
    target: float | None
    journal_bytes: int
    journal_crc: int
    manifest_checksum: int
    version: int  # a run that an earlier format began goes on in today's


class Checkpoint1(Pinned, frozen=True):
    ledger: Ledger1
    seen: Seen
    grant: Grant
    target: float | None
    journal_bytes: int
    journal_crc: int
    manifest_checksum: int


class Names(Pinned, frozen=True):
    observations: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    total: str = ""
    unit: str = ""
    units: dict[str, str] = field(default_factory=dict)
    better: dict[str, str] = field(default_factory=dict)


class TreeSize(Pinned, frozen=True):
    leaves: int | None
    gain: float
    error: float
    defers: bool
    safe: bool


class Grid(Pinned, frozen=True):
    lows: tuple[int, ...]
    highs: tuple[int, ...]
    declared: bool


class Distilled(Pinned, frozen=True):
    interface: Interface
    method: str
    certificate: Certificate
    names: Names = field(default_factory=Names)
    sizes: tuple[TreeSize, ...] = ()
    grid: Grid | None = None
    parameters: dict[str, int | float] = field(default_factory=dict)
