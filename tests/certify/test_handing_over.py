"""`improve` hands over only what its audit confirms, and the audit gets the pairs that it needs."""

from dataclasses import replace

import numpy as np
import pytest
from hostile import Gamble, noisy
from hostile_operations import Upkeep
from offers import AlwaysTest, Offer, improve_on, interrupt_at, ladder, of_kind

import surefoot
from surefoot.certify.auditor import Auditor
from surefoot.simulators import arrays

SMALL_GAIN = noisy([[0, 0.03]], 1)
LONG_TEST = AlwaysTest(pairs=200_000)


def audit_stakes(result):
    return [record.stake for record in of_kind(result, "staked") if record.purpose == "audit"]


def unconfirmed_run(out, monkeypatch):
    """A true gain whose audit ends after its usual pairs."""
    with monkeypatch.context() as patch:
        patch.setattr(Auditor, "_settle", lambda *_: None)
        return improve_on(SMALL_GAIN, [1], step=LONG_TEST, out=out, seed=1)


def test_the_audit_goes_on_until_it_confirms_a_small_gain():
    certificate = improve_on(SMALL_GAIN, [1], step=LONG_TEST, seed=1).certificate
    assert certificate.verdict == "confirmed"
    assert certificate.episodes > 3_000
    assert certificate.lower <= 0.03 <= certificate.upper
    assert f"once in {certificate.episodes:,} episodes, would undo this gain" in str(certificate)


def test_an_unconfirmed_policy_is_withheld_and_resume_carries_its_audit_on(tmp_path, monkeypatch):
    for result in (unconfirmed_run(tmp_path, monkeypatch), surefoot.load(tmp_path)):
        assert (result.certificate.verdict, result.improved) == ("inconclusive", False)
        assert result.policy is result.baseline
        assert result.unconfirmed.probabilities([0]).tolist() == [[0, 1]]
    with pytest.raises(surefoot.SurefootError, match="not confirmed"):
        surefoot.export(tmp_path, tmp_path / "policy.csv")
    assert "Not confirmed" in result.report.read_text()

    parts = {"problem": SMALL_GAIN.problem, "chooser": Offer([1]), "step": LONG_TEST}
    resumed = surefoot.resume(tmp_path, max_steps=400_000, **parts)
    assert (resumed.certificate.verdict, resumed.improved, resumed.unconfirmed) == ("confirmed", True, None)
    assert audit_stakes(resumed) == [*audit_stakes(result), 0]
    assert resumed.certificate.episodes > result.certificate.discarded.episodes


def test_an_audit_that_a_kill_cuts_short_is_not_tried_again_on_its_stake(tmp_path, monkeypatch):
    unconfirmed_run(tmp_path, monkeypatch)
    parts = {"problem": SMALL_GAIN.problem, "chooser": Offer([1]), "step": LONG_TEST, "max_steps": 8_000}

    def kill(record):
        if record.kind == "staked":
            raise SystemExit

    with pytest.raises(SystemExit):
        surefoot.resume(tmp_path, callback=kill, **parts)
    first, carried, new = audit_stakes(surefoot.resume(tmp_path, **parts))
    assert carried == 0 < new < first


def test_the_first_ctrl_c_audits_briefly_and_the_second_stops_at_once(tmp_path, monkeypatch):
    settings = {"step": AlwaysTest(steps=2), "callback": interrupt_at("accepted")}
    once = improve_on(ladder(), [1, 1], [2, 2], **settings)
    assert (once.stop_reason, once.certificate.verdict, once.improved) == ("interrupted", "confirmed", True)

    def second_ctrl_c(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Auditor, "play", second_ctrl_c)
    for twice in (improve_on(ladder(), [1, 1], [2, 2], out=tmp_path, **settings), surefoot.load(tmp_path)):
        assert (twice.certificate.verdict, twice.improved) == ("unaudited", False)
        assert twice.unconfirmed is twice.steps[-1].policy
    with pytest.raises(surefoot.SurefootError, match="no audit"):
        surefoot.export(tmp_path, tmp_path / "policy.csv")


def test_a_resumed_run_whose_later_steps_are_not_confirmed_keeps_the_policy_that_was(tmp_path):
    first = improve_on(ladder(), [1, 1], step=AlwaysTest(), out=tmp_path)
    parts = {"problem": ladder().problem, "chooser": Offer([2, 2]), "step": AlwaysTest(steps=2), "max_steps": 9_000}

    def fail(record):
        if record.kind == "accepted":
            raise surefoot.SurefootError("the disk is full")

    with pytest.raises(surefoot.SurefootError) as raised:
        surefoot.resume(tmp_path, callback=fail, **parts)
    for result in (raised.value.result, surefoot.load(tmp_path)):
        assert result.certificate == first.certificate
        assert result.policy.probabilities([0]).tolist() == [[0, 1, 0]]
        assert result.unconfirmed.probabilities([0]).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(("gain", "fewest", "most"), [(1, 150, 999), (0.1, 1_000, 1_100)])
def test_a_dear_audit_is_short_only_if_the_gain_is_vast(gain, fewest, most, monkeypatch):
    def step(states, actions, noise):
        return states + 1, gain * actions + (states[:, 0] == 0) * 100 * noise.random(), False

    problem = surefoot.BatchedSimulator(start=lambda noise: 0 * noise.random(), step=step, actions=2)
    monkeypatch.setattr(arrays, "BATCHED", replace(arrays.BATCHED, default_steps=400_000))
    parts = {"baseline": lambda seen: 0, "chooser": Offer(lambda seen: 1), "step": AlwaysTest(), "restarts": "start"}
    certificate = surefoot.improve(problem, horizon=100, **parts).certificate
    assert fewest <= certificate.episodes <= most
    assert certificate.episodes >= 1_000 or certificate.episodes * certificate.estimate >= 150 * certificate.cap


def test_a_budget_that_is_given_bounds_the_audit():
    truth = Upkeep("batched")
    parts = {"chooser": Offer([1]), "step": AlwaysTest(), "restarts": "start"}
    given = surefoot.improve(truth.problem, max_steps=400_000, **parts)
    assert given.certificate.episodes < 1_000
    assert given.simulator_steps <= 400_000


class Hungry(Offer):
    """Doubles its data at each stall, and finds the gain only with the most."""

    def propose(self, round):
        episodes = int(min(1_000 * round.effort, round.affordable_steps()))
        round.runner.play(round.policy, round.stream.keys(max(1, episodes)))
        return surefoot.Proposal([int(episodes >= 16_000 or round.accepted)])


def test_a_run_whose_last_rounds_were_short_of_data_is_out_of_budget():
    gamble = Gamble(np.array([[[0, 0.1], [1, 1.1]]]), np.array([0.5, 0.5]), np.zeros(1, int))
    short = improve_on(gamble, chooser=Hungry(), max_steps=60_000)
    assert (short.stop_reason, short.improved) == ("out_of_budget", False)
    ample = improve_on(gamble, chooser=Hungry(), max_steps=1_000_000)
    assert (ample.stop_reason, ample.improved) == ("no_gain_found", True)
