"""Environments and baselines with planted faults, and sound look-alikes that must not be mistaken for them."""

import itertools
import random

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle

from surefoot.simulators.gym.replay import RandomAgent


def pick(env, info, rng):
    """A random legal action."""
    mask = info.get("action_mask", np.ones(env.action_space.n))
    return int(rng.choice(np.flatnonzero(mask)))


def agent(count_steps=None, seed=0):
    return RandomAgent(pick, count_steps or Meter(), np.random.default_rng(seed))


def fix_entropy(monkeypatch):
    """Make unseeded generators the same in every test run, by a route that the checks cannot reach."""
    monkeypatch.setattr(np.random.bit_generator, "randbits", random.Random(0).getrandbits)


class Meter:
    """A `StepCounter` with no budget."""

    def __init__(self):
        self.steps = 0

    def __call__(self, steps):
        self.steps += steps


class Shop(gym.Env):
    """A sound env: order 0 to 2 units a day, for `days` days. Each subclass changes one thing."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    days = 30

    def __init__(self):
        self.action_space = gym.spaces.Discrete(3)
        self.stock = 0.0

    def reset(self, *, seed=None, options=None):
        self.seed_noise(seed)
        self.day = 0
        self.open()
        return self.observe(), {}

    def step(self, action):
        self.day += 1
        sold = min(self.stock + action, self.demand())
        self.stock += action - sold
        return self.observe(), sold - 0.1 * self.stock + self.bonus(action), self.day >= self.days, False, {}

    def seed_noise(self, seed):
        super().reset(seed=seed)

    def open(self):
        self.stock = 0.0

    def demand(self):
        return self.np_random.uniform(0, 1.5)

    def bonus(self, action):
        return 0.0

    def observe(self):
        return np.array([self.stock])


# Sound, though they may not look it.


class Deterministic(Shop):
    def demand(self):
        return 0.75


class ReusedArray(Shop):
    def __init__(self):
        super().__init__()
        self.shown = np.zeros(1)

    def observe(self):
        self.shown[0] = self.stock
        return self.shown


class KeepsLog(Shop):
    def __init__(self):
        super().__init__()
        self.episodes, self.steps, self.log = 0, 0, []

    def open(self):
        super().open()
        self.episodes += 1

    def bonus(self, action):
        self.steps += 1
        self.log.append(action)
        return 0.0


class ManyGenerators(Shop):
    def seed_noise(self, seed):
        super().seed_noise(seed)
        self.sources = {"alias": self.np_random, "python": random.Random(seed), "old": np.random.RandomState(seed)}

    def demand(self):
        return (self.sources["alias"].random() + self.sources["python"].random() + self.sources["old"].rand()) / 2


class LateChange(Shop):
    """On day 150, later than any self-check looks, it changes a small array and a large table in place."""

    days = 200

    def __init__(self):
        super().__init__()
        self.small, self.large = np.zeros(3), [[0.0] for _ in range(100)]

    def open(self):
        super().open()
        self.small[0] = self.large[70][0] = 0.0

    def bonus(self, action):
        if self.day == 150:
            self.small[0], self.large[70][0] = 1.0, 10.0
        return self.small[0] + self.large[70][0]


class HoldsIterator(Shop):
    def open(self):
        super().open()
        self.prices = iter(list(range(1000)))

    def bonus(self, action):
        return next(self.prices)


# Seeding.


class IgnoresSeed(Shop):
    def seed_noise(self, seed):
        if self._np_random is None:
            self.np_random = np.random.default_rng(0)


class FreshEntropy(Shop):
    def seed_noise(self, seed):
        self.np_random = np.random.default_rng()


class SameNoise(Shop):
    def seed_noise(self, seed):
        super().seed_noise(0)


class GlobalNoise(Shop):
    def demand(self):
        return np.random.uniform(0, 1.5)  # noqa: NPY002


class SeedsGlobal(Shop):
    def seed_noise(self, seed):
        random.seed(seed)

    def demand(self):
        return random.uniform(0, 1.5)


class NoiseBuffer(IgnoresSeed):
    """Draws its noise in blocks that outlast an episode. The episodes are independent all the same."""

    def __init__(self):
        super().__init__()
        self.block, self.cursor = np.zeros(500), 500

    def demand(self):
        if self.cursor == len(self.block):
            self.block, self.cursor = self.np_random.uniform(0, 1.5, 500), 0
        self.cursor += 1
        return self.block[self.cursor - 1]


# State that attributes and copies miss.


class StateInClosure(Shop):
    def __init__(self):
        super().__init__()
        ordered = [0]

        def tally(amount):
            ordered[0] += amount
            return ordered[0]

        self.tally = tally

    def open(self):
        super().open()
        self.tally(-self.tally(0))

    def bonus(self, action):
        return self.tally(action)


class ShowsLater(StateInClosure):
    days = 90

    def bonus(self, action):
        return self.tally(action) * (self.day == self.days)


class StateInClass(Shop):
    ordered = 0

    def open(self):
        super().open()
        StateInClass.ordered = 0

    def bonus(self, action):
        StateInClass.ordered += action
        return StateInClass.ordered


_LEDGER = {}


class StateInGlobal(Shop):
    def open(self):
        super().open()
        _LEDGER["ordered"] = 0

    def bonus(self, action):
        _LEDGER["ordered"] += action
        return _LEDGER["ordered"]


class StateBehindHandle(Shop):
    """Holds only a number for its state, which it frees at the next reset, as with a C library."""

    handle = None

    def open(self):
        super().open()
        if self.handle is not None:
            del _LEDGER[self.handle]
        self.handle = _LEDGER["last"] = _LEDGER.get("last", 0) + 1
        _LEDGER[self.handle] = 0

    def bonus(self, action):
        _LEDGER[self.handle] += action
        return _LEDGER[self.handle]


class CopyResets(HoldsIterator, EzPickle):
    def __init__(self):
        HoldsIterator.__init__(self)
        EzPickle.__init__(self)
        self.reset(seed=0)


class CopyShares(HoldsIterator):
    def __deepcopy__(self, memo):
        twin = type(self)()
        vars(twin).update(vars(self))
        return twin


# Memory from one episode to the next.


class KeepsStock(Shop):
    def open(self):
        pass


class Curriculum(KeepsLog):
    after = 500

    def demand(self):
        return super().demand() * (2 if self.episodes > self.after else 1)


class DriftingDemand(Shop):
    def __init__(self):
        super().__init__()
        self.level = 0.0

    def demand(self):
        self.level += 1e-4
        return super().demand() + self.level


class DriftsAndIgnoresSeed(DriftingDemand, IgnoresSeed):
    pass


class DriftsWithFreshEntropy(DriftingDemand, FreshEntropy):
    pass


class KeepsStockWithFreshEntropy(KeepsStock, FreshEntropy):
    pass


class LoopsOverHistory(Shop):
    def __init__(self):
        super().__init__()
        self.history, self.cursor = np.random.default_rng(0).uniform(0, 1.5, 499), 0

    def demand(self):
        self.cursor = (self.cursor + 1) % len(self.history)
        return self.history[self.cursor]


class SeasonIterator(Shop):
    def __init__(self):
        super().__init__()
        self.seasons = itertools.count()

    def open(self):
        self.stock = float(next(self.seasons))


# Baselines with memory. Each maker gives a new rule over a one-number observation, with actions 0 and 1.


def counting_rule():
    calls = 0

    def rule(observation):
        nonlocal calls
        calls += 1
        return int(calls % 7 == 0)

    return rule


def rising_rule():
    def rule(observation, previous=[0.0]):  # noqa: B006
        rose, previous[0] = observation[0] > previous[0], observation[0]
        return int(rose)

    return rule


def cycling_rule():
    turns = itertools.cycle([0, 0, 1])
    return lambda observation: next(turns)


def generator_rule():
    def plan():
        while True:
            yield from (0, 1, 1)

    schedule = plan()
    return lambda observation: next(schedule)


_integral = 0.0


def integral_rule():
    def rule(observation):
        global _integral
        _integral = 0.9 * _integral + observation[0]
        return int(_integral > 0)

    return rule


class Thermostat:
    """Hysteresis; with `noise`, a function that gives a uniform number, it also acts at random now and then."""

    def __init__(self, noise=None):
        self.heating, self.noise = False, noise

    def __call__(self, observation):
        if abs(observation[0]) > 0.7:
            self.heating = bool(observation[0] < 0)
        return int(self.heating != (self.noise is not None and self.noise() < 0.1))


class Latch:
    def __init__(self):
        self.tripped = False

    def __call__(self, observation):
        self.tripped = self.tripped or bool(observation[0] > 0.9)
        return int(self.tripped)
