import numpy as np
import pytest
from gymnasium import spaces

from surefoot import SurefootError
from surefoot.models.transitions import Transitions

PLAIN = "level,heat,action,reward,next_level,next_heat,ended\n1,0.5,2,-1.5,2,0.25,0\n2,0.25,3,4,,,1\n"
SAVED = (
    "\ufeffBoiler log\r\n\r\nLevel;Heat;Note;Action;Reward;Heat next;Level next;Done\r\n"
    "1;0,5;ok;2;-1,5;0,25;2;FALSE\r\n;;;;;;;\r\n2;0,25;;3;4;9;9;TRUE\r\n"
)


def read(tmp_path, text):
    path = tmp_path / "logs.csv"
    path.write_text(text, encoding="utf-8", newline="")
    return Transitions.from_csv(path)


@pytest.mark.parametrize("text", [PLAIN, SAVED])
def test_a_file_gives_its_steps(tmp_path, text):
    steps = read(tmp_path, text)
    assert steps.codes.tolist() == [[1, 0.5], [2, 0.25]]
    assert steps.next_codes.tolist() == [[2, 0.25], [2, 0.25]]
    assert [steps.interface.action_space.to_env(index) for index in steps.actions] == [2, 3]
    assert steps.rewards.tolist() == [-1.5, 4]
    assert (steps.first.tolist(), steps.ended.tolist()) == ([True, False], [False, True])


def test_a_cut_off_is_no_ending(tmp_path):
    steps = read(tmp_path, "s,action,reward,next_s,done,truncated\n0,0,1,1,1,1\n0,0,1,1,1,0\n")
    assert steps.ended.tolist() == [False, True]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-1.5", "much", "row 2: the reward 'much'"),
        (",3,", ",3.5,", "action of row 3 .*not a whole number"),
        (",,,1", ",,,maybe", "row 3: the ended cell"),
        (",,,1", ",,,0", "row 3: the next_level cell is empty"),
        ("level,heat", "level,heet", "none named heat"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, old, new, message):
    with pytest.raises(SurefootError, match=message):
        read(tmp_path, PLAIN.replace(old, new, 1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": [1]}, "rewards must have 2 entries"),
        ({"rewards": [1, np.nan]}, "reward of step 2"),
        ({"actions": [0.5, 1]}, "discrete actions"),
        ({"observations": ["low", 1]}, "must be numbers or words"),
        ({"observation_space": spaces.Discrete(1)}, "observation of step 2"),
        ({"episodes": [1]}, "2 labels"),
    ],
)
def test_faulty_arrays_are_refused(change, message):
    arrays = {"observations": [0, 1], "actions": [0, 1], "rewards": [0, 1], "next_observations": [1, 0]}
    with pytest.raises(SurefootError, match=message):
        Transitions.from_arrays(**arrays | change)


def test_episodes_begin_where_steps_do_not_follow_on():
    steps = Transitions.from_arrays([0, 1, 0, 1, 1], [0] * 5, [0] * 5, [1, 2, 1, 1, 2], [0, 0, 0, 1, 0])
    assert steps.first.tolist() == [True, False, True, False, True]
