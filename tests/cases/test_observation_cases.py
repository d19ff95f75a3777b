"""Observations and rewards that are not quite what the spaces say."""

from collections import deque, namedtuple

import cues
import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from cues import Cue, wrong
from gymnasium import spaces
from gymnasium.wrappers import TransformAction, TransformObservation, TransformReward
from sklearn.tree import DecisionTreeRegressor

from surefoot import BatchedSimulator, Choices, SurefootError, evaluate, improve, load
from surefoot.simulators.gym.simulator import Environment

Seen = namedtuple("Seen", "cue price")
PAIR = spaces.Box(0, 9, (2,))
PARTS = spaces.Dict(cue=spaces.Discrete(3), price=spaces.Box(0, 9, ()))
# A space, and what the env shows for a cue.
FORMS = {
    "list": (PAIR, lambda cue: [cue, 0.1]),
    "tuple": (PAIR, lambda cue: (cue, True)),
    "named tuple": (PAIR, lambda cue: Seen(cue, 0.1)),
    "deque": (PAIR, lambda cue: deque([cue, 0.1])),
    "float64": (PAIR, lambda cue: np.array([cue, 0.1])),
    "integers": (PAIR, lambda cue: np.array([cue, 1])),
    "other shape": (PAIR, lambda cue: np.float32([[cue], [0.1]])),
    "nested lists": (spaces.Box(0, 9, (2, 2)), lambda cue: [[cue, 0.1], [2, 3]]),
    "number": (spaces.Box(0, 9, (1,)), lambda cue: cue),
    "scalar": (spaces.Discrete(3), np.int32),
    "series": (PAIR, lambda cue: pd.Series({"cue": cue, "price": 0.1})),
    "frame": (spaces.Box(0, 9, (1, 2)), lambda cue: pd.DataFrame({"cue": [float(cue)], "price": [0.1]})),
    "dict": (PARTS, lambda cue: {"price": 0.1, "cue": cue}),
    "series for a dict": (PARTS, lambda cue: pd.Series({"price": 0.1, "cue": cue})),
    "list for a tuple": (spaces.Tuple([Choices(["low", "high"]), PAIR]), lambda cue: ["high", [cue, 0.1]]),
}


def showing(space, show):
    return TransformObservation(Cue(), lambda row: show(int(row[0])), space)


@pytest.mark.parametrize("form", FORMS)
def test_an_observation_is_rebuilt_as_the_env_gives_it(form):
    space, show = FORMS[form]
    interface = Environment(showing(space, show)).interface
    for cue in range(3):
        rebuilt = interface.observation(interface.observations.flatten(show(cue)).astype(np.float64))
        assert repr(rebuilt) == repr(show(cue)).replace("Seen", "Observation")


def test_whole_numbers_at_the_start_do_not_round_later_ones():
    interface = Environment(showing(PAIR, lambda cue: np.array([cue, 1]))).interface
    assert interface.observation(np.array([0.5, 1.0])).tolist() == [0.5, 1.0]


@pytest.mark.parametrize(
    ("form", "baseline"),
    [
        ("series", lambda row: (row["cue"] + 1) % 3),
        ("list", lambda levels: [1, 2, 0][levels[1 - levels.index(0.1)]]),
        ("float64", lambda seen: (seen[0] + (float(seen[1]) == 0.1)) % 3),
    ],
)
def test_such_a_baseline_is_improved_and_known_again(form, baseline, tmp_path):
    result = improve(showing(*FORMS[form]), baseline=baseline, max_steps=5_000, target=2.5, out=tmp_path / "run")
    assert result.improved
    assert result.certificate.baseline_mean == 0
    assert load(tmp_path / "run", baseline=baseline).baseline.components[0].owner is baseline


def test_a_baseline_is_not_blamed_for_what_a_rebuilt_observation_lacks():
    env = showing(PARTS, lambda cue: {"price": 0.1, "cue": cue, "hint": 1})
    assert evaluate(env, lambda seen: seen["hint"], episodes=4).episodes == 4
    with pytest.raises(SurefootError, match="Surefoot built it from the numbers that observation_space declares"):
        improve(env, baseline=lambda seen: seen["hint"], chooser="scout", max_steps=3_000)


@pytest.mark.parametrize(
    ("space", "sent"),
    [
        (spaces.Box(-1, 2, (1,), np.int16), {(-1,), (0,), (1,), (2,)}),
        (spaces.Box(np.array([0, 5]), np.array([1, 6]), dtype=np.uint8), {(0, 5), (0, 6), (1, 5), (1, 6)}),
        (spaces.Box(3, 4, (), np.int64), {(3,), (4,)}),
    ],
)
def test_a_box_of_integers_is_every_whole_action_between_its_bounds(space, sent):
    seen = set()

    def note(action):
        assert space.contains(action)
        seen.add(tuple(action.ravel().tolist()))
        return 0

    evaluate(TransformAction(Cue(), note, space), episodes=20)
    assert seen == sent


def test_an_unbounded_box_of_integers_gives_whole_numbers_of_either_sign():
    taken = set()
    space = spaces.Box(-np.inf, np.inf, (1,), np.int64)
    evaluate(TransformAction(Cue(), lambda action: taken.add(action.item()) or 0, space), episodes=50)
    assert {-1, 0, 1} <= taken <= set(range(-20, 20))


@pytest.mark.parametrize(("number", "after"), [(0.5, 0), (0.5, 5_000), (-1, 5_000), (256, 0)])
def test_a_number_that_an_integer_box_cannot_hold_is_refused_whenever_it_comes(number, after):
    class Shares(Cue):
        def show(self):
            return np.array([number if self.np_random.integers(after + 1) == 0 else 1.0])

    env = Shares()
    env.observation_space = spaces.Box(0, 1, (1,), np.uint8)
    with pytest.raises(SurefootError, match=rf"is {number}, which is not in its space, a Box of integers.*np.float32"):
        evaluate(env, episodes=20_000)


def test_a_batched_simulator_is_held_to_its_integer_box_too():
    simulator = BatchedSimulator(
        start=lambda noise: np.ones(len(noise)),
        step=lambda states, actions, noise: (states / 2, 0.0, False),
        actions=2,
        observation_space=spaces.Box(0, 1, (1,), np.int32),
    )
    with pytest.raises(SurefootError, match=r"is 0.5, which is not in its space, a Box of integers"):
        evaluate(simulator, horizon=4)


class PastTheData(Cue):
    def __init__(self, last, steps=cues.STEPS, truncates=True):
        super().__init__(steps=steps)
        self.last, self.truncates = last, truncates

    def step(self, action):
        observation, reward, over, _, info = super().step(action)
        return self.last if over else observation, reward, False, over and self.truncates, info


@pytest.mark.parametrize("last", [None, np.zeros(0), np.full(1, np.nan)])
@pytest.mark.parametrize("steps", [1, 64])
def test_the_observation_at_a_cut_off_may_be_unusable(last, steps):
    assert evaluate(PastTheData(last, steps), cues.right, episodes=4).estimate == steps


@pytest.mark.parametrize("options", [{}, {"gamma": 0.5}, {"chooser": "regression"}])
def test_learning_goes_on_past_an_unusable_last_observation(options):
    assert improve(PastTheData(None), baseline=wrong, max_steps=4_000, **options).steps


@pytest.mark.parametrize(
    ("space", "shown", "message"),
    [
        (PAIR, np.zeros(3), r"shape \(3,\), and the space has the shape \(2,\)"),
        (PARTS, {"cue": 1}, "no entry 'price'"),
        (PARTS, {"cue": 1, "price": [1, 2]}, r"entry 'price' has the shape \(2,\)"),
        (PAIR, "text", "not an array of numbers"),
        (spaces.MultiDiscrete([3, 3]), [0, 3], "number 2 of 2 is 3.*whole numbers 0 to 2"),
        (Choices(["low"]), "high", r"not one of \['low'\]"),
    ],
)
@pytest.mark.parametrize("baseline", [None, lambda seen: 0])
def test_an_observation_that_does_not_fit_is_explained(space, shown, message, baseline):
    with pytest.raises(SurefootError, match=message):
        evaluate(showing(space, lambda cue: shown), baseline, horizon=4)


@pytest.mark.parametrize("reward", [np.ones(2), {"north": 1, "south": 2}, None])
@pytest.mark.parametrize("baseline", [None, lambda seen: 0])
def test_a_reward_that_is_not_one_number_is_explained(reward, baseline):
    with pytest.raises(SurefootError, match=r"gave the reward .*not a single number"):
        evaluate(TransformReward(Cue(), lambda _: reward), baseline, horizon=4)


def test_data_taken_in_turn_is_told_to_be_drawn():
    class NextWeek(Cue):
        week = 0

        def reset(self, *, seed=None, options=None):
            self.week += 1
            return super().reset(seed=self.week % 52)

    with pytest.raises(SurefootError, match=r"NextWeek.week.*draw one at random"):
        evaluate(NextWeek)


class Prices(Cue):
    """It has a price for each of its days, and relies on something else to end the episode."""

    def __init__(self):
        super().__init__(steps=np.inf)
        self.prices = [1.0] * 6

    def reward(self, action):
        return self.prices[self.time - 1] * super().reward(action)


@pytest.mark.parametrize("regressor", [None, DecisionTreeRegressor()])
def test_an_env_is_not_blamed_for_failing_past_its_time_limit_or_the_horizon(regressor):
    options = {"baseline": wrong, "regressor": regressor, "max_steps": 6_000, "target": 3}
    assert improve(lambda: gym.wrappers.TimeLimit(Prices(), 6), **options).improved
    assert improve(Prices, horizon=6, **options).improved
