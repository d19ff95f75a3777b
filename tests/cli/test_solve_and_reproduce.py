import json

import pandas as pd
import pytest

TABLE = "state,action,next_state,probability,reward\nnew,run,worn,1,4\nworn,run,worn,1,0\nworn,fix,new,1,-0.5\n"


@pytest.fixture
def command(surefoot_command, tmp_path):
    (tmp_path / "table.csv").write_text(TABLE)
    return surefoot_command


def test_the_policy_is_printed_or_written(command, tmp_path):
    status, printed, _ = command("solve", "table.csv", "--gamma", "0.5")
    assert (status, printed) == (0, "state,action,value\nnew,run,5.0\nworn,fix,2.0\n")
    command("solve", "table.csv", "--gamma", "0.5", "--out", "policy.csv")
    assert (tmp_path / "policy.csv").read_text() == printed


def test_a_start_file_and_env_arguments(command, tmp_path):
    (tmp_path / "start.csv").write_text("state,probability\n14,1\n")
    lake = ("solve", "FrozenLake-v1", "--gamma", "0.9", "--json", "--env-kwargs", '{"is_slippery": false}')
    assert json.loads(command(*lake)[1])["value"] == pytest.approx(0.9**5)
    assert json.loads(command(*lake, "--start", "start.csv")[1])["value"] == pytest.approx(1)


def test_an_object_keeps_its_own_discount_unless_given_one(command, tmp_path):
    (tmp_path / "one_state.py").write_text("import surefoot\nmdp = surefoot.MDP([[[1]]], [1], gamma=0.5)\n")
    assert json.loads(command("solve", "one_state.py:mdp", "--json")[1])["value"] == 2
    assert json.loads(command("solve", "one_state.py:mdp", "--json", "--gamma", "0.75")[1])["value"] == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve table.csv", "--gamma"),
        ("solve table.csv --gamma 2", "from 0 to 1"),
        ("solve table.csv --gamma 0.5 --objective average", "no discount"),
        ("solve table.csv --gamma 0.5 --column reward", "ROLE=HEADER"),
        ("solve FrozenLake-v1 --gamma 0.5 --column reward=gain", "a table's file"),
        ("solve absent.csv --gamma 0.5", "Cannot read"),
        ("solve CartPole-v1 --gamma 0.5", "no transition table"),
        ("solve Absent-v0 --gamma 0.5", "cannot make"),
        ("solve table.csv --gamma 0.5 --out table.csv", "overwrite"),
        ("reproduce absent", "no experiment named"),
        ("reproduce step-size --out table.csv", "Cannot write"),
    ],
)
def test_a_mistake_gives_one_message(command, arguments, message):
    status, printed, error = command(*arguments.split())
    assert (status, printed) == (2, "")
    assert message in error


def test_reproduce_writes_a_figure_and_its_measurements(command, tmp_path):
    (done,) = json.loads(command("reproduce", "step-size", "--json")[1])["experiments"]
    assert (tmp_path / done["figure"]).read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "figures/step-size.json").read_text()) == done["data"]


def test_a_table_with_no_discount_is_offered_the_average(command):
    assert "--objective average" in command("solve", "table.csv")[2]
    status, printed, _ = command("solve", "table.csv", "--objective", "average")
    assert (status, printed) == (0, "state,action,value\nnew,run,1.75\nworn,fix,1.75\n")


def test_column_names_a_header_of_a_table_or_a_log(command, tmp_path):
    table = pd.read_csv(tmp_path / "table.csv").rename(columns={"reward": "net gain"}).assign(clerk="Ann")
    table.to_excel(tmp_path / "table.xlsx", index=False)
    pd.concat([table] * 10).drop(columns="probability").to_parquet(tmp_path / "log.parquet")
    column = ("--column", "reward=net gain", "--json")
    _, printed, error = command("solve", "table.xlsx", "--gamma", "0.5", *column)
    assert (json.loads(printed)["values"], json.loads(printed)["unused_columns"]) == ([5, 2], ["clerk"])
    assert "not used: clerk" in error
    for problem in ("table.xlsx", "logs:log.parquet"):
        status, printed, _ = command("evaluate", problem, "--gamma", "0.5", "--episodes", "50", "--quiet", *column)
        assert status == 0
        assert 0 < json.loads(printed)["estimate"] < 5
