"""`report`, and the page that every stored run leaves behind."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.api.types import PathLike
from surefoot.errors import StoredRunError, SurefootError
from surefoot.names import Names
from surefoot.reports.page import is_report, page
from surefoot.runs.attachments import LatestTree, write_attachment
from surefoot.runs.distilled import Distilled
from surefoot.runs.files import write_whole
from surefoot.runs.format import REPORT
from surefoot.runs.reading import own_manifest, read_outline
from surefoot.runs.result import Result

typed_command: ContextVar[list[str] | None] = ContextVar("typed_command", default=None)


def report(
    run: PathLike | Result, out: PathLike | None = None, *, names: Names | Mapping[str, Any] | None = None
) -> Path:
    """Write a stored run's report, one HTML page that works offline, and give its path.

    `out` is a file or a folder that exists, by default the run's own. Only an earlier report is ever overwritten.
    The page is made from the run's folder alone: no episode is played, and none of your code runs.
    `names` are what this page calls the observations, the actions and the return. Default: the run's.
    """
    source = run.out if isinstance(run, Result) else run
    if source is None:
        raise SurefootError("A report is made from a stored run, and this one was not stored. Pass out= to improve.")
    if isinstance(run, Result) and own_manifest(run) is None:
        raise StoredRunError(f"{source} no longer holds this result's run, and a report is made from a stored run.")
    folder = Path(source).expanduser().absolute()
    text = page(folder, Names.of(names))
    path = folder if out is None else Path(out).expanduser().absolute()
    try:
        path = path / REPORT if path.is_dir() else path
        if path.exists() and not is_report(path):
            raise StoredRunError(f"{path} is not a Surefoot report, so it will not be overwritten. Choose another.")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, text.encode(errors="replace"), overwrite=True)
    except OSError as error:
        raise StoredRunError(f"Cannot write {path}: {error.strerror or error}.") from error
    return path


def leave_report(folder: Path) -> None:
    """The run is stored already, and outlives any failure here. `report` on its folder then names the cause."""
    with suppress(Exception, KeyboardInterrupt):
        report(folder)


def leave_tree(result: Result, tree: Distilled) -> None:
    """Add a certified tree to its run's page. A folder that cannot be written, or has moved on, is left alone."""
    with suppress(OSError, StoredRunError):
        if result.out is not None and (manifest := own_manifest(result)) is not None:
            stored = read_outline(result.out, manifest)
            if len(stored.history.records) == len(result.records):
                write_attachment(result.out, stored.committed, LatestTree(np.frombuffer(tree.to_bytes(), np.uint8)))
                leave_report(result.out)


def withdraw_report(folder: Path) -> None:
    """A run that goes on must not keep a page with its old verdict."""
    with suppress(OSError):
        if is_report(folder / REPORT):
            (folder / REPORT).unlink()


@contextmanager
def typed_as(words: Sequence[str]) -> Iterator[None]:
    """A run that is stored inside this keeps these words as the command that repeats it."""
    token = typed_command.set([word.encode(errors="replace").decode() for word in words])  # a path need not be UTF-8
    try:
        yield
    finally:
        typed_command.reset(token)
