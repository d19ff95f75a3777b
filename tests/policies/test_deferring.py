"""A network that may leave the choice to the user's rule acts alike wherever it is played, stored or exported."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from offers import AlwaysTest
from rounds import a_round

import surefoot
from surefoot import Policy, Proposal
from surefoot.errors import PolicyError
from surefoot.networks.network import Network
from surefoot.policies.components import View
from surefoot.policies.neural import Neural
from surefoot.policies.rules import Rule
from surefoot.policies.scorers import columns
from surefoot.policies.tables import Table
from surefoot.problems import CrissCross, LostSales
from surefoot.simulators.batched import loop as batched
from surefoot.simulators.episodes import UNLIMITED, Job
from surefoot.spaces.interface import Interface


def correction(interface, anchor, seed=0, soft=False, codes=None):
    """A random network, which defers on half of the `codes` if these are given."""
    generator = np.random.default_rng(seed)
    network = Network.new(*columns(interface, 0), (9, interface.action_space.outputs + 1), generator)
    network.weights[:] = generator.normal(0, 0.5, network.weights.shape)
    network.scale[:] = 0.5
    if codes is not None:
        scores = network.outputs(codes)
        network.layers()[-1][1][-1] += np.median(scores[:, :-1].max(axis=1) - scores[:, -1])
    return Policy(interface, [anchor, Neural(network, soft, defers=True)], (0.0, 1.0))


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([1, 3, 7, 8, 15, 16, 17]), st.booleans(), st.sampled_from([0.4, 1.0]), st.integers(0, 99))
def test_actions_follow_the_probabilities(actions, soft, alpha, seed):
    interface = Interface.of(spaces.Box(-1, 1, (2,)), spaces.Discrete(actions))
    rule = Rule.of(interface, lambda observation, mask: int(np.flatnonzero(mask)[-1]))
    policy = Policy(interface, [rule]).mix(correction(interface, rule, seed, soft), alpha)
    generator = np.random.default_rng(seed)
    masks = generator.random((4, actions)) < 0.6
    masks[:, 0] = True
    view = View(generator.normal(size=(4, 2)), masks)
    draws = 500
    chosen = policy.choose(view.rows(np.repeat(np.arange(4), draws)), *generator.random((2, 4 * draws)))
    shares = np.array([np.bincount(row, minlength=actions) for row in chosen.reshape(4, draws)]) / draws
    chances = policy.distribution(view)
    assert np.allclose(chances.sum(axis=1), 1)
    assert np.all(np.abs(shares - chances) <= 5 * np.sqrt(np.abs(chances * (1 - chances)) / draws) + 2 / draws)


@pytest.mark.parametrize("problem", [LostSales, CrissCross])
@pytest.mark.parametrize("soft", [False, True])
def test_native_code_plays_as_python_does(problem, soft):
    simulator = problem()
    rule = simulator.heuristic_policy()
    steps = np.full(8, 50)
    job = Job(np.arange(8, dtype=np.uint64), steps, steps, np.full(8, -1), None, 1.0, 0, True, keep_final_states=True)
    usual = simulator.play(rule, job, UNLIMITED).recorded
    policy = correction(simulator.interface, rule.anchor, seed=2, soft=soft, codes=usual.codes)
    assert simulator.pace(policy).native
    native = simulator.play(policy, job, UNLIMITED)
    python = batched.play(simulator, policy, job, UNLIMITED)
    assert np.array_equal(native.recorded.actions, python.recorded.actions)
    assert np.array_equal(native.final_states, python.final_states)
    assert not np.array_equal(native.recorded.actions, usual.actions)


def lean(observation):
    return int(observation[2] > 0)


def test_a_gymnasium_env_gets_the_rules_action_wherever_the_network_defers():
    with a_round(gym.make("CartPole-v1"), lean) as round:
        usual = round.runner.play(round.policy, round.stream.keys(8), record=True).recorded
        policy = correction(round.policy.interface, round.policy.anchor, codes=usual.codes)
        trace = round.runner.play(policy, round.stream.keys(8), record=True).recorded
    deferred = policy.components[1].probabilities(trace.view).sum(axis=1) == 0
    assert 0 < deferred.mean() < 1
    assert np.array_equal(trace.actions, policy.distribution(trace.view).argmax(axis=1))


def test_the_anchor_stays_for_as_long_as_something_defers_to_it():
    interface = Interface.of(spaces.Box(-1, 1, (4,)), spaces.Discrete(2))
    held = Policy(interface, [Rule.of(interface, lean)])
    corrected = correction(interface, held.anchor)
    free = Policy(interface, [Neural(corrected.components[1].network.with_outputs(slice(-1)))])
    assert held.mix(corrected, 1.0).anchor is held.anchor
    assert free.mix(corrected, 0.5).anchor is held.anchor
    assert corrected.mix(free, 1.0).components == free.components
    with pytest.raises(PolicyError, match="different rules"):
        corrected.mix(correction(interface, Rule.of(interface, lean)), 0.5)


def test_dropping_the_last_output_leaves_the_others():
    interface = Interface.of(spaces.Box(-1, 1, (4,)), spaces.Discrete(5))
    network = correction(interface, Rule.of(interface, lean)).components[1].network
    codes = np.random.default_rng(0).normal(size=(6, 4))
    assert np.allclose(network.with_outputs(slice(-1)).outputs(codes), network.outputs(codes)[:, :-1])


@pytest.mark.parametrize("soft", [False, True])
def test_onnx_gives_the_same_probabilities(tmp_path, soft):
    interface = Interface.of(spaces.Discrete(12), spaces.Discrete(3))
    table = Table(interface.observations, np.eye(3)[np.arange(12) % 3])
    policy = correction(interface, table, soft=soft, codes=np.arange(12.0)[:, None])
    surefoot.export(policy, tmp_path / "policy.onnx")
    model = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    inputs = {"observation": np.arange(12), "draw": np.zeros(12, np.float32)}
    [chances] = model.run(["probabilities"], {given.name: inputs[given.name] for given in model.get_inputs()})
    assert np.allclose(chances, policy.probabilities(np.arange(12)), atol=1e-6)


class Sell(gym.Env):
    """One decision. Action 1 pays where the first number is positive, and action 0 elsewhere."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == (self.seen[0] > 0)), True, False, {}


def never(observation):
    return 0


class Correct:
    """Offers action 1 where the first number is positive, and defers elsewhere."""

    def propose(self, round):
        network = Network.new(*columns(round.policy.interface, 0), (3,), np.random.default_rng(0))
        network.scale[:] = 1
        matrix, bias = network.layers()[0]
        matrix[0, 1] = 1
        bias[0] = -9
        return Proposal(Policy(round.policy.interface, [round.policy.anchor, Neural(network, defers=True)], (0, 1)))


def test_a_stored_run_needs_the_rule_again(tmp_path):
    surefoot.improve(Sell, baseline=never, chooser=Correct(), step=AlwaysTest(), max_steps=20_000, out=tmp_path / "run")
    policy = surefoot.load(tmp_path / "run", baseline=never).policy
    assert [policy([0.5, 0]), policy([-0.5, 0])] == [1, 0]
    with pytest.raises(PolicyError, match="still leans on the rule never"):
        surefoot.load(tmp_path / "run").policy([0.5, 0])
