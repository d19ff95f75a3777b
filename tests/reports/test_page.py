"""What the page says for each way that a run can end, and the evidence behind it."""

import html
import re
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import cues
import msgspec
import numpy as np
import pytest
from fixtures.make_run_v1 import Dial, lowest
from hostile import noisy, rare
from hypothesis import given, settings
from hypothesis import strategies as st
from offers import AlwaysTest, Offer, as_learned, improve_on, ladder

import surefoot
from surefoot.cli import main
from surefoot.reports import timeline
from surefoot.reports.charts import Axis, bin_of, bins

FIXTURE = Path(__file__).parents[1] / "fixtures" / "run_v1"


def text(path, section=None):
    page = path.read_text(encoding="utf-8").partition("<body>")[2]
    page = page if section is None else page.partition(f'<section id="{section}">')[2].partition("</section>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def code(path):
    return html.unescape(re.search(r"<code>(.*)</code>", path.read_text(encoding="utf-8"), re.DOTALL)[1])


def climb(out, problem=None, **settings):
    return improve_on(problem or ladder(), [2, 0], out=out, **{"step": AlwaysTest(), "max_steps": 20_000} | settings)


def test_the_evidence_is_the_audits_own_and_the_departures_are_exact(tmp_path):
    result = climb(tmp_path, step=AlwaysTest(alpha=0.25), restarts=[[1]])
    certificate, audit, sample = result.certificate, np.load(tmp_path / "audit.npz"), np.load(tmp_path / "states.npz")
    assert audit["returns"].shape == (2, certificate.episodes)
    assert audit["returns"].mean(axis=1) == pytest.approx([certificate.baseline_mean, certificate.policy_mean])
    assert set(sample["codes"][:, 0]) == {0, 1}
    assert sample["departures"].tolist() == (0.25 * (sample["codes"][:, 0] == 0)).tolist()
    assert set(sample["restarts"][:, 0]) == {1}
    assert f"acts differently in {sample['departures'].mean():.0%}" in text(result.report, "departures")
    assert "1 of the 2 possible observations" in text(result.report, "restarts")
    assert f"between {certificate.lower:.4g} and {certificate.upper:.4g}" in text(result.report)
    spent = re.findall(r"s \(\S+\) ([\d,]+) ", text(result.report, "spending"))
    assert sum(int(steps.replace(",", "")) for steps in spent) == result.simulator_steps


@pytest.mark.parametrize("max_steps", [1_500, 4_000, 40_000])
def test_evidence_changes_no_result_and_keeps_to_the_budget(tmp_path, monkeypatch, max_steps):
    problem = noisy([[0, 0, 1]] * 2, 0.3)
    sampled = climb(tmp_path / "sampled", problem, max_steps=max_steps)
    monkeypatch.setattr("surefoot.runs.driver.Run._sample", lambda *_: None)
    plain = climb(tmp_path / "plain", problem, max_steps=max_steps)
    assert (sampled.certificate, repr(sampled.policy)) == (plain.certificate, repr(plain.policy))
    assert plain.simulator_steps < sampled.simulator_steps <= min(max_steps, 1.05 * plain.simulator_steps + 256)


def test_a_rule_that_draws_at_random_does_not_depart_from_itself(tmp_path):
    coin = np.random.default_rng(0)
    result = improve_on(ladder(), [2, 2], baseline=lambda _: coin.integers(2), step=AlwaysTest(0.5), out=tmp_path)
    assert "acts differently in 50%" in text(result.report)
    assert set(np.load(tmp_path / "states.npz")["departures"]) == {0.5}


def test_the_worst_episodes_of_a_cost_are_the_dearest(tmp_path):
    result = climb(tmp_path, objective=surefoot.Objective.total(1, costs=True), step=AlwaysTest())
    assert "it lowers the total cost" in text(result.report)
    assert "Worst episode 0 0 " in text(result.report, "episodes")
    assert "Best episode -0.25 -2.25 " in text(result.report, "episodes")
    [chart] = timeline.progress(result).blocks[1]
    bar, certificate = chart.marks[-1][2], result.certificate
    ends = (certificate.baseline_mean - certificate.upper, certificate.baseline_mean - certificate.lower)
    assert bar == "{:.4g} to {:.4g}".format(*ends)


def test_steps_are_marked_and_their_intervals_are_labelled_as_descriptive():
    result = climb(None, step=AlwaysTest(steps=2))
    records = [
        msgspec.structs.replace(record, test=replace(record.test, return_error=0.5))
        if record.kind == "accepted"
        else record
        for record in result.records
    ]
    [chart] = timeline.progress(replace(result, records=tuple(records))).blocks[1]
    [bar] = [mark for _, mark, _ in chart.marks if mark.get("stroke") == chart.legend[timeline.DESCRIPTIVE][1]]
    height = (float(bar["y1"][:-1]) - float(bar["y2"][:-1])) / 100 * (chart.y.high - chart.y.low)
    assert height == pytest.approx(2, abs=0.01)
    assert sum(tip.endswith("refused") for _, _, tip in chart.marks) == 2
    assert [label for label in chart.legend if "certified" in label] == ["certified interval from the audit"]


def reverted(out):
    runs = (
        improve_on(rare(1, -1_000, 500, 1), [1], step=AlwaysTest(), out=out / str(seed), seed=seed) for seed in range(9)
    )
    return next(result for result in runs if result.steps)


def in_a_model(out):
    model = as_learned(ladder().problem, "the model was learned from a log.")
    return surefoot.improve(model, baseline=[0, 0], chooser=Offer([2, 2]), step=AlwaysTest(), workers=1, out=out)


def failed(out):
    def fail(record):
        if record.kind == "accepted":
            raise surefoot.SurefootError("no more")

    with pytest.raises(surefoot.SurefootError) as caught:
        climb(out, callback=fail)
    return caught.value.result


def worse(out):
    return improve_on(ladder(), [0, 0], baseline=[2, 2], step=1.0, max_steps=20_000, out=out)


@pytest.mark.parametrize(
    ("run", "said"),
    [
        (
            lambda out: improve_on(ladder(), [0, 0], step=AlwaysTest(), out=out),
            ["baseline stays", "2 in a step that failed"],
        ),
        (lambda out: climb(out, max_steps=0), ["baseline stays", "The budget ran out", "No return was recorded"]),
        (reverted, ["it was discarded", "Worst episode 0 -1,000", "unconfirmed policy acts differently in 100%"]),
        (in_a_model, ["Nothing is certified", "learned from a log", "interval inside the model"]),
        (failed, ["Not audited", "will add it", "An error ended the run"]),
        (worse, ["is worse than the baseline", "none of them is certified"]),
    ],
)
def test_only_a_confirmed_run_reads_as_a_success(tmp_path, run, said):
    result = run(tmp_path)
    page = text(result.report)
    assert [words for words in said if words not in page] == []
    assert "beats the baseline:" not in page
    assert ("certified interval from" in page) == (result.certificate.verdict in ("reverted", "worse"))


def test_resuming_never_shows_the_old_policys_page_or_evidence(tmp_path):
    parts = {"chooser": Offer([1, 1], [2, 2]), "workers": 1}
    improve_on(ladder(), step=AlwaysTest(), out=tmp_path, **parts)
    parts |= {"problem": ladder().problem, "step": AlwaysTest(steps=2)}

    def look(record):
        assert not (tmp_path / "report.html").exists()
        if record.kind == "accepted":
            assert "It had not ended" in text(surefoot.report(tmp_path, tmp_path / "meanwhile.html"))
            raise KeyboardInterrupt

    assert "No sample of decisions" in text(surefoot.resume(tmp_path, max_steps=20_000, callback=look, **parts).report)
    page = text(surefoot.resume(tmp_path, **parts).report)
    assert "Best episode 0.25 2.25" in page
    assert "resumed 2 times" in page


def test_a_version_1_run_gives_a_report_that_says_what_it_lacks(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "run")
    page = text(surefoot.report(folder))
    assert "between 0.8725 and 1.048" in page
    assert page.count("stored by an earlier version") == 3
    parts = {"problem": Dial, "baseline": lowest, "chooser": Offer([1, 0]), "step": AlwaysTest(steps=3), "workers": 1}
    assert "stored by an earlier version" not in text(surefoot.resume(folder, max_steps=4_000, **parts).report)


@pytest.mark.parametrize("broken", ["api.report.page", "runs.driver.sample_states", "runs.driver.write_attachment"])
def test_no_failure_of_the_report_loses_the_run(tmp_path, monkeypatch, broken):
    def fail(*arguments):
        raise OSError("broken")

    monkeypatch.setattr(f"surefoot.{broken}", fail)
    result = climb(tmp_path)
    assert surefoot.load(tmp_path).certificate.verdict == result.certificate.verdict == "confirmed"
    assert ("Report: not written" in str(result)) == broken.endswith("page")


def test_damaged_evidence_is_passed_over_and_no_other_file_is_overwritten(tmp_path):
    result, notes = climb(tmp_path / "run"), tmp_path / "notes.html"
    (result.out / "audit.npz").write_bytes(b"junk")
    assert "not in this run's folder" in text(surefoot.report(result), "episodes")
    notes.write_text("mine")
    for run, out, message in [
        (result, notes, "not a Surefoot report"),
        (result, notes / "page.html", "Cannot write"),
        (tmp_path, None, "not a Surefoot run"),
        (climb(None), None, "was not stored"),
    ]:
        with pytest.raises(surefoot.SurefootError, match=message):
            surefoot.report(run, out)
    assert notes.read_text() == "mine"


def test_features_per_action_under_a_long_horizon(tmp_path):
    """Action a has the features (a, 7) and pays a. No episode ends, and the sample must not follow one to the end."""
    problem = surefoot.BatchedSimulator(
        start=lambda noise: np.zeros((len(noise), 1)),
        step=lambda states, actions, noise: (states, 1.0 * actions, False),
        observe=lambda states: np.tile([[0.0, 7], [1, 7], [2, 7]], (len(states), 1, 1)),
        actions=3,
        per_action=True,
        objective=surefoot.Objective.total(10**6),
    )
    parts = {"chooser": Offer("uniform"), "step": AlwaysTest(steps=0), "restarts": "start"}
    result = surefoot.improve(problem, max_steps=4_000, workers=1, out=tmp_path, **parts)
    assert "feature 0 1 feature 1 7" in text(result.report, "departures")
    assert re.search(r"followed for at most \d\d steps", text(result.report))


def test_the_call_on_the_page_repeats_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = {"problem": noisy([[0, 0, 1]] * 2, 1).problem, "baseline": [0, 0], "chooser": Offer([2, 2])}
    own["step"] = AlwaysTest()
    arguments = {"objective": surefoot.Objective.total(1, costs=True), "return_range": (-9, 9), "delta": 0.1, "seed": 5}
    result = surefoot.improve(**own, **arguments, restarts={"start": 1}, max_steps=8_000, workers=1, out="run")
    exec(code(result.report), own)
    assert surefoot.load("run-again").certificate == result.certificate
    assert result.certificate.episodes


def test_the_command_on_the_page_is_the_one_that_was_typed(tmp_path, monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["surefoot", *words])
        with pytest.raises(SystemExit, match="0"):
            main()
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(cues, "named", lambda name: cues.Cue(), raising=False)
    words = ["improve", "cues:named", "--return-range", "-1", "4.5", "--max-steps", "100"]
    words += ["--env-kwargs", """{"name": "it's $(a) `b`; <i>"}""", "--use-time"]
    assert "Report: " in run(*words, "--out", "run", "--quiet", "--workers", "1")
    assert run("report", "run", "--out", "pages/one.html").strip() == str(tmp_path / "pages" / "one.html")
    assert shlex.split(code(tmp_path / "pages" / "one.html")) == ["surefoot", *words]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e30, 1e30, width=64), min_size=1, max_size=5))
def test_every_value_and_tick_falls_inside_its_axis(values):
    values = np.array(values)
    binned, edges = bins("x", values, 24)
    assert bin_of(values, edges).max() < len(edges) - 1 <= 24
    for axis in (binned, Axis.around("y", values)):
        assert all(-0.01 <= place <= 100.01 for place in [*map(axis.share, values), *(x for x, _ in axis.ticks)])
        assert len({text for _, text in axis.ticks}) == len(axis.ticks) <= 6


def test_the_history_has_a_row_for_each_round_and_names_stay_text():
    class Named(Offer):
        def propose(self, round):
            return replace(super().propose(round), method="<b>mine</b>")

    result = improve_on(ladder(), chooser=Named([1, 1]), step=AlwaysTest(steps=2, stalls=1))
    assert [row["outcome"] for row in result.history] == ["accepted", "refused", "not tested"]
    assert (result.history[0]["gain"], result.history[0]["pairs"]) == (1, result.steps[0].test.episodes)
    head, *lines = str(result.history).splitlines()
    assert head.split() == list(result.history[0])
    assert {line.index("<b>mine</b>") for line in lines} == {head.index("method")}
    noted = replace(result, certificate=replace(result.certificate, notes=("<i>note</i>",)))
    assert "&lt;b&gt;mine" in noted._repr_html_()
    assert not re.search("<[bi]>", noted._repr_html_() + noted.certificate._repr_html_())


def test_a_result_is_not_given_the_report_of_a_later_run_in_its_folder(tmp_path):
    folder = tmp_path / "run"
    old = surefoot.improve(Dial, baseline=lowest, max_steps=500, out=folder)
    assert surefoot.report(old).exists()
    shutil.rmtree(folder)
    surefoot.improve(Dial, baseline=lowest, max_steps=500, seed=1, out=folder)
    with pytest.raises(surefoot.SurefootError, match="no longer holds"):
        surefoot.report(old)
