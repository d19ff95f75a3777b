"""A budget that buys only one proof of a gain is spent on the audit."""

import suite
from hostile import noisy
from offers import Offer, improve_on, of_kind

import surefoot
from surefoot.cpi.line_search import Certified
from surefoot.cpi.one_proof import OneProof
from surefoot.policies.adapting import uniform_policy

LEFT = surefoot.Decision(1.0, provisional=True, last=True)


class Wanders(Offer):
    def propose(self, round):
        round.runner.play(uniform_policy(round.policy.interface), round.stream.keys(1), record=True)
        return super().propose(round)


def balances(seen):
    return int(seen @ [0.1, 0.5, 10, 2] > 0)


def on_cartpole(steps, **settings):
    return surefoot.improve("CartPole-v1", chooser=Offer(balances), max_steps=steps, **settings)


def test_a_gain_that_cannot_be_proved_twice_is_proved_once(monkeypatch):
    result = on_cartpole(12_000)
    assert result.certificate.verdict == "confirmed"
    assert [(step.test, step.provisional) for step in result.steps] == [(None, True)]
    assert result.simulator_steps <= 12_000 * 1.02
    monkeypatch.setattr(OneProof, "of", lambda *_: None)
    assert not on_cartpole(12_000).improved


def test_with_room_for_both_the_step_is_tested():
    [step] = on_cartpole(40_000).steps
    assert step.test.accepted


def test_a_step_that_is_left_to_the_audit_is_withheld_unless_the_audit_confirms_it(monkeypatch):
    monkeypatch.setattr(Certified, "decide", lambda *_: LEFT)
    result = improve_on(noisy([[0, -0.3]], 1), [1], max_steps=5_000)
    assert [step.provisional for step in result.steps] == [True]
    assert result.policy is result.baseline
    assert result.stop_reason == "out_of_budget"


def fallen_short(out, monkeypatch):
    """A small gain, and a run that left it to an audit too short to confirm it."""
    gamble = noisy([[0, 0.05]], 1)
    with monkeypatch.context() as patch:
        patch.setattr(Certified, "decide", lambda *_: LEFT)
        return gamble, improve_on(gamble, [1], max_steps=1_500, out=out)


def test_an_audit_that_fell_short_is_carried_on_with_its_own_bets(tmp_path, monkeypatch):
    gamble, first = fallen_short(tmp_path, monkeypatch)
    assert first.certificate.verdict == "inconclusive"
    assert surefoot.load(tmp_path).accounts.open_audit.planned == first.accounts.open_audit.planned < 750
    resumed = surefoot.resume(tmp_path, problem=gamble.problem, chooser=Offer([1]), max_steps=200_000)
    assert resumed.certificate.verdict == "confirmed"
    assert [record.stake for record in of_kind(resumed, "staked")][1:] == [0]


def test_a_resumed_run_keeps_what_that_audit_still_needs(tmp_path, monkeypatch):
    gamble, first = fallen_short(tmp_path, monkeypatch)
    resumed = surefoot.resume(tmp_path, problem=gamble.problem, chooser=Offer([1]), max_steps=2_000)
    assert len(of_kind(resumed, "proposed")) == 1
    assert resumed.certificate.discarded.episodes > first.certificate.discarded.episodes


def test_the_stock_that_random_play_piles_up_does_not_use_up_the_audit():
    def up_to(level):
        return lambda seen: int(max(0, level - seen.sum()))

    posed = suite.problem_arguments("lost_sales/poisson/4/4", gymnasium=True) | {"baseline": up_to(17)}
    result = surefoot.improve(**posed, chooser=Wanders(up_to(25)), max_steps=90_000)
    assert sum(outlier.finding == "explored" for outlier in result.accounts.outliers.kept) >= 3
    assert result.certificate.verdict == "confirmed"
