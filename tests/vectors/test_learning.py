"""The learners of vector actions, against known best actions."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hostile_vectors import Throttle
from rounds import a_round
from vector_problems import Aim, Panel, batched_aim, best, four_items, hold_still, miss, twelve_classes

import surefoot
from surefoot.algorithms.replay.fitting import Fitting
from surefoot.algorithms.replay.learner import Replay
from surefoot.algorithms.trials import Trial
from surefoot.algorithms.vector import starting, twins
from surefoot.algorithms.vector.auto import default_vector_learner
from surefoot.algorithms.vector.coupling import find_foreign
from surefoot.algorithms.vector.lookahead import find_lookahead
from surefoot.algorithms.vector.nudges import Twinned
from surefoot.algorithms.vector.ordering import find_ordered
from surefoot.algorithms.vector.twins import Twins
from surefoot.algorithms.visits import visit
from surefoot.cpi.memory import from_memory, to_memory
from surefoot.networks.network import Network
from surefoot.problems import SerialChain

NOISE = np.random.default_rng(0)
QUICK_TWINS = Twins(round_work=0.3)
QUICK_REPLAY = Replay(first_round_steps=2_500, fitting=Fitting(warm_steps=200, average_share=0.2))


def one_round(learner, round):
    state, proposal = learner.update(learner.init(round), round)
    assert to_memory(from_memory(learner.state_type, to_memory(state))).keys() == to_memory(state).keys()
    return proposal.policy


@pytest.mark.parametrize("baseline", [hold_still, "uniform", lambda seen: NOISE.uniform(-1, 1, 2)])
def test_twins_find_the_best_action_and_lean_only_on_a_steady_rule(baseline):
    with a_round(batched_aim(), baseline) as round:
        assert miss(round.policy) > 0.3
        policy = one_round(QUICK_TWINS, round)
    assert miss(policy) < 0.3 / 2
    assert policy.defers == (baseline is hold_still)


def test_a_learner_starts_exactly_at_a_policy_that_was_learned_before():
    with a_round(batched_aim(), hold_still) as round:
        learned = one_round(replace(QUICK_TWINS, round_work=0.02), round)
        actor, network, _ = starting.start(replace(round, policy=learned), (8,))
    assert actor.policy(network)([0.4]).tolist() == learned([0.4]).tolist() != [0, 0]


@pytest.mark.parametrize("runs_away", [True, False])
def test_twins_do_not_offer_an_average_that_can_run_away(runs_away, monkeypatch):
    monkeypatch.setattr(twins, "paired_gain", lambda *_: Trial(1.0, 0.01, runs_away))
    with a_round(batched_aim(), hold_still) as round:
        policy = one_round(replace(QUICK_TWINS, round_work=0.02), round)
    assert (policy([0.4]).tolist() == [0, 0]) == runs_away


def test_twins_learn_each_of_many_masked_choices():
    """Dimension i pays for the value i mod 3, which the mask forbids where the number is negative."""
    wanted = np.arange(12) % 3
    problem = batched_aim(
        spaces.MultiDiscrete([3] * 12),
        reward=lambda states, actions: (actions == wanted).sum(axis=1),
        mask=lambda states: (np.eye(3)[wanted].ravel() == 0) | (states >= 0),
    )
    with a_round(problem) as round:
        policy = one_round(QUICK_TWINS, round)
    assert policy([0.5], np.ones(36)).tolist() == wanted.tolist()
    assert (policy([-0.5], np.eye(3)[wanted] == 0) != wanted).all()


def test_replay_finds_the_best_action():
    with a_round(Aim, hold_still, horizon=4) as round:
        assert miss(one_round(QUICK_REPLAY, round)) < 0.2


def test_replay_learns_amounts_and_masked_choices_together():
    with a_round(Panel) as round:
        action = one_round(QUICK_REPLAY, round)([0.5], np.ones(7))
    assert (action["mode"], action["switches"].tolist(), action["count"].tolist()) == ("high", [1, 0], [-2])
    assert np.allclose(action["amount"], 1, atol=0.4)


def test_a_network_s_slopes_are_those_of_its_outputs():
    generator = np.random.default_rng(0)
    network = Network.new(np.zeros(3, np.int64), np.array([0, 0, 4]), (8, 8, 2), generator)
    codes = np.column_stack([generator.normal(0, 5, (50, 2)), generator.integers(4, size=50)])
    network.standardise(codes)
    network.weights[:] = generator.normal(0, 0.5, len(network.weights))
    weights = generator.normal(size=(50, 2))
    moved = (network.outputs(codes + np.array([0, 0.01, 0])) - network.outputs(codes)) / 0.01
    assert np.median(np.abs((moved * weights).sum(axis=1) - network.input_slopes(codes, weights)[:, 1])) < 1e-3


@pytest.mark.parametrize(("values", "ordered"), [(np.arange(12), True), (np.arange(12) * 5 % 12, False)])
def test_a_choice_is_ordered_only_if_its_neighbours_are_alike(values, ordered):
    problem = batched_aim(spaces.MultiDiscrete([12] * 4), reward=lambda states, actions: values[actions].sum(axis=1))
    with a_round(problem) as round:
        assert find_ordered(round, problem.interface.vectors).tolist() == [ordered] * 4


@pytest.mark.parametrize(("make", "apart"), [(four_items, True), (SerialChain, False)])
def test_only_independent_parts_are_kept_apart(make, apart):
    with a_round(make()) as round:
        actor, network, _ = starting.start(round, (4,))
        foreign = find_foreign(round, actor, network)
    others = np.eye(4) == 0
    assert np.array_equal(foreign, np.hstack([others, np.repeat(others, 2, axis=1)]) if apart else None)


@pytest.mark.parametrize(
    ("make", "steps", "lingers"),
    [
        (batched_aim, [1], False),
        (SerialChain, range(12, 17), False),
        (twelve_classes, range(200, 2_000), True),
    ],
)
def test_twins_are_followed_for_as_long_as_a_nudge_tells(make, steps, lingers):
    """An order at the top of the serial chain takes 13 periods to reach the store."""
    with a_round(make()) as round:
        actor, network, _ = starting.start(round, (4,))
        found = find_lookahead(round, Twinned.draw(round, actor, network, visit(round, 2_048 if lingers else 256), 0.3))
    assert found.steps in steps
    assert found.lingers == lingers


class Steady(Aim):
    def look(self):
        self.seen = np.zeros(1, np.float32)
        return self.seen.copy(), {}


@pytest.mark.parametrize(
    ("env", "baseline", "branches"), [(Aim, hold_still, True), (Steady, hold_still, False), (Aim, None, False)]
)
def test_an_env_gets_twins_where_a_rule_meets_noisy_steps(env, baseline, branches):
    with a_round(env, baseline) as round:
        assert default_vector_learner(round.runner.simulator).first_suits(round) == branches


def test_a_rule_that_is_best_already_comes_back():
    result = surefoot.improve(batched_aim(heuristic=best), max_steps=100_000)
    assert not result.improved
    assert result.history[0]["method"] == "twins"


@pytest.mark.parametrize(("hazard", "improved"), [(1e-4, False), (0, True)])
def test_a_gain_that_risks_a_rare_breakdown_is_withheld(hazard, improved):
    truth = Throttle("batched", hazard)
    result = surefoot.improve(truth.problem, max_steps=300_000)
    assert bool(truth.disasters.count) != improved
    assert result.improved == improved
    assert result.certificate.lower <= truth.gain(result.policy, result.baseline) <= result.certificate.upper
