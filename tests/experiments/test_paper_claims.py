import numpy as np
import pytest

from surefoot.experiments import bounds, chain, plateau, policy_iteration, step_rules, step_size


def computed(experiment, **sizes):
    data = experiment.compute(**sizes)
    assert experiment.finding(data).endswith(".")
    assert all(axes.lines for axes in experiment.draw(data).axes)
    return data


def test_the_progress_bound_holds_and_is_tight_in_the_worst_case():
    typical, worst = computed(step_size, points=10)
    assert (np.array(typical.gains) >= typical.bounds).all()
    assert 0 < typical.paper_gain < 0.01 * typical.gains[-1]
    assert worst.gains == pytest.approx(worst.bounds)
    assert worst.gains[-1] == pytest.approx(-0.8)


def test_policy_iteration_degrades_where_cpi_climbs():
    (corridor,) = computed(policy_iteration, seeds=1, max_steps=150_000, problems=1)
    assert policy_iteration.changes(corridor.policy_iteration).min() < -1
    assert policy_iteration.changes(corridor.conservative).min() > 0


def test_on_the_chain_direction_is_dear_and_uniform_restarts_help():
    data = computed(chain, gradient_sizes=(4, 10), cpi_sizes=(20,))
    assert data.for_direction[1] >= 8 * max(data.for_direction[0], data.for_magnitude[1])
    assert data.from_start[0] < 0.01 < 0.9 < data.from_uniform[0]


def test_the_gradient_sits_on_a_plateau_and_cpi_does_not():
    data = computed(plateau, points=20)
    assert 1e6 < plateau.escape(data.flow) < 1e8
    assert plateau.escape(data.line_search) < plateau.escape(data.safe) < 1_000


def test_the_bounds_hold_and_a_broad_mu_closes_the_gap():
    narrow, broad = computed(bounds, shares=(0.01, 1.0), epsilon=0.04, states=4)
    for halt in (narrow, broad):
        assert halt.updates <= halt.most_updates
        assert halt.gap <= halt.bound <= halt.restart_bound
    assert broad.gap < narrow.gap


def test_the_theorems_rule_costs_more_than_certified_steps():
    data = computed(step_rules, problems=1, share=0.03, theorem_steps=4e6)
    assert data.exact_updates["paper"] > data.exact_updates["line search"]
    assert 4 * data.simulator_steps["certified"][0] < data.simulator_steps["theorem"][0] < np.inf
