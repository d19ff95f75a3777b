"""Baselines that cannot be beaten, that act oddly, that remember, and that only look as if they did."""

import random
from collections import namedtuple

import cues
import gymnasium as gym
import numpy as np
import planted
import pytest
from cues import FORMS, Cue, problem, right, wrong

from surefoot import SurefootError, compare, evaluate, improve

OBSERVATIONS = np.arange(3.0)[:, None]
each_form = pytest.mark.parametrize("form", FORMS)
VERBS = {
    "improve": lambda given, rule: improve(given, baseline=rule, max_steps=4_000),
    "compare": lambda given, rule: compare(given, "uniform", rule, episodes=8),
    "evaluate": lambda given, rule: evaluate(given, rule, episodes=8),
}


@each_form
def test_a_poor_baseline_is_improved(form):
    result = improve(problem(form), baseline=wrong, max_steps=4_000, target=2)
    assert result.improved
    assert result.certificate.verdict == "confirmed"
    truth = cues.STEPS * np.trace(result.policy.probabilities(OBSERVATIONS)) / 3
    assert result.certificate.lower <= truth + 1e-9
    assert truth <= result.certificate.upper + 1e-9


@pytest.mark.parametrize("form", ["factory", "batched", "compiled"])
@pytest.mark.parametrize(("blind", "baseline"), [(True, lambda observation: 0), (False, right)])
def test_a_baseline_that_cannot_be_beaten_comes_back(form, blind, baseline):
    result = improve(problem(form, blind=blind), baseline=baseline, max_steps=2_500)
    assert not result.improved
    assert not result.steps
    assert result.certificate.lower == result.certificate.upper == 0
    assert [result.policy(row) for row in OBSERVATIONS] == [baseline(row) for row in OBSERVATIONS]


@each_form
@pytest.mark.parametrize("budget", ["max_steps", "max_seconds"])
def test_a_budget_of_zero_gives_the_baseline(form, budget):
    result = improve(problem(form), baseline=wrong, **{budget: 0})
    assert (result.improved, result.simulator_steps) == (False, 0)
    assert [result.policy(row) for row in OBSERVATIONS] == [1, 2, 0]


class Predictor:
    """Like a model of Stable-Baselines3: it samples unless told not to, and holds the env that it was trained on."""

    def __init__(self, env=None):
        self.env, self.calls = env, 0

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        self.calls += 1
        return np.array(right(observation) if deterministic else 0), None


def scribbles(observation):
    action, observation[0] = right(observation), -7
    return action


TABLE = {index: index % 3 for index in range(20_000)}


@pytest.mark.parametrize("form", ["id", "batched", "compiled"])
@pytest.mark.parametrize(
    "rule",
    [
        lambda observation: float(observation[0]),
        lambda observation: np.array(right(observation)),
        lambda observation: observation.astype(np.int32),
        lambda observation: (right(observation), None),
        lambda observation: TABLE[right(observation) + 9_000],
        scribbles,
        Predictor(),
    ],
)
def test_an_action_whose_meaning_is_plain_is_taken(form, rule):
    assert evaluate(problem(form), rule, episodes=8).mean == cues.STEPS


@pytest.mark.parametrize(("form", "verb"), list(zip(FORMS, [*VERBS, *VERBS], strict=False)))
@pytest.mark.parametrize("action", [3, -1, 0.5, float("nan"), None, "left", [0, 1], np.array([0.2, 0.3, 0.5])])
def test_any_other_action_is_an_error_that_shows_it(form, verb, action):
    with pytest.raises(SurefootError, match=r"episode \d+, step 1") as caught:
        VERBS[verb](problem(form), lambda observation: action)
    assert repr(action) in str(caught.value)


@each_form
@pytest.mark.parametrize("verb", VERBS)
def test_a_baseline_that_raises_or_breaks_the_mask_is_named(form, verb):
    with pytest.raises(SurefootError, match=r"<lambda> raised ZeroDivisionError.*episode 1, step 1"):
        VERBS[verb](problem(form), lambda observation: 1 // 0)
    with pytest.raises(SurefootError, match=r"wrong returned \d, which the mask forbids.*episode 1, step 1"):
        VERBS[verb](problem(form, masked=True), wrong)


def test_a_recurrent_state_is_refused_and_shown():
    class Recurrent:
        def predict(self, observation):
            return 0, np.ones(2)

    with pytest.raises(SurefootError, match=r"array\(\[1., 1.\]\).*recurrent"):
        evaluate(Cue, Recurrent())


@pytest.mark.parametrize("form", ["instance", "batched"])
@pytest.mark.parametrize("draw", [np.random.random, random.random, np.random.default_rng(0).random])
def test_a_random_baseline_is_measured_truly(form, draw):
    np.random.seed(0), random.seed(0)  # noqa: NPY002
    found = evaluate(problem(form), lambda seen: right(seen) if draw() < 0.5 else wrong(seen), episodes=200, delta=1e-3)
    assert found.lower < 2 < found.upper < found.lower + 1


@pytest.mark.parametrize(("form", "verb"), list(zip(FORMS, [*VERBS, *VERBS], strict=False)))
@pytest.mark.parametrize(
    ("make", "name"),
    [(planted.counting_rule, "calls"), (planted.rising_rule, "previous"), (planted.cycling_rule, "turns")],
)
def test_a_baseline_with_memory_is_refused_by_name(form, verb, make, name):
    with pytest.raises(SurefootError, match=f"has memory.*{name}"):
        VERBS[verb](problem(form), make())


def test_memory_that_settles_before_it_is_inspected_is_refused():
    class WarmsUp:
        warm = False

        def __call__(self, observation):
            action, self.warm = int(self.warm), True
            return action

    with pytest.raises(SurefootError, match=r"has memory.*warm"):
        evaluate(Cue, WarmsUp(), episodes=8)


@pytest.mark.parametrize("noise", [lambda: 1.0, random.random])
def test_memory_that_shows_only_late_is_refused(noise):
    calls = []

    def tires(observation):
        calls.append(None)
        return 0 if noise() < 0.1 or len(calls) > 3_000 else right(observation)

    with pytest.raises(SurefootError, match="now acts differently"):
        evaluate(Cue, tires, episodes=1_000)


def test_the_checks_leave_a_rules_variables_as_they_were():
    rule, seen = planted.Thermostat(), []

    def logged(observation):
        seen.append(observation[0])
        return rule(observation - 1)

    with pytest.raises(SurefootError, match="has memory"):
        evaluate(Cue, logged)
    assert len(seen) == 128
    assert rule.heating == ([cue for cue in seen if cue != 1][-1] == 0)


def test_a_batched_heuristic_must_treat_each_row_alone():
    def run(heuristic):
        return evaluate(cues.batched(heuristic=heuristic), episodes=8).mean

    counter = planted.counting_rule()
    np.random.seed(0)  # noqa: NPY002
    assert run(lambda seen: seen[:, 0]) == cues.STEPS
    assert 0 < run(lambda seen: np.random.randint(3, size=len(seen))) < cues.STEPS  # noqa: NPY002
    with pytest.raises(SurefootError, match=r"has memory.*calls"):
        run(lambda seen: np.full(len(seen), counter(seen)))
    for linked in (lambda seen: seen[:, 0] > seen.mean(), lambda seen: np.full(len(seen), random.randrange(3))):
        with pytest.raises(SurefootError, match="links the rows"):
            run(linked)


def test_a_baseline_may_hold_the_env():
    env = Cue()
    assert evaluate(env, Predictor(env), episodes=8).mean == cues.STEPS
    assert evaluate(env, lambda seen: right(seen) % env.action_space.n, episodes=8).mean == cues.STEPS
    env.action_space.seed(0)
    assert improve(env, baseline=lambda seen: env.action_space.sample(), max_steps=4_000, target=2).improved


def test_a_baseline_that_reads_the_live_env_is_played_in_that_env():
    from sklearn.tree import DecisionTreeRegressor

    env = Cue(blind=True)
    assert evaluate(env, lambda seen: env.cue, episodes=8).mean == cues.STEPS
    # A forest is played in several copies at once, where this baseline would read the wrong one and seem poor.
    assert not improve(env, baseline=lambda seen: env.cue, regressor=DecisionTreeRegressor(), max_steps=3_000).steps
    env = Cue()
    result = improve(env, baseline=lambda seen: (env.cue + 1) % 3, max_steps=4_000, target=2)
    assert result.certificate.baseline_mean == 0 < result.certificate.lower


def test_a_baseline_that_reads_the_live_mask_is_measured_but_not_improved():
    env = Cue(masked=True)

    def first_legal(observation):
        return env.info()["action_mask"].argmax()

    assert evaluate(env, first_legal, episodes=50) == evaluate(env, lambda seen, mask: mask.argmax(), episodes=50)
    with pytest.raises(SurefootError, match=r"reads the live environment.*parameter named mask"):
        improve(env, baseline=first_legal, max_steps=4_000)


def test_the_checks_too_show_the_baseline_the_envs_own_observation():
    Seen = namedtuple("Seen", "cue")
    space = gym.spaces.Tuple([gym.spaces.Discrete(3)])
    env = gym.wrappers.TransformObservation(Cue(), lambda row: Seen(int(row[0])), space)
    assert evaluate(env, lambda seen: seen.cue, episodes=8).mean == cues.STEPS
