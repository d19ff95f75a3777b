from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from surefoot import MDP, Objective, solve
from surefoot.algorithms.counts.planning import MOST_GREEDY_STEPS, Planner
from surefoot.models.counts import Counts
from surefoot.models.transitions import Transitions
from surefoot.policies.adapting import uniform_policy

STATES, ACTIONS, GAMMA, REPEATS = 6, 3, 0.9, 10


def exact_counts(seed):
    """An MDP whose probabilities are tenths, and logs that show each pair's outcomes in just those shares."""
    generator = np.random.default_rng(seed)
    successors = generator.integers(STATES, size=(STATES, ACTIONS, REPEATS))
    rewards = generator.random((STATES, ACTIONS))
    chances = (successors[..., None] == np.arange(STATES)).mean(axis=2)
    states, actions, _ = np.indices(successors.shape).reshape(3, -1)
    steps = Transitions.from_arrays(
        states, actions, rewards[states, actions], successors.ravel(), episodes=np.arange(len(states))
    )
    counts = Counts.of(steps)
    planner = Planner(counts, Objective.discounted(GAMMA, 400), counts.tries > 0)
    return chances, rewards, planner, uniform_policy(steps.interface)


@pytest.mark.parametrize("seed", range(3))
def test_one_step_is_greedy_on_the_held_policy_and_reports_its_exact_advantage(seed):
    chances, rewards, planner, held = exact_counts(seed)
    inverse = np.linalg.inv(np.eye(STATES) - GAMMA * chances.mean(axis=1))
    values = inverse @ rewards.mean(axis=1)
    advantages = rewards + GAMMA * chances @ values - values[:, None]
    candidate, advantage = planner.offer(held, 1)
    assert np.array_equal(candidate.probabilities(range(STATES)).argmax(axis=1), advantages.argmax(axis=1))
    assert advantage == pytest.approx((1 - GAMMA) * inverse.mean(axis=0) @ advantages.max(axis=1), rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_running_ahead_ends_at_the_optimum(seed):
    chances, rewards, planner, held = exact_counts(seed)
    table = planner.offer(held, MOST_GREEDY_STEPS)[0].probabilities(range(STATES))
    assert planner.start_value(table) == pytest.approx(solve(MDP(chances, rewards, gamma=GAMMA)).value)


def test_the_second_best_action_stands_in_where_the_best_is_masked():
    actions = np.array([0, 1, 2, 1, 2])
    steps = Transitions.from_arrays([0] * 5, actions, np.array([5.0, 1, 3])[actions], [0] * 5, [True] * 5)
    steps = replace(steps, masks=np.ones((5, 3), bool))
    steps.masks[3:, 0] = False
    counts = Counts.of(steps)
    candidate, _ = Planner(counts, Objective.total(1), counts.tries > 0).offer(uniform_policy(steps.interface), 1)
    chances = candidate.probabilities([0, 0], [[1, 1, 1], [0, 1, 1]])
    assert chances == pytest.approx(np.array([[1, 0, 0], [0, 0, 1]]), abs=1e-5)


def test_memory_does_not_grow_with_the_steps_counted():
    steps = Transitions.from_arrays([0, 1], [0, 1], [1, 2], [1, 0], observation_space=spaces.Discrete(2))
    once = Counts.of(steps)
    thrice = once.after(steps).after(steps)
    assert [array.shape for array in vars(thrice).values()] == [array.shape for array in vars(once).values()]
    assert thrice.tries.tolist() == [[3, 0], [0, 3]]
    assert once.tries.tolist() == [[1, 0], [0, 1]]
