import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot.errors import SurefootError
from surefoot.tabular import sweeps
from surefoot.tabular.exact import advantages, state_values
from surefoot.tabular.examples import garnet, thrun_chain
from surefoot.tabular.mdp import MDP
from surefoot.tabular.policy_iteration import look_ahead
from surefoot.tabular.solve import solve


def certain(moves, gamma=1.0):
    """An MDP from (state, action, next state, reward) tuples."""
    state, action, next_state, reward = zip(*moves, strict=True)
    return MDP.from_transitions(state, action, next_state, np.ones(len(moves)), reward, gamma=gamma)


def torus(side, gamma):
    """Mixes slowly: two actions, each a random walk on a grid that wraps round."""
    generator = np.random.default_rng(0)
    x, y, action, way = np.indices((side, side, 2, 4)).reshape(4, -1)
    target = (x + np.array([1, -1, 0, 0])[way]) % side * side + (y + np.array([0, 0, 1, -1])[way]) % side
    chances = generator.dirichlet(np.full(4, 20), size=2 * side**2).ravel()
    return MDP.from_transitions(x * side + y, action, target, chances, generator.normal(size=x.size), gamma=gamma)


# Computed with QuantEcon's DiscreteDP on Gymnasium 1.4, at γ = .99 and without time limits.
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FrozenLake-v1", 0.5420259320),
        ("FrozenLake8x8-v1", 0.4146403618),
        ("Taxi-v4", 6.3274643149),
        ("CliffWalking-v1", -12.2478977001),
    ],
)
def test_reference_values(name, value):
    assert solve(MDP.from_gymnasium(name, gamma=0.99)).value == pytest.approx(value, abs=1e-9)


def test_two_states_by_action():
    mdp = MDP.from_action_matrices([[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]], [[5, 10], [-1, 2]], gamma=0.99)
    np.testing.assert_allclose(solve(mdp).values, [392.2991, 386.1607], atol=5e-5)


@pytest.mark.parametrize("seed", range(5))
def test_no_deterministic_policy_is_better(seed):
    mdp = garnet(4, 3, 2, seed=seed)
    best = np.max([state_values(mdp, policy) for policy in itertools.product(range(3), repeat=4)], axis=0)
    np.testing.assert_allclose(solve(mdp).values, best, rtol=1e-12)


@pytest.mark.parametrize("gamma", [0, 0.5, 0.99, 0.9999, 1 - 1e-7])
@pytest.mark.parametrize(
    "build",
    [
        lambda gamma: garnet(700, 3, 5, gamma=gamma),
        lambda gamma: garnet(500, 3, 1, gamma=gamma),
        lambda gamma: torus(24, gamma),
        lambda gamma: thrun_chain(120, gamma),
    ],
)
def test_larger_tables_give_a_policy_that_earns_the_values_and_cannot_be_improved(build, gamma):
    mdp = build(gamma)
    solution = solve(mdp)
    scale = np.abs(solution.values).max()
    allowed = scale * max(2e-11, 1e-14 / (1 - gamma))
    np.testing.assert_allclose(state_values(mdp, solution.policy), solution.values, rtol=0, atol=allowed)
    assert advantages(mdp, solution.policy).max() <= allowed


def watch_backups(mdp, extra_lead=0.0):
    """Solve, and give the worst error of a backup and the number of states whose rival actions were passed over."""
    original, errors, passed = sweeps.backup, [], []

    def backup(*arguments):
        *_, values, held, leads = arguments
        leads += extra_lead * (held >= 0)
        passed.append((leads > 0).sum())
        updated, policy = original(*arguments)
        errors.append(np.abs(updated - look_ahead(mdp, values, mdp.gamma).max(axis=1)).max() / updated.max())
        return updated, policy

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweeps, "backup", backup)
        solve(mdp)
    return max(errors), sum(passed)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(2, 6), st.integers(1, 4), st.sampled_from([0.3, 0.9, 0.999]), st.integers(0, 1_000))
def test_passing_over_beaten_actions_changes_no_backup(actions, successors, gamma, seed):
    error, passed = watch_backups(garnet(150, actions, successors, gamma=gamma, seed=seed))
    assert error < 1e-14
    assert passed > 0


def test_an_overstated_lead_would_change_a_backup():
    assert watch_backups(garnet(150, 4, 3, gamma=0.9), extra_lead=1.0)[0] > 1e-3


@pytest.mark.parametrize("states", [3, 150])
@pytest.mark.parametrize(("actions", "reward"), [(2, 0.0), (1, 1.0), (3, 1.0)])
def test_zero_rewards_one_action_and_ties_are_solved_at_once(states, actions, reward):
    mdp = MDP(garnet(states, actions, 2).transitions, np.full(states, reward), gamma=0.9)
    np.testing.assert_allclose(solve(mdp, max_iterations=1).values, 10 * reward)


@pytest.mark.parametrize("states", [2, 150])
def test_an_illegal_action_is_never_chosen(states):
    solution = solve(certain([(state, 1, (state + 1) % states, -1 - state % 2) for state in range(states)], gamma=0.5))
    assert set(solution.policy) == {1}
    assert solution.value == pytest.approx(-3)


@pytest.mark.parametrize("states", [50, 500])
def test_the_iteration_cap_is_an_error(states):
    with pytest.raises(SurefootError, match="not solved after 2"):
        solve(thrun_chain(states), max_iterations=2)


def test_undiscounted_with_an_ending():
    assert solve(MDP.from_action_matrices([[[0, 1], [0, 1]]], [-1, 0], gamma=1)).values.tolist() == [-1, 0]


@pytest.mark.parametrize(
    ("name", "value"),
    [("FrozenLake-v1", 14 / 17), ("FrozenLake8x8-v1", 1), ("Taxi-v4", 7.93), ("CliffWalking-v1", -13)],
)
def test_undiscounted_policies_reach_the_goal_rather_than_loop(name, value):
    mdp = MDP.from_gymnasium(name, gamma=1)
    solution = solve(mdp)
    assert solution.value == pytest.approx(value, abs=1e-9)
    np.testing.assert_allclose(state_values(mdp, solution.policy), solution.values, atol=1e-9)


def test_undiscounted_idling_beats_paying_to_end():
    assert solve(certain([(0, 0, 2, -1), (0, 1, 1, 0), (1, 0, 0, 0), (2, 0, 2, 0)])).values.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "moves",
    [
        [(0, 0, 0, 1), (0, 1, 1, 5), (1, 0, 1, 0)],
        [(0, 0, 0, -1), (1, 0, 1, 0)],
        [(0, 0, 1, 1), (1, 0, 0, -1)],
        [(0, 0, 1, 0), (1, 0, 0, -1)],
    ],
)
def test_undiscounted_divergence_is_an_error(moves):
    with pytest.raises(SurefootError, match=r"diverges.*state 0"):
        solve(certain(moves))
