import json

import cues
import gymnasium as gym
import numpy as np
import planted
import pytest

from surefoot import MDP, SurefootError
from surefoot.api.check import TOPICS, check


@pytest.fixture(autouse=True)
def _fixed_noise(monkeypatch):
    planted.fix_entropy(monkeypatch)
    np.random.seed(0)  # noqa: NPY002


def too_many_dimensions():
    return gym.wrappers.TransformAction(cues.Cue(), len, gym.spaces.Box(0, 1, (1_001,)))


def doubts(checkup):
    """The findings that are not ok. Speed is left out, as it depends on the machine."""
    return {topic: f.status for topic, f in checkup.findings.items() if f.status != "ok" and topic != "speed"}


@pytest.mark.parametrize("form", cues.FORMS)
def test_a_sound_problem_passes_on_every_topic(form):
    checkup = check(cues.problem(form, masked=True))
    assert checkup.ok
    assert (list(checkup.findings), doubts(checkup)) == (list(TOPICS), {})
    assert checkup["pairing"].figures["variance_saved"] > 0.5
    assert checkup["masks"].figures["most_legal"] == 2
    assert checkup["speed"].figures["steps_per_second"] > 0
    assert json.loads(json.dumps(checkup.to_dict()))["findings"]["reward_range"]["figures"]["greatest_return"] == 4


def test_a_tables_range_is_known():
    checkup = check(MDP(np.full((2, 2, 2), 0.5), np.eye(2), gamma=0.5))
    assert doubts(checkup) == {}
    assert checkup["reward_range"].figures["range_known"]


@pytest.mark.parametrize(
    ("given", "topic", "status", "words"),
    [
        (planted.IgnoresSeed, "seeding", "warning", "pairing and reproducibility are lost"),
        (planted.FreshEntropy, "pairing", "warning", "Pairing is lost"),
        (planted.GlobalNoise, "seeding", "warning", "global generator"),
        (planted.SeedsGlobal, "seeding", "warning", "seeds a global generator"),
        (planted.SameNoise, "seeding", "warning", "Every episode was the same"),
        (planted.GlobalNoise, "restoring", "warning", "No way of restoring"),
        (planted.CopyResets, "restoring", "warning", "replaying"),
        (planted.KeepsStock, "memory", "fault", "KeepsStock.stock"),
        (lambda: cues.Cue("nan reward", steps=50), "episodes", "fault", "step 37"),
        (lambda: cues.Cue("exception", steps=50), "episodes", "fault", "boom"),
        (lambda: cues.problem("instance", "empty mask"), "episodes", "fault", "no legal action"),
        (lambda: cues.problem("compiled", "nan observation"), "episodes", "fault", "step 37"),
        (lambda: cues.batched(draw=lambda noise: noise.random()[0]), "memory", "fault", "linked"),
        (lambda: cues.batched(draw=lambda noise: 0.5), "seeding", "warning", "the same"),
        (lambda: cues.Cue(steps=np.inf), "time_limit", "warning", "horizon of 1,000"),
        ("MountainCar-v0", "reward_range", "warning", "depends on restarts"),
        (too_many_dimensions, "spaces", "fault", "limit of 1,000"),
        (gym.Env, "episodes", "fault", "observation_space"),
        (lambda: 1 // 0, "episodes", "fault", "ZeroDivisionError"),
    ],
)
def test_what_is_broken_is_a_finding(given, topic, status, words):
    checkup = check(given, max_steps=5_000)
    finding = checkup[topic]
    assert (finding.status, checkup.ok) == (status, status != "fault")
    assert words in f"{finding.found} {finding.meaning}"
    assert finding.meaning
    assert finding.remedy or status == "fault"
    assert words in " ".join(str(checkup).split())


@pytest.mark.parametrize("baseline", [planted.counting_rule(), lambda observation: 7])
def test_a_broken_baseline_does_not_hide_the_simulators_findings(baseline):
    assert doubts(check(cues.Cue, baseline=baseline)) == {"baseline": "fault"}


def test_a_declared_range_and_the_users_state_functions_are_checked():
    assert "outside the return_range" in check(cues.Cue, return_range=(0, 1))["episodes"].found
    forgetful = check(planted.Shop, get_state=lambda env: 0, set_state=lambda env, _: None, max_steps=5_000)
    assert doubts(forgetful) == {"restoring": "fault"}


def test_what_the_budget_did_not_reach_is_unknown():
    checkup = check(cues.Cue, max_steps=3)
    assert checkup["memory"].status == checkup["seeding"].status == "unknown"


def test_a_bad_argument_still_raises():
    with pytest.raises(SurefootError, match="Unknown problem"):
        check("NoSuchEnv-v0")


def test_what_a_fault_in_the_spaces_left_unchecked_is_unknown():
    assert doubts(check(too_many_dimensions)) == {topic: "unknown" for topic in TOPICS if topic != "speed"} | {
        "spaces": "fault"
    }


@pytest.mark.parametrize("baseline", [np.eye(2), object()])
def test_a_baseline_of_the_wrong_kind_is_a_finding(baseline):
    assert doubts(check(cues.Cue, baseline=baseline, max_steps=5_000)) == {"baseline": "fault"}


def test_no_exception_of_the_envs_escapes():
    class Unclosable(cues.Cue):
        def close(self):
            raise OSError("busy")

    class Spaceless:
        reset = step = print
        action_space = property(lambda self: 1 // 0)

    with pytest.warns(UserWarning, match=r"close.*busy"):
        assert check(Unclosable, max_steps=3_000).ok
    assert "ZeroDivisionError" in check(Spaceless)["episodes"].found


def test_the_horizon_is_the_one_that_a_run_would_use():
    finding = check(cues.Cue(steps=1_200))["time_limit"]
    assert (finding.status, finding.figures["horizon"]) == ("ok", 3_000)
