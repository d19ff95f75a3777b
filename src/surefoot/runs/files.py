"""Writing one of the user's files whole or not at all."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

from surefoot.errors import SurefootError


def require_free(path: Path, overwrite: bool) -> None:
    """Ask before the work, so that none is lost to a path that cannot take it."""
    if os.path.isdir(path):  # noqa: PTH112  (unlike Path's, it never raises)
        raise SurefootError(f"{path} is a folder. Name a file.")
    if os.path.lexists(path) and not overwrite:
        raise SurefootError(f"{path} exists already. Name another file, or replace it: overwrite=True, or --overwrite.")
    if not os.path.isdir(path.parent):  # noqa: PTH112
        raise SurefootError(f"Cannot write {path}: there is no folder {path.parent}.")


def write_whole(path: Path, data: bytes, overwrite: bool) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        # A link fails if the name has been taken meanwhile, and also on file systems that have no links.
        with suppress(OSError):
            path.hardlink_to(draft)
            return
        require_free(path, overwrite)
        draft.replace(path)
    except OSError as error:
        raise SurefootError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
