import csv

import gymnasium.envs.toy_text
import numpy as np
import pandas as pd
import pytest

from surefoot.errors import SurefootError
from surefoot.tabular.mdp import MDP
from surefoot.tabular.solve import solve

HEADER = "state,action,next state,probability,reward\n"
MACHINE = HEADER + "new,run,new,0.75,10\nnew,run,worn,0.25,6\nworn,run,worn,1,2\nworn,repair,new,1,-1.5\n"


@pytest.fixture
def load(tmp_path):
    def read(text, **options):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return MDP.from_csv(tmp_path / "table.csv", gamma=0.9, **options)

    return read


def test_names_come_out(load, tmp_path):
    solution = solve(load(MACHINE, start="new"))
    assert solution.named_policy == {"new": "run", "worn": "repair"}
    assert solution.value == pytest.approx((9 - 0.225 * 1.5) / (1 - 0.675 - 0.225 * 0.9))
    solution.write_csv(tmp_path / "policy.csv")
    rows = list(csv.reader((tmp_path / "policy.csv").read_text().splitlines()))
    assert rows[:2] == [["state", "action", "value"], ["new", "run", repr(solution.value)]]


def test_a_spreadsheets_copy_gives_the_same_table(load):
    saved = (
        "\ufeffMachine;;;;\n;;;;\nFrom;Action;To;Prob;Reward;Note\nnew;run;New;75%;10,0\nnew;run;worn;25 %;6\n\n"
        "worn;run;worn;100%;2;slow\nworn;repair;new;100%;−1,5\n"
    )
    np.testing.assert_array_equal(solve(load(saved)).values, solve(load(MACHINE)).values)


def test_numbers_from_zero_are_indices_and_others_are_names(load):
    indexed = load(HEADER + "1,0,0.0,1,3\n0,0,1.0,1,4\n")
    assert (indexed.state_names, indexed.rewards.tolist()) == (None, [[4], [3]])
    named = load(HEADER + "10,1,2,1,3\n2,1,10,1,4\n", start=10)
    assert (named.state_names, named.action_names, named.start.tolist()) == (("2", "10"), ("1",), [0, 1])


def test_the_start_may_be_a_file_or_a_mapping(load, tmp_path):
    (tmp_path / "start.csv").write_text("State;Probability\nworn;3/4\nnew;0,25\n")
    for start in str(tmp_path / "start.csv"), {"worn": 0.75, "new": 0.25}:
        assert load(MACHINE, start=start).start.tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.25", "0.2", "row 2: the probabilities of state 'new', action 'run' sum to 0.95"),
        ("0.25", "-0.25", "row 3: the probability of state 'new', action 'run' is negative"),
        ("repair,new", "repair,nwe", "row 5: state 'nwe' has no action"),
        ("worn,repair", "Worn,repair", "row 5: 'Worn' differs from 'worn'"),
        ("worn,repair", ",repair", "row 5: the state cell is empty"),
    ],
)
def test_mistakes_name_the_row(load, old, new, message):
    with pytest.raises(SurefootError, match=message):
        load(MACHINE.replace(old, new))


@pytest.mark.parametrize("header", ["done", "is_terminal", "Terminated?", "finished"])
@pytest.mark.parametrize("arrival", ["held", "sold", ""])
def test_a_marked_row_ends_the_episode(load, header, arrival):
    mdp = load(f"{HEADER.strip()},{header}\nheld,sell,{arrival},1,50,yes\nheld,wait,held,1,1,no\n")
    solution = solve(mdp)
    assert solution.rows() == [("held", "sell", 50)]
    assert (solution.value, solution.unused_columns) == (50, ())
    assert mdp.with_start([1.0]).start.tolist() == [1, 0]


def test_taxi_is_worth_the_same_from_its_rows():
    taxi = gymnasium.envs.toy_text.TaxiEnv()
    rows = [(state, action, *outcome) for state in taxi.P for action in range(6) for outcome in taxi.P[state][action]]
    frame = pd.DataFrame(rows, columns=["s", "a", "p", "sp", "r", "done"])
    mdp = MDP.from_csv(frame, gamma=0.99, start=taxi.initial_state_distrib)
    assert solve(mdp).value == pytest.approx(solve(MDP.from_gymnasium(taxi, gamma=0.99)).value)


def test_an_ending_that_the_table_has_is_not_added_again(load):
    assert load(f"{HEADER.strip()},done\n0,0,1,1,5,1\n1,0,1,1,0,1\n").states == 2


def test_a_result_lists_the_columns_that_it_did_not_use(load):
    mdp = load(
        "state,action,next_state,probability,Gain,End,Who\na,go,a,1,1,2024-05-01,me\n", columns={"reward": "gain"}
    )
    assert solve(mdp).unused_columns == ("End", "Who")
    assert "were not used: End, Who" in mdp.notes[0]


@pytest.mark.parametrize("row", ["new,repair,new,1,-inf", "new,repair,new,0,99", "#new,repair,new,1,99"])
def test_a_row_that_offers_no_action(load, row):
    assert load(f"{MACHINE}{row}\n").legal.tolist() == [[True, False], [True, True]]
