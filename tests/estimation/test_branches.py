"""Branches give true advantages, stop once they coalesce, and can be closed by a critic."""

import gymnasium as gym
import numpy as np
import pytest
from rounds import a_round

import surefoot
from surefoot.algorithms.labels import Labelling, find_lookahead, fit_critic
from surefoot.algorithms.visits import visit
from surefoot.estimation.branches import Branches, stops_for
from surefoot.tabular import exact
from surefoot.tabular.examples import garnet

ARRIVAL = 0.45


def queue(objective=None):
    """One server, at a load of 0.82. Action 1 brings one more job, and the rule never takes it."""

    def step(states, actions, noise):
        change = np.where(noise.random() < ARRIVAL, 1, -1)
        jobs = np.maximum(states[:, 0] + change, 0) + actions
        return jobs[:, None], -jobs, False

    return surefoot.BatchedSimulator(
        start=lambda noise: np.floor(12 * noise.random())[:, None],
        step=step,
        heuristic=lambda seen: np.zeros(len(seen), int),
        actions=2,
        objective=objective or surefoot.Objective.average(600),
    )


def cost_of_one_more_job(jobs):
    """It costs 1 a step, until the other branch first fails to serve. That takes 1 / (1 − 2p) steps for each job."""
    after_a_step = ARRIVAL * (jobs + 1) + (1 - ARRIVAL) * np.maximum(jobs - 1, 0)
    return (after_a_step + 1) / (1 - 2 * ARRIVAL)


def pipeline(delay):
    def step(states, actions, noise):
        return np.column_stack([states[:, 1:], actions]), states[:, 0] + noise.normal(), False

    return surefoot.BatchedSimulator(
        start=lambda noise: np.zeros((len(noise), delay)),
        step=step,
        heuristic=lambda seen: np.zeros(len(seen), int),
        actions=2,
        objective=surefoot.Objective.average(256),
    )


@pytest.mark.parametrize("stops", [[40], stops_for(40)])
def test_branches_are_unbiased_for_the_advantages(stops):
    mdp = garnet(6, 3, 3, gamma=0.8, seed=3)
    policy = np.arange(6) % 3
    with a_round(mdp, policy) as round:
        visits = visit(round, 12)
        branches = Branches(round.runner, round.policy, visits, visits.masks, 1_000)
        *_, last = branches.legs(stops, round.stream)
    found = branches.by_action(last.gains)
    values = exact.action_values(mdp, policy)[visits.codes[:, 0].astype(int)]
    truth = values - values[np.arange(12), visits.actions][:, None]
    assert (np.abs(found.mean(axis=2) - truth) <= 4.5 * found.std(axis=2) / 1_000**0.5).all()


def test_branches_share_their_noise_and_stop_once_they_have_coalesced():
    with a_round(pipeline(3)) as round:
        visits = visit(round, 100)
        began = round.runner.budget.steps
        advantages = Labelling(200).advantages(round, visits, visits.masks)
        assert round.runner.budget.steps - began <= 100 * 2 * 16
    assert np.allclose(advantages, [0, 1])


class Savings(gym.Env):
    """Action 1 costs 1 now, and pays 3 two steps later."""

    observation_space = gym.spaces.Box(0, 1, (2,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.due = np.zeros(2, np.float32)
        return self.due, {}

    def step(self, action):
        reward = 3 * float(self.due[0]) - action + self.np_random.normal()
        self.due = np.array([self.due[1], action], np.float32)
        return self.due, reward, False, False, {}


def test_an_env_that_cannot_pause_gives_the_gains_at_each_stop_too():
    with a_round(Savings, lambda seen: 0, objective=surefoot.Objective.discounted(0.5, 8)) as round:
        visits = visit(round, 4)
        legs = Branches(round.runner, round.policy, visits, visits.masks).legs([2, 3], round.stream)
        assert np.allclose([leg.gains for leg in legs], [[-1.0], [-1 + 3 / 4]])


@pytest.mark.parametrize("delay", [1, 20])
def test_the_lookahead_covers_a_delayed_effect_and_little_more(delay):
    with a_round(pipeline(delay)) as round:
        found = find_lookahead(round)
    assert delay < found.horizon <= max(8, 4 * delay)
    assert not found.lingers


def test_one_more_job_in_a_busy_queue_lingers():
    with a_round(queue()) as round:
        assert find_lookahead(round).lingers


def test_a_critic_makes_short_branches_as_true_as_endless_ones():
    with a_round(queue(surefoot.Objective.average(2_000))) as round:
        critic = fit_critic(round, None, lambda visits: visits.masks, 16, 2e6)
        visits = visit(round, 4_000)
        closed, cut_short = (
            Labelling(16, critic=own).advantages(round, visits, visits.masks) for own in (critic, None)
        )
    truth = -cost_of_one_more_job(visits.codes[:, 0]).mean()
    assert closed[:, 1].mean() == pytest.approx(truth, rel=0.1)
    assert cut_short[:, 1].mean() > truth / 3


def test_no_critic_is_used_where_an_advantage_is_a_small_remainder_of_large_values():
    def step(states, actions, noise):
        """Action 1 moves a level up or down at random, which then pays or costs until it is reset."""
        level = np.where(noise.random() < 0.002, 0, states[:, 0] + actions * np.sign(noise.normal()))
        return level[:, None], level, False

    problem = surefoot.BatchedSimulator(
        start=lambda noise: noise.normal()[:, None],
        step=step,
        heuristic=lambda seen: np.zeros(len(seen), int),
        actions=2,
        objective=surefoot.Objective.average(500),
    )
    with a_round(problem) as round:
        assert fit_critic(round, None, lambda visits: visits.masks, 8, 2e5) is None
