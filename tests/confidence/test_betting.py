import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom, norm

from surefoot.confidence import betting
from surefoot.confidence.stakes import audit_stake, step_stake

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
samples = st.lists(st.floats(-3, 3), min_size=1, max_size=60).map(np.array)
risks = st.floats(1e-6, 0.5)

# Outcomes, their chances, and the cap. No mean is above zero.
NO_GAIN = {
    "symmetric": ([-1, 1], [0.5, 0.5], 2),
    "skewed": ([1, -49], [0.98, 0.02], 50),
    "crash past the cap": ([1, -200], [0.99, 0.01], 201),
}


def most_errors(trials, risk):
    return binom.isf(1e-4, trials, risk)


@pytest.mark.parametrize("law", NO_GAIN)
def test_peeking_fools_a_z_test_but_not_the_bets(law):
    outcomes, chances, cap = NO_GAIN[law]
    draws = np.random.default_rng(0).choice(outcomes, (400, 1_024), p=chances).astype(float)
    by_betting = sum(
        betting.pooled(betting.log_growth(row, cap).cumsum(axis=0)).max() >= -math.log(0.05) for row in draws
    )
    looks = range(16, 1_025, 16)
    by_z = np.any([draws[:, :n].mean(1) > norm.isf(0.05) * draws[:, :n].std(1) / n**0.5 for n in looks], axis=0).sum()
    assert by_betting <= most_errors(400, 0.05) < by_z


def adaptive_wealth(row, cap, bets):
    """After each sample."""
    fixed = betting.pooled(betting.log_growth(row, cap).cumsum(axis=0))
    adaptive = betting.log_growth(row, cap, bets[:, None]).cumsum()
    return np.logaddexp(fixed + math.log(1 - betting.ADAPTIVE_SHARE), adaptive + math.log(betting.ADAPTIVE_SHARE))


@pytest.mark.parametrize("sizing", [betting.growth_bets, partial(betting.interval_bets, risk=0.05, planned=100)])
@pytest.mark.parametrize("law", NO_GAIN)
def test_adaptive_bets_are_fair_unless_they_see_their_own_sample(law, sizing):
    outcomes, chances, cap = NO_GAIN[law]
    draws = np.random.default_rng(0).choice(outcomes, (300, 1_024), p=chances).astype(float)

    def passes(bets_for):
        return sum(adaptive_wealth(row, cap, bets_for(row)).max() >= -math.log(0.05) for row in draws)

    assert passes(lambda row: sizing(row, cap)) <= most_errors(300, 0.05) < passes(lambda row: 0.9 * (row > 0))


@quick
@given(samples, samples)
def test_no_adaptive_bet_depends_on_its_own_sample_or_a_later_one(earlier, later):
    for sizing in (betting.growth_bets, partial(betting.interval_bets, risk=0.05, planned=100)):
        bets = sizing(np.append(earlier, later), 2.0)
        assert bets[: len(earlier) + 1] == pytest.approx(sizing(np.append(earlier, 0.0), 2.0))
        assert ((bets > 0) & (bets < 1)).all()


def test_steady_differences_are_proved_sooner_and_more_narrowly_by_adaptive_bets():
    row = np.random.default_rng(0).normal(0.05, 0.02, 1_000)
    fixed = betting.pooled(betting.log_growth(row, 1.0).cumsum(axis=0))
    adaptive = adaptive_wealth(row, 1.0, betting.growth_bets(row, 1.0))
    assert adaptive[-1] == pytest.approx(betting.log_wealth(row, 1.0, betting.growth_bets(row, 1.0)))
    assert np.argmax(adaptive > 5) < 0.8 * np.argmax(fixed > 5)
    bets = betting.interval_bets(row, 1.0, 0.005, 1_000)
    assert (
        0
        < 0.05 - betting.lower_bound(row, 1.0, 0.005, adaptive=bets)
        < 0.8 * (0.05 - betting.lower_bound(row, 1.0, 0.005))
    )


def test_a_real_gain_is_proved_in_about_the_planned_time():
    draws = np.random.default_rng(0).choice([-0.8, 1.0], (100, 4_000))
    wealth = np.array([betting.pooled(betting.log_growth(row, 1.8).cumsum(axis=0)) for row in draws])
    passed = wealth >= -math.log(0.005)
    assert passed.any(axis=1).all()
    assert 0.5 < np.median(passed.argmax(axis=1)) / betting.samples_needed(0.1, 0.9, 1.8, 0.005) < 2


def test_wealth_is_the_stated_formula():
    differences, cap = np.array([0.5, 7.0, -1.0, -3.0]), 2.0
    fortunes = [math.prod(max(0, 1 + 0.9 * 2**-i / cap * min(x, cap)) for x in differences) for i in range(8)]
    assert betting.log_wealth(differences, cap) == pytest.approx(math.log(np.mean(fortunes)))


def test_one_crash_destroys_any_wealth_and_one_jackpot_makes_none():
    assert betting.log_wealth(np.array([1.0] * 1_000 + [-200.0]), 1.0) == -math.inf
    assert betting.log_wealth(np.array([1e9]), 1.0) == betting.log_wealth(np.array([1.0]), 1.0) < math.log(2)


@pytest.mark.parametrize("law", NO_GAIN)
def test_each_bound_covers(law):
    outcomes, chances, cap = NO_GAIN[law]
    draws, mean = np.random.default_rng(1).choice(outcomes, (150, 100), p=chances), np.dot(outcomes, chances)
    assert sum(betting.lower_bound(row, cap, 0.05) > mean for row in draws) <= most_errors(150, 0.05)
    assert sum(betting.upper_bound(row, cap, 0.05) < mean for row in draws) <= most_errors(150, 0.05)


@quick
@given(st.floats(0.01, 0.99), st.floats(0.01, 500))
def test_a_fair_game_never_pays_on_average(win_chance, loss):
    win = loss * (1 - win_chance) / win_chance
    # Where a loss would take more than a gambler has, she is ruined and keeps 0, so the cap must cover it.
    factors = np.exp(betting.log_growth(np.array([win, -loss]), loss))
    assert (np.array([win_chance, 1 - win_chance]) @ factors <= 1 + 1e-12).all()


@quick
@given(samples, risks)
def test_the_interval_holds_the_sample_mean_and_widens_with_confidence(values, risk):
    lower, upper = betting.lower_bound(values, 2, risk), betting.upper_bound(values, 2, risk)
    assert -2 <= betting.lower_bound(values, 2, risk / 10) <= lower <= np.clip(values, -2, 2).mean() + 1e-12
    assert np.clip(values, -2, 2).mean() - 1e-12 <= upper <= 2


@quick
@given(samples, risks, st.sampled_from([1e-100, 1e-3, 1e100]))
def test_units_do_not_matter(values, risk, unit):
    scaled = betting.lower_bound(values * unit, 2 * unit, risk) / unit
    assert scaled == pytest.approx(betting.lower_bound(values, 2, risk), abs=1e-9)


@quick
@given(samples, risks)
def test_the_interval_inverts_the_test(values, risk):
    values = np.clip(values + 1, -2, 2)
    margin = betting.log_wealth(values, 2) + math.log(risk)
    assert abs(margin) < 1e-6 or (betting.lower_bound(values, 2, risk) > 0) == (margin > 0)


@quick
@given(st.floats(1e-9, 0.999))
def test_the_stakes_sum_to_delta(delta):
    steps = step_stake(delta, np.arange(100_000)).sum()
    audits = sum(audit_stake(delta, audit) for audit in range(1, 30))
    # The steps' series telescopes, so what is left after n terms is known.
    assert steps + 2 * delta / 100_004 == pytest.approx(delta / 2)
    assert audits == pytest.approx(delta / 2)
