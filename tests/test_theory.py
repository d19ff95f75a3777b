"""Each bound against exact values on random MDPs, with controls that fail when the bound is weakened."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from surefoot import theory
from surefoot.errors import SurefootError
from surefoot.tabular import exact
from surefoot.tabular.examples import Example, garnet, restart_counterexample, ruinous_step
from surefoot.tabular.optimality import optimality_gap
from surefoot.tabular.policy_iteration import look_ahead

ROUNDING = 1e-10
quick = settings(max_examples=50, derandomize=True, deadline=None, database=None)
shares = st.floats(0, 1)


@dataclass
class Line:
    """An example's line from π to π′, in the paper's normalised units."""

    example: Example

    def __post_init__(self):
        self.mdp, self.gamma = self.example.mdp, self.example.mdp.gamma
        self.policy, self.candidate, self.restarts = self.example.policy, self.example.candidate, self.example.restarts
        self.gains = exact.candidate_advantages(self.mdp, self.policy, self.candidate, normalised=True)
        self.advantage = exact.policy_advantage(self.mdp, self.policy, self.candidate, self.restarts, normalised=True)

    def gain(self, alpha, start=None):
        start = self.restarts if start is None else start
        policies = exact.mixture(self.mdp, self.policy, self.candidate, alpha), self.policy
        after, before = (exact.performance(self.mdp, policy, start, normalised=True) for policy in policies)
        return after - before

    def bound(self, alpha):
        return theory.progress_bound(alpha, self.advantage, np.abs(self.gains).max(), self.gamma)


@st.composite
def lines(draw):
    states, actions, seed = draw(st.integers(2, 6)), draw(st.integers(2, 4)), draw(st.integers(0, 10**6))
    gamma = draw(st.sampled_from([0.9, 0.99, 0.5, 0.0]))
    mdp = garnet(states, actions, draw(st.integers(1, states)), gamma=gamma, seed=seed)
    generator = np.random.default_rng([seed, 1])
    policy, candidate = generator.dirichlet(np.full(actions, 0.3), size=(2, states))
    return Line(Example(mdp, policy, candidate, generator.dirichlet(np.ones(states))))


@quick
@given(lines(), shares)
def test_progress_bound(line, alpha):
    assert line.gain(alpha) >= line.bound(alpha) - ROUNDING


@pytest.mark.parametrize(("alpha", "gain"), [(0.05, 0.01897), (0.5, -0.3182), (1.0, -0.8)])
def test_the_progress_bound_is_tight_and_fails_with_a_smaller_penalty(alpha, gain):
    line = Line(ruinous_step())
    assert line.advantage == pytest.approx(0.1)
    assert line.gain(alpha) == pytest.approx(gain, rel=1e-3)
    assert line.bound(alpha) == pytest.approx(line.gain(alpha))
    assert theory.progress_bound(alpha, line.advantage, 0.99 * np.abs(line.gains).max(), 0.9) > line.gain(alpha)


@quick
@given(lines())
def test_conservative_step(line):
    reward_range = exact.reward_range(line.mdp)
    alpha = theory.conservative_step(line.advantage, reward_range, line.gamma)
    assert line.gain(alpha) >= theory.conservative_gain(line.advantage, reward_range) - ROUNDING


def test_the_step_gains_on_the_restarts_and_can_lose_on_the_start():
    line = Line(restart_counterexample())
    alpha = theory.conservative_step(line.advantage, 1.0, 0.9)
    assert (line.gain(alpha), line.gain(alpha, line.mdp.start)) == pytest.approx((0.0016, -0.002))


@quick
@given(lines(), st.floats(0.01, 0.3), st.floats(-1, 1))
def test_the_theorems_step_gains_enough_to_halt_in_time(line, epsilon, error):
    alpha = theory.theorem_step(line.advantage + error * epsilon / 3, epsilon, 1.0, line.gamma)
    if alpha == 0:
        assert line.advantage + epsilon < theory.advantage_at_halt(epsilon)
    else:
        assert line.gain(alpha) >= 1 / theory.halting_bound(epsilon, 1.0) - ROUNDING


@quick
@given(lines(), shares)
def test_safe_policy_iteration(line, alpha):
    visits = exact.visitation(line.mdp, line.policy, line.restarts)
    facts = (
        line.advantage,
        np.ptp(line.gains),
        visits @ np.abs(line.candidate - line.policy).sum(axis=1) / 2,
        line.gamma,
    )
    bound = theory.safe_progress_bound(alpha, *facts)
    assert line.gain(alpha) >= bound - ROUNDING
    assert theory.safe_progress_bound(theory.safe_step(*facts), *facts) >= bound - ROUNDING


@quick
@given(lines())
def test_performance_difference(line):
    visits = exact.visitation(line.mdp, line.candidate, line.restarts)
    assert theory.performance_difference(visits @ line.gains, line.gamma) == pytest.approx(line.gain(1), abs=ROUNDING)


def test_performance_difference_fails_on_the_old_policys_states():
    line = Line(ruinous_step())
    assert theory.performance_difference(line.advantage, 0.9) > 0 > line.gain(1)


@quick
@given(lines())
def test_optimality_bounds(line):
    found = optimality_gap(line.mdp, line.policy, line.restarts)
    assert found.gap - ROUNDING <= found.bound <= found.restart_bound * (1 + ROUNDING)


def test_the_optimality_bound_is_tight_and_fails_without_the_mismatch():
    example = restart_counterexample()
    found = optimality_gap(example.mdp, example.candidate, example.restarts)
    assert (found.gap, found.bound, found.restart_bound) == pytest.approx((10, 10, 100))
    assert theory.optimality_bound(found.best_advantage, 1.0, 0.9) < found.gap


@quick
@given(lines(), shares)
def test_greedy_losses(line, error):
    mdp, signs = line.mdp, np.random.default_rng(0).choice([-1, 1], size=line.policy.shape)
    values = exact.state_values(mdp, line.policy)
    from_values = look_ahead(mdp, values + error * signs[:, 0], mdp.gamma).argmax(axis=1)
    from_action_values = (exact.action_values(mdp, line.policy) + error * signs).argmax(axis=1)
    for greedy, bound in (from_values, theory.greedy_value_loss), (from_action_values, theory.greedy_action_value_loss):
        assert (values - exact.state_values(mdp, greedy)).max() <= bound(error, mdp.gamma) + ROUNDING


def test_the_loss_from_action_values_is_tight():
    mdp = restart_counterexample().mdp
    fooled = (exact.action_values(mdp, [0, 1]) + np.array([-0.5001, 0.5001])).argmax(axis=1)
    loss = exact.performance(mdp, [0, 1]) - exact.performance(mdp, fooled)
    assert theory.greedy_value_loss(0.5001, 0.9) < loss == pytest.approx(theory.greedy_action_value_loss(0.5, 0.9))


def test_hoeffdings_count_suffices_for_a_coin_and_a_quarter_of_it_does_not():
    def miss(count):
        return 2 * stats.binom.cdf(count * 0.45, count, 0.5)

    count = theory.hoeffding_samples(1.0, 0.05, 0.05)
    assert count == 738
    assert miss(count) < 0.05 < miss(count // 4)


@pytest.mark.parametrize("gamma", [0.5, 0.9, 0.99])
def test_truncation_and_sampling_together_stay_within_a_third_of_epsilon(gamma):
    horizon = theory.truncation_horizon(0.1, 2.0, gamma)
    bias = theory.truncation_bias(horizon, 2.0, gamma)
    assert bias <= 0.1 / 30 < theory.truncation_bias(horizon - 1, 2.0, gamma)
    miss = 2 * np.exp(-2 * theory.theorem_samples(0.1, 0.05, 2.0, 3) * ((0.1 / 3 - bias) / 12) ** 2)
    assert 0.001 < miss * (theory.halting_bound(0.1, 2.0) + 1) <= 0.05


def test_the_bounds_refuse_what_they_do_not_cover():
    with pytest.raises(SurefootError, match="gamma"):
        theory.conservative_step(0.1, 1.0, 1.0)
    with pytest.raises(SurefootError, match="epsilon"):
        theory.halting_bound(0.0, 1.0)
