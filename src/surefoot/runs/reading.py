"""Reading a run's folder back into its history."""

import json
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.cpi.state import State
from surefoot.errors import StoredRunError
from surefoot.logs.provenance import note_origin
from surefoot.names import Names
from surefoot.policies.components import Component
from surefoot.policies.policy import Missing, Policy
from surefoot.policies.rules import Heuristic, Rule
from surefoot.records import Accepted, Finished
from surefoot.runs import components, migration
from surefoot.runs.checkpoints import read_checkpoint
from surefoot.runs.format import (
    CHECKPOINT,
    COMPONENTS,
    FORMAT,
    JOURNAL,
    MANIFEST,
    MEMORY,
    VERSION,
    checksum,
    content_name,
    journal,
    loads,
)
from surefoot.runs.format import folder as pinned
from surefoot.runs.history import History
from surefoot.runs.manifest import Checkpoint, Entry, Manifest, Share
from surefoot.runs.memory_files import read_array
from surefoot.runs.result import Result, Terms
from surefoot.runs.writing import Committed


@dataclass(frozen=True)
class StoredRun:
    history: History
    checkpoint: Checkpoint
    committed: Committed
    files: dict[Any, str]

    def result(self, folder: Path, manifest: Manifest) -> Result:
        known = manifest.return_range
        cap = self.checkpoint.accounts.seen.span if known is None else known[1] - known[0]
        unaudited = self.history.unaudited(manifest.objective, manifest.delta, cap, known is not None)
        if manifest.model_notes is not None:
            unaudited = replace(unaudited, verdict="uncertified", notes=tuple(manifest.model_notes))
        history = self.history
        old = self.checkpoint.version == 1
        finished = migration.standing_in_1(history, unaudited) if old else history.standing(unaudited)
        if manifest.problem.kind == "logs":
            note_origin(tuple(manifest.problem.probes), history.steps[0].policy, history.steps[0].candidate)
        constraints = tuple(manifest.data("constraints") or ())
        terms = Terms(Names.of(manifest.data("names")), constraints, bool(manifest.settings.get("scenarios")))
        return history.result(finished, self.checkpoint.accounts, folder, terms)


def read_manifest(folder: Path) -> Manifest:
    with _reading(folder, MANIFEST):
        if not (folder / MANIFEST).is_file():
            cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
            raise StoredRunError(f"{folder} is not a Surefoot run: {cause}.")
        data = (folder / MANIFEST).read_bytes()
        head = json.loads(data)
        if not isinstance(head, dict) or head.get("format") != FORMAT:
            raise StoredRunError(f"{folder} is not a Surefoot run: its {MANIFEST} belongs to some other program.")
        if head["version"] > VERSION:
            raise StoredRunError(
                f"{folder} has format version {head['version']}, which is newer than this Surefoot's {VERSION}. "
                "Upgrade Surefoot to open it."
            )
        if head["checksum"] != checksum(head):
            raise ValueError("its values have changed")
        manifest = loads(data, pinned.Manifest, Manifest)
        return migration.manifest_from_1(manifest) if manifest.version == 1 else manifest


def read_run(folder: Path, manifest: Manifest, rules: Sequence[Rule | Heuristic], regressor: Any) -> StoredRun:
    def load(data: bytes, anchor: Component | None) -> Component:
        return components.load(data, manifest.interface, rules, regressor, anchor)

    return _read(folder, manifest, load)


def read_outline(folder: Path, manifest: Manifest) -> StoredRun:
    """The run with policies that cannot act: each component is only its name, or its kind if it has none."""

    def named(data: bytes, anchor: Component | None) -> Component:
        arrays = components.unpack(data)
        return Missing(str(arrays.get("name", arrays["kind"])), "Load the run.")

    return _read(folder, manifest, named)


def _read(folder: Path, manifest: Manifest, load: Callable[[bytes, Component | None], Component]) -> StoredRun:
    """The checkpoint is read first, so a run that is still going gives a consistent earlier state."""
    with _reading(folder, CHECKPOINT):
        stored = (folder / CHECKPOINT).read_bytes()
        checkpoint, memory, explorer_memories = read_checkpoint(stored, manifest, partial(_large_array, folder))
        if checkpoint.manifest_checksum != manifest.checksum:
            raise ValueError("it belongs to another run")
    with _reading(folder, JOURNAL):
        lines = (folder / JOURNAL).read_bytes()[: checkpoint.journal_bytes]
        if (len(lines), zlib.crc32(lines)) != (checkpoint.journal_bytes, checkpoint.journal_crc):
            raise ValueError("it has been cut short or changed")
        entries = [loads(line, journal.Entry, Entry) for line in lines.splitlines()]
    loaded: dict[str, Component] = {}

    def policy(shares: list[Share], anchor: Component | None = None) -> Policy:
        for name in (share.component for share in shares if share.component not in loaded):
            with _reading(folder, f"{COMPONENTS}/{name}"):
                if not re.fullmatch(r"[0-9a-f]+\.npz", name):
                    raise ValueError("that is not a component's name")
                if content_name(data := (folder / COMPONENTS / name).read_bytes()) != name:
                    raise ValueError("its content has changed")
                loaded[name] = load(data, anchor)
        if abs(sum(share.weight for share in shares) - 1) > 1e-6 or min(share.weight for share in shares) < 0:
            raise StoredRunError(f"{folder} is damaged: a policy's weights do not add up to 1.")
        return Policy(manifest.interface, [loaded[s.component] for s in shares], [s.weight for s in shares])

    baseline = policy(manifest.baseline)
    history = History(baseline, State(baseline))
    records = []
    for entry in entries:
        state = history.state
        record = entry.record
        if isinstance(record, Accepted):
            candidate = policy(entry.candidate, baseline.anchor)
            state = State(state.policy.mix(candidate, record.alpha), candidate=candidate)
        elif isinstance(record, Finished) and record.kept_steps < 0:
            record = migration.verdict_from_1(record, len(history.steps))
        history = replace(history.after(state, [record]), records=())
        records.append(record)
    state = State(history.state.policy, checkpoint.ledger, memory, explorer_memories)
    history = replace(history, state=state, records=tuple(records))
    committed = Committed(len(entries), len(history.steps), len(lines), checkpoint.journal_crc, manifest.checksum)
    return StoredRun(history, checkpoint, committed, {component: name for name, component in loaded.items()})


def _large_array(folder: Path, name: str) -> np.ndarray:
    with _reading(folder, f"{MEMORY}/{name}"):
        return read_array(folder, name)


@contextmanager
def _reading(folder: Path, name: str) -> Iterator[None]:
    try:
        yield
    except StoredRunError:
        raise
    # Damage shows as whatever the zip, JSON or skops reader happens to raise.
    except Exception as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise StoredRunError(f"{folder} is damaged: {name} cannot be read ({cause}).") from error


def own_manifest(result: Result) -> Manifest | None:
    """None unless the result's folder still holds that very run. It may since have been emptied and used again."""
    if result.out is not None:
        with suppress(StoredRunError):
            manifest = read_manifest(result.out)
            stored = read_outline(result.out, manifest).history.records
            if all(old.seconds == new.seconds for old, new in zip(result.records, stored, strict=False)):
                return manifest
    return None
