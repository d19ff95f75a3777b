"""Where an action's effect outlasts every lookahead, whole episodes still show what a lasting change is worth."""

import gymnasium as gym
import numpy as np
import pytest
from rounds import a_round

import surefoot
from surefoot.algorithms.evolving import LEGS, Evolving, _returns, settles_slowly
from surefoot.policies.adapting import as_policy
from surefoot.problems import CrissCross, LostSales

LAG = 1_000
SLOW = surefoot.Objective.average(8 * LAG, warmup=2 * LAG)


def invest(state, action, noise):
    """Action 1 costs 1, and adds to a stock that pays 1.5 in all, but only over thousands of steps."""
    state[0] += (action + noise.standard_normal() - state[0]) / LAG
    return 1.5 * state[0] - action, False


def invest_one(state, actions, noise):
    state[0] += (actions[0] + noise.standard_normal() - state[0]) / LAG
    return 1.5 * state[0] - actions[0], False


def start(state, noise):
    state[0] = noise.random()


def hold(observation, actions):
    actions[0] = 0.2


PARTS = {"start": start, "state_size": 1, "objective": SLOW}
LISTED = surefoot.CompiledSimulator(step=invest, actions=2, heuristic=lambda seen: 0, **PARTS)
AMOUNT = surefoot.CompiledSimulator(step=invest_one, action_space=gym.spaces.Box(0, 1, (1,)), heuristic=hold, **PARTS)


@pytest.mark.parametrize("problem", [LISTED, AMOUNT], ids=["listed", "an amount"])
def test_it_finds_a_gain_that_takes_thousands_of_steps_to_show(problem):
    result = surefoot.improve(problem, chooser=Evolving(directions=4, episodes=2), max_steps=1.5e7, workers=1)
    assert result.certificate.verdict == "confirmed"
    assert result.certificate.policy_mean > 0.5 / 2  # half of what always investing earns


@pytest.mark.parametrize(
    ("problem", "objective", "slow"),
    [(LISTED, SLOW, True), (CrissCross(0.9, 1), None, True), (LostSales(), SLOW, False), (LostSales(), None, False)],
    ids=["a stock", "a busy queue", "long episodes", "short episodes"],
)
def test_only_a_problem_that_remembers_its_state_settles_slowly(problem, objective, slow):
    with a_round(problem, objective=objective) as round:
        assert settles_slowly(round) == slow


@pytest.mark.parametrize(("order", "legs"), [(9, 1), (None, LEGS)])
def test_episodes_are_given_up_once_they_run_away(order, legs):
    with a_round(LostSales(), objective=surefoot.Objective.average(8 * LAG, costs=True)) as round:
        runner = round.runner
        runner.note(np.array([-6.0, -4.0]))
        policy = round.policy if order is None else as_policy(lambda seen: order, runner.simulator)
        began = runner.budget.steps
        _returns(round, [policy], 1)
        assert runner.budget.steps - began == legs * LAG
