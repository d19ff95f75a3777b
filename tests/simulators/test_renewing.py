"""An env whose native code remembers earlier episodes is made anew for each."""

import numpy as np

import surefoot
from surefoot.api.options import Settings
from surefoot.api.session import session
from surefoot.checks.guard import RENEWED, Guard
from surefoot.rollouts.budget import Budget
from surefoot.seeding import Stream


def test_a_walker_repeats_its_episodes_only_in_new_envs():
    keys = Stream(0).keys(4)
    with session("BipedalWalker-v3", Settings(horizon=100), Budget(20_000, None)) as runner:

        def repeats():
            policy = runner.simulator.default_policy()
            return np.array_equal(runner.play(policy, keys).totals, runner.play(policy, keys[::-1]).totals[::-1])

        assert not repeats()
        guard = Guard(runner)
        guard.examine_simulator()
        assert repeats()
        assert RENEWED in guard.notes


def test_native_code_that_forgets_is_left_alone():
    assert RENEWED not in surefoot.evaluate("LunarLander-v3", episodes=2, horizon=100).notes
