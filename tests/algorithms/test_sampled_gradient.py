import numpy as np

import surefoot
from surefoot.algorithms.policy_gradient import PolicyGradient, step_weights, table_gradient
from surefoot.api.options import Settings
from surefoot.api.session import session
from surefoot.policies.adapting import table_policy
from surefoot.rollouts.budget import Budget
from surefoot.seeding import Stream
from surefoot.tabular import exact
from surefoot.tabular.examples import garnet
from surefoot.tabular.policy_gradient import softmax_gradient

MDP = garnet(5, 3, 2, gamma=0.6)


def test_the_estimate_is_the_exact_gradient():
    table = np.random.default_rng(0).dirichlet(np.full(3, 3.0), size=5)
    with session(MDP, Settings(workers=1), Budget()) as runner:
        policy = table_policy(runner.simulator.interface, table)
        episodes = runner.play(policy, Stream("gradient").keys(20_000), record=True)
    weights, truth = step_weights(episodes, 0.6), softmax_gradient(MDP, table)

    def error(weights):
        return np.linalg.norm(0.4 * table_gradient(policy, episodes, weights) / 20_000 - truth) / np.linalg.norm(truth)

    assert error(weights) < 0.06
    assert error(weights / 0.6**episodes.times) > 1


def test_untested_steps_climb_and_never_pass_for_certified():
    result = surefoot.improve(MDP, chooser=PolicyGradient(), step=1.0, max_steps=500_000, workers=1)
    best, first = surefoot.solve(MDP).value, exact.performance(MDP, result.baseline)
    assert best - exact.performance(MDP, result.policy) < 0.2 * (best - first)
    assert all(step.test is None for step in result.steps)
    assert "uncertified step" in str(result)


def test_the_network_learns_where_observations_are_not_finite():
    def step(states, actions, noise):
        return states, (actions == (states[:, 0] > 0.5)).astype(float), True

    bandit = surefoot.BatchedSimulator(start=lambda noise: noise.random()[:, None], step=step, actions=2)
    chooser = PolicyGradient(steps=512, updates=20)
    result = surefoot.improve(bandit, chooser=chooser, step=1.0, horizon=1, max_steps=60_000, workers=1)
    assert result.policy.probabilities([[0.1], [0.9]]).diagonal().min() > 0.9
