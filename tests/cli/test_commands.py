"""The command, run through its own entry point."""

import json
import subprocess
import sys

import pytest

SHOP = """
import cues

print("importing")

def make(**options):
    print("making")
    return cues.Cue(**options)

def raises(observation):
    raise KeyError("shelf")
"""
SMALL = ["--max-steps", "3000"]


@pytest.fixture
def run(surefoot_command, tmp_path, monkeypatch):
    (tmp_path / "corner_shop.py").write_text(SHOP)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return surefoot_command


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        (["improve", "corner_shop.py:make", "--baseline", "cues:wrong", "--target", "2"], "certificate"),
        (["evaluate", "corner_shop.py:make", "cues:right"], "estimate"),
        (["compare", "corner_shop.py:make", "cues:wrong", "cues:right"], "verdict"),
        (["check", "corner_shop.py:make", "--baseline", "cues:right", "--env-kwargs", '{"steps": 2}'], "findings"),
    ],
)
def test_json_is_exactly_one_object_whatever_the_users_code_prints(run, arguments, field):
    code, out, err = run(*arguments, *SMALL, "--json")
    assert code == 0
    assert field in json.loads(out)
    assert "making" in err


def test_a_stored_run_can_be_compared_with_its_baseline(run):
    assert run("improve", "cues:Cue", "--baseline", "cues:wrong", "--target", "2", "--out", "run", *SMALL)[0] == 0
    code, out, _ = run("compare", "cues:Cue", "cues:wrong", "run", "--episodes", "100")
    assert (code, out.split(":")[0]) == (0, "Confirmed")


@pytest.mark.parametrize("verb", ["improve", "evaluate"])
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["NoSuchEnv-v0"], "Unknown problem"),
        (["missing.py:make"], "no file missing.py"),
        (["corner_shop.py"], "Name the object"),
        (["corner_shop.py:other"], "nothing named 'other'"),
        (["no_such_module:make"], "ModuleNotFoundError"),
        (["no_such_module:Shop-v0"], "no_such_module"),
        (["cues:Cue", "--env-kwargs", "{steps: 2}"], "must be JSON"),
        (["cues:Cue", "--env-kwargs", '{"colour": 2}'], "colour"),
        (["cues:Cue", "--env-kwargs", '{"fault": "nan reward", "steps": 50}'], "step 37, action"),
        (["cues:Cue", "--baseline", "corner_shop.py:raises"], "KeyError('shelf')"),
        (["cues:Cue", "--baseline", "clever"], "Unknown policy"),
        (["cues:Cue", "--delta", "2"], "delta must be"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(run, verb, arguments, words):
    code, out, err = run(verb, *arguments, *SMALL, "--quiet")
    assert (code, out, err.count("Error: ")) == (2, "", 1)
    assert words in err


def test_check_exits_with_1_on_a_fault_and_2_on_a_mistake(run):
    code, out, _ = run("check", "planted:KeepsStock", *SMALL)
    assert code == 1
    assert "KeepsStock.stock" in out
    assert run("check", "NoSuchEnv-v0")[0] == 2


def test_a_real_process_shows_no_traceback(tmp_path):
    command = [sys.executable, "-m", "surefoot", "evaluate", "NoSuchEnv-v0"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
