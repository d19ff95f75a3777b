"""The large arrays of a learner's or an explorer's memory, each stored once, in a file named by its content.

The files are written before the checkpoint that names them, and removed only after one that does not. So whichever
checkpoint a crash leaves, its files are there.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from surefoot.runs.components import pack, unpack
from surefoot.runs.files import replace_file, sync_folder
from surefoot.runs.format import MEMORY, content_name

# A smaller array costs less to rewrite with every checkpoint than a file of its own would.
LARGE_BYTES = 2**16

_FILE_NAME = re.compile(r"[0-9a-f]{24}\.npz(\.part)?")


class MemoryFiles:
    """Stores each large array once. A memory is never changed in place, so an array met before is stored already."""

    def __init__(self) -> None:
        # By `id`. Holding the array keeps another from getting the same one.
        self._stored: dict[int, tuple[np.ndarray, str]] = {}

    def store(self, folder: Path, arrays: Mapping[str, np.ndarray]) -> dict[str, str]:
        """Write the large ones among `arrays`, and give the name of each one's file."""
        large = {name: array for name, array in arrays.items() if np.asarray(array).nbytes >= LARGE_BYTES}
        self._stored = {id(array): self._stored.get(id(array)) or _write(folder, array) for array in large.values()}
        return {name: self._stored[id(array)][1] for name, array in large.items()}

    def remove_others(self, folder: Path) -> None:
        """Remove the files that the last `store` did not name. One that cannot go now goes another time."""
        named = {name for _, name in self._stored.values()}
        for path in (folder / MEMORY).glob("*"):
            if path.name not in named and _FILE_NAME.fullmatch(path.name):
                with suppress(OSError):
                    path.unlink()


def _write(folder: Path, array: np.ndarray) -> tuple[np.ndarray, str]:
    data = pack({"array": array})
    path = folder / MEMORY / content_name(data)
    if not path.parent.exists():
        path.parent.mkdir()
        sync_folder(folder)
    if not path.exists():
        replace_file(path, data)
    return array, path.name


def read_array(folder: Path, name: str) -> np.ndarray:
    if not _FILE_NAME.fullmatch(name):
        raise ValueError("that is not the name of a stored array")
    data = (folder / MEMORY / name).read_bytes()
    if content_name(data) != name:
        raise ValueError("its content has changed")
    return unpack(data)["array"]


class StoredMemory(Mapping[str, np.ndarray]):
    """A memory that reads a large array only when it is asked for, which only a resumed run does."""

    def __init__(self, arrays: Mapping[str, np.ndarray], files: Mapping[str, str], read: Callable[[str], np.ndarray]):
        self._arrays = dict(arrays)
        self._files = files
        self._names = [*arrays, *files]
        self._read = read

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            self._arrays[name] = self._read(self._files[name])
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
