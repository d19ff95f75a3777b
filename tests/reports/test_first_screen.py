"""What stands at the top of the page: constraints, side measures that moved, and what limits the verdict."""

import html
import re
from dataclasses import replace

import pytest
from offers import AlwaysTest, improve_on, ladder

import surefoot
from surefoot.records import ConstraintCheck, OnScenarios, SideMeasure
from surefoot.runs.reading import StoredRun

KEPT = ConstraintCheck("fill >= 0.95", True, False, 0.951, 0.955, 0.959, 0.95, 0.955, 0.9)
BROKEN = ConstraintCheck("fill >= 0.95", False, True, 0.89, 0.9, 0.91, 0.95, 0.9, 0.9)
FELL = SideMeasure("fill", "mean", 100, 0.95, 0.001, 0.82, 0.002)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return improve_on(ladder(), [2, 2], step=AlwaysTest(), max_steps=5_000, out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def first_screen(run, monkeypatch, tmp_path):
    """The tone and the words of the run's page, had its certificate been changed so."""

    def show(names=None, withheld=False, **changes):
        certificate = replace(run.certificate, **{"distinct_episodes": None} | changes)
        result = replace(run, certificate=certificate.withholding() if withheld else certificate, improved=not withheld)
        monkeypatch.setattr(StoredRun, "result", lambda *_: result)
        page = surefoot.report(run.out, tmp_path / "page.html", names=names).read_text(encoding="utf-8")
        top = page.partition("<body>")[2].partition('<p class="terms">')[0]
        return re.search(r'<header class="(\w+)"', top)[1], " ".join(html.unescape(re.sub("<[^>]*>", " ", top)).split())

    return show


def test_the_gain_is_in_the_users_units_and_in_percent(first_screen):
    tone, words = first_screen({"total": "margin", "unit": "k€"}, estimate=2.5, baseline_mean=20.0)
    assert (tone, "raises the margin by about 2.5 k€ (12%)" in words) == ("good", True)


@pytest.mark.parametrize(
    ("measure", "better", "tone", "said"),
    [
        (FELL, {"fill": "higher"}, "unsure", "But fill fell from 0.95 to 0.82."),
        (FELL, {}, "good", "Meanwhile, fill fell from 0.95 to 0.82."),
        (FELL, {"fill": "lower"}, "good", "none got clearly worse"),
        (replace(FELL, policy_error=0.1), {"fill": "higher"}, "good", "none got clearly worse"),
    ],
)
def test_a_side_measure_is_flagged_if_it_clearly_moved_and_not_for_the_better(
    first_screen, measure, better, tone, said
):
    found, words = first_screen({"better": better}, measures=(measure,))
    assert (found, said in words, "fell from" in words) == (tone, True, "fell" in said)


def test_each_constraint_is_there_and_only_a_kept_one_reads_as_a_success(first_screen):
    repaired = replace(KEPT, of_baseline=BROKEN)
    tone, words = first_screen(verdict="feasible", estimate=-0.5, constraints=(repaired,))
    assert tone == "good"
    assert "keeps fill >= 0.95, which the baseline breaks. It lowers the total reward by about 0.5" in words
    assert "Kept: fill >= 0.95 It is 0.955, between 0.951 and 0.959. The baseline has 0.9, which breaks it." in words

    tone, words = first_screen(withheld=True, verdict="infeasible", constraints=(replace(BROKEN, of_baseline=BROKEN),))
    assert (tone, "no policy was shown to keep fill >= 0.95" in words, "Broken: fill" in words) == ("bad", True, True)

    unproved = replace(KEPT, confirmed=False, lower=0.94, of_baseline=KEPT)
    tone, words = first_screen(withheld=True, verdict="inconclusive", constraints=(unproved,))
    assert (tone, "could not show that the new policy keeps fill" in words) == ("unsure", True)


def test_a_finite_history_or_a_few_episodes_qualify_the_verdict(first_screen):
    assert "tested on 40 later scenarios" in first_screen(scenarios=OnScenarios(80, 1), episodes=40)[1]
    tone, words = first_screen(distinct_episodes=12)
    assert (tone, "only the 12 or so distinct episodes" in words) == ("unsure", True)


def test_a_verdict_that_a_later_disaster_withdraws_still_has_a_page(first_screen):
    assert "puts the earlier audit in doubt" in str(first_screen(withheld=True, episodes=0, verdict="unaudited"))
