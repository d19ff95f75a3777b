"""A horizon that nobody gave is fitted to the episodes, and closed only by the env's own time limit."""

import gymnasium as gym
import pytest

from surefoot.api.options import Settings
from surefoot.api.session import session
from surefoot.checks.horizon import fit_horizon
from surefoot.rollouts.budget import Budget


class Timer(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, length, truncates):
        self.length, self.truncates = length, truncates

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        over = self.steps >= self.length
        return 0, 1.0, over and not self.truncates, over and self.truncates, {}


@pytest.mark.parametrize(
    ("length", "truncates", "horizon", "open_ended"),
    [
        (1_200, True, 1_200, False),
        (1_000, True, 1_000, False),
        (1_200, False, 3_000, True),
        (1_000, False, 1_000, True),
        (200, True, 1_000, True),
    ],
)
def test_only_truncation_at_one_length_is_a_time_limit(length, truncates, horizon, open_ended):
    with session(Timer(length, truncates), Settings(), Budget(10**6)) as runner:
        fit_horizon(runner, [runner.simulator.default_policy()])
        assert (runner.objective.steps, runner.objective.open_ended) == (horizon, open_ended)
