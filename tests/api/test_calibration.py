"""A quick slice of benchmarks/calibration.py, and checks that its judge can tell right from wrong."""

import numpy as np
import pytest
from calibration import holds, judge, run_once
from hostile import maze, noisy, rare
from offers import AlwaysTest, Offer, improve_on
from scipy.stats import binom, norm

import surefoot
from surefoot.api.options import Settings
from surefoot.api.session import session
from surefoot.confidence import betting
from surefoot.estimation.paired import Pairs
from surefoot.policies.adapting import as_policy
from surefoot.records import StepTest
from surefoot.rollouts.budget import Budget
from surefoot.seeding import Stream


@pytest.mark.parametrize("form", ["batched", "gymnasium"])
def test_the_exact_capped_gain_is_what_pairs_give(form):
    gamble = noisy([[0, 3, -1], [0, -1, 2]], 0.3, form=form)
    with session(gamble.problem, Settings(workers=1), Budget()) as runner:
        soft, hard, other = (as_policy(t, runner.simulator) for t in ([[0.2, 0.5, 0.3]] * 2, [1, 2], "uniform"))
        old = soft.mix(other, 0.4)
        new = old.mix(hard, 0.3)
        clipped = Pairs.play(runner, new, old, Stream("law").keys(6_000)).differences.clip(-0.5, 0.5)
    tolerance = 4 * clipped.std() / len(clipped) ** 0.5
    assert abs(clipped.mean() - gamble.gain(new, old, 0.5)) < tolerance < abs(clipped.mean() - gamble.gain(new, old))


@pytest.mark.parametrize("row", ["three-step MDP, optimal baseline", "catastrophe, 1 in 100", "hidden state"])
def test_default_runs_keep_the_promise(row):
    """The seeds are fixed, so not one run may break it."""
    outcomes = [run_once(row, seed, max_steps=100_000) for seed in range(4)]
    assert not any(outcome.wrong for outcome in outcomes)
    assert [outcome.gained for outcome in outcomes] == [True if row == "hidden state" else None] * 4


def test_default_runs_break_it_if_every_test_and_audit_passes(monkeypatch):
    monkeypatch.setattr(betting, "pooled", lambda fortunes: np.inf)
    assert any(run_once("catastrophe, 1 in 100", seed, max_steps=100_000).wrong for seed in range(4))


def goaded(runs):
    """The runs, of these many, that accept a candidate with no gain which they test again and again."""
    gamble = rare(1, -19, 20, 1)
    settings = {"step": AlwaysTest(pairs=1_024, stalls=5), "return_range": gamble.return_range}
    return sum(bool(improve_on(gamble, [1], seed=seed, **settings).steps) for seed in range(runs))


def test_many_tests_of_a_useless_candidate_share_one_delta():
    assert goaded(60) <= binom.isf(0.001, 60, 0.025)


def test_a_z_test_that_peeks_does_not(monkeypatch):
    def z_test(evidence, stake, cap, most_pairs):
        differences = evidence.draw(most_pairs).differences
        looks = (differences[:count] for count in range(16, most_pairs, 16))
        passed = any(seen.mean() > norm.isf(stake) * seen.std() / len(seen) ** 0.5 for seen in looks)
        return StepTest(passed, stake, cap, most_pairs, 0.0, float(differences.mean())), 0.0

    monkeypatch.setattr("surefoot.certify.certifier.certify_step", z_test)
    assert goaded(20) > binom.isf(0.001, 20, 0.025)


def random_offers(seed):
    truth, generator = maze(seed, optimal=False), np.random.default_rng(seed)
    chooser = Offer(*generator.integers(2, size=(3, 10)))
    step = AlwaysTest(alpha=0.5, pairs=2_000, steps=3)
    return judge(truth, surefoot.improve(truth.problem, chooser=chooser, step=step, seed=seed, workers=1))


def test_policies_improve_and_intervals_cover():
    outcomes = [random_offers(seed) for seed in range(50)]
    assert holds(outcomes)
    assert sum(outcome.gained for outcome in outcomes) >= 10


def test_an_interval_of_no_width_breaks_the_promise(monkeypatch):
    monkeypatch.setattr(betting, "lower_bound", lambda samples, cap, risk, adaptive: float(samples.mean()))
    assert not holds([random_offers(seed) for seed in range(25)])
