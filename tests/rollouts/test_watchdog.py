"""Under `max_seconds`, a call that never returns ends in an error that shows where."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import pytest
from offers import AlwaysTest, Offer

import surefoot


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr("surefoot.rollouts.watchdog.PATIENCE_SECONDS", 0.3)


def spins():
    while True:
        pass


def sleeps():
    time.sleep(600)


def env_that(hang, hangs):
    class Dial(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {}

        def step(self, action):
            if hangs(action):
                hang()
            return 0, action + self.np_random.random(), True, False, {}

    return Dial


@pytest.mark.parametrize("hang", [spins, sleeps])
def test_the_error_shows_where_and_the_run_so_far_is_kept(hang, tmp_path):
    surefoot.evaluate(env_that(hang, lambda _: False), [1], episodes=2)  # so that compiling is not on the clock
    accepted = []
    with pytest.raises(surefoot.SurefootError, match=f"(?s)has not returned.*in {hang.__name__}") as caught:
        surefoot.improve(
            env_that(hang, lambda _: accepted),
            chooser=Offer([1]),
            step=AlwaysTest(),
            max_seconds=1.5,
            out=tmp_path,
            callback=lambda record: record.kind == "accepted" and accepted.append(record),
        )
    assert len(caught.value.result.steps) == len(surefoot.load(tmp_path).steps) == 1


def test_it_works_in_the_checks_and_outside_the_main_thread():
    with ThreadPoolExecutor(1) as pool, pytest.raises(surefoot.SurefootError, match="in spins"):
        pool.submit(surefoot.evaluate, env_that(spins, lambda _: True), max_seconds=0.2).result()


def test_it_works_after_the_first_step_of_the_checks():
    steps = itertools.count()
    with pytest.raises(surefoot.SurefootError, match="in sleeps"):
        surefoot.evaluate(env_that(sleeps, lambda _: next(steps) > 3), max_seconds=0.2)


def test_steps_that_are_only_slow_are_no_error():
    result = surefoot.improve(env_that(lambda: time.sleep(0.1), lambda _: True), max_seconds=0.5)
    assert result.stop_reason == "out_of_budget"
