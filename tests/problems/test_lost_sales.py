import numpy as np
import pytest

import surefoot
from surefoot.problems import LostSales, exact_cost

# Demand, penalty, lead time, and the best base-stock level with its exact cost, on the test bed of Zipkin,
# Operations Research 56(5), 2008.
BASE_STOCK = [
    ("poisson", 4, 1, 12, 4.1628),
    ("poisson", 4, 2, 16, 4.6386),
    ("poisson", 39, 3, 28, 10.2176),
    ("geometric", 4, 2, 15, 10.705),
    ("geometric", 19, 1, 22, 19.4026),
]


@pytest.mark.parametrize(("demand", "penalty", "lead_time", "level", "cost"), BASE_STOCK)
def test_the_baseline_is_the_best_base_stock_rule(demand, penalty, lead_time, level, cost):
    problem = LostSales(penalty=penalty, lead_time=lead_time, demand=demand)
    assert problem.base_stock_level == level
    assert exact_cost(problem) == pytest.approx(cost, abs=5e-5)


def capped(observation):
    return min(5, max(0, 17 - observation.sum()))


def test_the_simulator_agrees_with_exact_evaluation():
    problem = LostSales()
    assert exact_cost(problem, capped) == pytest.approx(4.4057, abs=5e-5)
    found = surefoot.evaluate(problem, episodes=4_000, delta=0.001)
    assert 4.6 < found.lower < exact_cost(problem) < found.upper < 4.68
    assert "cost" in str(found)


def test_a_policy_whose_stock_runs_away_gets_no_exact_cost():
    with pytest.raises(surefoot.SurefootError, match="lets stock and orders pass"):
        exact_cost(LostSales(), lambda observation: 6)


def test_a_default_run_beats_capped_base_stock_and_its_interval_holds_the_exact_saving():
    problem = LostSales()
    result = surefoot.improve(problem, max_steps=50_000_000)
    costs = np.array([exact_cost(problem, policy) for policy in (None, *(step.policy for step in result.steps))])
    assert (np.diff(costs) < 0).all()
    assert 4.3953 <= costs[-1] + 1e-4 < 4.4057
    assert result.certificate.lower < costs[0] - costs[-1] < result.certificate.upper
    # 𝔸 also weighs the first steps after a restart, where base-stock is at its worst.
    assert 0.5 < result.steps[0].advantage / (costs[0] - costs[1]) < 3
    assert "saving" in str(result)


@pytest.mark.parametrize("bad", [{"lead_time": 0}, {"penalty": -1}, {"demand": "normal"}, {"max_order": 3}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(surefoot.SurefootError, match=next(iter(bad))):
        LostSales(**bad)
