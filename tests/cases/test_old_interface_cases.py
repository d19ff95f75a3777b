"""Envs in the style of the old gym package, and plain classes with `reset` and `step`."""

from types import SimpleNamespace

import cues
import gymnasium as gym
import numpy as np
import pytest
from cues import ENV_FORMS, Cue, given_as, right, wrong

from surefoot import SurefootError, check, evaluate, improve
from surefoot.simulators.gym.adapter import Adapter, layers
from surefoot.simulators.gym.declared import as_space
from surefoot.simulators.gym.simulator import Environment


def old_space(name, **attributes):
    return type(name, (SimpleNamespace,), {})(**attributes)


class NoSeed(Cue):
    def reset(self):
        return super().reset()[0]


class NoOptions(Cue):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class FourValues(Cue):
    def step(self, action):
        observation, reward, done, _, info = super().step(action)
        return observation, reward, done, info


class NoInfo(Cue):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], None

    def step(self, action):
        return *super().step(action)[:4], None


class NoInfoLater(Cue):
    def step(self, action):
        return *super().step(action)[:4], {} if self.time == 1 else None


class OldSpaces(Cue):
    def __init__(self):
        super().__init__()
        self.observation_space = old_space("Box", low=np.zeros(1), high=np.full(1, 2.0), dtype=np.float64)
        self.action_space = old_space("Discrete", n=3)


class Plain:
    """No base class, no observation space, no info and no `close`."""

    action_space = 3

    def seed(self, seed=None):
        self.generator = np.random.default_rng(seed)

    def __init__(self):
        self.seed()

    def reset(self):
        self.time = 0
        return self.deal()

    def step(self, action):
        self.time += 1
        reward = action == self.cue
        return self.deal(), reward, self.time == cues.STEPS

    def deal(self):
        self.cue = int(self.generator.integers(3))
        return [self.cue]


@pytest.mark.parametrize("make", [NoSeed, NoOptions, FourValues, NoInfo, NoInfoLater, OldSpaces, Plain])
def test_it_gets_its_true_value_and_is_seeded(make):
    for form in ("instance", "factory") if make is Plain else ENV_FORMS:
        found = evaluate(given_as(form, make), right, episodes=20)
        assert found.estimate == cues.STEPS
        assert not any("seed" in note for note in found.notes)


@pytest.mark.parametrize("make", [NoSeed, FourValues])
def test_it_runs_under_gymnasiums_wrappers(make):
    env = gym.wrappers.TransformReward(gym.wrappers.TimeLimit(make(), 2), lambda reward: 10 * reward)
    assert evaluate(env, right, episodes=20).estimate == 20


def test_a_plain_class_is_improved_restored_and_checked():
    assert improve(Plain, baseline=wrong, restarts="archive", max_steps=4_000, target=2.5).improved
    kept = {"get_state": lambda env: (env.cue, env.time), "set_state": restore}
    checkup = check(Plain, max_steps=5_000, **kept)
    assert checkup.ok
    assert checkup["restoring"].figures["way"] == "user"


def restore(env, state):
    assert type(env) is Plain
    env.cue, env.time = state


def test_a_baseline_that_reads_a_plain_env_is_played_in_it():
    env = Plain()
    checkup = check(env, baseline=lambda seen: env.cue, max_steps=3_000)
    assert "reads the live environment" in checkup["baseline"].found


def test_the_old_time_limit_is_a_cut_off():
    class Limited(FourValues):
        def step(self, action):
            return *super().step(action)[:3], {"TimeLimit.truncated": True}

    for make, ending in ((Limited, (False, True)), (FourValues, (True, False))):
        assert Environment(make(steps=1)).env.step(0)[2:4] == ending


def test_an_ordinary_env_keeps_no_adapter():
    env = gym.make("CartPole-v1")
    before = layers(env)
    assert layers(Environment(env).env) == before
    assert isinstance(Environment(FourValues()).env, Adapter)


def test_old_spaces_become_their_namesakes():
    parts = {"z": old_space("MultiDiscrete", nvec=np.array([2, 3])), "a": old_space("MultiBinary", n=2)}
    space = as_space(old_space("Tuple", spaces=[old_space("Dict", spaces=parts), old_space("Discrete", n=2, start=5)]))
    assert list(space[0].items()) == [("z", gym.spaces.MultiDiscrete([2, 3])), ("a", gym.spaces.MultiBinary(2))]
    assert space[1] == gym.spaces.Discrete(2, start=5)


def test_a_list_of_actions_is_given_back_as_its_values():
    class Words(Plain):
        action_space = ("red", "green", "blue")

        def step(self, action):
            return super().step(self.action_space.index(action))

    assert evaluate(Words, lambda seen: Words.action_space[seen[0]], episodes=20).estimate == cues.STEPS


def test_an_observation_of_two_parts_is_not_taken_for_observation_and_info():
    class Pair(Plain):
        observation_space = gym.spaces.Tuple([gym.spaces.Discrete(3), gym.spaces.Dict(time=gym.spaces.Discrete(9))])

        def deal(self):
            return super().deal()[0], {"time": self.time}

    assert evaluate(Pair, right, episodes=20).estimate == cues.STEPS


class TwoValues(Plain):
    def step(self, action):
        return super().step(action)[:2]


class EndingForEachAgent(Plain):
    def step(self, action):
        return *super().step(action)[:2], [False, False], {}


class SpaceForEachAgent(Plain):
    action_space = (gym.spaces.Discrete(3), gym.spaces.Discrete(3))


class Crew:
    possible_agents = ("north", "south")

    def action_space(self, agent):
        return gym.spaces.Discrete(2)


class NoActions(Plain):
    action_space = None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (TwoValues, r"gave .* from step, which must return \(observation, reward, terminated"),
        (EndingForEachAgent, "several agents.*trains one agent"),
        (SpaceForEachAgent, "several agents.*trains one agent"),
        (Crew, "several agents.*trains one agent"),
        (NoActions, r"self.action_space = gymnasium.spaces.Discrete"),
        (lambda: gym.vector.SyncVectorEnv([Cue]), "Pass one of its envs"),
    ],
)
def test_what_cannot_be_adapted_is_refused_with_the_remedy(make, message):
    with pytest.raises(SurefootError, match=message):
        improve(make, max_steps=1_000)
    assert not check(make, max_steps=1_000).ok
