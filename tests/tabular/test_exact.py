import numpy as np
import pytest

from surefoot.errors import PolicyError, SurefootError
from surefoot.tabular import exact
from surefoot.tabular.average import average_reward
from surefoot.tabular.examples import garnet, plateau, restart_counterexample, thrun_chain
from surefoot.tabular.finite_horizon import finite_horizon_optimum, finite_horizon_value
from surefoot.tabular.mdp import MDP
from surefoot.tabular.optimality import mismatch_coefficient, optimality_gap
from surefoot.tabular.return_bounds import return_bounds
from surefoot.tabular.solve import solve


@pytest.mark.parametrize("states", [5, 200, 600])
def test_quantities_match_dense_algebra(states):
    mdp = garnet(states, 2, 4, gamma=0.95)
    policy = np.random.default_rng(1).dirichlet([1, 1], size=states)
    moves = mdp.transitions.toarray().reshape(states, 2, states)
    inverse = np.linalg.inv(np.eye(states) - 0.95 * np.einsum("sa,sat->st", policy, moves))
    values, visits = inverse @ (policy * mdp.rewards).sum(axis=1), 0.05 * inverse[0]
    gains = mdp.rewards + 0.95 * moves @ values - values[:, None]
    np.testing.assert_allclose(exact.state_values(mdp, policy, normalised=True), 0.05 * values, rtol=1e-11)
    np.testing.assert_allclose(exact.action_values(mdp, policy), gains + values[:, None], rtol=1e-11)
    np.testing.assert_allclose(exact.visitation(mdp, policy, 0), visits, atol=1e-13)
    assert exact.policy_advantage(mdp, policy, np.ones(states), 0) == pytest.approx(visits @ gains[:, 1])
    assert exact.best_policy_advantage(mdp, policy, 0) == pytest.approx(visits @ gains.max(axis=1))


def test_three_forms_of_policy_agree():
    class Parity:
        def probabilities(self, observations, masks):
            return np.eye(2)[observations % 2] * masks

    mdp = garnet(3, 2, 2)
    assert len({exact.performance(mdp, form) for form in (Parity(), [0, 1, 0], np.eye(2)[[0, 1, 0]])}) == 1


@pytest.mark.parametrize(
    ("policy", "message"),
    [([0, 2], "action 2 in state 1"), ([0, 0], "state 1, action 0"), ([[1, 1], [0, 1]], "state 0"), ([0], "shape")],
)
def test_bad_policies_are_named(policy, message):
    with pytest.raises(PolicyError, match=message):
        exact.state_values(MDP.from_transitions([0, 1], [0, 1], [1, 0], [1, 1], [1, 1], gamma=0.5), policy)


def steps_to_cross(states):
    chain = thrun_chain(states)
    clock = MDP(chain.transitions, ~chain.ending, gamma=1, start=0)
    return exact.performance(clock, exact.uniform_policy(clock))


def test_thruns_chain_takes_exponentially_long():
    assert [steps_to_cross(n) for n in (2, 5, 20)] == pytest.approx([3 * (2**n - n - 1) for n in (2, 5, 20)])
    with pytest.raises(SurefootError, match="too long"):
        steps_to_cross(70)


def test_mismatch_is_infinite_where_restarts_never_lead():
    mdp = restart_counterexample().mdp
    assert mismatch_coefficient(mdp, [0.1, 0.9]) == pytest.approx(10)
    unseen = optimality_gap(mdp, [1, 1], restarts=1)
    assert (unseen.gap, unseen.best_advantage, unseen.bound) == pytest.approx((10, 0, np.inf))


def test_finite_horizons():
    chain = thrun_chain(4)
    assert [finite_horizon_optimum(chain, horizon) for horizon in (0, 2, 3)] == [0, 0, 1]
    assert finite_horizon_value(chain, exact.uniform_policy(chain), 3) == pytest.approx(1 / 27)
    mdp = garnet(6, 2, 3)
    assert finite_horizon_optimum(mdp, 400, gamma=0.9) == pytest.approx(solve(mdp).value)


def test_average_reward_with_a_cycle_and_two_closed_classes():
    moves = [[0, 0.25, 0, 0.75], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
    mdp = MDP(moves, [100, 1, 3, -4], gamma=0.5)
    assert [average_reward(mdp, [0] * 4, start) for start in range(4)] == pytest.approx([-2.5, 2, 2, -4])
    assert average_reward(plateau().mdp, plateau().policy) == pytest.approx((0.9 * 0.8 + 0.2 * 0.2) / 1.1)


def test_return_bounds_are_the_best_and_worst_paths():
    cliff = MDP.from_gymnasium("CliffWalking-v1", gamma=1)
    assert return_bounds(cliff, 1.0, 200) == pytest.approx((-20_000, -13))
    assert return_bounds(MDP.from_gymnasium("FrozenLake-v1", gamma=1), 0.9, 10**6) == pytest.approx((0, 0.9**5))


@pytest.mark.parametrize("budget", [0, 10_000])
def test_return_bounds_stay_sure_when_cut_short(monkeypatch, budget):
    mdp = garnet(30, 2, 2)
    low, high = return_bounds(mdp, 0.95, 50)
    monkeypatch.setattr("surefoot.tabular.return_bounds._WORK_BUDGET", budget)
    loose_low, loose_high = return_bounds(mdp, 0.95, 50)
    assert loose_low < low < high < loose_high
