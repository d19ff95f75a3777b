"""Writing a file whole or not at all."""

import os
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from surefoot.errors import SurefootError

# Seconds between tries to replace a file that another program has open. Together they are about ten.
_PAUSES = [0.01 * 2**doublings for doublings in range(10)]


def require_free(path: Path, overwrite: bool) -> None:
    """Ask before the work, so that none is lost to a path that cannot take it."""
    if os.path.isdir(path):  # noqa: PTH112  (unlike Path's, it never raises)
        raise SurefootError(f"{path} is a folder. Name a file.")
    if os.path.lexists(path) and not overwrite:
        raise SurefootError(f"{path} exists already. Name another file, or replace it: overwrite=True, or --overwrite.")
    if not os.path.isdir(path.parent):  # noqa: PTH112
        raise SurefootError(f"Cannot write {path}: there is no folder {path.parent}.")


def write_whole(path: Path, data: bytes, overwrite: bool) -> None:
    """A file that the user named, in a folder where any other name may be theirs too."""
    try:
        with _drafted(path.with_name(f".{uuid.uuid4().hex}.part"), data) as draft:
            # A link fails if the name has been taken meanwhile, and also on file systems that have no links.
            with suppress(OSError):
                path.hardlink_to(draft)
                return
            require_free(path, overwrite)
            move_over(draft, path)
    except OSError as error:
        raise SurefootError(f"Cannot write {path}: {error.strerror or error}.") from None


def replace_file(path: Path, data: bytes) -> None:
    """One of a run's own files. A reader finds the old file or the whole new one."""
    with _drafted(path.with_name(f"{path.name}.part"), data) as draft:
        move_over(draft, path)
    sync_folder(path.parent)


def move_over(draft: Path, path: Path) -> None:
    """Windows refuses to replace a file while a reader or a virus scanner has it open, so this waits for them."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(pause)
    draft.replace(path)


def write_through(path: Path, data: bytes) -> None:
    """Returns once the data is on the disk."""
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        sync(file.fileno())


def sync(descriptor: int) -> None:
    """`os.fsync`, except that on macOS that leaves the data in the drive's own cache, which a power cut empties."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # some network file systems have only fsync
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Make a rename last through a power cut. Windows cannot open a folder for this."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _drafted(draft: Path, data: bytes) -> Iterator[Path]:
    try:
        write_through(draft, data)
        yield draft
    finally:
        with suppress(OSError):
            draft.unlink()
