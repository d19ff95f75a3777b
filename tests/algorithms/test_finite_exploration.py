import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import surefoot
from surefoot.problems import Chain
from surefoot.problems.chain import RIGHT
from surefoot.simulators.gym.simulator import Environment


def run_chain(size, chooser, max_steps=400_000):
    return surefoot.improve(Chain(size), chooser=chooser, restarts="start", target=0.9, max_steps=max_steps, workers=1)


@pytest.mark.parametrize(("chooser", "size"), [("e3", 50), ("counters", 50), ("auto", 25)])
def test_the_chain_is_solved_without_restoring(chooser, size, monkeypatch):
    for name in ("can_restore", "restoring"):
        monkeypatch.setattr(Environment, name, property(lambda self: pytest.fail("asked about restoring")))
    result = run_chain(size, chooser)
    assert result.certificate.verdict == "confirmed"
    assert result.policy.probabilities(range(size - 1))[:, RIGHT].min() > 0.99


def test_undirected_search_does_not_solve_it():
    assert not run_chain(25, "scout", 20_000).improved


@pytest.mark.parametrize("chooser", ["e3", "counters", "counts"])
def test_continuous_observations_are_refused(chooser):
    with pytest.raises(surefoot.SurefootError, match="needs finite observations"):
        surefoot.improve("CartPole-v1", chooser=chooser)


class Doors(gym.Env):
    """Three doors pay 0, 1 and 2. The best is locked half of the time, which only a mask shows."""

    action_space = spaces.Discrete(3)

    def __init__(self, observations=1):
        self.observation_space = spaces.Discrete(observations)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {"action_mask": np.array([1, 1, self.np_random.integers(2)], np.int8)}

    def step(self, action):
        return 0, float(action), True, False, {"action_mask": np.ones(3, np.int8)}


@pytest.mark.parametrize("chooser", ["auto", "e3", "counters", "model"])
def test_masks_may_vary_for_one_observation(chooser):
    result = surefoot.improve(Doors, chooser=chooser, horizon=1, target=1.3, max_steps=8_000, workers=1)
    chances = result.policy.probabilities([0, 0], [[1, 1, 1], [1, 1, 0]])
    assert chances == pytest.approx(np.array([[0, 0, 1], [0, 1, 0]]), abs=1e-4)


@pytest.mark.parametrize(("observations", "method"), [(10, "counts"), (10**9, "replay")])
def test_the_default_counts_only_where_that_can_help(observations, method):
    records = []
    surefoot.improve(Doors(observations), horizon=1, target=1.3, max_steps=6_000, workers=1, callback=records.append)
    assert next(record.method for record in records if record.kind == "proposed") == method
