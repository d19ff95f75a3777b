"""Writing a run's folder so that it loads after a crash at any moment.

A move's components and large arrays are written before the checkpoint, as are its journal lines. The checkpoint is
replaced in one step, and says how much of the journal counts.
"""

import json
import shutil
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from filelock import FileLock, Timeout

from surefoot.errors import StoredRunError
from surefoot.policies.policy import Policy
from surefoot.policies.probes import RuleProbes
from surefoot.records import Accepted
from surefoot.runs import components
from surefoot.runs.checkpoints import checkpoint_bytes, memory_arrays
from surefoot.runs.files import move_over, replace_file, sync, sync_folder, write_through
from surefoot.runs.format import CHECKPOINT, COMPONENTS, DRAFT, JOURNAL, LOCK, MANIFEST, checksum, content_name, dumps
from surefoot.runs.format import folder as pinned
from surefoot.runs.format.journal import Entry as PinnedEntry
from surefoot.runs.history import History
from surefoot.runs.manifest import Checkpoint, Entry, Manifest, Share
from surefoot.runs.memory_files import MemoryFiles


class Committed(NamedTuple):
    """How much of a history the folder holds."""

    records: int = 0
    steps: int = 0
    journal_bytes: int = 0
    journal_crc: int = 0
    manifest_checksum: int = 0


def require_unused(folder: Path) -> None:
    with _writing(folder):
        if (folder / MANIFEST).exists():
            raise StoredRunError(f"{folder} already holds a run. Choose another folder, or resume that run.")
        # A draft manifest marks what a crash left of a folder that was being made, before any run began in it.
        spare = (
            {LOCK, DRAFT, COMPONENTS, JOURNAL, CHECKPOINT, f"{CHECKPOINT}.part"}
            if (folder / DRAFT).exists()
            else {LOCK}
        )
        if folder.exists() and (not folder.is_dir() or any(path.name not in spare for path in folder.iterdir())):
            raise StoredRunError(f"{folder} is not an empty folder, and Surefoot overwrites nothing. Choose another.")


class Writer:
    """Holds the folder's lock until it is closed. The system frees the lock if the process dies."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.committed = Committed()
        self.files: dict[Any, str] = {}  # of the components that are stored already
        self._memory_files = MemoryFiles()
        self._lock = FileLock(folder / LOCK, blocking=False, thread_local=False)

    def lock(self) -> None:
        with _writing(self.folder):
            try:
                self._lock.acquire()
            except Timeout:
                raise StoredRunError(f"{self.folder} is in use by a run that is still going.") from None

    def close(self) -> None:
        self._lock.release(force=True)

    def create(
        self, manifest: Manifest, history: History, checkpoint: Checkpoint, probes: Mapping[Any, RuleProbes]
    ) -> None:
        """A new folder appears whole, by a rename. One that exists is filled in place, its manifest last."""
        folder = self.folder
        with _writing(folder):
            if folder.exists():
                self.lock()
                require_unused(folder)
                self._fill(manifest, history, checkpoint, probes)
                return
            self.folder = folder.with_name(f".{folder.name}.{uuid.uuid4().hex}")
            try:
                self._fill(manifest, history, checkpoint, probes)
                require_unused(folder)
                self.folder.rename(folder)
            finally:
                shutil.rmtree(self.folder, ignore_errors=True)
                self.folder = folder
            self.lock()
            sync_folder(folder.parent)

    def commit(self, history: History, checkpoint: Checkpoint) -> None:
        """Store what is new. Repeating a commit that was interrupted writes the same bytes in the same places."""
        done = self.committed
        memory = memory_arrays(history.state)
        with _writing(self.folder):
            steps = iter(history.steps[done.steps :])
            lines = b""
            for record in history.records[done.records :]:
                candidate = self._store(next(steps).candidate, {}) if isinstance(record, Accepted) else []
                lines += dumps(Entry(record, candidate), PinnedEntry) + b"\n"
            with (self.folder / JOURNAL).open("r+b") as journal:
                journal.seek(done.journal_bytes)
                journal.write(lines)
                journal.truncate()
                journal.flush()
                sync(journal.fileno())
            size = done.journal_bytes + len(lines)
            crc = zlib.crc32(lines, done.journal_crc)
            sums = {"journal_bytes": size, "journal_crc": crc, "manifest_checksum": done.manifest_checksum}
            files = self._memory_files.store(self.folder, memory)
            data = checkpoint_bytes(msgspec.structs.replace(checkpoint, **sums), memory, files)
            replace_file(self.folder / CHECKPOINT, data)
        self.committed = Committed(len(history.records), len(history.steps), size, crc, done.manifest_checksum)
        self._memory_files.remove_others(self.folder)

    def _fill(
        self, manifest: Manifest, history: History, checkpoint: Checkpoint, probes: Mapping[Any, RuleProbes]
    ) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / DRAFT).touch()
        (self.folder / COMPONENTS).mkdir(exist_ok=True)
        (self.folder / JOURNAL).touch()
        manifest = msgspec.structs.replace(manifest, baseline=self._store(history.baseline, probes))
        manifest = msgspec.structs.replace(manifest, checksum=checksum(json.loads(dumps(manifest, pinned.Manifest))))
        self.committed = Committed(manifest_checksum=manifest.checksum)
        self.commit(history, checkpoint)
        write_through(self.folder / DRAFT, msgspec.json.format(dumps(manifest, pinned.Manifest)) + b"\n")
        move_over(self.folder / DRAFT, self.folder / MANIFEST)
        sync_folder(self.folder)

    def _store(self, policy: Policy, probes: Mapping[Any, RuleProbes]) -> list[Share]:
        for component in policy.components:
            if component not in self.files:
                data = components.dump(component, probes)
                name = content_name(data)
                replace_file(self.folder / COMPONENTS / name, data)
                self.files[component] = name
        return [
            Share(self.files[part], float(weight))
            for part, weight in zip(policy.components, policy.weights, strict=True)
        ]


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoredRunError(
            f"Could not write to {folder}: {error.strerror or error}. Whatever it held is intact, and a run stored "
            "there can be resumed once that is mended."
        ) from error
