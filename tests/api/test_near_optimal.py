import numpy as np
import pytest
from gymnasium import spaces

import surefoot
from surefoot.cpi.parts import Decision, Proposal
from surefoot.optimality import true_gap
from surefoot.tabular import exact
from surefoot.tabular.examples import garnet, thrun_chain
from surefoot.tabular.finite_horizon import finite_horizon_optimum, finite_horizon_value
from surefoot.tabular.optimality import optimality_gap

MDP = garnet(6, 3, 2, gamma=0.5)
UNIFORM = exact.uniform_policy(MDP)


class Halt:
    def propose(self, round):
        return Proposal(round.policy)

    def decide(self, round, candidate, advantage):
        return Decision(None, halt=True)


def answer(problem=MDP, **settings):
    """For the baseline itself."""
    return surefoot.improve(problem, chooser=Halt(), step=Halt(), workers=1, **settings).optimality


def test_a_table_gets_the_true_gap_and_both_bounds_for_the_runs_mu():
    mdp = MDP.with_start(0)
    found, truth = answer(mdp), optimality_gap(mdp, UNIFORM, mdp.start / 2 + 1 / 12)
    assert (found.gap, found.bound, found.loose_bound) == pytest.approx((truth.gap, truth.bound, truth.restart_bound))
    assert found.headroom == pytest.approx(truth.best_advantage)
    assert answer(mdp, restarts="start").loose_bound is None
    assert answer(mdp, restarts=lambda generator: 0).bound is None
    assert answer(mdp, gamma=0.8).gap == pytest.approx(optimality_gap(mdp.with_gamma(0.8), UNIFORM).gap)


@pytest.mark.parametrize("use_time", [False, True])
def test_a_total_is_measured_over_its_horizon(use_time):
    gap = finite_horizon_optimum(MDP, 7) - finite_horizon_value(MDP, UNIFORM, 7)
    assert answer(gamma=1, horizon=7, use_time=use_time).gap == pytest.approx(gap)
    assert answer(objective="average", horizon=7, use_time=use_time).gap == pytest.approx(gap / 7)


def test_a_warm_up_does_not_count():
    # Two steps right reach the goal, and only the second counts: it pays with probability 1/9.
    assert answer(thrun_chain(3), objective="average", horizon=1, warmup=1).gap == pytest.approx(8 / 9)


def test_a_python_baseline_is_read_unless_it_is_random():
    assert answer(baseline=lambda state: 1).gap == pytest.approx(optimality_gap(MDP, np.ones(6)).gap)
    generator = np.random.default_rng(0)
    found = answer(baseline=lambda state: int(generator.integers(3)))
    assert found.gap is None
    assert "acts at random" in found.summary


def test_a_table_that_costs_too_much_gets_headroom_only_on_request(monkeypatch):
    monkeypatch.setattr(true_gap, "_SOLVED_TRANSITION", 1.0)
    assert answer().summary.startswith("unknown, because solving")
    found = answer(headroom=True, max_steps=500_000)
    assert found.headroom >= exact.best_policy_advantage(MDP, UNIFORM)
    assert found.loose_bound >= optimality_gap(MDP, UNIFORM).gap
    assert found.delta == 0.05
    assert answer(headroom=True, max_steps=0).headroom is None


def test_a_simulator_gets_a_bound_only_on_request():
    def start(noise):
        return (noise.random()[:, None] < 0.5).astype(float)

    def step(states, actions, noise):
        return start(noise), (actions == states[:, 0]).astype(float), False

    guessing = surefoot.BatchedSimulator(start=start, step=step, actions=2, observation_space=spaces.Discrete(2))
    assert answer(guessing, horizon=5).summary.startswith("unknown")
    total = answer(guessing, horizon=5, headroom=True, max_steps=200_000)
    assert 0.5 <= total.headroom < 0.6
    assert total.loose_bound is None
    assert answer(guessing, gamma=0.5, headroom=True, max_steps=200_000).loose_bound >= 1
