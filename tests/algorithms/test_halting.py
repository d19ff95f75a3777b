"""A run gives up only when it has reason to, and a refused candidate does not put later gains out of reach."""

from dataclasses import dataclass

import numpy as np
import pytest
from rounds import a_round

import surefoot
from surefoot import Proposal
from surefoot.certify.certifier import Certifier
from surefoot.certify.evidence import PairedRollouts, StepRollouts
from surefoot.cpi.line_search import Certified
from surefoot.cpi.pilot import Pilot
from surefoot.policies.adapting import as_policy
from surefoot.problems import LostSales


def bandit(payoff):
    def step(states, actions, noise):
        return states, payoff(actions, noise), True

    return surefoot.BatchedSimulator(
        start=lambda noise: noise.normal(), step=step, actions=2, heuristic=lambda seen: np.zeros(len(seen), int)
    )


@dataclass(frozen=True)
class Insisting:
    """Offers one action in every round, with this estimate of 𝔸 and a standard error of 0.1."""

    action: int
    advantage: float

    def propose(self, round):
        return Proposal(lambda seen: self.action, self.advantage, advantage_error=0.1)


@pytest.mark.parametrize(("advantage", "gives_up"), [(1.0, False), (0.1, True)])
def test_no_run_says_that_there_is_no_gain_while_its_advantage_is_clearly_positive(advantage, gives_up):
    problem = bandit(lambda actions, noise: noise.normal() - actions)
    result = surefoot.improve(problem, chooser=Insisting(0, advantage), max_steps=100_000)
    assert (result.stop_reason == "no_gain_found") == gives_up
    assert (result.simulator_steps < 50_000) == gives_up


@pytest.mark.parametrize(("action", "uses_its_time"), [(1, True), (0, False)])
def test_given_time_a_run_goes_on_until_its_candidates_change_little(action, uses_its_time):
    problem = bandit(lambda actions, noise: noise.normal() - actions)
    result = surefoot.improve(problem, chooser=Insisting(action, 0.0), max_seconds=1_000, max_steps=1_000_000)
    assert (result.stop_reason != "no_gain_found") == uses_its_time


def test_a_candidate_whose_stock_runs_away_leaves_the_cap_alone():
    with a_round(LostSales()) as round:
        decision = Certified().decide(round, as_policy(lambda seen: 9, round.runner.simulator), -1.0)
        assert decision.gain < -100
        assert 0 < round.runner.seen.span < 5


@pytest.mark.parametrize(("evidence", "widens"), [(StepRollouts, False), (PairedRollouts, True)])
def test_a_runaway_widens_the_cap_in_an_audit_but_not_in_a_steps_test(evidence, widens):
    with a_round(LostSales()) as round:
        runner = round.runner
        certifier = Certifier(runner, 0.05)
        runner.returns(round.policy, round.stream.keys(8))
        evidence(runner, as_policy(lambda seen: 9, runner.simulator), round.policy, round.stream).draw(8)
        assert (certifier.cap > 100) == widens
        assert max(outlier.size for outlier in certifier.accounts.outliers.kept) > 100


def test_a_sudden_disaster_in_a_steps_test_widens_the_cap():
    with a_round(bandit(lambda actions, noise: actions * (1 - 500.0 * (noise.random() < 0.05)))) as round:
        risky = as_policy(lambda seen: 1, round.runner.simulator)
        assert StepRollouts(round.runner, risky, round.policy, round.stream).draw(200).mean < 0
        assert round.runner.seen.span >= 499


def test_a_sudden_disaster_of_a_refused_candidate_widens_the_cap():
    with a_round(bandit(lambda actions, noise: actions * (1 - 500.0 * (noise.random() < 0.05)))) as round:
        pairs = Pilot(round, as_policy(lambda seen: 1, round.runner.simulator), None).full
        assert pairs.mean < 0
        assert round.runner.seen.span >= 499


@pytest.mark.parametrize(("elastic", "tested"), [(True, True), (False, False)])
def test_a_default_budget_stretches_for_a_last_test_and_a_given_one_does_not(elastic, tested):
    with a_round(bandit(lambda actions, noise: 0.004 * actions + noise.normal())) as round:
        budget = round.runner.budget
        budget.carry_on(20_000, None, 18_000, 0.0)
        budget.elastic = elastic
        decision = Certified().decide(round, as_policy(lambda seen: 1, round.runner.simulator), None)
    assert bool(decision.test_pairs) == tested
