"""`tune=` finds a rule's best parameters, and certifies them beside whatever is learned on top."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import surefoot
from surefoot import BatchedSimulator, CompiledSimulator, Objective, SurefootError
from surefoot.algorithms.tuning import Ranges
from surefoot.cli import app


# A newsvendor. Demand is uniform on 0 to 20, plus twice the weather, which is 0 to 4. The weather is known beforehand.
def sell(state, order, noise):
    demand = noise.integers(0, 21) + 2 * state[0]
    state[0] = noise.integers(0, 5)
    return -(max(order - demand, 0) + 3 * max(demand - order, 0)), False, (min(order, demand), demand)


def begin(state, noise):
    state[0] = noise.integers(0, 5)


def order(observation, level=5):
    return level


NEWSVENDOR = CompiledSimulator(
    step=sell,
    start=begin,
    state_size=1,
    actions=30,
    heuristic=order,
    measures=["sold", "demand"],
    objective=Objective.total(10, costs=True),
)
DEMANDS = np.add.outer(2 * np.arange(5), np.arange(21))


def cost(orders):
    left = np.reshape(orders, (-1, 1)) - DEMANDS
    return 10 * np.maximum(left, -3 * left).mean()


def cost_of(policy):
    chances = policy.probabilities(np.arange(5.0)[:, None])
    left = np.arange(30)[:, None, None] - DEMANDS
    return 10 * (chances.T * np.maximum(left, -3 * left).mean(axis=2)).sum() / 5


BEST_LEVEL = min(range(30), key=cost)


def test_tuning_alone_finds_the_best_setting_and_stops():
    result = surefoot.improve(NEWSVENDOR, tune={"level": (0, 29)}, chooser="tune", max_steps=3e7, workers=1)
    tuned = result.tuned
    assert tuned.parameters == {"level": BEST_LEVEL} and type(tuned.parameters["level"]) is int
    assert tuned.policy is result.policy and tuned.certificate == result.certificate
    assert tuned.certificate.lower < cost(5) - cost(BEST_LEVEL) < tuned.certificate.upper
    assert result.stop_reason == "no_gain_found"
    assert f"set level={BEST_LEVEL} (today 5)" in str(result)


def test_by_default_a_network_learns_on_top_and_both_are_certified(tmp_path):
    result = surefoot.improve(NEWSVENDOR, tune={"level": (0, 29)}, max_steps=1e6, workers=1, out=tmp_path / "run")
    assert cost_of(result.policy) < cost_of(result.tuned.policy) - 2
    for offer in (result, result.tuned):
        assert offer.certificate.verdict == "confirmed"
        assert offer.certificate.lower < cost(5) - cost_of(offer.policy) < offer.certificate.upper
    audits = [record.stake for record in result.records if record.kind == "staked" and record.purpose == "audit"]
    assert len(audits) == 2 and sum(audits) <= 0.05 / 2

    loaded = surefoot.load(tmp_path / "run", problem=NEWSVENDOR)
    assert loaded.tuned.parameters == result.tuned.parameters
    assert cost_of(loaded.tuned.policy) == cost_of(result.tuned.policy)
    with pytest.raises(SurefootError, match="problem again"):
        surefoot.load(tmp_path / "run").tuned.policy(np.zeros(1))
    resumed = surefoot.resume(tmp_path / "run", problem=NEWSVENDOR, max_steps=1e5, workers=1)
    assert resumed.tuned.certificate == result.tuned.certificate


def test_todays_setting_stays_if_none_in_the_range_is_better():
    result = surefoot.improve(NEWSVENDOR, tune={"level": (0, 4)}, chooser="tune", max_steps=2e5, workers=1)
    assert not result.improved and not result.tuned.changed
    assert result.tuned.parameters == {"level": 5} and result.tuned.policy is result.baseline


def test_tuning_sees_the_constraints():
    fill = [np.minimum(level, DEMANDS).sum() / DEMANDS.sum() for level in range(30)]
    least = next(level for level in range(30) if fill[level] >= 0.975)
    assert least > BEST_LEVEL
    limit = "sold:sum / demand:sum >= 0.975"
    result = surefoot.improve(
        NEWSVENDOR, tune={"level": (0, 29)}, chooser="tune", constraints=limit, max_steps=4e6, workers=1
    )
    assert result.tuned.parameters == {"level": least}
    assert result.tuned.certificate.constraints[0].confirmed


def steer(observations, gain=0.0, offset=0.0):
    return np.column_stack([gain * observations[:, 0], np.full(len(observations), offset)])


def test_real_parameters_of_a_rule_with_vector_actions():
    def step(states, actions, noise):
        misses = (actions[:, 0] - 1.5 * states[:, 0]) ** 2 + (actions[:, 1] + 0.7) ** 2
        return noise.normal(), -misses, False

    space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    simulator = BatchedSimulator(start=lambda noise: noise.normal(), step=step, action_space=space, heuristic=steer)
    ranges = {"gain": (0.0, 3.0), "offset": (-2.0, 2.0)}
    result = surefoot.improve(simulator, tune=ranges, chooser="tune", horizon=4, max_steps=1e6)
    assert result.tuned.parameters == pytest.approx({"gain": 1.5, "offset": -0.7}, abs=0.03)


def lean(observation, weight=0.0):
    return int(observation[2] + weight * observation[3] > 0)


def test_the_command_tunes_a_function_in_an_env(tmp_path):
    words = ["CartPole-v1", "--baseline", f"{__file__}:lean", "--chooser", "tune", "--tune", "weight=-1:1.0"]
    done = CliRunner().invoke(
        app, ["improve", *words, "--horizon", "60", "--max-steps", "3e4", "--out", str(tmp_path / "run")]
    )
    assert done.exit_code == 0 and "Tuned rule: set weight=" in done.output
    tuned = surefoot.load(tmp_path / "run", baseline=lean).tuned
    assert tuned.parameters["weight"] > 0
    assert tuned.policy(np.array([0, 0, -0.001, 1], np.float32)) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tune": {"levl": (0, 9)}}, "'levl'.*Those that it has: level"),
        ({"tune": {"level": (9, 0)}}, "low then high"),
        ({"tune": {"level": 4}}, "two finite numbers"),
        ({"tune": ["level"]}, "a range for each parameter"),
        ({"tune": {"level": (0, 9)}, "baseline": "uniform"}, "keyword arguments of a rule"),
        ({"chooser": "tune"}, "needs the ranges"),
    ],
)
def test_what_cannot_be_tuned_is_refused(options, cause):
    with pytest.raises(SurefootError, match=cause):
        surefoot.improve(NEWSVENDOR, **options)


@settings(derandomize=True, deadline=None)
@given(st.integers(-50, 50), st.integers(1, 100), st.floats(-1, 2))
def test_any_point_is_a_setting_in_range_that_leads_back_to_itself(low, width, share):
    ranges = Ranges({"whole": (low, low + width), "real": (low * 1.0, low + width * 1.0)})
    keywords = ranges.keywords(np.array([share, share]))
    assert all(low <= value <= low + width for value in keywords.values())
    assert ranges.keywords(ranges.point(keywords)) == pytest.approx(keywords)
