"""Vector actions in each kind of simulator."""

import tracemalloc

import numpy as np
import pytest
from gymnasium import spaces
from rounds import a_round
from vector_problems import Aim, Panel, batched_aim, best, four_items, hold_still, twelve_classes

import surefoot
from surefoot import Projected, SurefootError
from surefoot.algorithms.vector import starting
from surefoot.policies.adapting import uniform_policy
from surefoot.problems import SerialChain, SixClassNetwork
from surefoot.simulators.batched import loop as batched
from surefoot.simulators.episodes import UNLIMITED, Job


@pytest.mark.parametrize("make", [SerialChain, twelve_classes])
def test_native_code_plays_as_python_does(make):
    with a_round(make(), horizon=40, warmup=0) as round:
        actor, network, _ = starting.start(round, (8,))
        network.weights[:] = np.random.default_rng(0).normal(0, 0.3, len(network.weights))
        simulator = round.runner.simulator
        space = simulator.interface.action_space
        random = uniform_policy(simulator.interface)
        policy = round.policy.mix(random, 0.5).mix(actor.policy(network, noise=0.2), 0.5)
        first_actions = space.unforced(70)
        first_actions[::2] = 0
        job = Job(round.stream.keys(70), np.full(70, 40), np.full(70, 40), first_actions, None, 1.0, 0, record=True)
        assert simulator.pace(policy).native
        native, python = simulator.play(policy, job, UNLIMITED), batched.play(simulator, policy, job, UNLIMITED)
    assert len(np.unique(native.recorded.actions, axis=0)) > 10
    assert np.array_equal(native.recorded.actions, python.recorded.actions)
    assert np.allclose(native.totals, python.totals)


@pytest.mark.parametrize(
    ("make", "cost"),
    [
        (lambda: SerialChain(9, 4, [32.4, 49.0, 72.8, 83.2]), 10.734),
        (lambda: SerialChain(4, 1, [13.6, 30.7, 54.3, 64.4]), 6.899),
        (four_items, 4 * 4.6386),
    ],
)
def test_bundled_problems_cost_what_dynamic_programming_says(make, cost):
    with a_round(make()) as round:
        costs = -round.runner.returns(round.policy, round.stream.keys(400)).values
    assert abs(costs.mean() - cost) < 4 * costs.std() / 20


def test_a_choice_for_each_station_is_the_same_network():
    totals = []
    for per_station in (False, True):
        with a_round(SixClassNetwork(2, per_station), horizon=500, warmup=0) as round:
            totals.append(round.runner.returns(round.policy, round.stream.keys(4)).values.tolist())
            assert round.policy.interface.vectors is None  # nine joint actions are listed
    assert totals[0] == totals[1]


def test_a_small_batched_space_is_listed_but_its_functions_still_see_rows():
    problem = batched_aim(
        spaces.MultiDiscrete([2, 3], start=[1, 0]),
        reward=lambda states, actions: np.array([0, 10, 20])[actions[:, 0]] + actions[:, 1],
        heuristic=lambda seen: np.tile([2, 1], (len(seen), 1)),
        mask=lambda states: np.tile([0, 1, 1, 1, 0], (len(states), 1)),
    )
    assert surefoot.evaluate(problem, episodes=4).mean == 4 * 21
    assert uniform_policy(problem.interface).probabilities([[0.0]], [[0, 1, 1, 1, 0]]).tolist() == [
        [0, 0, 0, 0.5, 0.5, 0]
    ]


def within_capacity(seen, action):
    return action / np.maximum(1, 2 * np.abs(action).sum(axis=-1, keepdims=True))


class Limited(Aim):
    def reward(self, action):
        assert np.abs(action).sum() < 0.5001
        return super().reward(action)


def test_every_action_goes_through_the_projection_and_so_does_the_policy_s():
    result = surefoot.improve(Projected(Limited(), within_capacity), baseline=hold_still, max_steps=4_000)
    assert result.improved
    assert np.abs(result.policy([0.9], project=within_capacity)).sum() < 0.5001
    with pytest.raises(SurefootError, match="certified with a projection"):
        result.policy([0.9])
    with pytest.raises(SurefootError, match="AssertionError"):
        surefoot.improve(Limited(), baseline=hold_still, max_steps=8_000)


def test_array_simulators_project_too():
    def start(state, noise):
        state[0] = 0.25

    compiled = surefoot.CompiledSimulator(
        step=lambda state, action, noise: (action.sum(), False),
        start=start,
        state_size=1,
        action_space=spaces.Box(0, 1, (2,)),
        heuristic=lambda seen: (1.0, 0.5),
        project=lambda seen, action: np.minimum(action, seen[0]),
        objective=surefoot.Objective.total(4),
    )
    assert surefoot.evaluate(compiled, episodes=4).mean == 2
    assert surefoot.evaluate(compiled, lambda seen: [0, 1], episodes=4).mean == 1
    assert surefoot.evaluate(batched_aim(project=lambda seen, actions: best(seen)), episodes=4).mean > -1e-9


@pytest.mark.parametrize(
    "make", [lambda project: batched_aim(project=project), lambda project: Projected(Aim(), project)]
)
def test_a_projection_may_not_leave_the_space(make):
    with pytest.raises(SurefootError, match=r"The projection returned.*is 7, which is outside its bounds"):
        surefoot.evaluate(make(lambda seen, action: 0 * action + 7), episodes=2)


def test_check_describes_the_actions_and_finds_a_rule_with_memory():
    calls = []

    def drifting(seen):
        calls.append(0)
        return np.full(2, 1 / len(calls))

    found = surefoot.check(Panel, max_steps=4_000)
    assert "Amounts in an action: 3. Choices in it: 3." in str(found)
    assert "From 6 to 7 of 7 values" in " ".join(str(found).split())
    assert surefoot.compare(Aim, hold_still, best, episodes=200).verdict == "confirmed"
    with pytest.raises(SurefootError, match="has memory"):
        surefoot.compare(Aim, hold_still, drifting)


@pytest.mark.parametrize("space", [spaces.Box(0, 1, (1_000,)), spaces.MultiDiscrete([3] * 1_000)])
def test_memory_stays_modest_at_a_thousand_dimensions(space):
    problem = batched_aim(space, reward=lambda states, actions: actions.mean(axis=1))
    tracemalloc.start()
    try:
        result = surefoot.improve(problem, max_steps=3_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert any(row["method"] == "twins" for row in result.history)
    assert peak < 200e6
