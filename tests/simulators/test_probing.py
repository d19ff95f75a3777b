import itertools
from dataclasses import dataclass, replace
from enum import Enum

import gymnasium as gym
import planted
import pytest
from gymnasium import wrappers
from planted import Meter, agent

from surefoot.checks.env_probes import Probe, probe, record_reference
from surefoot.introspection.variables import variables
from surefoot.simulators.gym.pool import interleaves


@pytest.fixture(autouse=True)
def _fixed_entropy(monkeypatch):
    planted.fix_entropy(monkeypatch)


def probed(env, make=None, steps=400):
    return probe(env, agent(), make=make, steps=steps)


def frozen_normaliser():
    env = wrappers.NormalizeObservation(planted.Shop())
    env.update_running_mean = False
    return env


@pytest.mark.parametrize(
    ("make", "repeats", "varies", "global_noise"),
    [
        (lambda: gym.make("Taxi-v4"), True, True, False),
        (lambda: gym.make("Blackjack-v1"), True, True, False),
        (lambda: wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1")), True, True, False),
        (lambda: wrappers.FrameStackObservation(planted.Shop(), 3), True, True, False),
        (frozen_normaliser, True, True, False),
        (planted.ReusedArray, True, True, False),
        (planted.KeepsLog, True, True, False),
        (planted.StateBehindHandle, True, True, False),
        (planted.Deterministic, True, False, False),
        (planted.SameNoise, True, False, False),
        (planted.IgnoresSeed, False, True, False),
        (planted.FreshEntropy, False, True, False),
        (planted.NoiseBuffer, False, True, False),
        (planted.GlobalNoise, False, True, True),
        (planted.SeedsGlobal, True, True, True),
    ],
)
def test_envs_without_memory_are_described_and_not_blamed(make, repeats, varies, global_noise):
    assert probed(make()) == Probe(repeats, varies, global_noise, None)


@pytest.mark.parametrize("can_make", [False, True])
@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: wrappers.NormalizeObservation(gym.make("CartPole-v1")), "NormalizeObservation.obs_rms"),
        (lambda: wrappers.NormalizeReward(planted.Shop()), "NormalizeReward.return_rms"),
        (lambda: wrappers.NormalizeReward(gym.make("LunarLander-v3")), "NormalizeReward.return_rms"),
        (planted.KeepsStock, "KeepsStock.stock"),
        (planted.Curriculum, "Curriculum.episodes"),
        (planted.DriftingDemand, "DriftingDemand.level"),
        (planted.DriftsAndIgnoresSeed, "DriftsAndIgnoresSeed.level"),
        (planted.DriftsWithFreshEntropy, "DriftsWithFreshEntropy.level"),
        (planted.KeepsStockWithFreshEntropy, "KeepsStockWithFreshEntropy.stock"),
        (planted.LoopsOverHistory, "LoopsOverHistory.cursor"),
        (planted.SeasonIterator, "SeasonIterator.seasons"),
    ],
)
def test_memory_is_named(make, name, can_make):
    assert name in probed(make(), make if can_make else None).memory


class Position(Enum):
    SHORT = 0
    LONG = 1


@dataclass(frozen=True, slots=True)
class Tariff:
    value: float


def pointing_at(constants):
    class Trader(planted.Shop):
        """Points at one of two constants, by its last action and again as an episode ends."""

        def open(self):
            super().open()
            self.position = constants[0]

        def bonus(self, action):
            self.position = constants[action % 2]
            if self.day == self.days:
                self.closing = self.position
            return self.position.value

    return Trader()


@pytest.mark.parametrize("constants", [list(Position), [Tariff(0.5), Tariff(2.0)]])
def test_constants_that_an_env_points_at_in_turn_are_not_memory(constants):
    for seed in range(12):
        assert probe(pointing_at(constants), agent(seed=seed), make=None, steps=400).memory is None


class NumbersItsOrders(planted.FreshEntropy):
    def __init__(self):
        super().__init__()
        self.numbers = itertools.count()

    def bonus(self, action):
        self.order = next(self.numbers)
        return 0.0


class SeasonsWithFreshEntropy(planted.SeasonIterator, planted.FreshEntropy):
    pass


def test_an_iterator_is_blamed_only_if_episodes_follow_it():
    env = NumbersItsOrders()
    assert probed(env).memory is None
    assert isinstance(env.numbers, itertools.count)
    assert "seasons" in probed(SeasonsWithFreshEntropy()).memory


def test_a_counter_in_an_object_that_is_made_anew_is_still_memory():
    class Rising(planted.Shop):
        tariff = Tariff(0)

        def open(self):
            super().open()
            self.tariff = replace(self.tariff, value=self.tariff.value + 1)

        def bonus(self, action):
            return float(self.tariff.value > 500)

    assert probed(Rising()).memory == "Tariff.value"


def test_a_probe_keeps_to_its_steps_and_leaves_counters_true():
    env, meter = planted.KeepsLog(), Meter()
    probe(env, agent(meter), make=None, steps=300)
    assert env.steps == meter.steps <= 330


@pytest.mark.parametrize("seeding", [planted.Shop, planted.IgnoresSeed])
def test_reference_episodes_catch_memory_that_shows_late(seeding):
    env = type("Late", (planted.Curriculum, seeding), {})()
    recorded = record_reference(env, agent())
    assert recorded.still_repeat(env, Meter())
    for _ in range(env.after):
        env.reset()
    assert not recorded.still_repeat(env, Meter())


def test_the_search_does_not_wander_into_pytest():
    def rule(observation):
        assert observation

    assert len(variables(rule)) < 20


def test_reference_episodes_do_not_blame_noise():
    env = planted.FreshEntropy()
    assert record_reference(env, agent()).still_repeat(env, Meter())


def test_reference_episodes_do_not_make_later_episodes_repeat():
    env = planted.IgnoresSeed()
    recorded = record_reference(env, agent())
    draws = [recorded.still_repeat(env, Meter()) and env.demand() for _ in range(2)]
    assert draws[0] != draws[1]


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: gym.make("Blackjack-v1"), True),
        (planted.ReusedArray, True),
        (planted.StateInClosure, True),
        (planted.StateInClass, False),
        (planted.StateInGlobal, False),
        (planted.SeedsGlobal, False),
    ],
)
def test_envs_interleave_unless_they_share_state(make, expected):
    assert interleaves(make(), make(), agent()) == expected


def test_an_env_does_not_interleave_with_itself():
    env = planted.Shop()
    assert not interleaves(env, wrappers.TimeLimit(env, 5), agent())
