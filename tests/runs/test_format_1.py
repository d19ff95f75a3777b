"""Runs that format 1 stored with real choosers open as they were, and carry on."""

import json
import shutil

import msgspec
import numpy as np
import pytest
from fixtures.make_learned_v1 import FOLDER, POLE, RUNS, facts

import surefoot
from surefoot.runs.format import dumps, journal

EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def assert_as_stored(name, policy, certificate, observations):
    found = facts(policy, certificate, observations)
    expected = EXPECTED[name]
    assert np.allclose(found.pop("probabilities"), expected["probabilities"], atol=1e-5)
    assert found == {key: expected[key] for key in found}


@pytest.mark.parametrize("name", RUNS)
def test_it_opens_with_the_policy_and_the_verdict_that_it_had(name, tmp_path):
    result = surefoot.load(FOLDER / name)
    assert_as_stored(name, result.policy, result.certificate, RUNS[name][1])
    assert result.improved == EXPECTED[name]["improved"]
    assert "Did it improve?" in surefoot.report(FOLDER / name, tmp_path / "page.html").read_text()


def test_a_distilled_policy_opens():
    distilled = surefoot.Distilled.load(FOLDER / "distilled.npz")
    assert_as_stored("distilled", distilled.policy, distilled.certificate, POLE)


@pytest.mark.parametrize("name", RUNS)
def test_it_resumes_with_its_memory_and_its_accounts(name, tmp_path):
    folder = shutil.copytree(FOLDER / name, tmp_path / name)
    own = {key: RUNS[name][0][key] for key in ("regressor", "chooser", "step", "env_kwargs") if key in RUNS[name][0]}
    problem = RUNS[name][0]["problem"] if "env_kwargs" in own else None
    before = surefoot.load(folder)
    after = surefoot.resume(folder, problem=problem, max_steps=3e6 if name == "branching" else 50_000, workers=1, **own)
    assert after.records[: len(before.records)] == before.records
    assert len(after.history) > len(before.history)
    audits = [record.stake for record in after.records if record.kind == "staked" and record.purpose == "audit"]
    assert sum(audits) <= after.certificate.delta / 2
    assert len(set(audits)) == len(audits)
    assert surefoot.load(folder).records == after.records


def test_the_scout_carries_on_from_the_steps_that_it_had_played(tmp_path):
    def played(folder):
        with np.load(folder / "checkpoint.npz") as arrays:
            return int(arrays["memory.played"])

    folder = shutil.copytree(FOLDER / "scout", tmp_path / "run")
    surefoot.resume(folder, max_steps=50_000, workers=1)
    assert played(folder) > played(FOLDER / "scout") > 8_000


def test_a_live_field_that_the_format_does_not_know_is_refused():
    objective = vars(surefoot.Objective.total(5))
    assert json.loads(dumps(objective, journal.Objective))["horizon"] == 5
    with pytest.raises(msgspec.ValidationError, match="discount"):
        dumps(objective | {"discount": 1.0}, journal.Objective)
