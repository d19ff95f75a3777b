"""The parts of the action space that learners rely on."""

import gymnasium as gym
import numpy as np
import pytest

from surefoot.spaces.interface import Interface

SPACE = Interface.of(gym.spaces.Discrete(1), gym.spaces.Discrete(5)).action_space


def test_samples_follow_their_probabilities():
    distribution = np.tile([0, 0.1, 0, 0.6, 0.3], (1_000, 1))
    actions = SPACE.sample(distribution, (np.arange(1_000) + 0.5) / 1_000)
    shares = np.bincount(actions, minlength=5) / 1_000
    assert shares.tolist() == distribution[0].tolist()


def test_contenders_are_the_legal_favourites_and_sometimes_one_other():
    legal = SPACE.all_legal(2_000)
    legal[:, 4] = False
    tried = SPACE.contenders(np.tile(np.arange(5.0), (2_000, 1)), legal, 2, 0.25, np.random.default_rng(0))
    assert tried.mean(axis=0) == pytest.approx([0.125, 0.125, 1, 1, 0], abs=0.03)
    assert not (tried[:, 0] & tried[:, 1]).any()
