import functools
import random

import gymnasium as gym
import numpy as np
import planted
import pytest

from surefoot.checks.rule_memory import inspect_rule
from surefoot.errors import PolicyError

OBSERVATIONS = np.sin(np.arange(120) / 5)[:, None]


@pytest.fixture(autouse=True)
def _fixed_entropy(monkeypatch):
    planted.fix_entropy(monkeypatch)


def inspect(rule):
    return inspect_rule(rule, lambda index: int(rule(OBSERVATIONS[index])), OBSERVATIONS)


def fresh_entropy():
    return np.random.default_rng().random()


class Logged:
    def __init__(self, noise=lambda: 0.0):
        self.calls, self.log, self.cache, self.noise = 0, [], {}, noise

    def __call__(self, observation):
        self.calls += 1
        self.log.append(observation)
        return self.cache.setdefault(observation[0], observation[0]) > self.noise()


def test_counters_logs_and_caches_are_not_memory():
    cached = functools.cache(lambda number: number > 0)
    assert inspect(Logged()) == inspect(lambda observation: cached(observation[0])) == "deterministic"


@pytest.mark.parametrize(
    "noise",
    [
        random.random,
        np.random.random,
        np.random.default_rng(0).random,
        random.Random(0).random,
        gym.spaces.Discrete(2).sample,
        fresh_entropy,
        lambda: random.random() < 1e-9,
    ],
)
def test_noise_is_not_memory(noise):
    assert inspect(Logged(noise)) == "random"


@pytest.mark.parametrize(
    ("make", "variable"),
    [
        (planted.counting_rule, "calls"),
        (planted.rising_rule, "previous"),
        (planted.cycling_rule, "turns"),
        (planted.generator_rule, "schedule"),
        (planted.integral_rule, "_integral"),
        (planted.Latch, "Latch.tripped"),
        (planted.Thermostat, "Thermostat.heating"),
        (lambda: planted.Thermostat(random.random), "Thermostat.heating"),
        (lambda: planted.Thermostat(fresh_entropy), "Thermostat.heating"),
    ],
)
def test_memory_is_refused_by_name(make, variable):
    with pytest.raises(PolicyError, match=f"through {variable}.*Put the memory in the observation"):
        inspect(make())


def test_a_generator_is_not_left_seeded():
    rule = Logged(np.random.default_rng(0).random)
    draws = [inspect(rule) and rule.noise() for _ in range(2)]
    assert draws[0] != draws[1]
