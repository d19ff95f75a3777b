import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import surefoot
from surefoot.cpi.parts import Proposal
from surefoot.models.learn import learn_model
from surefoot.models.transitions import Transitions
from surefoot.networks.network import Network
from surefoot.policies.neural import Neural
from surefoot.seeding import Stream


def shop_logs(steps=2_000):
    """States 5 and 6, and actions 1 to 3, which cost 4 less their number. State 6 never sees action 3."""
    generator = np.random.default_rng(0)
    states = 5 + (generator.random(steps + 1) < 0.3)
    actions = generator.integers(1, np.where(states[:-1] == 5, 4, 3))
    return Transitions.from_arrays(states[:-1], actions, actions - 4, states[1:], episodes=np.arange(steps) // 10)


def drift_logs(steps=2_000):
    """x moves by 0.1 an action, with noise of 0.05. Action 1 is never taken, and action 2 only where x is positive."""
    generator = np.random.default_rng(0)
    before = generator.uniform(-1, 1, (steps, 1))
    actions = 2 * generator.integers(2, size=steps) * (before[:, 0] > 0)
    after = before + 0.1 * actions[:, None] + generator.normal(0, 0.05, (steps, 1))
    return Transitions.from_arrays(before, actions, before[:, 0], after)


def step_from(model, code, action, count=4_000):
    return model.step(np.full((count, 1), code), np.full(count, action), Stream("test").keys(count), 0)


def test_a_finite_model_repeats_the_logged_shares():
    logs = shop_logs()
    following, rewards, ended = step_from(learn_model(logs), 5.0, 0)
    logged = logs.next_codes[(logs.codes[:, 0] == 5) & (logs.actions == 0)]
    assert following.mean() == pytest.approx(logged.mean(), abs=4 * (0.21 / 4_000) ** 0.5)
    assert (rewards == -3).all()
    assert not ended.any()


def test_logs_alone_give_no_certificate_and_the_best_logged_actions():
    model = learn_model(shop_logs())
    result = surefoot.improve(model, baseline=model.behaviour, max_steps=400_000, workers=1)
    assert result.certificate.verdict == "uncertified"
    assert result.certificate.objective.horizon == 10
    assert result.certificate.logs.episodes == 200
    assert "held-out error" in str(surefoot.evaluate(model, episodes=20))
    assert model.errors["next_state"] == pytest.approx(2 * 0.3 * 0.7, abs=0.08)
    assert result.policy.probabilities([5, 6]).tolist() == [[0, 0, 1], [0, 1, 0]]
    assert (result.policy(5), result.policy(6)) == (3, 2)


def test_a_chooser_that_strays_is_confined():
    class Straying:
        def propose(self, round):
            return Proposal(np.array([3, 3]))

    model = learn_model(shop_logs())
    result = surefoot.improve(model, chooser=Straying(), step=1.0, max_steps=100_000, workers=1)
    assert result.policy.probabilities([5, 6])[:, 2].tolist() == [1, 0]


@pytest.mark.parametrize("regressor", [None, LinearRegression()])
def test_a_continuous_model_has_the_mean_the_noise_and_the_range(regressor):
    logs = drift_logs()
    model = learn_model(logs, regressor=regressor)
    following, rewards, _ = step_from(model, 0.5, 2)
    assert following.mean() == pytest.approx(0.7, abs=0.02)
    assert following.std() == pytest.approx(0.05, rel=0.2)
    assert rewards.mean() == pytest.approx(0.5, abs=0.02)
    assert step_from(model, 1.2, 2)[0].max() <= logs.next_codes.max()
    assert model.errors["change"] == pytest.approx(0.05 / (logs.next_codes - logs.codes).std(), rel=0.2)


def test_a_continuous_model_keeps_to_the_logged_actions():
    model = learn_model(drift_logs(), regressor=LinearRegression())
    assert model.behaviour.probabilities([[-0.5], [0.5]]) == pytest.approx(
        np.array([[1, 0, 0], [0.5, 0, 0.5]]), abs=0.1
    )
    assert step_from(model, -0.5, 2)[1].mean() < step_from(model, -0.5, 0)[1].mean() - 1

    scorer = Network.new(np.zeros(1, int), np.zeros(1, int), (4, 3), np.random.default_rng(0))
    scorer.layers()[-1][1][:] = 0, 2, 1
    straying = surefoot.Policy(model.interface, [Neural(scorer)])
    assert (straying([0.5]), model.confine(straying)([0.5])) == (1, 2)


def test_too_few_steps_are_refused():
    with pytest.raises(surefoot.SurefootError, match="at least 20"):
        learn_model(shop_logs(5))


def test_a_candidate_from_a_model_is_certified_on_the_real_simulator():
    # The position never moves, and the right action is its sign.
    problem = surefoot.BatchedSimulator(
        start=lambda noise: noise.uniform(-1, 1)[:, None],
        step=lambda states, actions, noise: (states, 1.0 * (actions == (states[:, 0] > 0)), False),
        actions=2,
        objective=surefoot.Objective.total(2),
    )
    result = surefoot.improve(problem, chooser="model", target=1.8, max_steps=60_000, workers=1)
    assert result.certificate.verdict == "confirmed"
    assert (result.policy([-0.5]), result.policy([0.5])) == (0, 1)
