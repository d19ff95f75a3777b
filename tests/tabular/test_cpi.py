import numpy as np
import pytest
from scipy.special import softmax

from surefoot import theory
from surefoot.errors import SurefootError
from surefoot.tabular import exact
from surefoot.tabular.average import average_reward
from surefoot.tabular.cpi import exact_cpi
from surefoot.tabular.examples import garnet, plateau
from surefoot.tabular.policy_gradient import exact_policy_gradient, gradient_flow, softmax_gradient
from surefoot.tabular.solve import solve


def restart_values(history):
    return np.array([iterate.restart_value for iterate in history.iterates])


@pytest.mark.parametrize("step", ["safe", "line_search", 0.5, 1.0])
def test_step_rules_climb_to_the_optimum(step):
    mdp = garnet(8, 3, 2, gamma=0.8)
    history = exact_cpi(mdp, step=step)
    assert history.stop_reason == "small_advantage"
    assert (np.diff(restart_values(history)) > 0).all()
    assert history.iterates[-1].value == pytest.approx(solve(mdp).value, abs=1e-4)


def test_the_papers_step_gains_what_it_promises_and_halts():
    mdp = garnet(5, 2, 2, gamma=0.5)
    history = exact_cpi(mdp, step="paper", epsilon=0.05)
    promised = [theory.conservative_gain(0.5 * each.advantage, exact.reward_range(mdp)) for each in history.iterates]
    assert history.stop_reason == "small_advantage"
    assert history.updates > 10
    assert (0.5 * np.diff(restart_values(history)) >= promised[:-1]).all()


def test_the_cap_is_reported_and_bad_steps_are_refused():
    history = exact_cpi(garnet(5, 2, 2), step="paper", max_updates=3)
    assert (history.updates, history.stop_reason) == (3, "max_updates")
    with pytest.raises(SurefootError, match="step must be"):
        exact_cpi(garnet(5, 2, 2), step=0)


@pytest.mark.parametrize("average", [False, True])
def test_the_gradient_matches_finite_differences(average):
    mdp = garnet(5, 3, 4)
    logits, direction = np.random.default_rng(0).normal(size=(2, 5, 3))

    def goal(shift):
        policy = softmax(logits + shift * direction, axis=1)
        return average_reward(mdp, policy) if average else exact.performance(mdp, policy, normalised=True)

    slope = (softmax_gradient(mdp, softmax(logits, axis=1), average=average) * direction).sum()
    assert slope == pytest.approx((goal(1e-5) - goal(-1e-5)) / 2e-5, rel=1e-6)


def test_small_gradient_steps_follow_the_flow():
    mdp = garnet(5, 2, 2)
    stepped = exact_policy_gradient(mdp, learning_rate=0.1, updates=100)
    assert (np.diff(restart_values(stepped)) > 0).all()
    np.testing.assert_allclose(stepped.policy, gradient_flow(mdp, times=[10]).policy, atol=1e-3)


def test_the_gradient_sits_on_the_plateau_that_cpi_crosses():
    example = plateau()
    flow = gradient_flow(example.mdp, example.policy, times=[1e3, 1e5, 1e8], average=True)
    assert restart_values(flow) == pytest.approx([1, 1, 2], abs=0.01)
    crossed = exact_cpi(example.mdp, example.policy, example.restarts, max_updates=5)
    assert average_reward(example.mdp, crossed.policy) == pytest.approx(2)
