"""The step test, the audit and the stop reasons, on problems with exact answers."""

import numpy as np
import pytest
from hostile import Gamble, noisy, rare
from offers import AlwaysTest, Offer, improve_on, ladder, of_kind

import surefoot
from surefoot.confidence.stakes import audit_stake, step_stake
from surefoot.tabular import exact
from surefoot.tabular.examples import ruinous_step


class KeepsLooking(Offer):
    """Plays the held policy so often that it meets any crash."""

    def propose(self, round):
        round.runner.returns(round.policy, round.stream.keys(300_000 if round.accepted else 1))
        return super().propose(round)


def ruinous_run(step):
    example = ruinous_step()
    chooser = Offer(example.candidate)
    settings = {"restarts": "start", "workers": 1, "max_steps": 3e7}
    result = surefoot.improve(example.mdp, baseline=example.policy, chooser=chooser, step=step, **settings)
    policies = [result.baseline, *(step.policy for step in result.steps)]
    return result, [exact.performance(example.mdp, policy.probabilities([0, 1])) for policy in policies]


def test_the_ruinous_candidate_gets_a_short_step_that_gains():
    result, values = ruinous_run("certified")
    assert result.steps
    assert all(step.alpha < 1 for step in result.steps)
    assert (np.diff(values) > 0).all()
    assert result.certificate.lower <= values[-1] - values[0] <= result.certificate.upper


def test_a_full_step_to_it_loses_and_is_audited_but_not_reverted():
    result, values = ruinous_run(1.0)
    assert values[-1] - values[0] == pytest.approx(-8)
    assert (result.certificate.verdict, result.improved) == ("worse", True)
    assert result.certificate.lower <= -8 <= result.certificate.upper
    assert "uncertified step" in str(result)


def test_a_crash_that_slips_through_a_short_test_is_reverted():
    gamble = rare(1, -1_000, 500, 1)
    results = [improve_on(gamble, [1], step=AlwaysTest(), seed=seed) for seed in range(12)]
    fooled = [result for result in results if result.steps]
    assert len(fooled) >= 5
    for result in fooled:
        assert (result.certificate.verdict, result.improved) == ("reverted", False)
        assert result.policy.probabilities([0]).tolist() == [[1, 0]]
        assert (result.certificate.lower, result.certificate.upper) == (0, 0)


def test_a_crash_met_after_the_step_does_not_hide_behind_the_cap_that_it_widened():
    results = [
        improve_on(rare(1, -1_000, 500, 1), chooser=KeepsLooking([1]), step=AlwaysTest(), seed=seed)
        for seed in range(6)
    ]
    fooled = [result.certificate for result in results if result.steps]
    assert fooled
    assert {(certificate.cap, certificate.verdict) for certificate in fooled} == {(1_001, "reverted")}


def test_a_declared_range_refuses_the_same_crash():
    gamble = rare(1, -1_000, 500, 1)
    for seed in range(4):
        result = improve_on(gamble, [1], step=AlwaysTest(), seed=seed, return_range=gamble.return_range)
        assert [record.test.cap for record in of_kind(result, "refused")] == [1_001, 1_001]
        assert not result.improved


def test_a_loss_past_the_cap_of_the_step_does_not_block_a_gain_that_outweighs_it():
    results = [improve_on(rare(1, -3, 500, 1), [1], step=AlwaysTest(), seed=seed) for seed in range(4)]
    assert any(result.certificate.worst < -2 * result.steps[0].test.cap for result in results)
    assert {result.certificate.verdict for result in results} == {"confirmed"}


def test_only_failed_tests_lower_the_stake():
    class ByRound:
        candidates = iter([[0, 0], [1, 1], [0, 0], [2, 2], [2, 2]])

        def propose(self, round):
            return surefoot.Proposal(next(self.candidates))

    result = improve_on(ladder(), chooser=ByRound(), step=AlwaysTest(steps=2), return_range=(0, 3), delta=0.1)
    stakes = [step_stake(0.1, failed) for failed in (0, 1, 1, 2)]
    assert [record.stake for record in of_kind(result, "staked")] == [*stakes, audit_stake(0.1, 1)]
    assert result.certificate.episodes == 3_000


def test_a_return_outside_the_declared_range_is_an_error():
    with pytest.raises(surefoot.SurefootError, match="outside the return_range"):
        improve_on(ladder(), [2, 2], return_range=(0, 1))


@pytest.mark.filterwarnings("error")
def test_with_a_span_of_zero_nothing_is_tested():
    flat = Gamble(np.ones((1, 2, 1)), np.ones(1), np.zeros(1, int))
    result = improve_on(flat, [1], step=AlwaysTest())
    assert {record.test.episodes for record in of_kind(result, "refused")} == {0}
    assert "Unchanged" in str(result)


def late_payoff():
    """Action 1 pays 1 for three steps and nothing ever after. Action 0 pays nothing for three steps, and then 1."""
    following = [[1, 4], [2, 2], [3, 3], [3, 3], [5, 5], [6, 6], [6, 6]]
    rewards = [[0, 1], [0, 0], [0, 0], [1, 1], [1, 1], [1, 1], [0, 0]]
    return surefoot.MDP(np.eye(7)[following], np.array(rewards, float), gamma=0.9, start=0)


def test_a_short_horizon_cannot_certify_a_discounted_loss():
    mdp, patient, hasty = late_payoff(), np.zeros(7, int), np.ones(7, int)
    truth = exact.performance(mdp, hasty) - exact.performance(mdp, patient)
    certificate = surefoot.compare(mdp, patient, hasty, horizon=3, workers=1)
    assert certificate.lower <= truth < -certificate.cap < 0 < certificate.estimate
    settings = {"baseline": patient, "chooser": Offer(hasty), "step": AlwaysTest(), "horizon": 3, "workers": 1}
    assert not surefoot.improve(mdp, **settings).steps
    assert surefoot.improve(mdp, objective="total", **settings).certificate.verdict == "confirmed"


def test_no_gain_found():
    result = improve_on(ladder(), [0, 0], baseline=[2, 2])
    assert (result.stop_reason, result.improved) == ("no_gain_found", False)


def test_too_noisy():
    result = improve_on(noisy([[0, 0.01]], 1), [1], epsilon=0, max_steps=30_000)
    assert (result.stop_reason, result.improved) == ("too_noisy", False)


def test_target_reached():
    result = improve_on(ladder(), [1, 1], [2, 2], target=1)
    assert (result.stop_reason, len(result.steps)) == ("target_reached", 1)


def test_out_of_budget_leaves_a_quarter_for_the_audit():
    result = improve_on(ladder(), [2, 2], step=AlwaysTest(alpha=0.05, steps=99, pairs=10**6), max_steps=20_000)
    assert result.stop_reason == "out_of_budget"
    assert of_kind(result, "stopped")[0].simulator_steps <= 15_000 < result.simulator_steps <= 20_000
    assert result.certificate.episodes > 2_000


def test_a_budget_of_zero_gives_the_baseline():
    result = improve_on(ladder(), [2, 2], max_steps=0)
    assert (result.stop_reason, result.simulator_steps, result.improved) == ("out_of_budget", 0, False)
