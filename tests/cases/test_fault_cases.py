"""Simulators that fail, never end, ignore their seed, or remember."""

import itertools

import cues
import gymnasium as gym
import numpy as np
import planted
import pytest
from cues import ENV_FORMS, FAULTS, FORMS, Cue, given_as, problem, right, wrong
from gymnasium import wrappers

from surefoot import SurefootError, compare, evaluate, improve
from surefoot.checks.guard import NO_RESTORING, PAIRING_LOST, SAME_EVERY_TIME
from surefoot.simulators.gym.simulator import Environment

VERBS = {
    "improve": lambda given: improve(given, max_steps=4_000).certificate,
    "compare": lambda given: compare(given, lambda seen, mask: mask.argmax(), "uniform", episodes=8),
    "evaluate": lambda given: evaluate(given, episodes=8),
}
FORMS_AND_VERBS = list(zip(ENV_FORMS, VERBS, strict=True))
CAUSES = dict(zip(FAULTS[1:], ["reward nan", "reward inf", "observation.*nan", "boom", "no legal action"], strict=True))


@pytest.fixture(autouse=True)
def _fixed_noise(monkeypatch):
    planted.fix_entropy(monkeypatch)
    np.random.seed(0)  # noqa: NPY002


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("fault", CAUSES)
def test_a_fault_is_named_with_its_episode_step_and_action(form, verb, fault):
    with pytest.raises(SurefootError, match=rf"{CAUSES[fault]}.*\(episode \d+, step 37, action [012]\)"):
        VERBS[verb](problem(form, fault))


@pytest.mark.parametrize("form", ["instance", "factory", "batched"])
@pytest.mark.parametrize("culprit", ["reward", "exception", "baseline"])
def test_the_last_accepted_policy_survives_a_late_fault(form, culprit):
    accepted = []

    def tripwire(what, value):
        if not accepted or what != culprit:
            return value
        return value * np.nan if what == "reward" else 1 // 0

    class Late(Cue):
        def reward(self, action):
            return tripwire("exception", tripwire("reward", super().reward(action)))

    if form == "batched":
        given = cues.batched(draw=lambda noise: tripwire("exception", tripwire("reward", noise.random())))
    else:
        given = given_as(form, Late)
    with pytest.raises(SurefootError, match=r"episode|start function|on the observation") as caught:
        improve(
            given,
            baseline=lambda seen: tripwire("baseline", wrong(seen)),
            max_steps=6_000,
            callback=lambda record: record.kind == "accepted" and accepted.append(record),
        )
    result, accepted[:] = caught.value.result, []
    assert (result.stop_reason, result.certificate.verdict) == ("error", "unaudited")
    assert (result.policy, result.unconfirmed) == (result.baseline, result.steps[-1].policy)
    assert evaluate(Cue, result.unconfirmed, episodes=50).lower > 0


def test_a_failing_reset_mask_method_or_observe_is_named():
    class FailsToReset(Cue):
        def reset(self, *, seed=None, options=None):
            if super().reset(seed=seed) and self.np_random.random() < 0.01:
                raise OSError("gone")
            return self.show(), {}

    class FailsToMask(Cue):
        def action_masks(self):
            return np.ones(3) if self.time < 2 else {}["gone"]

    for env in (FailsToReset, FailsToMask):
        with pytest.raises(SurefootError, match=r"gone.*episode \d+"):
            evaluate(env)
    simulator = cues.batched()
    simulator._observe = lambda states: states[:, :1] if states[:, 1].max() < 2 else {}["gone"]
    with pytest.raises(SurefootError, match=r"observe.*gone.*episode \d+, step 2, action"):
        evaluate(simulator)


class Forever(Cue):
    def __init__(self):
        super().__init__(steps=np.inf)

    def reward(self, action):
        return 1.0


@pytest.mark.parametrize("form", ENV_FORMS)
def test_a_cut_off_is_not_an_ending(form):
    given = given_as(form, lambda: wrappers.TimeLimit(Forever(), 20))
    assert evaluate(given, episodes=4).mean == 20
    assert evaluate(given, episodes=4, objective="average").mean == 1
    cut = evaluate(given, episodes=20, gamma=0.9)
    assert cut.lower <= 10 * (1 - 0.9**20) < 10 <= cut.upper < 10.5
    ended = evaluate(
        given_as(form, lambda: wrappers.TransformReward(Cue(steps=20), lambda _: 1.0)), gamma=0.9, episodes=20
    )
    assert ended.upper == pytest.approx(10 * (1 - 0.9**20))


@pytest.mark.parametrize(("form", "verb"), FORMS_AND_VERBS)
def test_an_endless_episode_gets_a_stated_horizon(form, verb):
    assert "horizon of 1,000 steps" in str(VERBS[verb](given_as(form, Forever)))


def test_a_limit_that_the_env_keeps_to_itself_is_found():
    assert evaluate(Cue(steps=1_200), right, episodes=1).mean == 1_200


class Unseeded(Cue):
    def deal(self):
        self.cue = np.random.randint(3)  # noqa: NPY002
        return self.show()


def unseeded_rows():
    return cues.batched(draw=lambda noise: np.random.random(len(noise)))  # noqa: NPY002


@pytest.mark.parametrize("make", [Unseeded, unseeded_rows])
def test_certificates_hold_without_seeding_and_say_that_pairing_was_lost(make):
    same = compare(make, lambda seen: 0, lambda seen: 1, episodes=300, delta=1e-3)
    assert same.lower < 0 < same.upper
    assert PAIRING_LOST in same.notes
    result = improve(make, baseline=wrong, max_steps=6_000, target=2)
    assert result.certificate.verdict == "confirmed"
    assert PAIRING_LOST in result.certificate.notes


@pytest.mark.parametrize("make", [planted.IgnoresSeed, planted.FreshEntropy, planted.NoiseBuffer])
def test_every_way_of_ignoring_the_seed_is_noted(make):
    assert PAIRING_LOST in evaluate(make, episodes=8).notes


@pytest.mark.parametrize("form", FORMS)
def test_a_sound_simulator_gets_no_notes(form):
    assert evaluate(problem(form), episodes=30).notes == ()


@pytest.mark.parametrize(("form", "verb"), FORMS_AND_VERBS)
def test_the_same_noise_under_every_seed_is_said(form, verb):
    assert SAME_EVERY_TIME in VERBS[verb](given_as(form, planted.SameNoise)).notes
    assert SAME_EVERY_TIME in VERBS[verb](cues.batched(draw=lambda noise: 0.5)).notes


def test_noise_that_comes_only_at_the_end_counts_as_noise():
    class Finale(planted.Deterministic):
        days = 200

        def bonus(self, action):
            return self.np_random.random() * (self.day == self.days)

    assert evaluate(Finale, episodes=4).notes == ()


def test_a_run_says_when_it_wanted_to_restore_and_could_not():
    class Flat(Unseeded):
        def reward(self, action):
            return 0.0

    assert NO_RESTORING in improve(Flat, max_steps=3_000).certificate.notes
    assert NO_RESTORING not in improve(Flat, restarts="start", max_steps=3_000).certificate.notes


@pytest.mark.parametrize("make", [planted.CopyResets, planted.CopyShares])
def test_a_false_copy_is_never_restored_from(make):
    from surefoot.api.check import check

    assert check(make(), max_steps=6_000)["restoring"].figures["way"] == "replay"
    assert improve(make(), restarts="archive", max_steps=3_000).stop_reason != "error"


@pytest.mark.parametrize(("form", "verb"), FORMS_AND_VERBS)
@pytest.mark.parametrize(
    ("make", "name"),
    [
        (planted.KeepsStock, "stock"),
        (planted.Curriculum, "episodes"),
        (planted.DriftsAndIgnoresSeed, "level"),
        (lambda: wrappers.NormalizeObservation(planted.Shop()), "obs_rms"),
    ],
)
def test_an_env_with_memory_is_refused_by_name(form, verb, make, name):
    with pytest.raises(SurefootError, match=f"{name}.*carries state"):
        VERBS[verb](given_as(form, make))


def test_memory_that_shows_only_at_the_end_of_a_long_episode_is_refused():
    class Dividend(planted.KeepsLog):
        days = 300

        def bonus(self, action):
            return self.episodes * (self.day == self.days)

    with pytest.raises(SurefootError, match=r"Dividend.episodes carries state"):
        evaluate(Dividend, episodes=4)


@pytest.mark.parametrize("form", ENV_FORMS)
@pytest.mark.parametrize(
    "wrap",
    [
        wrappers.RecordEpisodeStatistics,
        wrappers.TimeAwareObservation,
        wrappers.Autoreset,
        lambda env: wrappers.FrameStackObservation(env, 3),
        lambda env: wrappers.StickyAction(env, 0.3),
        lambda env: wrappers.DelayObservation(env, 1),
    ],
)
def test_ordinary_wrappers_are_not_refused(form, wrap):
    given = given_as(form, lambda: wrap(gym.make("CartPole-v1")))
    assert evaluate(given, episodes=8).notes == ()


def test_the_rewards_that_the_checks_meet_are_kept():
    simulator = Environment(wrappers.TransformReward(Cue(), lambda reward: 9 * reward - 2), trial_step=False)
    simulator.lanes(2)
    assert simulator.check_rewards == [-2, 7]


def test_a_counter_is_not_memory_and_stays_true():
    env = planted.KeepsLog()
    assert improve(env, restarts="start", max_steps=3_000).simulator_steps == env.steps == len(env.log)


@pytest.mark.parametrize("verb", VERBS)
def test_rows_of_a_batch_that_are_linked_are_refused(verb):
    calls = itertools.count()
    for draw in (
        lambda noise: np.random.random(),  # noqa: NPY002
        lambda noise: (np.random.random() + np.random.random(len(noise))) / 2,  # noqa: NPY002
        lambda noise: np.random.default_rng(0).random(len(noise)),
        lambda noise: noise.random()[0],
        lambda noise: noise.random() * (next(calls) % 11) / 11,
    ):
        with pytest.raises(SurefootError, match="episodes are linked"):
            VERBS[verb](cues.batched(draw=draw))


def test_a_batched_simulator_that_changes_late_is_refused():
    rows = []
    drifting = cues.batched(draw=lambda noise: rows.append(len(noise)) or noise.random() * (sum(rows) < 2_000))
    with pytest.raises(SurefootError, match="no longer plays the same way"):
        evaluate(drifting, right, episodes=1_000)
