import re

import gymnasium as gym
import numpy as np
import pytest

import surefoot
from surefoot.algorithms.regression import Regression
from surefoot.cpi.parts import Proposal
from surefoot.cpi.theorem import Theorem, theorem_plan
from surefoot.records import Proposed
from surefoot.tabular import exact
from surefoot.tabular.examples import garnet, restart_counterexample, thrun_chain


class Always:
    """Offers one candidate, with an advantage that the rule must not believe."""

    def __init__(self, candidate):
        self.candidate = candidate

    def propose(self, round):
        return Proposal(self.candidate, 1e6)


def run(problem, **settings):
    return surefoot.improve(problem, **{"step": "theorem", "workers": 1, **settings})


def first_reason(result):
    return next(record for record in result.records if isinstance(record, Proposed)).reason


def test_it_halts_by_itself_and_every_update_gains_on_mu():
    mdp = garnet(4, 3, 2, gamma=0.2, seed=1)
    result = run(mdp, epsilon=0.25, restarts="uniform", chooser=Regression(steps=5_000))
    values = [exact.performance(mdp, policy) for policy in (result.baseline, *(step.policy for step in result.steps))]
    plan = theorem_plan(epsilon=0.25, gamma=0.2, reward_range=exact.reward_range(mdp))
    assert result.stop_reason == "no_gain_found"
    assert 5 < len(result.steps) <= plan.most_updates
    assert np.diff(values).min() > 0
    assert exact.best_policy_advantage(mdp, result.policy) < 2 * 0.25
    assert str(plan) in first_reason(result)
    assert all(step.test is None for step in result.steps)
    assert "uncertified steps" in str(result)


@pytest.mark.parametrize("mdp", [garnet(6, 3, 2, gamma=0.6), thrun_chain(3, gamma=0.6)], ids=["endless", "ending"])
def test_the_estimate_is_the_advantage_on_mu(mdp):
    uniform = exact.uniform_policy(mdp)
    candidate = exact.greedy_policy(mdp, uniform)
    # μ is the state with the most to gain, so that an estimate on D would be told apart.
    first = int(exact.candidate_advantages(mdp, uniform, candidate).argmax())
    result = run(mdp, epsilon=0.2, restarts=[first], chooser=Always(candidate), max_steps=1.5e6)
    estimate = float(re.search(r"about (\S+),", first_reason(result))[1])
    truth = exact.policy_advantage(mdp, uniform, candidate, first)
    assert estimate == pytest.approx(truth, abs=0.01)
    assert abs(estimate - exact.policy_advantage(mdp, uniform, candidate)) > 0.02
    assert result.steps[0].alpha == pytest.approx(0.4**2 * (estimate - 0.2 / 3) / 4 / exact.reward_range(mdp), 1e-4)


def test_a_loss_on_d_is_reported_and_not_reverted():
    example = restart_counterexample(gamma=0.1)
    result = run(example.mdp, baseline=example.policy, restarts=[1], chooser=Always(example.candidate), epsilon=0.5)
    assert result.certificate.verdict == "worse"
    assert result.improved


def test_an_update_that_cannot_fit_is_refused_with_its_number():
    mdp = garnet(4, 2, 2)
    plan = theorem_plan(epsilon=0.01, gamma=0.9, reward_range=exact.reward_range(mdp))
    with pytest.raises(surefoot.SurefootError, match=f"{plan.samples:,} samples"):
        run(mdp, epsilon=0.01, max_steps=100_000)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gamma": 1.0}, "discounted objective"),
        ({"use_time": True}, "do not read the time"),
        ({"epsilon": 0}, "epsilon above 0"),
    ],
)
def test_what_the_theorem_does_not_cover_is_refused(settings, message):
    with pytest.raises(surefoot.SurefootError, match=message):
        run(garnet(4, 2, 2), chooser=Always("uniform"), **{"horizon": 5, **settings})


@pytest.mark.parametrize(
    ("step", "gamma", "message"),
    [
        ("theorem", 0.1, "bounds on a single reward"),
        (Theorem((0.25, 0.5)), 0.1, r"outside the reward_range \(0, 0.5\)"),
        (Theorem((0, 1)), 0.99, "cuts them off after 500"),
    ],
)
def test_an_env_needs_true_reward_bounds_and_long_episodes(step, gamma, message):
    with pytest.raises(surefoot.SurefootError, match=message):
        run(gym.make("CartPole-v1"), step=step, gamma=gamma, epsilon=2, chooser=Always("uniform"), restarts="start")
