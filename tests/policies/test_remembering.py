"""A rule with memory has its own copy for each episode, and sees every step of it, wherever that is played."""

import itertools
import random
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import surefoot
from surefoot import Policy
from surefoot.cli import names
from surefoot.errors import PolicyError, StoredRunError, SurefootError
from surefoot.networks.network import Network
from surefoot.policies.components import View
from surefoot.policies.neural import Neural
from surefoot.policies.rules import Rule
from surefoot.policies.script import Script
from surefoot.policies.tables import Uniform
from surefoot.seeding import PICK, Stream, uniforms
from surefoot.simulators.episodes import UNLIMITED, Job
from surefoot.simulators.gym.simulator import Environment
from surefoot.spaces.interface import Interface

THREE = Interface.of(gym.spaces.Discrete(9), gym.spaces.Discrete(3))
OVEN = Path(__file__).parents[2] / "examples" / "oven.py"


class Tally:
    """Plays the sum of all that its episode has seen and done, modulo 3."""

    def __init__(self, start=1):
        self.start = start

    def reset(self):
        self.sum = self.start

    def __call__(self, observation, last_action=None):
        self.sum += int(np.ravel(observation)[0]) + (last_action or 0)
        return self.sum % 3


class Dice(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.face = int(self.np_random.integers(9))
        return self.face, {}

    def step(self, action):
        reward = float(action == self.face % 3)
        self.face = int(self.np_random.integers(9))
        return self.face, reward, self.np_random.random() < 0.05, False, {}


def batched_dice():
    def roll(noise):
        return noise.integers(9)[:, None].astype(float)

    def step(states, actions, noise):
        return roll(noise), 1.0 * (actions == states[:, 0] % 3), noise.random() < 0.05

    return surefoot.BatchedSimulator(start=roll, step=step, actions=3, objective=surefoot.Objective.total(20))


SIMULATORS = {"env": lambda: Environment(Dice(), Dice), "arrays": batched_dice}


def play(simulator, policy, count=30, limit=30, forced=-1, starts=None, **options):
    limits = np.resize(limit, count)
    job = Job(Stream(0).keys(count), limits, limits, np.resize(forced, count), starts, 1.0, 0, record=True, **options)
    simulator.prepare(policy, job)
    return simulator.play(policy, job, UNLIMITED)


def tallies(episodes):
    """(steps,) what `Tally` must answer, worked out from the trace alone."""
    trace = episodes.recorded
    added = trace.codes[:, 0] + np.roll(trace.actions, 1) * (episodes.times > 0)
    return np.concatenate([1 + np.cumsum(own) for own in np.split(added, np.cumsum(episodes.lengths)[:-1])]) % 3


class Slow(Uniform):
    """Has its envs stepped in turn."""

    wants_batches = True


@pytest.mark.parametrize("other", [Uniform, Slow])
@pytest.mark.parametrize("name", SIMULATORS)
def test_it_sees_the_steps_that_others_choose_and_those_that_are_forced(name, other):
    simulator = SIMULATORS[name]()
    rule = Rule.of(simulator.interface, Tally)
    episodes = play(
        simulator, Policy(simulator.interface, [rule, other()], [0.5, 0.5]), limit=[1, 7, 70], forced=[2, -1]
    )
    trace = episodes.recorded
    numbers = np.repeat(np.arange(len(episodes)), episodes.lengths)
    keys = Stream(0).keys(len(episodes))
    picks = np.array(
        [uniforms(keys[[number]], time, PICK)[0] for number, time in zip(numbers, episodes.times, strict=True)]
    )
    forced = (episodes.times == 0) & (numbers % 2 == 0)
    own = (picks < 0.5) & ~forced
    assert 50 < own.sum() < len(own) - 50
    assert (trace.actions[forced] == 2).all()
    assert np.array_equal(trace.actions[own], tallies(episodes)[own])
    assert np.array_equal(rule.actions(trace.view), tallies(episodes))
    assert not np.array_equal(rule.actions(View(trace.codes, trace.masks)), tallies(episodes))


@pytest.mark.parametrize("name", SIMULATORS)
def test_a_network_that_defers_gets_its_answer(name):
    simulator = SIMULATORS[name]()
    column = np.zeros(1, np.int64)
    network = Network.new(column, column, (1, 4), np.random.default_rng(0))
    network.weights[:] = 0
    network.layers()[-1][1][-1] = 1
    policy = Policy(simulator.interface, [Rule.of(simulator.interface, Tally), Neural(network, defers=True)], (0, 1))
    episodes = play(simulator, policy)
    assert np.array_equal(episodes.recorded.actions, tallies(episodes))


@pytest.mark.parametrize("name", SIMULATORS)
def test_a_saved_state_holds_the_memory_and_can_be_used_again(name):
    simulator = SIMULATORS[name]()
    rule = Rule.of(simulator.interface, Tally)
    policy = Policy(simulator.interface, [rule])
    trace = play(simulator, policy, count=6, keep_states=True).recorded
    assert np.array_equal(rule.actions(View(trace.codes, trace.masks, states=trace.states)), trace.actions)
    for _ in range(2):
        again = play(simulator, policy, count=len(trace.actions), limit=3, starts=trace.states)
        assert np.array_equal(again.recorded.actions[again.times == 0], trace.actions)
    without_memory = play(
        simulator, Policy(simulator.interface, [Uniform()]), len(trace.actions), 1, starts=trace.states
    )
    assert np.array_equal(without_memory.recorded.codes, trace.codes)


@pytest.mark.parametrize("name", SIMULATORS)
def test_it_takes_over_from_a_script_that_it_has_watched(name):
    simulator = SIMULATORS[name]()
    script = Script([2], then=Policy(simulator.interface, [Rule.of(simulator.interface, Tally)]))
    episodes = play(simulator, Policy(simulator.interface, [script]), count=8, limit=12)
    later = episodes.times > 0
    assert episodes.recorded.actions[0] == 2
    assert later.sum() > 30
    assert np.array_equal(episodes.recorded.actions[later], tallies(episodes)[later])


def test_a_paused_branch_goes_on_with_its_memory():
    simulator = batched_dice()
    policy = Policy(simulator.interface, [Rule.of(simulator.interface, Tally)])
    whole = play(simulator, policy, limit=4)
    paused = play(simulator, policy, limit=3, keep_final_states=True)
    resumed = play(simulator, policy, limit=1, starts=paused.final_states)
    assert np.array_equal(resumed.recorded.actions[whole.lengths == 4], whole.recorded.actions[whole.times == 3])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.integers(0, 8), max_size=6), max_size=4))
def test_a_deployed_policy_acts_as_the_rule_would(episodes):
    rule = Tally()
    policy = Policy(THREE, [Rule.of(THREE, rule)])
    for episode in episodes:
        policy.reset()
        rule.reset()
        last = None
        for seen in episode:
            last = rule(seen, last)
            assert policy(seen) == last


def test_predict_hands_the_memory_to_its_caller():
    policy = Policy(THREE, [Rule.of(THREE, Tally)])
    actions, state = policy.predict(np.array([0, 1, 0]))
    assert actions.tolist() == [1, 2, 1]
    for _ in range(2):  # the state that was passed is left as it was
        assert policy.predict(np.array([4, 4, 4]), state, [False, False, True])[0].tolist() == [0, 2, 2]
    assert Policy(THREE, [Uniform()]).predict(0)[1] is None
    with pytest.raises(PolicyError, match="do not follow from an observation alone"):
        policy.probabilities([0])


class Latch:
    """Keeps to the action that suited its first observation."""

    def reset(self):
        self.action = None

    def __call__(self, observation):
        self.action = int(np.ravel(observation)[0]) % 3 if self.action is None else self.action
        return self.action


def test_compare_finds_the_exact_difference():
    """The latch is right at the first step, and then one time in three, as a constant always is."""
    certificate = surefoot.compare(Dice, lambda face: 0, Latch, horizon=3, episodes=500)
    assert 0 < certificate.lower < 2 / 3 < certificate.upper


def test_copies_do_not_repeat_one_anothers_draws():
    class Coin(Latch):
        def __init__(self):
            self.generator = random.Random(0)

        def __call__(self, observation):
            return self.generator.randrange(3)

    simulator = batched_dice()
    episodes = play(simulator, Policy(simulator.interface, [Rule.of(simulator.interface, Coin)]), limit=1)
    assert len(set(episodes.recorded.actions)) == 3


class Forgetful(Tally):
    def __init__(self):
        self.sum = 0

    def reset(self):
        pass


class Communal(Tally):
    def reset(self):
        Communal.sum = 0

    def __call__(self, observation):
        Communal.sum += 1 + int(observation)
        return Communal.sum % 3


class Uncopyable(Latch):
    def __init__(self):
        self.turns = (turn % 3 for turn in itertools.count())


class Undeclared:
    calls = 0

    def __call__(self, observation):
        self.calls += 1
        return self.calls % 3


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (Forgetful, r"Have reset\(\) clear .*Forgetful.sum"),
        (Communal, "keeps memory outside itself, in Communal.sum"),
        (Uncopyable, "copying it raised"),
        (Undeclared(), r"through Undeclared.calls.*with a reset\(\) method"),
    ],
)
def test_memory_that_would_link_episodes_is_refused_with_the_remedy(rule, message):
    with pytest.raises(PolicyError, match=message):
        surefoot.evaluate(Dice, rule, episodes=4)


@pytest.mark.parametrize("given", [partial(Tally, start=2), Tally(2)])
def test_keywords_go_to_the_constructor(given):
    rule = Rule.of(THREE, given)
    assert rule.defaults() == rule.tuned({"start": 0}).defaults() == {"start": 2}
    assert [Policy(THREE, [each])(0) for each in (rule, rule.tuned({"start": 0}))] == [2, 0]


def test_an_instance_that_hides_its_arguments_cannot_be_tuned():
    class Hiding(Tally):
        def __init__(self, half=1):
            self.start = 2 * half

    with pytest.raises(PolicyError, match="do not show how it was built"):
        Rule.of(THREE, Hiding(2)).defaults()


@pytest.mark.parametrize("problem", [Dice, batched_dice], ids=["env", "arrays"])
def test_listed_actions_are_improved(problem):
    result = surefoot.improve(problem, baseline=Latch, horizon=4, max_steps=8_000)
    assert result.certificate.lower > 0


def test_a_run_whose_archive_holds_rows_resumes(tmp_path):
    surefoot.improve(batched_dice, baseline=Latch, horizon=4, restarts="archive", max_steps=2_000, out=tmp_path / "run")
    resumed = surefoot.resume(tmp_path / "run", problem=batched_dice, baseline=Latch, max_steps=10_000)
    assert resumed.certificate.lower > 0


def test_a_pid_controller_is_improved_stored_and_deployed(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    oven, pid = names.own(f"{OVEN}:Oven"), names.policy(f"{OVEN}:PID")
    result = surefoot.improve(oven, baseline=pid, horizon=10, max_steps=40_000, out=tmp_path / "run")
    assert result.certificate.lower > 0
    assert result.policy.has_memory

    def total(policy, seed):
        env = oven()
        observation, _ = env.reset(seed=seed)
        policy.reset()
        rewards = []
        for _ in range(10):
            observation, reward, *_ = env.step(policy(observation))
            rewards.append(reward)
        return sum(rewards)

    loaded = surefoot.load(tmp_path / "run", baseline=pid).policy
    assert total(loaded, 0) == total(result.policy, 0)
    assert sum(total(loaded, seed) - total(pid(), seed) for seed in range(10)) > 0
    with pytest.raises(StoredRunError, match="does not act as"):
        surefoot.load(tmp_path / "run", baseline=pid(ki=0.1))
    with pytest.raises(SurefootError, match="it has memory"):
        surefoot.export(result.policy, tmp_path / "policy.onnx")


def test_a_class_is_tuned_and_known_again(tmp_path):
    class Counting(Latch):
        def __init__(self, patience=0):
            self.patience = patience

        def __call__(self, observation):
            self.action = (self.action or 0) + 1
            return observation % 3 if self.action <= self.patience else 0

    options = {"tune": {"patience": (0, 6)}, "chooser": "tune", "horizon": 4, "max_steps": 10_000}
    result = surefoot.improve(Dice, baseline=Counting, out=tmp_path / "run", **options)
    assert result.tuned.parameters["patience"] >= 4
    loaded = surefoot.load(tmp_path / "run", baseline=Counting).policy
    assert [loaded(2) for _ in range(8)] == [2 * (step < result.tuned.parameters["patience"]) for step in range(8)]
