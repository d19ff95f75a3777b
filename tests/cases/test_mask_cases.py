"""Masks in every place and shape in which envs give them."""

import numpy as np
import pytest
from cues import Cue
from gymnasium import spaces

from surefoot import SurefootError, check, evaluate, improve, load
from surefoot.spaces.interface import Interface

FLAGS = spaces.Box(0, 1, (3,), np.int8)
CUE = spaces.Box(0, 2, (1,), np.float64)


class Tempting(Cue):
    """The forbidden action would pay the most."""

    def legal(self):
        return np.int8(np.arange(3) != (self.cue + 1) % 3)

    def reward(self, action):
        assert self.legal()[action]
        return super().reward(action)


class InObservation(Tempting):
    def __init__(self, key="action_mask"):
        super().__init__()
        self.key = key
        self.observation_space = spaces.Dict({key: FLAGS, "cue": CUE})

    def show(self):
        return {self.key: self.legal(), "cue": super().show()}


class Nested(Tempting):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Tuple([CUE, spaces.Dict(action_mask=FLAGS)])

    def show(self):
        return super().show(), {"action_mask": self.legal()}


class Plural(Tempting):
    def info(self):
        return {"action_masks": self.legal()}


@pytest.mark.parametrize(
    "make", [InObservation, lambda: InObservation("mask"), lambda: InObservation("legal_actions"), Nested, Plural]
)
def test_the_mask_is_obeyed_wherever_it_is(make):
    assert evaluate(make, episodes=400).estimate == pytest.approx(2, abs=0.2)


def test_a_policy_reads_the_mask_from_the_observation_itself(tmp_path):
    result = improve(InObservation, restarts="archive", max_steps=4_000, target=2.5, out=tmp_path / "run")
    assert result.improved
    for policy in (result.policy, load(tmp_path / "run").policy):
        assert policy({"action_mask": [0, 1, 0], "cue": [0.0]}) == 1
    assert "entry 'action_mask'" in check(InObservation, max_steps=3_000)["masks"].meaning


def test_an_entry_that_only_shares_a_name_is_no_mask():
    class Padded(Cue):
        def __init__(self):
            super().__init__()
            self.observation_space = spaces.Dict(mask=spaces.MultiBinary(5))

        def show(self):
            return {"mask": np.zeros(5)}

    assert not check(Padded, max_steps=3_000)["masks"].figures["masked"]


def read(space, mask):
    return Interface.of(spaces.Discrete(1), space).action_space.read_mask(mask).astype(int).tolist()


@pytest.mark.parametrize(
    "rows", [[[0, 1], [1, 0, 1]], [[1, 0, 1], [0, 1, 1]], [[1, 0], [1, 1], [0, 1]], [[1, 0, 0], [0, 1, 1], [1, 0, 1]]]
)
def test_a_row_for_each_dimension(rows):
    counts = [len(row) for row in rows]
    expected = [int(all(row[value] for row, value in zip(rows, action, strict=True))) for action in np.ndindex(*counts)]
    forms = [rows, tuple(rows), [np.array(row) for row in rows], np.array(rows, object)]
    for mask in forms + ([np.array(rows, bool)] if len(set(counts)) == 1 else []):
        assert read(spaces.MultiDiscrete(counts), mask) == expected


def test_two_switches_are_refused_only_where_the_readings_differ():
    switches = spaces.MultiDiscrete([2, 2])
    with pytest.raises(ValueError, match=r"tuple with an array for each dimension.*\(4, 1\)"):
        read(switches, [[1, 1], [1, 0]])
    assert read(switches, ([1, 1], [1, 0])) == [1, 0, 1, 0]
    assert read(switches, np.reshape([1, 1, 1, 0], (4, 1))) == [1, 1, 1, 0]
    assert read(switches, np.ones((2, 2))) == [1, 1, 1, 1]
    assert read(switches, [[1, 1], [0, 0]]) == [1, 1, 0, 0]


def test_a_dict_of_masks_follows_the_keys():
    space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(2))
    assert read(space, {"b": [0, 1], "a": [1, 1]}) == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("space", "mask", "message"),
    [
        (spaces.MultiDiscrete([2, 3]), np.ones((3, 2)), r"shape \(3, 2\)"),
        (spaces.Discrete(3), [0, -np.inf, 0], "1 for legal"),
        (spaces.Discrete(3), None, "1 for legal"),
    ],
)
def test_a_mask_that_would_be_misread_is_refused(space, mask, message):
    with pytest.raises(ValueError, match=message):
        read(space, mask)


def test_an_empty_mask_comes_with_the_remedy():
    class Stuck(InObservation):
        reward = Cue.reward

        def legal(self):
            return np.zeros(3) if self.time == 2 else super().legal()

    with pytest.raises(SurefootError, match=r"no legal action\. End the episode"):
        evaluate(Stuck)
