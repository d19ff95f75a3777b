"""Spaces, masks, and the limits on their sizes."""

import tracemalloc

import cues
import gymnasium as gym
import numpy as np
import pytest
from cues import ENV_FORMS, Cue, given_as, problem
from gymnasium import spaces
from gymnasium.wrappers import TransformAction, TransformObservation

from surefoot import MDP, BatchedSimulator, Choices, SurefootError, compare, evaluate, improve, limits, load

LEARN = {"max_steps": 4_000, "target": 2.5}
# A space, how it shows a cue, and how to read the cue back.
OBSERVATIONS = {
    "discrete": (spaces.Discrete(3, start=5), lambda cue: cue + 5, lambda seen: seen - 5),
    "multi": (spaces.MultiDiscrete([2, 3]), lambda cue: np.array([1, cue]), lambda seen: seen[1]),
    "integer box": (spaces.Box(0, 9, (1, 2), np.uint8), lambda cue: np.uint8([[cue, 9]]), lambda seen: seen[0, 0]),
    "tuple": (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]), lambda cue: (True, cue), lambda seen: seen[1]),
    "nested": (
        spaces.Dict(z=spaces.Dict(cue=spaces.Discrete(3)), a=spaces.MultiBinary(2)),
        lambda cue: {"a": np.int8([0, 1]), "z": {"cue": cue}},
        lambda seen: seen["z"]["cue"],
    ),
}


@pytest.mark.parametrize(("kind", "form"), list(zip(OBSERVATIONS, ENV_FORMS * 2, strict=False)))
def test_it_learns_from_any_observation_and_the_baseline_sees_the_envs_own(kind, form):
    space, show, read = OBSERVATIONS[kind]
    given = given_as(form, lambda: TransformObservation(Cue(), lambda row: show(int(row[0])), space))

    def baseline(seen):
        assert type(seen) is type(show(0))
        return (read(seen) + 1) % 3

    result = improve(given, baseline=baseline, **LEARN)
    assert result.certificate.baseline_mean == 0
    assert np.trace(result.policy.probabilities([show(cue) for cue in range(3)])) > 1.5
    assert compare(given, baseline, result.policy, episodes=50).verdict == "confirmed"
    assert evaluate(given, read, episodes=4).mean == cues.STEPS


def test_a_table_acts_on_states_that_start_at_a_large_number():
    first = 10**9 + 7
    env = TransformObservation(Cue(), lambda row: first + int(row[0]), spaces.Discrete(3, start=first))
    assert evaluate(env, [0, 1, 2], episodes=20).estimate == cues.STEPS


def test_a_reused_array_gives_the_same_result_as_fresh_ones():
    class Reuses(Cue):
        def show(self):
            vars(self).setdefault("shown", np.zeros(1))[0] = self.cue
            return self.shown

    fresh, reused = (improve(make, baseline=cues.wrong, restarts="archive", **LEARN) for make in (Cue, Reuses))
    assert fresh.improved
    assert fresh.certificate == reused.certificate


@pytest.mark.parametrize("masked", [False, True])
def test_actions_that_start_below_zero(masked, tmp_path):
    sent = set()
    env = TransformAction(
        Cue(masked=masked), lambda action: sent.add(action) or action + 1, spaces.Discrete(3, start=-1)
    )
    result = improve(env, out=tmp_path / "run", **LEARN)
    assert sent == {-1, 0, 1}
    for policy in (result.policy, load(tmp_path / "run").policy):
        assert {policy([cue], np.arange(3) == cue) for cue in range(3)} == {-1, 0, 1}
    assert evaluate(env, lambda seen: seen[0] - 1, episodes=4).mean == cues.STEPS


def test_a_joint_limit_is_never_broken():
    class Packing(Cue):
        def __init__(self):
            super().__init__()
            self.action_space = spaces.MultiDiscrete([3, 4])

        def action_masks(self):
            return np.add.outer(np.arange(3), np.arange(4)) <= self.cue + 1

        def reward(self, action):
            assert action.sum() <= self.cue + 1
            return float(action[1])

    result = improve(Packing, max_steps=4_000, target=4.5)
    assert result.certificate.verdict == "confirmed"
    assert result.policy([0.0], np.add.outer(np.arange(3), np.arange(4)) <= 1).sum() <= 1


class Needle(Cue):
    """Three of many actions are legal."""

    def __init__(self, actions=1_400):
        super().__init__()
        self.action_space = spaces.Discrete(actions)

    def info(self):
        return {"action_mask": np.isin(np.arange(self.action_space.n), [0, 700, 1_399]).astype(np.int8)}

    def reward(self, action):
        return [0.0, 1.0, 0.0][[0, 700, 1_399].index(action)]


def test_three_legal_actions_among_1400():
    result = improve(Needle, max_steps=6_000, target=2)
    assert result.improved
    assert set(np.flatnonzero(result.policy.probabilities([[1.0]], [Needle().info()["action_mask"]]))) <= {
        0,
        700,
        1_399,
    }


@pytest.mark.parametrize("form", ["id", "batched", "compiled"])
def test_a_policy_trained_with_masks_needs_one(form, tmp_path):
    result = improve(problem(form, masked=True), out=tmp_path / "run", **LEARN)
    assert result.improved
    for policy in (result.policy, load(tmp_path / "run").policy):
        assert policy([0.0], [0, 0, 1]) == 2
        for call in (policy, policy.predict, lambda seen, policy=policy: policy.probabilities([seen])):
            with pytest.raises(SurefootError, match="trained with action masks"):
                call(np.zeros(1))
        with pytest.raises(SurefootError, match="no legal action"):
            policy([0.0], [0, 0, 0])


def test_continuous_actions_can_be_narrowed_to_a_list():
    wrapped = TransformAction(gym.make("Pendulum-v1"), lambda value: np.float32([value]), Choices([-2, 0, 2]))
    assert evaluate(wrapped, episodes=2, horizon=10).mean < 0


def with_spaces(observations=None, actions=None):
    env = Cue()
    env.observation_space, env.action_space = observations or env.observation_space, actions or env.action_space
    env.reset = None  # a refusal must come before any work
    return env


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ("NoSuchEnv-v0", {}, "Unknown problem 'NoSuchEnv-v0'"),
        (42, {}, "A problem must be"),
        (gym.Env(), {}, "must declare an observation_space"),
        (with_spaces(spaces.Text(5)), {}, r"Text\(.*not supported"),
        (with_spaces(actions=spaces.MultiDiscrete([10] * 1_001)), {}, "1,001 dimensions.*limit of 1,000"),
        (with_spaces(actions=spaces.Box(0, 1, (3_000, 1_000))), {}, "3,000,000 dimensions.*limit of 1,000"),
        (with_spaces(actions=spaces.MultiDiscrete([1_000] * 101)), {}, "101,000 values.*limit of 100,000"),
        (with_spaces(actions=spaces.Box(0, 1, (0,))), {}, "no dimensions"),
        (with_spaces(actions=spaces.Discrete(10_001)), {}, "10,001 actions.*limit of 10,000"),
        (with_spaces(spaces.Box(0, 255, (210, 160, 3), np.uint8)), {}, "100,800 numbers.*limit of 10,000"),
        (with_spaces(spaces.Tuple([spaces.Box(0, 1, (6_000,))] * 2)), {}, "12,000 numbers.*limit of 10,000"),
        (Cue, {"horizon": 10**6 + 1}, "1,000,001 steps.*limit of 1,000,000"),
        (Cue, {"gamma": 1 - 1e-9}, "limit of 1,000,000"),
    ],
)
@pytest.mark.parametrize("verb", [improve, evaluate])
def test_bad_problems_are_refused_by_name(given, options, message, verb):
    with pytest.raises(SurefootError, match=message):
        verb(given, **options)


def test_array_simulators_and_tables_have_limits_too(monkeypatch):
    with pytest.raises(SurefootError, match="limit of 10,000"):
        BatchedSimulator(start=lambda noise: noise.random(), step=None, actions=10_001)
    monkeypatch.setattr("surefoot.tabular.table.MAX_TABLE_PAIRS", 3)
    with pytest.raises(SurefootError, match=r"4 pairs.*limit of 3"):
        MDP(np.full((2, 2, 2), 0.5), np.zeros((2, 2)), gamma=0.9)


def many_actions():
    return TransformAction(Cue(), lambda action: action % 3, spaces.Discrete(limits.MAX_ACTIONS))


def wide_observations():
    size = limits.MAX_OBSERVATION_SIZE
    return TransformObservation(Cue(), lambda row: np.repeat(row, size), spaces.Box(0, 2, (size,), np.float64))


@pytest.mark.parametrize(
    ("given", "options"), [(many_actions, {}), (wide_observations, {}), (lambda: Cue(steps=10**7), {"horizon": 10**6})]
)
def test_memory_stays_modest_at_the_limits(given, options):
    tracemalloc.start()
    try:
        result = improve(given, max_steps=800, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0 < result.simulator_steps <= 880
    assert peak < 500e6
