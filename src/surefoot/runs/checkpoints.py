"""A checkpoint and the memories of a run's parts as the bytes of one file, and back."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace

import msgspec
import numpy as np

from surefoot.cpi.parts import Memory
from surefoot.cpi.state import State
from surefoot.estimation.paired import Pairs
from surefoot.rollouts.runner import Returns
from surefoot.runs.components import pack, unpack
from surefoot.runs.format import RETURNS_ARRAYS, VERSION, dumps, folder, loads
from surefoot.runs.manifest import Checkpoint, Manifest
from surefoot.runs.memory_files import StoredMemory
from surefoot.runs.migration import checkpoint_from_1, memory_from_1

_SIDES = ("new", "old")


def memory_arrays(state: State) -> dict[str, np.ndarray]:
    """The memories of the chooser and the explorers, under their names in a checkpoint."""
    arrays = {f"memory.{name}": array for name, array in state.memory.items()}
    for index, memory in enumerate(state.explorer_memories):
        arrays |= {f"explorer.{index}.{name}": array for name, array in memory.items()}
    return arrays | {"explorers": np.array(len(state.explorer_memories))}


def checkpoint_bytes(checkpoint: Checkpoint, memory: Mapping[str, np.ndarray], files: Mapping[str, str]) -> bytes:
    """`files` names the file of each array of `memory` that is stored apart."""
    arrays = {name: array for name, array in memory.items() if name not in files}
    arrays |= {f"file.{name}": np.array(file) for name, file in files.items()}
    accounts = checkpoint.accounts
    audit = accounts.open_audit
    if audit is not None:
        for side in _SIDES:
            arrays |= {f"audit.{side}.{name}": getattr(getattr(audit.pairs, side), name) for name in RETURNS_ARRAYS}
            if (parts := getattr(audit.pairs, side).parts) is not None:
                arrays[f"audit.{side}.parts"] = parts
        accounts = replace(accounts, open_audit=replace(audit, pairs=None))
    state = dumps(msgspec.structs.replace(checkpoint, accounts=accounts), folder.Checkpoint)
    return pack({"state": np.frombuffer(state, np.uint8), **arrays})


def read_checkpoint(
    data: bytes, manifest: Manifest, read_file: Callable[[str], np.ndarray]
) -> tuple[Checkpoint, Memory, tuple[Memory, ...]]:
    """Also gives the chooser's memory and the explorers'. They call `read_file` only when an array is asked for."""
    arrays = unpack(data)
    state = arrays["state"].tobytes()
    version = json.loads(state).get("version", 1)
    if version > VERSION:
        raise ValueError("a newer Surefoot has carried the run on; upgrade to open it")
    checkpoint = loads(checkpoint_from_1(state, manifest) if version == 1 else state, folder.Checkpoint, Checkpoint)
    if (audit := checkpoint.accounts.open_audit) is not None:
        audit.pairs = Pairs(*(Returns(**_under(f"audit.{side}.", arrays)) for side in _SIDES))

    def memory_at(prefix: str) -> Memory:
        files = {name: str(file) for name, file in _under(f"file.{prefix}", arrays).items()}
        return StoredMemory(_under(prefix, arrays), files, read_file)

    memory = memory_at("memory.")
    explorers = tuple(memory_at(f"explorer.{index}.") for index in range(int(arrays.get("explorers", 0))))
    return checkpoint, memory_from_1(memory, manifest) if version == 1 else memory, explorers


def _under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
