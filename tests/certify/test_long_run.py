"""Where nobody gives a horizon, a gain must not be borrowed from the steps after it."""

import pytest
from hostile_operations import Lease, Queue, Upkeep
from offers import AlwaysTest, Offer

import surefoot


def offer(truth, candidate, **settings):
    parts = {"chooser": Offer(candidate), "step": AlwaysTest(stalls=1, pairs=64), "restarts": "start"}
    return surefoot.improve(truth.problem, baseline=truth.baseline, **parts | settings)


def slow(seen):
    return 0


def test_an_episode_that_ends_after_the_default_horizon_is_played_whole():
    truth = Lease("gymnasium")
    result = offer(truth, [0], max_steps=200_000)
    assert not result.steps
    assert result.certificate.objective.horizon >= 1_500
    assert offer(truth, [0], max_steps=150_000, horizon=1_000).certificate.verdict == "confirmed"


def test_compare_and_evaluate_play_it_whole_too():
    truth = Lease("batched")
    assert surefoot.compare(truth.problem, None, [0], episodes=32).verdict == "worse"
    assert surefoot.evaluate(truth.problem, [0], episodes=4).estimate == pytest.approx(3.5 * 1_300, rel=0.15)


def test_a_queue_that_grows_for_ever_is_not_confirmed():
    truth = Queue("gymnasium")
    result = offer(truth, slow, max_steps=400_000)
    assert result.certificate.discarded.lower > 0
    assert not result.improved
    assert truth.value(result.unconfirmed, 20_000) < truth.value(result.baseline, 20_000)
    assert "not borne out" in str(result)
    assert offer(truth, slow, max_steps=150_000, horizon=1_000).certificate.verdict == "confirmed"


def test_a_gain_that_is_fading_by_the_end_of_a_short_long_run_is_not_confirmed(monkeypatch):
    def step(states, actions, noise):
        backlog = states + (actions == 0)[:, None]
        return backlog, 0.1 * noise.random() - actions - backlog[:, 0] / 9_000, False

    def attempt():
        growing = surefoot.BatchedSimulator(start=lambda noise: 0 * noise.random(), step=step, actions=2)
        return surefoot.compare(growing, lambda seen: 1, lambda seen: 0, episodes=30, max_steps=190_000)

    certificate = attempt()
    assert certificate.long_run.estimate > certificate.long_run.margin
    assert certificate.verdict == "inconclusive"
    assert "may not last" in str(certificate)
    monkeypatch.setattr("surefoot.certify.long_run._projected", lambda episodes, *_: episodes.totals)
    assert attempt().verdict == "confirmed"


class Endless(Upkeep):
    horizon = None


def test_a_gain_that_lasts_is_confirmed():
    certificate = offer(Endless("gymnasium"), [1], max_steps=400_000).certificate
    assert certificate.verdict == "confirmed"
    assert certificate.long_run.estimate == pytest.approx(0.1 * certificate.long_run.horizon)


def test_without_budget_for_the_long_run_nothing_is_confirmed():
    certificate = surefoot.compare(Endless("gymnasium").problem, [0], [1], max_steps=100_000)
    assert certificate.lower > 0
    assert certificate.verdict == "inconclusive"
    assert "give the horizon" in str(certificate)


def test_a_large_constant_in_every_reward_does_not_hide_a_discounted_gain():
    class Rich(Endless):
        def move(self, state, action, draw):
            return (0,), 1e6 + 0.1 * action + draw(), False

    assert surefoot.compare(Rich("batched").problem, [0], [1], gamma=0.8, episodes=200).verdict == "confirmed"
    assert surefoot.compare(Rich("batched").problem, [0], [1], gamma=0.8, episodes=200, horizon=50).lower < 0
