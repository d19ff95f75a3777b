"""On a noisy Gymnasium env, the default learner starts as the rule and mends its faults."""

import gymnasium as gym
import numpy as np
import pytest
from rounds import a_round

import surefoot
from surefoot.algorithms.auto import default_learner
from surefoot.algorithms.refining import Refining


class Tickets(gym.Env):
    """The right action pays 1, under noise five times as large. It is 4 where the second number is above 0.8."""

    observation_space = gym.spaces.Box(0, 1, (2,))
    action_space = gym.spaces.Discrete(5)

    def __init__(self, usual):
        self.usual = usual

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = self.np_random.random(2, np.float32)
        return self.seen, {}

    def step(self, action):
        reward = (action == right(self.usual, self.seen)) + 5 * self.np_random.normal()
        self.seen = self.np_random.random(2, np.float32)
        return self.seen, reward, False, False, {}


def right(usual, seen):
    return 4 if seen[1] > 0.8 else usual(seen)


def scrambled(seen):
    """No small network can learn this."""
    return int(seen[0] * 997) % 4


def plain(seen):
    return int(seen[0] > 0.5)


@pytest.mark.parametrize(("rule", "leans_on_it"), [(scrambled, True), (plain, False)])
def test_it_mends_the_rules_fault_and_leans_on_the_rule_only_where_it_must(rule, leans_on_it):
    learner = Refining(round_steps=40_000)
    with a_round(lambda: Tickets(rule), rule, horizon=4) as round:
        _, proposal = learner.update(learner.init(round), round)
    seen = np.random.default_rng(0).random((500, 2), np.float32)
    assert np.mean([proposal.policy(row) == right(rule, row) for row in seen]) > 0.93, "the rule has 0.8"
    assert proposal.policy.defers == leans_on_it


@pytest.mark.parametrize(
    ("problem", "baseline", "method"),
    [
        (lambda: Tickets(plain), plain, "RefiningState"),
        (lambda: Tickets(plain), "uniform", "ScoutState"),
        (lambda: Tickets(plain), lambda seen: 3, "ScoutState"),
        ("CartPole-v1", lambda seen: int(seen[2] + seen[3] > 0), "TurnsState"),
    ],
    ids=["a rule and noise", "no rule", "a useless rule", "no noise"],
)
def test_the_default_refines_only_a_rule_in_a_noisy_env(problem, baseline, method):
    with a_round(problem, baseline, objective=surefoot.Objective.total(60)) as round:
        state = default_learner(round.runner.simulator).init(round)
    assert type(state).__name__ == method


def test_a_result_that_leans_on_its_rule_resumes_and_has_a_report(tmp_path):
    def problem():
        return Tickets(scrambled)

    folder = tmp_path / "run"
    first = surefoot.improve(problem, baseline=scrambled, horizon=4, max_steps=60_000, out=folder)
    assert first.improved
    assert first.policy.defers
    resumed = surefoot.resume(folder, problem=problem, baseline=scrambled, max_steps=20_000)
    assert resumed.improved
    assert {record.method for record in resumed.records if record.kind == "proposed"} == {"refining"}
    assert resumed.policy([0.3, 0.1]) == scrambled([0.3, 0.1])
    assert surefoot.report(folder).exists()
    with pytest.raises(surefoot.SurefootError, match="distil"):
        surefoot.export(resumed, tmp_path / "policy.onnx")
