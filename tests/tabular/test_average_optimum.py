from itertools import product

import numpy as np
import pytest

from surefoot.errors import SurefootError
from surefoot.tabular.mdp import MDP
from surefoot.tabular.solve import solve


def gains(transitions, rewards, policy):
    """By brute force: a high power of the lazy chain, which has the same long run and no period."""
    states = np.arange(len(policy))
    lazy = (np.eye(len(policy)) + transitions[states, policy]) / 2
    return np.linalg.matrix_power(lazy, 2**16) @ rewards[states, policy]


@pytest.mark.parametrize("seed", range(25))
def test_no_policy_has_a_better_average_from_any_state(seed):
    """Tables this sparse have cycles, transient states and several closed classes."""
    generator = np.random.default_rng(seed)
    successors = generator.integers(5, size=(1 + seed % 2, 5, 2))
    transitions = np.eye(5)[successors].mean(axis=0)
    transitions[: seed % 3] = np.eye(5)[: seed % 3, None]
    rewards = generator.integers(-3, 4, (5, 2)).astype(float)
    best = np.max([gains(transitions, rewards, list(policy)) for policy in product(range(2), repeat=5)], axis=0)
    solution = solve(MDP(transitions, rewards, gamma=1), objective="average")
    np.testing.assert_allclose(solution.values, best, atol=1e-8)
    np.testing.assert_allclose(gains(transitions, rewards, solution.policy), best, atol=1e-8)


def test_a_sum_that_diverges_offers_the_average():
    endless = MDP([[[1]]], [2], gamma=1)
    with pytest.raises(SurefootError, match="objective='average'"):
        solve(endless)
    with pytest.raises(SurefootError, match="objective must be"):
        solve(endless, objective="mean")
    assert solve(endless, objective="average").value == 2
