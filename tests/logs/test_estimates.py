"""Logs without propensities: cautious plans, and gains that are measured where the plan was not fitted."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logged_problems import Counted, Logged, Offers, Tank, ward, wet_chicken
from logs_estimates import without_effects

import surefoot
from surefoot.logs.finite import FinitePlans, Tallies
from surefoot.logs.held_out import forecast_of
from surefoot.logs.tilting import tilt
from surefoot.objective import Objective


def audit_of(result):
    return result.certificate.discarded or result.certificate


def two_rooms():
    """Action 1 mostly leads to state 1, where arriving pays 1. Episodes never end."""
    chances = np.array([[[0.8, 0.2], [0.3, 0.7]], [[0.6, 0.4], [0.1, 0.9]]])
    return Logged(np.tile([0, 1], (2, 2, 1)), chances, np.array([0, 1.0, 0]), 0.9, np.full((2, 2), 0.5))


def value_within(problem, table, weights):
    chain = (table[..., None] * problem.chances).sum(axis=1)
    return sum(weight * np.linalg.matrix_power(chain, step + 1)[0, 1] for step, weight in enumerate(weights))


def test_wet_chicken_has_its_known_optimum():
    river = wet_chicken()
    assert river.value(river.best_policy) == pytest.approx(43.08, abs=0.005)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32 - 1))
def test_a_tilt_is_the_best_policy_under_its_penalty(seed):
    generator = np.random.default_rng(seed)
    prior = generator.dirichlet(np.ones(4))
    values = generator.normal(size=4)
    temperatures = np.exp(generator.normal(size=4))
    (chances,), ((penalty,),) = tilt(prior, values[None], temperatures[None], np.array([4]))
    rivals = generator.dirichlet(np.ones(4), 500)
    merits = rivals @ values - (rivals * np.log(rivals / prior) - rivals + prior) @ temperatures
    assert chances.sum() == pytest.approx(1)
    assert chances @ values - penalty >= merits.max() - 1e-6


@pytest.mark.parametrize(
    ("objective", "weights"),
    [
        (Objective.total(2), np.ones(2)),
        (Objective.discounted(0.9), 0.9 ** np.arange(200)),
        (Objective.average(10, warmup=3), np.append(np.zeros(3), np.full(10, 0.1))),
        (Objective.total(5, costs=True), np.ones(5)),
    ],
)
def test_the_estimate_is_of_the_objective_that_was_asked_for(objective, weights):
    problem = two_rooms()
    result = surefoot.improve(problem.logs(1_000, 10, np.random.default_rng(0)), objective=objective)
    before = value_within(problem, problem.behaviour, weights)
    truth = value_within(problem, result.policy.probabilities([0, 1]), weights) - before
    certificate = result.certificate
    assert (result.improved, certificate.verdict) == (True, "uncertified")
    assert 0.8 * truth < certificate.lower < truth < certificate.upper < 1.2 * truth
    assert certificate.baseline_mean == pytest.approx(objective.shown(before), rel=0.1)
    assert certificate.logs.coverage > 0.95


def test_luck_that_a_plan_was_fitted_to_is_not_reported_as_gain():
    problem = without_effects(ward(np.random.default_rng(0), states=40))
    handed_over = 0
    for seed in range(10):
        logs = problem.logs(200, 200, np.random.default_rng(seed))
        result = surefoot.improve(logs)
        handed_over += result.improved
        # The negative control: inside its own model the boldest plan gains more than the interval allows.
        forecast, start = forecast_of(
            FinitePlans(logs, 0.999, Tallies.of(logs, None)), logs, audit_of(result).objective
        )
        assert forecast.gains[1] @ start > max(0.1, audit_of(result).estimate)
        if not result.improved:
            assert result.policy is result.baseline
            assert "the logs cannot tell" in str(result) or "worse" in str(result)
            assert result.policy.probabilities([20])[0] == pytest.approx(Counted(logs, 1).frequencies[20], abs=1e-6)
    assert handed_over <= 2  # at 4% a run, three or more of ten has a chance of 0.6%


def test_caution_gains_where_plain_planning_loses():
    river = wet_chicken()
    logs = river.logs(1, 5_000, np.random.default_rng(0))
    result = surefoot.improve(logs, gamma=0.95)
    model = Counted(logs, 0.95)
    assert river.gain(model.spibb(1, model.frequencies)) < 0 < river.gain(result.policy)
    assert audit_of(result).lower < river.gain(result.policy) < audit_of(result).upper


def test_many_states_give_a_true_gain_on_logged_actions_alone():
    problem = ward(np.random.default_rng(0), states=140)
    logs = problem.logs(3_000, 200, np.random.default_rng(0))
    result = surefoot.improve(logs)
    tries = Counted(logs, 1).tries
    assert 0 < result.certificate.lower < problem.gain(result.policy) < result.certificate.upper
    assert not result.policy.probabilities(np.arange(141))[(tries == 0) & tries.any(axis=1, keepdims=True)].any()


def test_the_gain_is_over_the_baseline_where_one_is_given():
    problem = two_rooms()
    logs = problem.logs(500, 10, np.random.default_rng(0))
    best = surefoot.improve(logs, baseline=lambda state: 1)
    worst = surefoot.improve(logs, baseline=lambda state: 0)
    truth = np.diff([value_within(problem, np.eye(2)[[action] * 2], np.ones(10)) for action in (0, 1)])[0]
    assert not best.improved
    assert best.policy(0) == 1
    assert worst.certificate.lower < truth < worst.certificate.upper


def test_the_units_of_the_reward_do_not_matter():
    logs = two_rooms().logs(200, 10, np.random.default_rng(0))
    plain = surefoot.improve(logs).certificate
    shifted = surefoot.improve(replace(logs, rewards=1_000 * logs.rewards - 1e5)).certificate
    assert shifted.estimate == pytest.approx(1_000 * plain.estimate, rel=0.05)
    assert not surefoot.improve(replace(logs, rewards=np.full(len(logs), 7.0))).improved


def test_continuous_decisions_gain_what_is_reported():
    offers = Offers(False, "softmax", "normal")
    result = surefoot.improve(offers.logs(2_000, np.random.default_rng(0), propensities=False))
    gain, room = offers.gain_and_room(result.policy)
    assert result.certificate.lower < gain < result.certificate.upper
    assert gain > 0.75 * room


def test_continuous_episodes_gain_what_is_reported():
    result = surefoot.improve(Tank().logs(100, np.random.default_rng(0)))
    assert 0 < result.certificate.lower < Tank().gain(result.policy) < result.certificate.upper


@pytest.mark.parametrize("exploring", [0.0, 0.3])
def test_the_edge_of_a_deterministic_rule_is_no_evidence(exploring):
    # Action 1 pays more. A rule that never explores shows that only by a jump at its edge, which may have any cause.
    generator = np.random.default_rng(0)
    seen = generator.normal(size=(1_500, 2))
    actions = (seen[:, 0] > 0) ^ (generator.random(1_500) < exploring)
    result = surefoot.improve(
        surefoot.Transitions.from_arrays(seen, actions, actions + generator.normal(0, 0.1, 1_500))
    )
    assert result.improved == bool(exploring)
