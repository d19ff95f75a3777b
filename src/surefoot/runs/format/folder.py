"""The stored form of a run's manifest and checkpoint, and of a distilled policy's facts."""

from typing import Any, Literal

from surefoot.runs.format import Pinned
from surefoot.runs.format.interface import Interface
from surefoot.runs.format.journal import Certificate, Objective, Share, StopReason


class Problem(Pinned, frozen=True):
    kind: Literal["gymnasium", "bundled", "own"]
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
    failed_tests: int
    audits: int
    stalls: int
    doubts: int
    tested_at: int
    current_return: float | None
    stop_reason: StopReason | None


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


class Checkpoint(Pinned, frozen=True):
    ledger: Ledger
    seen: Seen
    grant: Grant
    target: float | None
    journal_bytes: int
    journal_crc: int
    manifest_checksum: int


class Distilled(Pinned, frozen=True):
    interface: Interface
    method: str
    certificate: Certificate
