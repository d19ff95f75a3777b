"""The replay learner with listed actions, against known returns and best actions."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from rounds import a_round

import surefoot
from surefoot.algorithms.replay.buffer import Buffer, Steps, lambda_returns
from surefoot.algorithms.replay.fitting import Fitting
from surefoot.algorithms.replay.learner import Replay
from surefoot.algorithms.vector import starting
from surefoot.cpi.parts import Proposal
from surefoot.policies.adapting import as_policy

QUICK = Replay(first_round_steps=1_500, fitting=Fitting(average_share=0.2))


class Patience(gym.Env):
    """Action 0 takes 1 at once. Action 1, taken eight times running, earns 3, which only a critic's values can show."""

    observation_space = spaces.Discrete(8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.integers(8))
        return self.place, {}

    def step(self, action):
        self.place += 1
        return (
            self.place % 8,
            1.0 if action == 0 else 3.0 * (self.place == 8),
            action == 0 or self.place == 8,
            False,
            {},
        )


class Harvest(gym.Env):
    """Action 1 plants, for 1. All that was planted pays 2 apiece at the time limit, but only the first four grow."""

    observation_space = spaces.Box(0, 8, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = self.planted = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.day += 1
        self.planted += action
        reward = 2.0 * min(self.planted, 4) * (self.day == 8) - action
        return np.array([self.day, self.planted], np.float32), reward, False, self.day == 8, {}


def learned(learner, round):
    return learner.update(learner.init(round), round)


@pytest.mark.parametrize(("foresight", "first_action"), [(100, 1), (2, 0)])
def test_a_late_reward_is_carried_back(foresight, first_action):
    with a_round(Patience, horizon=8) as round:
        _, proposal = learned(
            replace(QUICK, fitting=replace(QUICK.fitting, foresight_range=(foresight, foresight))), round
        )
    assert (proposal.policy(0), proposal.policy(7)) == (first_action, 1)


def test_a_reward_at_the_time_limit_counts():
    with a_round(Harvest, horizon=8) as round:
        _, proposal = learned(replace(QUICK, first_round_steps=5_000), round)
        assert round.runner.returns(proposal.policy, round.stream.keys(1)).values[0] == 4


def chain(rewards, discounts, known):
    blank = np.zeros((len(rewards), 1))
    return Steps(blank, blank, blank, blank, np.zeros(len(rewards)), *map(np.array, (rewards, discounts, known)))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.floats(-5, 5), st.floats(-5, 5), st.booleans()), min_size=2, max_size=8))
def test_lambda_returns_run_from_one_step_to_the_whole_stretch(rows):
    rewards, values, goes_on = map(np.array, zip(*rows, strict=True))
    steps = chain(rewards, 0.9 * goes_on, np.ones(len(rows), bool))
    one_step = rewards[:-1] + steps.discounts[:-1] * values[1:]
    assert lambda_returns(steps, values, np.zeros(len(rows)), 1) == pytest.approx(one_step)
    factors = np.cumprod(np.append(1, steps.discounts[:-1]))
    whole = factors @ np.append(rewards[:-1], values[-1])
    assert lambda_returns(steps, values, np.ones(len(rows)), 1)[0] == pytest.approx(whole, abs=1e-9)


@pytest.mark.parametrize(("kind", "returns"), [("total", [1.875, 1.75, 1.5, 1]), ("average", [2.75, 3.5, 5])])
def test_a_return_stops_at_the_end_of_a_total_but_not_at_a_cut_off(kind, returns):
    problem = surefoot.BatchedSimulator(
        start=lambda noise: noise.random(), step=lambda states, *_: (states, np.ones(len(states)), False), actions=2
    )
    with a_round(problem, objective=kind, horizon=4, warmup=0) as round:
        actor, _, _ = starting.start(round, (4,))
        episodes = round.runner.play(round.policy, round.stream.keys(2), record=True)
        steps = Steps.of(actor, episodes, round.runner.objective, gamma=0.5, end=4)
    found = lambda_returns(steps, np.full(8, 8.0), np.ones(8), 1)
    assert found[:4][steps.known[:4]].tolist() == returns


def test_taking_off_an_offset_moves_every_episode_alike_however_soon_it_ends():
    with a_round(Patience, horizon=8) as round:
        actor, _, episodes = starting.start(round, (4,))
        plain, less = (Steps.of(actor, episodes, round.runner.objective, 0.9, 8, offset) for offset in (0, 5))
    moved = np.add.reduceat((plain.rewards - less.rewards) * 0.9**episodes.times, np.flatnonzero(episodes.times == 0))
    assert len(set(episodes.lengths)) > 2
    assert moved == pytest.approx(5 * (1 - 0.9**8) / (1 - 0.9))


def test_stretches_are_steps_in_a_row():
    buffer = Buffer(tuple(chain(np.arange(first, first + 5.0), np.ones(5), np.ones(5, bool)) for first in (0, 5)))
    rewards = buffer.stretches(50, 4, np.random.default_rng(0)).rewards.reshape(4, 50)
    assert (np.diff(rewards, axis=0) % 10 == 1).all()
    assert set(rewards[0]) == set(range(10))


def test_one_state_advanced_twice_gives_one_result():
    with a_round(Patience, horizon=8) as round:
        learner = replace(QUICK, first_round_steps=300)
        state = learner.init(round)
        first, second = (learner.update(state, replace(round, stream=round.stream.child()))[1] for _ in range(2))
    assert first.policy.anchor.fingerprint() == second.policy.anchor.fingerprint()


def test_a_smaller_budget_buys_more_updates_for_each_step():
    def updates_a_step(budget):
        with a_round(Patience, horizon=8) as round:
            round.runner.budget.max_steps = budget
            state, _ = learned(replace(QUICK, first_round_steps=500), round)
        return state.networks.critics.networks[0].updates / sum(map(len, state.steps))

    assert updates_a_step(10_000) > 1.5 * updates_a_step(10**6)


@pytest.mark.parametrize("asks", [True, False])
def test_a_chooser_that_asks_gets_the_episodes_of_the_last_pilot_and_test(asks):
    class Asking:
        rounds = ()

        def propose(self, round):
            self.rounds += (round,)
            rule = as_policy(lambda seen: 1, round.runner.simulator)
            return Proposal(rule, settled=True, last=len(self.rounds) > 1, learns_from_judged=asks)

    chooser = Asking()
    result = surefoot.improve(Patience, baseline=lambda seen: 0, chooser=chooser, horizon=8, max_steps=50_000)
    first, second = (sum(map(len, round.judged)) for round in chooser.rounds)
    assert first == 0
    assert second > 2 * result.steps[0].test.episodes if asks else second == 0


class Shelf(gym.Env):
    """An order adds one to the stock, and a demand with this spread takes from it."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, spread):
        self.spread = spread

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = 0.0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.stock += action - self.np_random.normal(0.5, self.spread)
        return np.float32([self.stock]), -abs(self.stock), False, False, {}


@pytest.mark.parametrize(("spread", "method"), [(0, "replay"), (0.05, "replay"), (2, "scout")])
def test_replay_is_the_default_unless_noise_rivals_the_action(spread, method):
    result = surefoot.improve(lambda: Shelf(spread), horizon=40, max_steps=12_000)
    assert result.history[0]["method"] == method
