import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from scipy import sparse

from surefoot.errors import SurefootError
from surefoot.tabular.mdp import MDP

BY_ACTION = np.array([[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]])
BY_STATE = BY_ACTION.transpose(1, 0, 2)
REWARDS = np.array([[5.0, 10], [-1, 2]])


@pytest.mark.parametrize(
    ("build", "transitions"),
    [
        (MDP, BY_STATE.tolist()),
        (MDP, BY_STATE.astype(np.float32)),
        (MDP, sparse.csr_matrix(BY_STATE.reshape(4, 2))),
        (MDP, sparse.coo_array(BY_STATE.reshape(4, 2))),
        (MDP.from_action_matrices, BY_ACTION),
        (MDP.from_action_matrices, [sparse.csc_matrix(BY_ACTION[0]), BY_ACTION[1]]),
    ],
)
def test_every_form_gives_the_same_table(build, transitions):
    mdp = build(transitions, REWARDS, gamma=0.9)
    np.testing.assert_allclose(mdp.transitions.toarray(), BY_STATE.reshape(4, 2), atol=1e-7)
    np.testing.assert_allclose(mdp.transitions.sum(axis=1), 1, atol=1e-15)
    assert mdp.transitions.nnz == 7
    assert mdp.transition_rewards is None
    assert mdp.rewards.tolist() == REWARDS.tolist()
    assert mdp.start.tolist() == [0.5, 0.5]


def test_rewards_may_depend_on_the_next_state():
    paid = np.arange(8.0).reshape(2, 2, 2)
    matrices = [sparse.csr_array(paid[:, action]) for action in range(2)]
    for mdp in MDP(BY_STATE, paid, gamma=0.9), MDP.from_action_matrices(BY_ACTION, matrices, gamma=0.9):
        np.testing.assert_allclose(mdp.rewards, (paid * BY_STATE).sum(axis=2))
        assert mdp.transition_rewards.tolist() == [0, 1, 3, 4, 5, 6, 7]


def test_the_callers_matrix_is_left_alone():
    given = sparse.csr_array(([0.5, 0.0, 0.5, 1.0], [1, 0, 1, 1], [0, 3, 4]), shape=(2, 2))
    mdp = MDP(given, [1, 0], gamma=0.9)
    assert (mdp.transitions.data.tolist(), given.data.tolist()) == ([1, 1], [0.5, 0, 0.5, 1])
    assert mdp.ending.tolist() == [False, True]


def test_repeated_transitions_add_and_missing_actions_are_illegal():
    mdp = MDP.from_transitions([0, 0, 0, 1], [0, 0, 0, 1], [1, 1, 0, 1], [0.1, 0.3, 0.6, 1], [8, 4, 1, 0], gamma=0.9)
    np.testing.assert_allclose(mdp.transitions.data, [0.6, 0.4, 1])
    np.testing.assert_allclose(mdp.transition_rewards, [1, 5, 0])
    assert mdp.rewards[0, 0] == pytest.approx(2.6)
    assert mdp.legal.tolist() == [[True, False], [False, True]]
    assert mdp.ending.tolist() == [False, True]


def test_a_million_states_stay_sparse():
    mdp = MDP.from_action_matrices([sparse.eye_array(10**6)], np.zeros(10**6), gamma=0.9)
    assert mdp.transitions.nnz == 10**6
    assert mdp.ending.all()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (([0, 1], [0, 0], [1, 1], [1, 0.9], [0, 0]), "state 1, action 0 sum to 0.9"),
        (([0, 0], [0, 0], [0, 0], [1.5, -0.5], [0, 0]), "state 0, action 0 is -0.5"),
        (([0], [0], [0], [0.0], [0]), "no action in state 0"),
        (([0, 1], [0, 0], [1, 7], [1, 1], [0, 0]), "next state 7 of state 1, action 0"),
        (([0, 2], [0, 0], [2, 2], [1, 1], [0, 0]), "no action in state 1"),
        (([0], [0], [0], [1], [np.nan]), "reward of state 0, action 0 is nan"),
        (([0.5], [0], [0], [1], [0]), "indices"),
        (([10**12], [0], [0], [1], [0]), "limit"),
        (([0, 1], [0], [0], [1], [0]), "one length"),
    ],
)
def test_bad_transitions_are_named(columns, message):
    with pytest.raises(SurefootError, match=message):
        MDP.from_transitions(*columns, gamma=0.9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": BY_STATE * [[[1], [1]], [[1], [0.5]]]}, "state 1, action 1 sum to 0.5"),
        ({"transitions": -BY_STATE}, "state 0, action 0 is -0.5"),
        ({"transitions": np.ones((3, 2, 2))}, "from_action_matrices"),
        ({"transitions": [[1], [0.5, 0.5]]}, "rectangular"),
        ({"transitions": sparse.coo_array((10**10, 10**9))}, "limit"),
        ({"rewards": [1, 2, 3]}, "rewards have shape"),
        ({"rewards": [[0, 0], [np.inf, 0]]}, "state 1, action 0 is inf"),
        ({"gamma": 1.5}, "gamma"),
        ({"start": [0.5, 0.4]}, "sums to 0.9"),
        ({"start": 2}, "not a state"),
    ],
)
def test_bad_arrays_are_named(change, message):
    with pytest.raises(SurefootError, match=message):
        MDP(**{"transitions": BY_STATE, "rewards": REWARDS, "gamma": 0.9} | change)


def test_gymnasium_tables_that_would_mislead_are_refused():
    doubled = gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), lambda reward: 2 * reward)
    for env, message in [("CartPole-v1", "no transition table"), ("Nothing-v0", "cannot make"), (doubled, "wrapper")]:
        with pytest.raises(SurefootError, match=message):
            MDP.from_gymnasium(env, gamma=0.9)


class Changed(gymnasium.Wrapper):
    def __init__(self, env, change):
        super().__init__(env)
        self.change = change

    def step(self, action):
        state, reward, terminated, truncated, info = self.env.step(action)
        return state, self.change(reward), terminated, truncated, info


class Costly(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 1, *rest


def test_a_step_that_departs_from_the_table_is_refused():
    # Random play all but never reaches the goal of the large lake.
    at_the_goal = Changed(gymnasium.make("FrozenLake8x8-v1"), lambda reward: 10 * reward)
    for env, name in [(at_the_goal, "Changed"), (Costly(), "Costly")]:
        with pytest.raises(SurefootError, match=f"nothing of what {name} does.*the reward"):
            MDP.from_gymnasium(env, gamma=0.9)


def test_a_wrapper_that_changes_nothing_is_solved_and_left_alone():
    env = Changed(gymnasium.make("FrozenLake-v1"), float)
    assert (MDP.from_gymnasium(env, gamma=0.9).rewards == MDP.from_gymnasium(env.unwrapped, gamma=0.9).rewards).all()
    assert not env.get_wrapper_attr("has_reset")


@pytest.mark.parametrize(
    ("row", "reward"), [([0.5, 0.5], -np.inf), ([np.nan, 7], -np.inf), ([0, 0], 0), ([0, 0], np.nan)]
)
def test_minus_infinity_or_a_row_of_zeros_marks_a_missing_action(row, reward):
    transitions = np.array([[[1, 0], [0, 1]], [[0, 1], row]])
    rewards = np.array([[1, 10], [5, reward]])
    for mdp in (
        MDP(transitions, rewards, gamma=0.5),
        MDP(transitions, np.dstack([rewards, rewards]), gamma=0.5),
        MDP.from_action_matrices(transitions.transpose(1, 0, 2), rewards, gamma=0.5),
        MDP.from_transitions(*np.indices((2, 2, 2)).reshape(3, 8), transitions.ravel(), rewards.repeat(2), gamma=0.5),
    ):
        assert mdp.legal.tolist() == [[True, True], [True, False]]
        assert mdp.rewards.tolist() == [[1, 10], [5, 0]]
        assert mdp.transitions.toarray().tolist() == [[1, 0], [0, 1], [0, 1], [0, 0]]
