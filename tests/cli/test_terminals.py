import io
import sys

import pytest

from surefoot.cli import main


def test_a_name_outside_the_terminals_encoding_is_printed(tmp_path, monkeypatch):
    table = tmp_path / "towns.csv"
    table.write_text("state,action,next_state,probability,reward\nŁódź,stay,Łódź,1,1\n", encoding="utf-8")
    terminal = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setattr(sys, "argv", ["surefoot", "solve", str(table), "--gamma", "0.5"])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == 0
    assert r"\u0141ód\u017a" in terminal.buffer.getvalue().decode("cp1252")
