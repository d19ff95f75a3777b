"""The worked examples, run as their own `main` and through the command."""

import json
import sys
from pathlib import Path

import pytest
from gymnasium.utils.env_checker import check_env

from surefoot import cli
from surefoot.cli.names import own

EXAMPLES = Path(__file__).parents[1] / "examples"
WORKSHOP, PRICING = EXAMPLES / "workshop.py", EXAMPLES / "pricing.py"


@pytest.fixture(autouse=True)
def keep_the_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize(
    ("example", "steps"), [("workshop", 40_000), ("pricing", 200_000), ("depot", 200_000), ("battery", 80_000)]
)
def test_main_prints_a_confirmed_gain(example, steps, capsys):
    result = own(f"{EXAMPLES / example}.py:main")(steps)
    assert result.certificate.lower > 0
    assert capsys.readouterr().out == f"{result}\n"


@pytest.mark.parametrize(
    "arguments",
    [[f"{WORKSHOP}:Workshop", "uniform", f"{WORKSHOP}:costliest_queue"], [f"{PRICING}:flight", "uniform", "heuristic"]],
    ids=["workshop", "pricing"],
)
def test_the_command_finds_the_heuristic_better_than_chance(arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["surefoot", "compare", *arguments, "--episodes", "100", "--json"])
    with pytest.raises(SystemExit) as stop:
        cli.main()
    assert not stop.value.code
    assert json.loads(capsys.readouterr().out)["lower"] > 0


@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_the_workshop_is_a_sound_env_that_accounts_for_its_jobs():
    env = own(f"{WORKSHOP}:Workshop")()
    check_env(env)
    env.reset(seed=0)
    env.queues[:] = 8
    infos = [env.step(0)[-1] for _ in range(8)]
    assert [info["finished"] for info in infos] == [1] * 8
    assert sum(info["turned_away"] for info in infos) > 0
