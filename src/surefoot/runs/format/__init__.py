"""The stored format, pinned in structs of its own. docs/run-format.md describes the folder.

Every value passes through these structs on its way to and from a file. They refuse a field that they do not know, so
renaming a field of a live class fails loudly, and never changes the format. Only add fields here, with defaults.
"""

import hashlib
import json
import zlib
from typing import Any, TypeVar

import msgspec
import numpy as np

FORMAT = "surefoot-run"
VERSION = 2

MANIFEST = "run.json"
JOURNAL = "journal.jsonl"
CHECKPOINT = "checkpoint.npz"
COMPONENTS = "components"
MEMORY = "memory"
LOCK = ".lock"
REPORT = "report.html"
# The manifest's name until the rest of a new folder is in place.
DRAFT = f"{MANIFEST}.part"

NETWORK_ARRAYS = ("sizes", "repeats", "lows", "categories", "centre", "scale", "weights", "moments", "updates")
RETURNS_ARRAYS = ("values", "tails", "at_horizon", "lengths", "seconds")

Live = TypeVar("Live")


class Pinned(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every stored struct."""


def encode(value: Any) -> bytes:
    """JSON. A user's part may hand in NumPy's numbers anywhere."""
    return msgspec.json.encode(value, enc_hook=np.generic.item)


def dumps(value: Any, pinned: type[Pinned]) -> bytes:
    """A live value as the JSON of its stored form."""
    return encode(msgspec.json.decode(encode(value), type=pinned))


def loads(data: bytes, pinned: type[Pinned], live: type[Live]) -> Live:
    """The live value behind the JSON of a stored form."""
    return msgspec.json.decode(encode(msgspec.json.decode(data, type=pinned)), type=live)


def content_name(data: bytes) -> str:
    """A component's file, or a large array's, is named by its content, so damage to it shows."""
    return f"{hashlib.sha256(data).hexdigest()[:24]}.npz"


def checksum(manifest: dict[str, Any]) -> int:
    """Of a manifest's values, so that its layout and line endings may change."""
    values = {name: value for name, value in manifest.items() if name != "checksum"}
    return zlib.crc32(json.dumps(values, sort_keys=True).encode())
