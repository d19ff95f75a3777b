"""Which episodes a verdict rests on: fresh ones for each policy, and few where there is no noise."""

import os
import random
import time

import gymnasium as gym
import numba
import numpy as np
import pytest
from hostile import Gamble
from hostile_operations import Upkeep
from offers import AlwaysTest, Offer, improve_on, ladder

import surefoot
from surefoot.certify.evidence import FreshKeys


class Coins(gym.Env):
    """Guess a hidden coin. The observation is noise, so no policy is better than another."""

    observation_space, action_space = gym.spaces.Discrete(200), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen, self.coin = self.np_random.integers([200, 2])
        return self.seen, {}

    def step(self, action):
        self.note(self.seen, self.coin)
        return self.seen, float(action == self.coin), True, False, {}

    def note(self, seen, coin):
        pass


def tuned_verdicts():
    """Of a table and of a function that were fitted to the episodes of an earlier comparison."""
    votes = np.zeros((200, 2))

    class Spied(Coins):
        note = staticmethod(lambda seen, coin: np.add.at(votes, (seen, coin), 1))

    zeros, settings = np.zeros(200, int), {"episodes": 400, "return_range": (0, 1)}
    surefoot.compare(Spied, zeros, lambda seen: 1, **settings)
    table = votes.argmax(axis=1)
    return [surefoot.compare(Coins, zeros, tuned, **settings).verdict for tuned in (table, lambda seen: table[seen])]


def test_a_policy_tuned_against_one_comparison_meets_other_episodes(monkeypatch):
    assert tuned_verdicts() == ["inconclusive", "inconclusive"]
    monkeypatch.setattr(FreshKeys, "note", lambda self, returns: None)
    monkeypatch.setattr("surefoot.certify.evidence.lineage", lambda policy: ())
    assert tuned_verdicts() == ["confirmed", "confirmed"]


def test_the_same_call_repeats_and_a_run_with_another_candidate_has_another_audit():
    first, again, other = (improve_on(ladder(), offer, step=AlwaysTest()) for offer in ([1, 1], [1, 1], [2, 2]))
    assert first.certificate == again.certificate
    assert first.certificate.baseline_mean != other.certificate.baseline_mean


@pytest.mark.parametrize("form", ["gymnasium", "batched"])
def test_with_no_noise_a_few_pairs_give_the_exact_gain(form):
    truth = Upkeep(form, noise=0)
    result = surefoot.improve(truth.problem, baseline=[0], chooser=Offer([1]), step=AlwaysTest(), restarts="start")
    certificate = result.certificate
    assert (certificate.verdict, certificate.exact) == ("confirmed", True)
    assert certificate.episodes <= 8
    assert certificate.lower == certificate.upper == pytest.approx(36.5)
    assert "No random number is drawn" in str(certificate)
    assert surefoot.evaluate(truth.problem, truth.baseline).episodes <= 8


def test_with_no_noise_a_gain_that_is_tiny_beside_the_cap_is_proved_too():
    class Crumbs(Upkeep):
        actions, horizon = 3, 1

        def move(self, state, action, draw):
            return (0,), [0, 1e-6, -1][action], False

    class Rash(Offer):
        def propose(self, round):
            return surefoot.Proposal([1 if round.stalls else 2])

    result = surefoot.improve(Crumbs("gymnasium").problem, baseline=[0], chooser=Rash(), epsilon=0, max_steps=20_000)
    assert (result.certificate.verdict, result.certificate.lower) == ("confirmed", 1e-6)


def test_a_compiled_simulator_with_no_noise():
    def step(state, action, noise):
        return 0.1 * action, False

    def risky_step(state, action, noise):
        return action * (0.1 if noise.random() > 1e-9 else -1e9), False

    def compared(step):
        objective = surefoot.Objective.total(3)
        parts = {"step": step, "start": lambda state, noise: None, "state_size": 1, "actions": 2}
        return surefoot.compare(surefoot.CompiledSimulator(**parts, objective=objective), np.zeros_like, np.ones_like)

    assert compared(step).exact
    assert compared(risky_step).episodes == 3_000


@numba.njit
def jitted_draw():
    return np.random.random()  # noqa: NPY002


RARE_DRAWS = {
    "its own generator": lambda env: env.np_random.random(),
    "NumPy's global one": lambda env: np.random.random(),  # noqa: NPY002
    "Python's global one": lambda env: random.random(),
    "one made from the seed": lambda env: np.random.default_rng(env.given).random(),
    "the system": lambda env: int.from_bytes(os.urandom(8)) / 2**64,
    "the clock": lambda env: 0.5 + time.time() % 0.1,
    "Numba's": lambda env: jitted_draw(),
}


@pytest.mark.parametrize("source", RARE_DRAWS)
def test_identical_episodes_are_not_taken_for_no_noise(source):
    class Calm(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.given = seed
            return 0, {}

        def step(self, action):
            return 0, float(action) if not action or RARE_DRAWS[source](self) > 1e-9 else -1e12, True, False, {}

    certificate = surefoot.compare(Calm, [0], [1], episodes=100)
    assert (certificate.exact, certificate.episodes) == (False, 100)


def test_a_batched_simulator_that_draws_and_a_rule_that_draws_are_not_exact():
    steady = Gamble(np.array([[[0.0], [1.0]]]), np.ones(1), np.zeros(1, int))
    assert not surefoot.compare(steady.problem, [0], [1], episodes=100).exact

    class Day(Upkeep):
        horizon = 1

    def slips(seen):
        return int(random.random() > 1e-9)

    assert surefoot.compare(Day("gymnasium", noise=0).problem, [0], [1]).exact
    assert not surefoot.compare(Day("gymnasium", noise=0).problem, [0], slips, episodes=100).exact
