import gymnasium as gym
import numpy as np
import pytest

import surefoot
from surefoot import Choices, SurefootError


class Pricing(gym.Env):
    """The best price is 499 when demand is low, and 9999 when it is high."""

    observation_space = Choices(["low", "high"])
    action_space = Choices([499, 999, 9999])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.demand = self.np_random.choice(["low", "high"])
        return self.demand, {}

    def step(self, price):
        assert price in self.action_space
        return self.demand, float(price == {"low": 499, "high": 9999}[self.demand]), True, False, {}


def test_a_policy_takes_and_gives_the_values_and_a_stored_run_keeps_them(tmp_path):
    surefoot.improve(Pricing, baseline=[999, 9999], max_steps=20_000, out=tmp_path / "run")
    policy = surefoot.load(tmp_path / "run").policy
    assert [policy("low"), policy("high")] == [499, 9999]
    assert policy.predict(np.array(["high", "low"]))[0].tolist() == [9999, 499]
    with pytest.raises(SurefootError, match="not in the policy's space"):
        policy(0)

    class Reordered(Pricing):
        action_space = Choices([9999, 999, 499])

    with pytest.raises(SurefootError, match="made for other actions"):
        surefoot.evaluate(Reordered, policy)


def test_a_position_is_not_taken_for_a_value():
    with pytest.raises(SurefootError, match=r"returned 1, which is not one of the actions \[499, 999, 9999\]"):
        surefoot.evaluate(Pricing, lambda demand: 1)


@pytest.mark.parametrize("values", [[], [1, 1.0], "abc", [None], [float("nan")]])
def test_values_that_cannot_be_told_apart_or_stored_are_refused(values):
    with pytest.raises(SurefootError, match="Choices"):
        Choices(values)
