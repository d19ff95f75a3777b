"""The default ε."""

import pytest

from surefoot.cpi.schedule import Schedule
from surefoot.rollouts.runner import Seen


def epsilon(least, greatest, improved_return):
    return Schedule(epsilon_share=1).default_epsilon(Seen(least, greatest), improved_return)


@pytest.mark.parametrize("improved_return", [None, -14])
def test_epsilon_follows_the_span_near_a_good_rule(improved_return):
    assert epsilon(-17, -12, improved_return) == 5


def test_epsilon_leaves_a_poor_start_behind():
    assert epsilon(-140, -12, None) == 128
    assert epsilon(-140, -12, -14) == epsilon(-200, -12, -14) < 128 / 4


def test_epsilon_stays_above_zero_at_a_perfect_return_of_zero():
    assert 0 < epsilon(-100, 0, 0) < 100
