import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot.confidence import betting
from surefoot.confidence.ladder import ROUNDING, lowest_rung

sizes = st.floats(1e-6, 1e9)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(sizes, sizes)
def test_the_rung_is_the_lowest_that_covers(base, reach):
    cap = lowest_rung(base, reach).cap
    assert reach <= cap * ROUNDING * ROUNDING
    assert cap == base or cap / 2 < reach


def test_the_shares_of_all_rungs_sum_to_one():
    rungs = {lowest_rung(1.0, reach) for reach in 2.0 ** np.arange(-1, 1_000, 1 / 16)}
    assert sum(rung.share for rung in rungs) + 1 / (len(rungs) + 1) == pytest.approx(1)


def test_a_sample_just_past_the_base_does_not_double_the_cap():
    assert 1.01 <= lowest_rung(1.0, 1.01).cap < 1.5


def test_on_heavy_tails_the_ladder_covers_where_one_cap_does_not():
    generator, mean = np.random.default_rng(0), np.exp(2.5**2 / 2)
    one_cap = ladder = 0
    for _ in range(40):
        base = np.ptp(generator.lognormal(0, 2.5, 50))
        samples = generator.lognormal(0, 2.5, 1_000)
        cap, share = lowest_rung(base, samples.max())
        one_cap += betting.upper_bound(samples, base, 0.025) < mean
        ladder += betting.upper_bound(samples, cap, 0.025 * share) < mean
    assert ladder <= 2 < 15 <= one_cap
