import gymnasium as gym
import numpy as np
import pytest
from rounds import a_round

from surefoot.algorithms import learning
from surefoot.algorithms.labels import Labelling
from surefoot.algorithms.trials import branched_advantage
from surefoot.algorithms.visits import visit
from surefoot.estimation.advantages import lambda_returns
from surefoot.estimation.shared_luck import without_shared_luck
from surefoot.policies.adapting import as_policy
from surefoot.simulators.episodes import Episodes, Trace
from surefoot.tabular import exact
from surefoot.tabular.examples import garnet

MDP = garnet(6, 3, 2, gamma=0.7, seed=3)
POLICY = exact.uniform_policy(MDP)


def two_episodes():
    """Rewards 1, 2 and an ending; then 4 and a cut-off."""
    trace = Trace(np.zeros((3, 1)), np.ones((3, 1), bool), np.zeros(3, int), np.array([1.0, 2, 4]), np.zeros((2, 1)))
    return Episodes(np.zeros(2), np.array([2, 1]), np.array([True, False]), np.zeros((1, 2)), trace)


@pytest.mark.parametrize(("decay", "expected"), [(1, [2, 2, 54]), (0, [11, 2, 54]), (0.5, [6.5, 2, 54])])
def test_lambda_returns_collapse_to_plain_returns_and_to_one_step_targets(decay, expected):
    found = lambda_returns(two_episodes(), np.array([10.0, 20, 30]), np.array([100.0, 100]), 0.5, decay)
    np.testing.assert_allclose(found, expected)


def test_visits_follow_the_discounted_distribution():
    with a_round(MDP, POLICY) as round:
        visits = visit(round, 40_000)
    shares = np.bincount(visits.codes[:, 0].astype(int), minlength=MDP.states) / len(visits)
    # About 3,000 independent episodes stand behind the visits.
    np.testing.assert_allclose(shares, exact.visitation(MDP, POLICY), atol=4 * 0.5 / 3_000**0.5)
    assert np.abs(shares - MDP.start).max() > 0.05


def test_the_policy_advantage_is_estimated_without_bias():
    candidate = exact.greedy_policy(MDP, POLICY)
    with a_round(MDP, POLICY) as round:
        offered = as_policy(candidate, round.runner.simulator)
        estimates = [branched_advantage(round, offered, Labelling(40), 100_000) for _ in range(12)]
    means = [estimate.mean for estimate in estimates]
    error = np.std(means, ddof=1) / 12**0.5
    assert 0.4 < estimates[0].error / np.std(means, ddof=1) < 2.5
    truth = exact.policy_advantage(MDP, POLICY, candidate)
    assert abs(np.mean(means) - truth) < 4 * error < truth / 4


class Luck(gym.Env):
    """The action pays 1, and luck pays ten times as much."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, action + 10 * self.np_random.normal(), False, False, {}


@pytest.mark.parametrize(("seed_group", "least", "most"), [(4, 0.4, 0.7), (1, 9, 11)])
def test_a_seed_group_removes_shared_luck_and_keeps_the_effect_of_the_action(seed_group, least, most):
    with a_round(Luck, horizon=10) as round:
        episodes = learning.collect(round, round.policy, 4_000, length=10, seed_group=seed_group)
    left = without_shared_luck(episodes.recorded.rewards, episodes, np.arange(len(episodes)) // seed_group)
    actions = episodes.recorded.actions
    assert least < left.std() < most
    assert abs(left[actions == 1].mean() - left[actions == 0].mean() - 1) < 4 * 2 * left.std() / len(left) ** 0.5
