"""The interval of each kind of constraint holds its true value, and confirms nothing false."""

import numpy as np
import pytest

from surefoot.certify.claims import Claims, scales_for, spread_of
from surefoot.constraints.syntax import read_constraints

RISK = 0.4  # so that each claim has 0.1
TRIALS = 60


def signals(constraints, generator, count, fill):
    """Demand is Poisson with a mean of 20, and each unit is sold with the chance `fill`."""
    demand = generator.poisson(20, count)
    draws = generator.random((count, 60))
    sides = []
    for chance in (fill, 0.9):
        sold = ((draws < chance) & (np.arange(60) < demand[:, None])).sum(axis=1)
        values = {"sold": sold, "demand": demand, "first": draws[:, 0] < chance}
        sides.append(constraints.parts(np.column_stack([values[name] for name, _ in constraints.signals]) * 1.0))
    return sides


def check(text, seed, fill=0.8, count=400):
    constraints = read_constraints([text])
    generator = np.random.default_rng(seed)
    pilot = signals(constraints, generator, 32, fill)
    scales = scales_for(constraints, *pilot, (spread_of(pilot[0][:, 0]),))
    (found,) = Claims(constraints, scales, signals(constraints, generator, count, fill), RISK, False).checks()
    return found


# Each with the true value of what its interval is for. The limit is right on that value.
ON_THE_LIMIT = [
    ("sold:sum >= 16", 16),
    ("sold <= 16", 16),
    ("sold:sum / demand:sum >= 0.8", 0.8),
    ("P(first:sum) <= 0.8", 0.8),
    ("sold:sum >= baseline - 2", -2),
    ("sold:sum / demand:sum >= 0.5 * baseline + 0.35", 0.35),
    ("P(first:sum) >= baseline - 0.1", -0.1),
]


@pytest.mark.parametrize(("text", "truth"), ON_THE_LIMIT)
def test_intervals_hold_the_truth(text, truth):
    checks = [check(text, seed) for seed in range(TRIALS // 4)]
    assert all(found.lower <= truth <= found.upper for found in checks)
    assert not any(found.confirmed or found.broken for found in checks)
    assert np.mean([found.estimate for found in checks]) == pytest.approx(truth, abs=0.01 + 0.02 * abs(truth))


def test_the_estimate_alone_would_confirm_half_of_them():
    """The negative control."""
    kept = [check("sold:sum / demand:sum >= 0.8", seed).estimate >= 0.8 for seed in range(TRIALS // 2)]
    assert 0.25 < np.mean(kept) < 0.75


@pytest.mark.parametrize("text", [text for text, _ in ON_THE_LIMIT])
def test_a_clear_case_is_settled(text):
    above, below = (check(text, 0, fill, count=2_000) for fill in (0.9, 0.7))
    kept, broken = (above, below) if ">=" in text else (below, above)
    assert kept.confirmed and not kept.broken
    assert broken.broken and not broken.confirmed


def test_the_baseline_gets_a_claim_of_its_own():
    found = check("sold:sum / demand:sum <= 0.85", 0)
    assert found.confirmed and found.baseline_breaks
    assert found.of_baseline.lower < 0.9 < found.of_baseline.upper


def test_a_denominator_that_may_be_zero_confirms_nothing():
    constraints = read_constraints(["sold:sum / demand:sum <= 1"])
    parts = constraints.parts(np.zeros((100, 2)))
    (found,) = Claims(constraints, scales_for(constraints, parts, parts, (0.0,)), (parts, parts), RISK, False).checks()
    assert not found.confirmed and found.lower is found.upper is found.policy_value is None
