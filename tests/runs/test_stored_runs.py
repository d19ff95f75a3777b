"""What a run's folder gives back, and what it refuses."""

import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from fixtures.make_run_v1 import Dial, Script, lowest
from offers import AlwaysTest, Offer, improve_on, interrupt_at, ladder

import surefoot
from surefoot.errors import PolicyError, StoredRunError
from surefoot.runs.format import checksum

FIXTURE = Path(__file__).parents[1] / "fixtures" / "run_v1"
FILES = sorted(str(path.relative_to(FIXTURE)) for path in FIXTURE.rglob("*") if path.is_file())
MASKS = [[1, 1, 1], [1, 1, 0]]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "run")


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def rewrite_manifest(folder, change):
    """As a careful forger would, with the checksums mended."""
    manifest = json.loads((folder / "run.json").read_text())
    change(manifest)
    manifest["checksum"] = checksum(manifest)
    (folder / "run.json").write_text(json.dumps(manifest))
    with np.load(folder / "checkpoint.npz") as archive:
        arrays = dict(archive)
    state = json.loads(arrays["state"].tobytes()) | {"manifest_checksum": manifest["checksum"]}
    np.savez(folder / "checkpoint.npz", **arrays | {"state": np.frombuffer(json.dumps(state).encode(), np.uint8)})


def test_format_version_1_loads_exactly_and_without_pickle(monkeypatch):
    surefoot.load(FIXTURE, baseline=lowest).policy.probabilities([0, 1], MASKS)  # Numba's own cache is pickled
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    result = surefoot.load(FIXTURE, baseline=lowest)
    assert repr(result.policy) == "Policy(0.25 lowest + 0.25 table + 0.5 neural)"
    assert result.policy.probabilities([0, 1], MASKS).tolist() == [[0.25, 0.25, 0.5], [0.25, 0.75, 0]]
    assert " ".join(record.kind for record in result.records) == (
        "started proposed staked accepted proposed staked refused proposed staked accepted proposed stopped staked "
        "finished"
    )
    assert [(step.alpha, step.advantage, step.test.episodes) for step in result.steps] == [
        (0.5, 1.0, 37),
        (0.5, 0.5, 50),
    ]
    certificate = result.certificate
    assert (certificate.verdict, certificate.episodes, certificate.cap, certificate.range_known) == (
        "confirmed",
        808,
        2.0,
        True,
    )
    assert (certificate.lower, certificate.estimate, certificate.upper) == (
        0.8724730734029436,
        0.9603960396039604,
        1.0482164381755865,
    )
    assert (result.stop_reason, result.simulator_steps, result.improved) == ("no_gain_found", 2499, True)


def test_format_version_1_resumes(folder):
    parts = {"problem": Dial, "baseline": lowest, "chooser": Offer([1, 0]), "step": AlwaysTest(steps=3), "workers": 1}
    result = surefoot.resume(folder, max_steps=4_000, **parts)
    assert result.policy.probabilities([0, 1], MASKS).tolist() == [[0, 0, 1], [0, 1, 0]]
    assert result.steps[-1].test.stake == result.steps[-2].test.stake == 0.1 / 30


def test_masks_and_shifted_actions_survive(tmp_path):
    parts = {"chooser": Script(), "step": Script(), "restarts": "start", "return_range": (-1, 1)}
    surefoot.improve(Dial, baseline=lowest, max_steps=2_000, workers=1, out=tmp_path, **parts)
    policy = surefoot.load(tmp_path, baseline=lowest).policy
    policy.seed(0)
    assert {policy(0, MASKS[0]) for _ in range(99)} == {-1, 0, 1}
    assert {policy(1, MASKS[1]) for _ in range(99)} == {-1, 0}
    with pytest.raises(PolicyError, match="mask"):
        policy(0)


@pytest.mark.parametrize("name", FILES)
def test_a_missing_or_truncated_file_is_named(folder, name):
    data = (folder / name).read_bytes()
    for size in (len(data) - 2, len(data) // 2, 0, None):
        (folder / name).unlink() if size is None else (folder / name).write_bytes(data[:size])
        with pytest.raises(StoredRunError, match=Path(name).name):
            surefoot.load(folder)


@pytest.mark.parametrize("name", FILES)
def test_a_flipped_bit_is_an_error_or_changes_nothing(folder, name):
    data, whole, refused = (folder / name).read_bytes(), surefoot.load(folder), 0
    generator = np.random.default_rng(0)
    for place in generator.integers(len(data), size=60):
        damaged = bytearray(data)
        damaged[place] ^= 1 << generator.integers(8)
        (folder / name).write_bytes(damaged)
        try:
            result = surefoot.load(folder)
        except StoredRunError:
            refused += 1
        else:  # a zip file's dates, say
            assert (result.records, str(result)) == (whole.records, str(whole))
    assert refused >= 30


@pytest.mark.parametrize(
    ("change", "message"),
    [({"delta": 0.5}, "values have changed"), ({"version": 2}, "newer"), ({"format": "other"}, "other program")],
)
def test_an_edited_newer_or_foreign_manifest(folder, change, message):
    (folder / "run.json").write_text(json.dumps(json.loads((folder / "run.json").read_text()) | change))
    for verb in (surefoot.load, surefoot.resume):
        with pytest.raises(StoredRunError, match=message):
            verb(folder)


def test_the_manifest_of_another_run(folder, tmp_path):
    improve_on(ladder(), [1, 1], max_steps=0, out=tmp_path / "other")
    shutil.copy(tmp_path / "other" / "run.json", folder)
    with pytest.raises(StoredRunError, match="another run"):
        surefoot.load(folder)


def test_what_is_no_run_at_all(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "file", tmp_path / "nowhere"):
        for verb in (surefoot.load, surefoot.resume):
            with pytest.raises(StoredRunError, match="not a Surefoot run"):
                verb(path)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_nothing_is_overwritten(folder):
    for damage, out, message in [
        (None, folder, "already holds a run"),
        (None, folder / "journal.jsonl", "not an empty folder"),
        (None, folder / "components", "not an empty folder"),
        (folder / "run.json", folder, "not an empty folder"),
    ]:
        if damage:
            damage.unlink()
        before = contents(folder)
        with pytest.raises(StoredRunError, match=message):
            improve_on(ladder(), [1, 1], out=out)
        assert contents(folder) == before


def test_a_run_that_is_going_can_be_read_but_not_taken_over(tmp_path):
    parts, seen = {"chooser": Offer([1, 1]), "step": AlwaysTest()}, []

    def meddle(record):
        seen.append(surefoot.load(tmp_path).records[-1])
        with pytest.raises(StoredRunError, match="in use"):
            surefoot.resume(tmp_path, problem=ladder().problem, **parts)
        with pytest.raises(StoredRunError, match="already holds"):
            improve_on(ladder(), out=tmp_path, **parts)

    assert improve_on(ladder(), out=tmp_path, callback=meddle, **parts).records[-1] == seen[-1]


@pytest.mark.parametrize(
    "change",
    [
        {"problem": {"kind": "gymnasium", "name": "tripwire:Env-v0"}},
        {"problem": {"kind": "bundled", "name": "tripwire:Env"}},
        {"problem": {"kind": "own", "name": "tripwire:Env"}},
        {"settings": {"chooser": "tripwire:Env"}},
        {"settings": {"step": "tripwire:Env"}},
        {"settings": {"restarts": "tripwire:Env"}},
    ],
)
def test_no_code_that_the_folder_names_is_run(folder, tmp_path, monkeypatch, change):
    (tmp_path / "tripwire.py").write_text("Env = None")
    monkeypatch.syspath_prepend(tmp_path)

    def plant(manifest):
        manifest["settings"] |= {"chooser": "auto", "step": "certified"}
        for section, values in change.items():
            manifest[section] |= values

    rewrite_manifest(folder, plant)
    assert surefoot.load(folder).improved
    with pytest.raises(surefoot.SurefootError, match="tripwire"):
        surefoot.resume(folder, problem=None if "problem" in change else Dial, baseline=lowest, max_steps=1_000)
    assert "tripwire" not in sys.modules


def first(observation):
    return 0


def other(observation):
    return int(observation)


def coin(observation):
    return int(_COIN.integers(2))


_COIN = np.random.default_rng(0)


class Predicts:
    def predict(self, observation, deterministic=False):
        return np.array(0), None


def half_step(out, baseline, **settings):
    parts = {"chooser": Offer([2, 2]), "step": AlwaysTest(alpha=0.5)}
    return improve_on(ladder(), baseline=baseline, out=out, max_steps=4_000, **parts | settings), parts


@pytest.mark.parametrize("kind", ["function", "random function", "predict", "earlier policy"])
def test_a_baseline_of_the_users_is_asked_for_and_known_again(tmp_path, kind):
    named = {"function": first, "random function": coin, "predict": Predicts()}
    baseline = named.get(kind) or half_step(None, first)[0].policy
    result, parts = half_step(tmp_path, baseline, callback=interrupt_at("accepted"))
    with pytest.raises(PolicyError, match="baseline="):
        surefoot.load(tmp_path).policy(0)
    with pytest.raises(StoredRunError, match="baseline="):
        surefoot.resume(tmp_path, problem=ladder().problem, **parts)
    with pytest.raises(StoredRunError, match="does not act as"):
        surefoot.load(tmp_path, baseline=(lambda observation: 2) if kind == "random function" else other)
    resumed = surefoot.resume(tmp_path, problem=ladder().problem, baseline=baseline, **parts)
    assert resumed.certificate.verdict == "confirmed"
    assert repr(surefoot.load(tmp_path, baseline=baseline).policy) == repr(result.policy)


def test_a_table_needs_nothing_passed_again(tmp_path):
    half_step(tmp_path, [[0.5, 0.5, 0], [1, 0, 0]])
    assert surefoot.load(tmp_path).policy.probabilities([0, 1]).tolist() == [[0.25, 0.25, 0.5], [0.5, 0, 0.5]]


def test_a_bundled_problem_brings_its_heuristic_but_never_stands_in_for_a_rule(tmp_path):
    problem = surefoot.problems.LostSales(penalty=4, lead_time=2)
    settings = {"max_steps": 50_000, "workers": 1, "callback": interrupt_at("started")}
    held, states = surefoot.improve(problem, out=tmp_path / "a", **settings).policy, [[0, 0], [9, 3]]
    assert (surefoot.load(tmp_path / "a").policy.probabilities(states) == held.probabilities(states)).all()
    for name, rule in {"alike": lambda observation: held(observation), "unlike": first}.items():
        surefoot.improve(problem, baseline=rule, out=tmp_path / name, **settings)
        with pytest.raises(PolicyError, match="baseline="):
            surefoot.load(tmp_path / name).policy(states[0])
