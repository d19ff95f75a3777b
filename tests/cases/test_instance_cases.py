"""Envs that draw their instance when they are made. Both sides of a pair must play the same one."""

import itertools
import threading
import time
from copy import deepcopy

import gymnasium as gym
import numpy as np
import planted
import pytest
from cues import given_as
from sklearn.linear_model import Ridge

import surefoot
from surefoot import SurefootError, check, compare, evaluate, improve
from surefoot.checks import guard
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Ranking
from surefoot.simulators.gym import factory, pool
from surefoot.simulators.gym.simulator import Environment

REFUSAL = r"play differently.*draw them in reset\(\).*pass that object"


@pytest.fixture(autouse=True)
def _fixed_noise(monkeypatch):
    planted.fix_entropy(monkeypatch)
    np.random.seed(0)  # noqa: NPY002


class Site(gym.Env):
    """Each new site pays a lower rent than the last. No action changes anything, so every true gain is 0."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(2)
    days = 3

    def __init__(self):
        self.rent = next(RENTS)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return 0, {}

    def step(self, action):
        self.day += 1
        return 0, self.noise() - self.cost(), self.day == self.days, False, {}

    def noise(self):
        return self.np_random.normal(scale=0.1)

    def cost(self):
        return self.rent


class _Rents:
    sealed_for_surefoot = True  # it stands in for entropy, which no search can see

    def __init__(self):
        self.counter = itertools.count(0, -5)

    def __next__(self):
        return next(self.counter)


RENTS = _Rents()


class GlobalNoise(Site):
    def noise(self):
        return np.random.normal(scale=0.1)  # noqa: NPY002


class FreshEntropy(Site):
    def noise(self):
        return np.random.default_rng().normal(scale=0.1)


class Late(Site):
    days = 150

    def cost(self):
        return self.rent * (self.day == self.days)


class PastTheDefaultHorizon(Late):
    days = 1_200


class DrawnOnFirstUse(Late):
    def __init__(self):
        self.rent = None

    def cost(self):
        if self.day == self.days and self.rent is None:
            self.rent = next(RENTS)
        return self.rent if self.day == self.days else 0


class Shared(Site):
    def __init__(self):
        Shared.rent = next(RENTS)


class OneOfTwo(Site):
    def __init__(self):
        self.rent = np.random.randint(2)  # noqa: NPY002


class OutsidePython(Site):
    def __init__(self):
        self.handle = _Rents()
        self.handle.rent = next(RENTS)

    def cost(self):
        return self.handle.rent


class Dormant(Site):
    """The rent is due only once `awake` is set, which stands for an event too rare for any check to meet."""

    awake = False

    def cost(self):
        return self.rent * Dormant.awake


class Rebuilt(Dormant):
    """A copy draws its own rent, as with Gymnasium's EzPickle."""

    def __setstate__(self, state):
        vars(self).update(state, rent=next(RENTS))


@pytest.mark.parametrize(
    "make",
    [Site, GlobalNoise, FreshEntropy, Late, PastTheDefaultHorizon, DrawnOnFirstUse, Shared, OneOfTwo, OutsidePython],
)
def test_envs_that_differ_are_refused_with_the_remedy(make):
    with pytest.raises(SurefootError, match=REFUSAL):
        evaluate(make, episodes=2)


@pytest.mark.parametrize("form", ["id", "factory"])
def test_every_verb_refuses_and_names_the_variable(form):
    given = given_as(form, Site)
    for verb in (improve, lambda given: compare(given, [0], [1])):
        with pytest.raises(SurefootError, match=r"likely through Site.rent"):
            verb(given)
    assert check(given, max_steps=3_000)["memory"].status == "fault"


def test_a_stored_run_is_not_carried_on_in_other_instances(tmp_path):
    class Choosy(Site):
        def step(self, action):
            _, reward, *rest = super().step(action)
            return 0, reward + action, *rest

    assert improve(Choosy(), max_steps=4_000, out=tmp_path / "run").improved
    for verb in (surefoot.resume, surefoot.distill):
        with pytest.raises(SurefootError, match=REFUSAL):
            verb(tmp_path / "run", problem=Choosy, max_steps=3_000)


def test_one_env_passed_as_an_object_is_its_own_instance():
    result = improve(Site(), baseline=[0], regressor=Ridge(), max_steps=5_000)
    assert not result.improved
    assert not any("differ" in note for note in result.certificate.notes)


def gain_across_lanes(make, monkeypatch):
    """The baseline plays in one env and the candidate in many, and the rent falls due only after the checks."""
    interface = Environment(make()).interface
    candidate = Policy(interface, [Ranking.of(interface.observations, np.array([[0, 1]]))])
    lanes = Environment.lanes

    def waking(self, count):
        made = lanes(self, count)
        Dormant.awake |= count > 1
        return made

    monkeypatch.setattr(Dormant, "awake", False)
    monkeypatch.setattr(Environment, "lanes", waking)
    monkeypatch.setattr(guard.Guard, "verify", lambda self: None)  # it would notice the switch itself
    return compare(make, [0], candidate, episodes=400)


@pytest.mark.parametrize("make", [Dormant, Rebuilt])
def test_an_instance_that_no_check_meets_is_still_shared_by_both_sides(make, monkeypatch):
    certificate = gain_across_lanes(make, monkeypatch)
    assert certificate.verdict != "confirmed"
    assert abs(certificate.estimate) < 1
    assert any("rent" in note and "first env" in note for note in certificate.notes)


@pytest.mark.parametrize(("make", "module"), [(Dormant, factory), (Rebuilt, pool)])
def test_without_comparing_variables_that_gain_is_false(make, module, monkeypatch):
    monkeypatch.setattr(module, "differing", lambda first, second: [])
    assert gain_across_lanes(make, monkeypatch).verdict == "confirmed"


def test_restarts_and_workers_get_the_first_instance():
    simulator = Environment(Dormant(), Dormant)
    assert simulator.restoring.env.env.rent == simulator.env.rent
    assert {deepcopy(recipe).env.rent for recipe in simulator.recipes().objects} == {simulator.env.rent}


def test_an_instance_kept_beside_a_counter_is_shared_too():
    class Ledger(Dormant):
        def __init__(self):
            self.books = {"rent": next(RENTS), "episodes": 0}

        def reset(self, *, seed=None, options=None):
            self.books["episodes"] += 1
            return super().reset(seed=seed)

        def cost(self):
            return 0

    lanes = Environment(Ledger(), Ledger).lanes(3)
    assert [lane.books["rent"] for lane in lanes] == 3 * [lanes[0].books["rent"]]


class Locked(Dormant):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


@pytest.mark.parametrize("make", [Rebuilt, Locked])
def test_an_instance_that_cannot_be_sent_stays_in_this_process(make):
    with pytest.warns(UserWarning, match=rf"not by the workers.*{make.__name__}.rent"):
        assert compare(make, [0], [1], episodes=200, workers=2).estimate == 0


class Monitored(planted.KeepsLog):
    calls = 0

    def __init__(self):
        super().__init__()
        self.began = time.time()

    def demand(self):
        Monitored.calls += 1
        return super().demand()


class ResetsItself(planted.GlobalNoise):
    def __init__(self):
        super().__init__()
        self.reset()

    def open(self):
        self.stock = self.demand()


@pytest.mark.parametrize(
    "make", [Monitored, ResetsItself, planted.NoiseBuffer, planted.FreshEntropy, planted.CopyResets, "Taxi-v4"]
)
def test_clocks_counters_and_noise_are_not_an_instance(make):
    assert not any("differ" in note for note in evaluate(make, episodes=2).notes)
