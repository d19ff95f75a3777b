import pytest

from surefoot import Objective, SurefootError
from surefoot.api.options import Settings


@pytest.mark.parametrize(
    ("objective", "time_limit", "horizon"),
    [
        (Objective(), None, 1_000),
        (Objective(), 5_000, 5_000),
        (Objective.total(50), 200, 50),
        (Objective.total(500), 200, 200),
        (Objective.discounted(0.5), None, 17),
        (Objective.discounted(0.0), None, 1),
        (Objective.discounted(0.99), 200, 200),
        (Objective.average(warmup=50), 200, 150),
    ],
)
def test_the_horizon_is_made_definite(objective, time_limit, horizon):
    assert objective.within(time_limit).horizon == horizon
    assert f"{horizon:,} step" in str(objective.within(time_limit))


@pytest.mark.parametrize(
    "arguments",
    [
        {"kind": "best"},
        {"gamma": 1.5},
        {"gamma": float("nan")},
        {"gamma": "0.9"},
        {"kind": "discounted"},
        {"kind": "average", "gamma": 0.9},
        {"horizon": 0},
        {"horizon": 2.5},
        {"warmup": 3},
        {"kind": "average", "horizon": 10**6, "warmup": 1},
    ],
)
def test_a_meaningless_objective_is_refused(arguments):
    with pytest.raises(SurefootError):
        Objective(**arguments)


def test_an_average_must_fit_the_time_limit():
    with pytest.raises(SurefootError, match="too soon"):
        Objective.average(100, warmup=50).within(120)


def test_costs_are_shown_as_costs():
    costs = Objective.total(costs=True)
    assert (costs.shown(-3), costs.shown_range(-5, -1), costs.unit) == (3, (1, 5), "total cost")


def test_settings_change_single_parts_of_the_problems_objective():
    own = Objective.average(500, warmup=100, costs=True)
    assert Settings(horizon=20).objective_for(own) == Objective.average(20, warmup=100, costs=True)
    assert Settings(gamma=0.9).objective_for(own) == Objective.discounted(0.9, costs=True)
    assert Settings(objective="total").objective_for(own) == Objective.total(500, costs=True)


def test_a_default_horizon_is_long_beside_the_warm_up():
    assert Objective.average(warmup=10).within(None).horizon == 1_000
    assert Objective.average(warmup=10_000).within(None).horizon >= 30_000
