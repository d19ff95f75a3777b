"""The test bed's exact values, against simulation and against figures from elsewhere."""

from dataclasses import replace

import numpy as np
import pytest
import suite
import suite_exact
from suite_families import FAMILIES, model_of
from suite_model import plain_env, plain_rule

import surefoot
from surefoot.policies.adapting import as_policy


def errors_apart(exact, simulated):
    """In standard errors, as the evaluation's 95% interval implies them."""
    return abs(simulated.mean - exact) / ((simulated.upper - simulated.lower) / (2 * 1.96))


def partly_random(model):
    return as_policy(None, model.simulator).mix(as_policy("uniform", model.simulator), 0.2)


@pytest.mark.parametrize("instance", ["battery/8/15/6", "markdown/60/8/fixed", "random_mdp/50/4/0.5"])
def test_a_mixtures_exact_value_agrees_with_simulation_and_the_rules_does_not(instance):
    model = model_of(instance)
    policy = partly_random(model)
    simulated = surefoot.evaluate(model.simulator, policy, episodes=10_000 if model.ends else 1_000)
    assert errors_apart(suite_exact.exact_value(model, policy), simulated) < 3
    assert errors_apart(suite_exact.rule_value(model), simulated) > 3


def test_the_plain_env_and_its_rule_have_the_exact_value():
    model = model_of("markdown/60/8/fixed")
    env = plain_env(model)
    rule = plain_rule(model)
    totals = np.zeros(500)
    for episode in range(len(totals)):
        observation, _ = env.reset(seed=episode)
        ended = False
        while not ended:
            observation, reward, ended, _, _ = env.step(rule(observation))
            totals[episode] += reward
    assert totals.mean() == pytest.approx(suite_exact.rule_value(model), abs=4 * totals.std() / len(totals) ** 0.5)


def test_a_policy_that_leaves_the_region_is_simulated_instead():
    model = model_of("dual_sourcing/2/5")
    rule = as_policy(None, model.simulator)
    exact = suite_exact.value(model, rule)
    simulated = suite_exact.value(replace(model, highs=[4, 5]), rule)
    assert exact.exact
    assert not simulated.exact
    assert simulated.mean == pytest.approx(exact.mean, abs=2 * simulated.margin)


def test_a_chain_that_is_too_large_is_not_built(monkeypatch):
    monkeypatch.setattr(suite_exact, "MOST_TRANSITIONS", 10_000)
    model = model_of("dual_sourcing/2/5")
    with pytest.raises(suite_exact.NotExact, match="transitions"):
        suite_exact.exact_value(model, partly_random(model))


@pytest.mark.parametrize(
    ("instance", "rule", "optimum"),
    [
        # Zipkin, Operations Research 56(5), 2008, as recomputed in benchmarks/lost_sales.csv.
        ("lost_sales/poisson/39/2", 9.1903, 9.1064),
        # From a dynamic programme that shares no code with this project.
        ("perishable/2/newest/5", 16.063, 15.921),
        ("perishable/3/oldest/8", 14.725, 14.617),
    ],
)
def test_known_values_are_found(instance, rule, optimum):
    found = suite.compute_reference(instance)
    assert (found.rule, found.optimum) == pytest.approx((rule, optimum), abs=0.001)


def test_a_finite_optimum_is_that_of_backward_induction():
    prices = 10 * np.arange(1, 13)
    sale_chances = 0.8 * 0.75 ** np.arange(12)
    values = np.zeros(8 + 1)
    for _ in range(60):
        values[1:] += (sale_chances * (prices - np.diff(values)[:, None])).max(axis=1)
    assert suite_exact.optimal_value(model_of("markdown/60/8/fixed")) == pytest.approx(values[-1])


@pytest.mark.parametrize("instance", ["dual_sourcing/2/5", "markdown/60/8/fixed", "random_mdp/700/25/1"])
def test_stored_values_are_current(instance):
    assert vars(suite.references()[instance]) == pytest.approx(vars(suite.compute_reference(instance)), abs=1e-5)


def test_every_instance_is_stored_with_a_gain_to_find():
    assert list(suite.references()) == [instance for family in FAMILIES.values() for instance in family.instances]
    for instance, reference in suite.references().items():
        assert reference.gap > 0.005, instance


def test_held_out_families_run_only_when_asked_for():
    def families(*arguments):
        return {instance.partition("/")[0] for instance in suite.chosen_instances(suite.parse(list(arguments)))}

    held_out = families("--held-out")
    assert held_out == {"perishable", "repair_crew", "booking", "queue_pricing", "reservoir"}
    assert families() == set(FAMILIES) - held_out
    assert not families("--gymnasium") & held_out
    with pytest.raises(SystemExit, match="no booking"):
        families("--families", "booking")


def test_the_summary_averages_seeds_and_passes_over_rules_near_the_optimum():
    shares = [("dual_sourcing/2/5", 0.0), ("dual_sourcing/3/20", 0.2), ("dual_sourcing/3/20", 1.0)]
    runs = [suite.Run(instance, 0, share, 0.0, "confirmed", "no_gain_found", 1.0, 1) for instance, share in shares]
    mean, least = suite.summary(runs).splitlines()
    assert "30.0%, over 2 instances" in mean
    assert "60.0%, on dual_sourcing/3/20" in least
