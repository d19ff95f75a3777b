"""A component with memory sees every step of its own episode, wherever that is played."""

import gymnasium as gym
import numpy as np
import pytest

from surefoot import Policy
from surefoot.errors import PolicyError
from surefoot.policies.components import Component
from surefoot.policies.tables import Uniform
from surefoot.problems import LostSales
from surefoot.seeding import PICK, Stream, uniforms
from surefoot.simulators.episodes import UNLIMITED, Job
from surefoot.simulators.gym.simulator import Environment
from surefoot.spaces.interface import Interface

THREE = Interface.of(gym.spaces.Discrete(9), gym.spaces.Discrete(3))


class Tally(Component):
    """Plays the sum of all that its episode has seen and done, modulo the number of actions."""

    has_memory = True

    def start(self, episodes):
        return np.ones(episodes, np.int64)

    def act(self, space, memory, view, draws):
        return memory % space.outputs

    def observe(self, memory, view, taken):
        return memory + view.codes[:, 0].astype(np.int64) + taken


class Dice(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return int(self.np_random.integers(9)), {}

    def step(self, action):
        return int(self.np_random.integers(9)), 0.0, self.np_random.random() < 0.05, False, {}


SIMULATORS = {
    "one env": lambda: Environment(Dice()),
    "several envs": lambda: Environment(Dice(), Dice),
    "compiled": LostSales,
}


@pytest.mark.parametrize("name", SIMULATORS)
def test_it_sees_the_steps_that_others_choose_and_those_that_are_forced(name):
    simulator = SIMULATORS[name]()
    if name == "one env":
        simulator.read_by_policy = True
    policy = Policy(simulator.interface, [Tally(), Uniform()], [0.5, 0.5])
    keys = Stream(0).keys(40)
    limits = np.resize([1, 7, 70], len(keys))
    forced = np.resize([2, -1], len(keys))
    episodes = simulator.play(policy, Job(keys, limits, limits, forced, None, 1.0, 0, record=True), UNLIMITED)

    trace = episodes.recorded
    steps = np.split(np.column_stack([trace.codes[:, 0], trace.actions]), np.cumsum(episodes.lengths)[:-1])
    own_steps = 0
    for key, first, episode in zip(keys, forced, steps, strict=True):
        memory = 1
        for time, (seen, action) in enumerate(episode):
            if time == 0 and first >= 0:
                assert action == first
            elif uniforms(np.array([key]), time, PICK)[0] < 0.5:
                assert action == memory % simulator.interface.action_space.outputs
                own_steps += 1
            memory += seen + action
    assert 100 < own_steps < len(trace.actions) - 100


def test_calls_are_one_episode_until_a_reset():
    policy = Policy(THREE, [Tally()])
    assert [policy(seen) for seen in (0, 2, 0)] == [1, 2, 0]
    policy.reset()
    assert policy(5) == 1


def test_predict_hands_the_memory_to_its_caller():
    policy = Policy(THREE, [Tally()])
    actions, state = policy.predict(np.array([0, 1, 0]))
    assert actions.tolist() == [1, 1, 1]
    for _ in range(2):  # the state that was passed is left as it was
        assert policy.predict(np.array([4, 4, 4]), state, [False, False, True])[0].tolist() == [2, 0, 1]
    assert Policy(THREE, [Uniform()]).predict(0)[1] is None


def test_it_cannot_be_asked_outside_an_episode():
    with pytest.raises(PolicyError, match="do not follow from an observation alone"):
        Policy(THREE, [Tally()]).probabilities([0])
