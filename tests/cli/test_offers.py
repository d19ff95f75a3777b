"""What the command tells a user to do next must work as printed."""

import shlex

import pytest

import surefoot
from surefoot.cli import suggestions

OWN = ["cues:Cue", "--baseline", "cues:wrong", "--env-kwargs", '{"steps": 2}', "--restarts", "start"]


def test_a_run_that_ran_out_offers_the_command_that_resumes_it(surefoot_command):
    code, _, err = surefoot_command("improve", *OWN, "--max-steps", "300", "--out", "my run")
    offered = shlex.split(err.splitlines()[-1].removeprefix("To go on: "))
    assert (code, offered[:2]) == (0, ["surefoot", "resume"])
    code, _, err = surefoot_command("resume", "my run", "--max-steps", "300")
    assert code == 2
    assert err.splitlines()[-1].endswith(shlex.join(offered[3:-2]))
    before = surefoot.load("my run").simulator_steps
    code, _, err = surefoot_command(*offered[1:], "--max-steps", "300", "--quiet")
    assert (code, err) == (0, "")
    assert surefoot.load("my run").simulator_steps > before
    own = {"problem": "cues:Cue", "env-kwargs": '{"steps": 2}', "baseline": "cues:wrong"}
    assert suggestions.own_options(surefoot.load("my run").out) == own


def test_a_run_that_kept_its_rule_has_nothing_to_export(surefoot_command, tmp_path):
    surefoot.improve("CartPole-v1", baseline=lambda _: 0, max_steps=50, out="run")
    code, _, err = surefoot_command("export", "run", "--out", "policy.onnx")
    assert code == 2
    assert "kept its baseline" in err
    assert not (tmp_path / "policy.onnx").exists()


@pytest.mark.parametrize(("policy", "words"), [("restock", "file.py:object"), ("shop.onnx", "the run's folder")])
def test_a_misnamed_policy_is_told_the_right_form(surefoot_command, policy, words):
    code, _, err = surefoot_command("evaluate", "CartPole-v1", policy)
    assert code == 2
    assert words in err
