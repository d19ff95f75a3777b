"""A large constant in every reward, or in an observation, changes neither the best policy nor its gain."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sklearn.tree import DecisionTreeRegressor

import surefoot
from surefoot.networks.network import Network


class Shop(gym.Env):
    """Ten days of ordering 0 to 5 units. The best policy gains about 11 over `restock`."""

    action_space = spaces.Discrete(6)

    def __init__(self, bonus=0.0, origin=0.0, finite=False, ends=False):
        self.bonus = bonus
        self.origin = origin
        self.finite = finite
        self.ends = ends
        self.observation_space = spaces.Discrete(21) if finite else spaces.Box(origin, origin + 20, (1,), np.float64)

    def observe(self):
        return self.stock if self.finite else np.array([self.origin + self.stock])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = self.day = 0
        return self.observe(), {}

    def step(self, order):
        stock = min(self.stock + int(order), 20)
        sold = min(stock, self.np_random.poisson(3))
        self.stock = stock - sold
        self.day += 1
        over = self.day == 10
        return self.observe(), self.bonus + 3.0 * sold - self.stock, over and self.ends, over and not self.ends, {}


def gain(settings, **traits):
    def restock(observation):
        return 5 * int(np.ravel(observation)[0] - traits.get("origin", 0) < 4)

    run = surefoot.improve(lambda: Shop(**traits), baseline=restock, max_steps=60_000, seed=1, workers=1, **settings)
    return run.certificate.estimate


@pytest.mark.parametrize(
    ("settings", "traits"),
    [
        ({"chooser": "scout", "restarts": "start"}, {"bonus": 1e6, "origin": 1e12 + 7}),
        ({"chooser": "counts"}, {"bonus": -1e9, "finite": True, "ends": True}),
        ({"regressor": DecisionTreeRegressor(min_samples_leaf=30)}, {"bonus": -1e6, "origin": 1e12 + 7}),
    ],
)
def test_the_gain_is_found_whatever_the_constant(settings, traits):
    assert gain(settings, **traits) > 6


class Ledge(gym.Env):
    """Every step pays 1, and stepping off ends the episode: here the constant is all that there is to gain."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        fell = bool(action == 1 and self.np_random.random() < 0.2)
        return self.np_random.random(1, np.float32), 1.0, fell, self.steps == 20, {}


@pytest.mark.parametrize("chooser", ["scout", "regression"])
def test_a_reward_for_lasting_is_kept(chooser):
    run = surefoot.improve(Ledge, chooser=chooser, max_steps=30_000, seed=1, workers=1)
    assert run.certificate.estimate > 9  # from 8.8 steps at random, to 20


class Corridor(gym.Env):
    """Forty steps, of which only those at the far end earn more than `bonus`. A random walk seldom gets there."""

    observation_space = spaces.Box(0, 30, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, bonus):
        self.bonus = bonus

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return np.float32([0]), {}

    def step(self, action):
        self.place = min(max(self.place + 2 * int(action) - 1, 0), 30)
        return np.float32([self.place]), self.bonus + (self.place == 30), False, False, {}


@pytest.mark.parametrize("bonus", [1e6, -1e6])
def test_a_far_prize_is_found_whatever_the_constant(bonus):
    run = surefoot.improve(lambda: Corridor(bonus), horizon=40, max_steps=80_000, seed=1, workers=1)
    assert run.certificate.estimate == pytest.approx(11, abs=0.1)


@pytest.mark.parametrize("origin", [1.6e7, -1e12 - 7])
def test_a_network_sees_a_small_spread_around_a_large_number(origin):
    def outputs(origin):
        generator = np.random.default_rng(0)
        codes = origin + np.arange(4.0)[:, None]
        network = Network.new(np.zeros(1, int), np.zeros(1, int), (8, 2), generator)
        network.standardise(codes)
        network.weights[:] = generator.normal(size=len(network.weights))
        return network.outputs(codes)

    assert outputs(origin) == pytest.approx(outputs(0.0), abs=1e-4)
