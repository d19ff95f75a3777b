"""Every way of playing episodes takes the same actions and gives the same returns."""

import math

import cues
import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot import Objective, Policy, SurefootError
from surefoot.errors import OutOfBudget
from surefoot.networks.network import Network
from surefoot.policies.adapting import as_policy
from surefoot.policies.components import Component
from surefoot.policies.neural import Neural
from surefoot.policies.rules import Rule
from surefoot.policies.tables import Uniform
from surefoot.problems import LostSales
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream, reset_seed
from surefoot.simulators.batched import loop as batched
from surefoot.simulators.compiled import loop as native
from surefoot.simulators.episodes import Allowance, Job, Unfinished
from surefoot.simulators.gym import loop as environment
from surefoot.simulators.gym.simulator import Environment

STEPS = 70  # more than one block of a Gymnasium episode
COMPILED = cues.compiled(masked=True, steps=STEPS, heuristic=cues.right_natively)
UNLIMITED = Allowance(math.inf, math.inf)


class Twin(cues.Cue):
    """The compiled simulator behind Gymnasium's interface, on the noise of the key that its seed came from."""

    def __init__(self, keys):
        super().__init__(masked=True)
        self.keys = {reset_seed(int(key)): key for key in keys}

    def reset(self, *, seed=None, options=None):
        self.key, self.time = np.array([self.keys.get(seed, seed)], np.uint64), 0
        self.state = COMPILED.start_states(self.key)
        self.cue = int(self.state[0, 0])
        return self.show(), self.info()

    def step(self, action):
        self.state, rewards, ended = COMPILED.step(self.state, np.array([action]), self.key, self.time)
        self.cue, self.time = int(self.state[0, 0]), self.time + 1
        return self.show(), rewards[0], ended[0], False, self.info()


class InPython(Component):
    """The same component without its program, which makes a Gymnasium rollout step several envs in turn."""

    def __init__(self, component):
        self.probabilities = component.probabilities


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 99), st.sampled_from([1, 5, 67]), st.sampled_from([(1.0, 0), (0.9, 0), (1.0, 3)]))
def test_the_four_engines_agree(seed, count, scoring):
    generator, keys = np.random.default_rng(seed), Stream(seed).keys(count)
    net = Network.new(np.zeros(1, int), np.zeros(1, int), (5, 3), generator)
    net.weights[:], net.scale[:] = generator.normal(size=net.weights.shape), 1
    parts = [Uniform(), Neural(net), Neural(net, soft=True), *as_policy(None, COMPILED).components]
    weights = generator.dirichlet(np.ones(4))
    policy = Policy(COMPILED.interface, parts, weights)
    limits = generator.choice([1, 2, 63, 64, 65, STEPS, 99], count, p=[0.35, 0.35, *[0.06] * 5])
    forced = np.where(generator.random(count) < 0.5, COMPILED.start_states(keys)[:, 0], -1).astype(np.int64)
    job = Job(keys, limits, limits, forced, None, *scoring, record=True)
    simulator = Environment(Twin(keys), lambda: Twin(keys))
    slow = Policy(COMPILED.interface, [*map(InPython, parts[:3]), parts[3]], weights)

    expected = batched.play(COMPILED, policy, job, UNLIMITED)
    assert expected.lengths.tolist() == np.minimum(limits, STEPS).tolist()
    assert expected.ended.tolist() == (limits >= STEPS).tolist()
    stepped = [environment.play(simulator, each, job, UNLIMITED) for each in (policy, slow)]
    assert len(simulator.lanes(2)) == 2
    for found in (native.play(COMPILED, policy, job, UNLIMITED), *stepped):
        assert found.totals == pytest.approx(expected.totals)
        assert (found.lengths.tolist(), found.ended.tolist()) == (expected.lengths.tolist(), expected.ended.tolist())
    for found in stepped:
        for name in ("actions", "codes", "masks", "rewards"):
            assert np.array_equal(getattr(found.trace, name), getattr(expected.trace, name))
        assert np.array_equal(found.trace.final_codes[~found.ended], expected.trace.final_codes[~found.ended])


def random_network(columns, actions, generator):
    net = Network.new(np.zeros(columns, int), np.zeros(columns, int), (20, actions), generator)
    net.weights[:], net.scale[:] = generator.normal(size=net.weights.shape), 1
    return net


def recorded(engine, simulator, policy, limits, steps=math.inf):
    job = Job(Stream(0).keys(len(limits)), limits, limits, np.full(len(limits), -1), None, 0.9, 0, record=True)
    return engine.play(simulator, policy, job, Allowance(steps, math.inf))


@pytest.mark.parametrize("lead_time", [2, 12])
def test_remembered_actions_are_each_networks_own(lead_time):
    """At the long lead time, many orders are too large for the memo's keys."""
    problem, generator = LostSales(lead_time=lead_time), np.random.default_rng(0)
    nets = [random_network(lead_time, problem.max_order + 1, generator) for _ in range(2)]
    policy = Policy(problem.interface, [*map(Neural, nets), Neural(nets[0], soft=True)], [0.4, 0.4, 0.2])
    limits = generator.integers(1, 60, 150)
    found, expected = (recorded(engine, problem, policy, limits) for engine in (native, batched))
    assert len(np.unique(found.trace.codes, axis=0)) < found.steps
    assert np.array_equal(found.trace.actions, expected.trace.actions)
    assert found.totals == pytest.approx(expected.totals)


def cartpole(change):
    env = gym.make("CartPole-v1", max_episode_steps=322)
    simulator = Environment(gym.wrappers.TransformObservation(env, change, env.observation_space))
    net = Network.new(np.zeros(4, int), np.zeros(4, int), (2,), np.random.default_rng(0))
    net.scale[:], net.layers()[0][0][:, 1] = 1, (1, 5, 100, 20)
    rule = Rule.of(simulator.interface, lambda observation: 0)
    return simulator, Policy(simulator.interface, [Neural(net), Neural(net, soft=True), rule], [0.6, 0.35, 0.05])


@pytest.mark.parametrize("change", [list, lambda seen: seen.astype(float), lambda seen: np.repeat(seen, 2)[::2]])
def test_an_observations_form_does_not_change_an_episode(change):
    limits = np.array([1, 63, 64, 65, 320, 400])
    found, expected = (recorded(environment, *cartpole(each), limits) for each in (change, np.copy))
    assert expected.lengths.max() == 322
    for name in ("actions", "codes", "masks", "final_codes"):
        assert np.array_equal(getattr(found.trace, name), getattr(expected.trace, name))


@pytest.mark.parametrize("change", [lambda seen: seen[:0], lambda seen: np.tile(seen, 2), lambda seen: seen * np.inf])
def test_a_bad_float32_observation_is_refused(change):
    with pytest.raises(SurefootError, match=r"(not finite|not in its space).*episode 1, step 1"):
        recorded(environment, *cartpole(change), np.array([9]))


def test_the_quick_path_stops_at_its_allowance():
    with pytest.raises(Unfinished, match=r"^40$"):
        recorded(environment, *cartpole(np.copy), np.array([30, 30]), steps=40)


def test_a_rollout_draws_the_mixture_at_every_step():
    simulator = cues.compiled(steps=STEPS, heuristic=cues.right_natively)
    policy = as_policy("uniform", simulator).mix(as_policy(None, simulator), 0.25)
    values = Runner(simulator, simulator.objective, Budget()).returns(policy, Stream(0).keys(2_000)).values
    # Drawn once an episode, the mean would be the same but the variance twenty times greater.
    assert values.mean() == pytest.approx(STEPS / 2, abs=0.4)
    assert values.var() == pytest.approx(STEPS / 4, rel=0.15)


def test_threads_change_nothing():
    def totals(workers):
        runner = Runner(COMPILED, COMPILED.objective, Budget(), workers=workers)
        found = runner.play(as_policy("uniform", COMPILED), Stream(0).keys(4_000)).totals
        assert (runner.workers.threads is not None) == (workers > 1)
        runner.close()
        return found

    assert np.array_equal(totals(1), totals(2))


@pytest.mark.parametrize("form", ["instance", "batched", "compiled"])
@pytest.mark.parametrize("max_steps", [1, 10, 130, 399])
def test_a_rollout_never_passes_its_budget(form, max_steps):
    simulator = Environment(cues.Cue()) if form == "instance" else cues.problem(form)
    runner = Runner(simulator, Objective.total(cues.STEPS), Budget(max_steps))
    with pytest.raises(OutOfBudget):
        runner.play(as_policy(None, simulator), Stream(0).keys(100))
    assert runner.budget.steps <= max_steps
    runner.budget = Budget(400)
    assert runner.play(as_policy(None, simulator), Stream(0).keys(100)).steps == runner.budget.steps == 400
