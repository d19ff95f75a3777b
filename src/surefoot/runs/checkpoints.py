"""A checkpoint and a chooser's memory as the bytes of one file, and back."""

import json
from dataclasses import replace

import msgspec
import numpy as np

from surefoot.cpi.parts import Memory
from surefoot.estimation.paired import Pairs
from surefoot.rollouts.runner import Returns
from surefoot.runs.components import pack, unpack
from surefoot.runs.format import RETURNS_ARRAYS, VERSION, dumps, folder, loads
from surefoot.runs.manifest import Checkpoint, Manifest
from surefoot.runs.migration import checkpoint_from_1, memory_from_1

_SIDES = ("new", "old")


def checkpoint_bytes(checkpoint: Checkpoint, memory: Memory) -> bytes:
    arrays = {f"memory.{name}": array for name, array in memory.items()}
    accounts = checkpoint.accounts
    audit = checkpoint.accounts.open_audit
    if audit is not None:
        for side in _SIDES:
            arrays |= {f"audit.{side}.{name}": getattr(getattr(audit.pairs, side), name) for name in RETURNS_ARRAYS}
        accounts = replace(accounts, open_audit=replace(audit, pairs=None))
    state = dumps(msgspec.structs.replace(checkpoint, accounts=accounts), folder.Checkpoint)
    return pack({"state": np.frombuffer(state, np.uint8), **arrays})


def read_checkpoint(data: bytes, manifest: Manifest) -> tuple[Checkpoint, Memory]:
    arrays = unpack(data)
    state = arrays["state"].tobytes()
    version = json.loads(state).get("version", 1)
    if version > VERSION:
        raise ValueError("a newer Surefoot has carried the run on; upgrade to open it")
    checkpoint = loads(checkpoint_from_1(state, manifest) if version == 1 else state, folder.Checkpoint, Checkpoint)
    if (audit := checkpoint.accounts.open_audit) is not None:
        sides = ({name: arrays[f"audit.{side}.{name}"] for name in RETURNS_ARRAYS} for side in _SIDES)
        audit.pairs = Pairs(*(Returns(**side) for side in sides))
    memory = {name.removeprefix("memory."): array for name, array in arrays.items() if name.startswith("memory.")}
    return checkpoint, memory_from_1(memory, manifest) if version == 1 else memory
