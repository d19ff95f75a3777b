"""Runs that format 1 stored with real choosers open as they were, and carry on."""

import json
import shutil

import msgspec
import numpy as np
import pytest
from fixtures.make_learned_v1 import FOLDER, POLE, RUNS, facts

import surefoot
from surefoot.algorithms.auto import TurnsState
from surefoot.algorithms.branching import BranchingState
from surefoot.algorithms.counts.chooser import CountingState
from surefoot.algorithms.counts.counters import Tallies
from surefoot.algorithms.counts.e3 import E3State
from surefoot.algorithms.model_based import ModelState
from surefoot.algorithms.scout import ScoutState
from surefoot.cpi.memory import from_memory
from surefoot.runs.format import dumps, journal
from surefoot.runs.migration import memory_from_1
from surefoot.runs.reading import read_manifest, read_outline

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


def old_memory(name, prefix="memory."):
    with np.load(FOLDER / name / "checkpoint.npz") as arrays:
        return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def test_two_learners_by_turns_get_their_states_back():
    def state(name, first):
        memory = read_outline(FOLDER / name, read_manifest(FOLDER / name)).history.state.memory
        return from_memory(TurnsState[first, ScoutState], memory)

    old, new = old_memory("branching"), state("branching", BranchingState)
    assert (new.turn, new.accepted) == (old["relay"][0], old["relay"][2])
    assert np.array_equal(new.first.scorer.weights, old["0.weights"])
    assert np.array_equal(new.second.critic.network.weights, old["1.critic.weights"])
    assert (new.second.kl_weight, new.second.critic.scale) == (old["1.closeness"], old["1.critic.units"][1])
    old, new = old_memory("counts"), state("counts", CountingState)
    assert np.array_equal(new.first.tallies.counts.visits, old["0.visits"])
    assert new.first.offers == old["0.offers"][1]


def test_the_other_learners_get_their_states_back():
    def state(chooser, kind, memory):
        manifest = msgspec.structs.replace(read_manifest(FOLDER / "counts"), settings={"chooser": chooser})
        return from_memory(kind, memory_from_1(memory, manifest))

    counted = old_memory("counts", "memory.0.")
    del counted["offers"]
    assert state("counters", Tallies, counted).counters is counted["counters"]
    assert state("model", ModelState, counted).tallies.counts.paid is counted["paid"]
    del counted["counters"]
    assert state("e3", E3State, counted | {"enough": np.array(32)}).enough == 32
    steps = {name: np.zeros(1) for name in ("codes", "actions", "rewards", "next_codes", "ended", "first", "masks")}
    guide = {f"guide.{name}": array for name, array in old_memory("scout", "memory.actor.").items()}
    model = state("model", ModelState, steps | guide)
    assert model.experience.codes is steps["codes"]
    assert model.guide.weights is guide["guide.weights"]
    assert state({"own": "Mine"}, Tallies, old_memory("counts", "memory.0.")) is None, "a user's memory is left alone"


def test_a_live_field_that_the_format_does_not_know_is_refused():
    objective = vars(surefoot.Objective.total(5))
    assert json.loads(dumps(objective, journal.Objective))["horizon"] == 5
    with pytest.raises(msgspec.ValidationError, match="discount"):
        dumps(objective | {"discount": 1.0}, journal.Objective)
