"""What Windows and macOS need, by stand-ins for their system calls."""

import os
import sys
from types import SimpleNamespace

import pytest

from surefoot.errors import SurefootError
from surefoot.runs import files


def hold_open(monkeypatch, tries):
    """As Windows behaves while a reader has the file open for so many tries."""
    replace = os.replace
    refusals = iter(range(tries))

    def guarded(source, target):
        if next(refusals, None) is not None:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", guarded)
    monkeypatch.setattr(files, "time", SimpleNamespace(sleep=lambda seconds: None))


def test_a_file_is_replaced_once_its_reader_lets_go(tmp_path, monkeypatch):
    path = tmp_path / "checkpoint.npz"
    path.write_bytes(b"old")
    hold_open(monkeypatch, 3)
    files.replace_file(path, b"new")
    assert path.read_bytes() == b"new"


def test_a_file_that_stays_open_is_left_whole(tmp_path, monkeypatch):
    path = tmp_path / "policy.csv"
    path.write_bytes(b"old")
    hold_open(monkeypatch, 1_000)
    with pytest.raises(SurefootError, match=r"policy\.csv: Access is denied"):
        files.write_whole(path, b"new", overwrite=True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(("supported", "expected"), [(True, "full"), (False, "plain")])
def test_macos_flushes_the_drives_own_cache(tmp_path, monkeypatch, supported, expected):
    flushes = []

    def control(descriptor, command):
        if not supported:
            raise OSError(45, "Operation not supported")
        flushes.append(command)

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=control, F_FULLFSYNC="full"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushes.append("plain"))
    files.replace_file(tmp_path / "checkpoint.npz", b"new")
    assert set(flushes) == {expected}
