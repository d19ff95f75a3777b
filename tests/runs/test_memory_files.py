"""Large arrays of a memory are stored once, apart from the checkpoint, and only resuming reads them."""

import shutil

import cues
import numpy as np
import pytest

import surefoot
from surefoot.cpi.state import State
from surefoot.errors import StoredRunError
from surefoot.records import Finished, Optimality
from surefoot.runs import memory_files, writing
from surefoot.runs.history import History

SIZE = 100_000


class Hoards:
    """One large array stays, and another is replaced in every round."""

    def __init__(self):
        self.given = []

    def propose(self, round):
        self.given.append({name: array[0] for name, array in round.memory.items()})
        kept = round.memory.get("kept", np.full(SIZE, -1.0))
        latest = round.memory.get("latest", np.zeros(SIZE)) + 1
        return surefoot.Proposal(round.policy, memory={"kept": kept, "latest": latest})


def start(folder):
    chooser = Hoards()
    surefoot.improve(cues.problem("batched"), chooser=chooser, out=folder, max_steps=20_000, workers=1)
    return len(chooser.given)


def resume(folder):
    """What the chooser is given first."""
    chooser = Hoards()
    surefoot.resume(folder, problem=cues.problem("batched"), chooser=chooser, max_steps=20_000, workers=1)
    return chooser.given[0]


def test_each_is_written_once_and_removed_when_no_checkpoint_names_it(tmp_path, monkeypatch):
    packed = []
    pack = memory_files.pack
    monkeypatch.setattr(memory_files, "pack", lambda arrays: packed.append(arrays["array"][0]) or pack(arrays))
    rounds = start(tmp_path)
    assert rounds > 2
    assert packed == [-1, *range(1, rounds + 1)]
    assert len(list((tmp_path / "memory").iterdir())) == 2
    assert (tmp_path / "checkpoint.npz").stat().st_size < SIZE
    assert resume(tmp_path) == {"kept": -1, "latest": rounds}


def test_a_failure_before_the_checkpoint_leaves_the_last_one_its_files(tmp_path, monkeypatch):
    def fail_once_there_is_a_third(path, data):
        if len(list(tmp_path.glob("memory/*"))) == 3:
            raise OSError("the disk is full")
        replace_file(path, data)

    replace_file = writing.replace_file
    with monkeypatch.context() as patch:
        patch.setattr(writing, "replace_file", fail_once_there_is_a_third)
        with pytest.raises(StoredRunError, match="disk is full"):
            start(tmp_path)
    assert resume(tmp_path) == {"kept": -1, "latest": 1}
    assert len(list((tmp_path / "memory").iterdir())) == 2


@pytest.mark.parametrize("harm", [shutil.rmtree, lambda folder: next(folder.iterdir()).write_bytes(b"other")])
def test_only_resuming_needs_them(harm, tmp_path):
    start(tmp_path)
    records = surefoot.load(tmp_path).records
    harm(tmp_path / "memory")
    with pytest.raises(StoredRunError, match=r"damaged: memory/\w+\.npz"):
        resume(tmp_path)
    assert surefoot.load(tmp_path).records == records


def test_a_revert_drops_the_choosers_memory_and_keeps_the_explorers():
    result = surefoot.improve(cues.problem("batched"), chooser=Hoards(), max_steps=2_000, workers=1)
    state = State(result.baseline, memory={"learned": np.ones(1)}, explorer_memories=({"found": np.ones(1)},))
    reverted = History(result.baseline, state).after(state, [Finished(result.certificate, Optimality(), reverts=True)])
    assert not reverted.state.memory
    assert reverted.state.explorer_memories == state.explorer_memories
