"""The benchmark's compiled control problems are Gymnasium's, step for step."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from compiled_control import SIMULATORS
from scipy import stats

from surefoot.seeding import Stream

# Rules that reach the goal, or the end of the track, which random actions would not.
RULES = {
    "CartPole-v1": lambda seen: int(seen[2] + 0.5 * seen[3] > 0.05),
    "Acrobot-v1": lambda seen: 2 * int(seen[5] > 0),
    "MountainCar-v0": lambda seen: 2 * int(seen[1] > 0),
}


@cache
def simulator_for(name):
    return SIMULATORS[name]()


def assert_same_step(simulator, env, action):
    """From the env's own state, since rounding errors grow along a chaotic path."""
    states = np.array([env.unwrapped.state], np.float64)
    states, rewards, ended = simulator.step(states, np.array([action]), Stream(0).keys(1), 0)
    observation, reward, terminated, truncated, _ = env.step(action)
    np.testing.assert_allclose(states[0], env.unwrapped.state, rtol=0, atol=1e-9)
    np.testing.assert_allclose(simulator.observe(states)[0][0], observation, rtol=1e-6, atol=1e-9)
    assert (rewards[0], ended[0]) == (reward, terminated)
    return observation, terminated, truncated


@pytest.mark.parametrize("name", SIMULATORS)
def test_episodes_match(name):
    simulator, env, generator, endings = simulator_for(name), gym.make(name), np.random.default_rng(0), 0
    assert simulator.objective.steps == env.spec.max_episode_steps
    assert simulator.interface.actions.count == env.action_space.n
    for episode, randomness in enumerate([0.0, 0.0, 0.2, 1.0]):
        (observation, _), terminated, truncated = env.reset(seed=episode), False, False
        while not (terminated or truncated):
            at_random = generator.random() < randomness
            action = int(generator.integers(env.action_space.n)) if at_random else RULES[name](observation)
            observation, terminated, truncated = assert_same_step(simulator, env, action)
        endings += terminated
    assert endings >= 2


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("CartPole-v1", [-2.5, -3, -0.22, -3], [2.5, 3, 0.22, 3]),
        ("Acrobot-v1", [-np.pi, -np.pi, -4 * np.pi, -9 * np.pi], [np.pi, np.pi, 4 * np.pi, 9 * np.pi]),
        ("MountainCar-v0", [-1.2, -0.07], [0.6, 0.07]),
    ],
)
def test_steps_match_at_walls_and_speed_limits(name, low, high):
    env, generator = gym.make(name), np.random.default_rng(0)
    for state in low + np.subtract(high, low) * generator.beta(0.5, 0.5, (300, len(low))):
        env.reset(seed=0)
        env.unwrapped.state = state
        assert_same_step(simulator_for(name), env, int(generator.integers(env.action_space.n)))


@pytest.mark.parametrize("name", SIMULATORS)
def test_starts_have_the_same_distribution(name):
    env, theirs = gym.make(name), []
    env.reset(seed=0)
    for _ in range(2_000):
        env.reset()
        theirs.append(env.unwrapped.state)
    ours = simulator_for(name).start_states(Stream(0).keys(2_000))
    assert stats.ks_2samp(ours, np.array(theirs, np.float64)).pvalue.min() > 1e-3


def test_a_slightly_different_env_is_noticed():
    env = gym.make("MountainCar-v0")
    env.reset(seed=0)
    env.unwrapped.force *= 1.001
    with pytest.raises(AssertionError):
        assert_same_step(simulator_for("MountainCar-v0"), env, 2)
