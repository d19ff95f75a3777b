import csv
import json
import shlex
import sys

import cues
import gymnasium as gym
import numpy as np
import pytest
from export import session_for
from gymnasium import spaces
from offers import AlwaysTest, improve_on, ladder
from sklearn.tree import DecisionTreeRegressor

import surefoot
from surefoot import Policy, SurefootError
from surefoot.algorithms import distillation
from surefoot.api.export import export
from surefoot.policies.regressors import Regressors
from surefoot.policies.rules import Rule
from surefoot.policies.tables import Ranking, Table, Uniform
from surefoot.spaces.interface import Interface

MOSTLY = AlwaysTest(alpha=0.75)
PLAIN = Interface.of(spaces.Discrete(2), spaces.Discrete(3))
MASKED = Interface.of(spaces.Discrete(2), spaces.Discrete(3), masked=True)
COIN = Policy(PLAIN, [Uniform()])


def rows(exported):
    return list(csv.reader(exported.out.read_text(encoding="utf-8-sig").splitlines()))


def numbers(exported):
    return np.array([row[1:] for row in rows(exported)[1:]], float)


def test_a_table_holds_a_mixture_with_the_users_rule_exactly(tmp_path):
    def rule(observation):
        return observation

    improve_on(ladder(), np.array([2, 2]), baseline=rule, step=MOSTLY, out=tmp_path / "run")
    with pytest.raises(SurefootError, match=r"leans on the rule rule.*passed again.*surefoot\.distill"):
        export(tmp_path / "run")
    exported = export(tmp_path / "run", baseline=rule)
    assert exported.out == tmp_path / "run" / "policy.csv"
    assert rows(exported)[0] == ["state", "P(0)", "P(1)", "P(2)"]
    assert numbers(exported).tolist() == [[0.25, 0, 0.75], [0, 0.25, 0.75]]
    assert "likeliest action is another policy" in str(exported)
    assert exported.certificate == surefoot.load(tmp_path / "run").certificate


def test_an_mdp_gives_its_names_as_text_and_its_masks(tmp_path):
    names = {"state_names": ["=1+1", "né, low"], "action_names": ["@wait", "order", "-sell"]}
    moves = ([0, 0, 1, 1], [0, 1, 1, 2], [1, 1, 0, 0], [1.0] * 4, [0, 1, 0, 1])
    mdp = surefoot.MDP.from_transitions(*moves, gamma=0.5, **names)
    mixture = export(Policy(MASKED, [Uniform()]), tmp_path / "mixture.csv", problem=mdp)
    assert rows(mixture) == [
        ["state", "P(@wait)", "P(order)", "P(-sell)"],
        ["'=1+1", "0.5", "0.5", "0.0"],
        ["né, low", "0.0", "0.5", "0.5"],
    ]
    ranking = Policy(MASKED, [Ranking.of(MASKED.observations, np.array([[1, 0, 2], [2, 0, 1]]))])
    plain = export(ranking, tmp_path / "plain.csv", problem=mdp)
    assert rows(plain) == [["state", "action"], ["'=1+1", "'@wait"], ["né, low", "'-sell"]]
    assert (mixture.deterministic, plain.deterministic) == (False, True)
    assert rows(export(ranking, tmp_path / "any mask.csv")) == [
        ["state", "action", "fallback 1", "fallback 2"],
        ["0", "2", "0", "1"],
        ["1", "0", "2", "1"],
    ]


def test_a_masked_mixture_needs_the_masks_and_wrong_ones_are_refused(tmp_path):
    taxi = gym.make("Taxi-v4").unwrapped
    policy = Policy(Interface.of(taxi.observation_space, taxi.action_space, masked=True), [Uniform()])
    with pytest.raises(SurefootError, match="masks of the states are not known"):
        export(policy, tmp_path / "a.csv")
    with pytest.raises(SurefootError, match="not the ones that Taxi-v4 gives"):
        export(policy, tmp_path / "a.csv", problem="Taxi-v4", masks=np.ones((500, 6)))
    expected = policy.probabilities(range(500), [taxi.action_mask(state) for state in range(500)])
    assert np.array_equal(numbers(export(policy, tmp_path / "a.csv", masks=taxi.action_mask)), expected)
    assert np.array_equal(numbers(export(policy, tmp_path / "b.csv", problem="Taxi-v4")), expected)


def test_composite_spaces_get_a_column_for_each_number(tmp_path):
    observations = spaces.Dict(day=spaces.Discrete(2, start=1), lit=spaces.MultiBinary(1))
    interface = Interface.of(observations, spaces.MultiDiscrete([2, 2], start=[-1, 5]))
    assert rows(export(Policy(interface, [Table(interface.observations, np.eye(4))]), tmp_path / "a.csv")) == [
        ["state.day", "state.lit.0", "action.0", "action.1"],
        *(row.split() for row in ("1 0 -1 5", "1 1 -1 6", "2 0 0 5", "2 1 0 6")),
    ]


def test_regressors_on_a_finite_problem_export_for_any_mask(tmp_path):
    codes, labels = np.repeat([[0.0], [1.0]], 10, axis=0), np.repeat([[1.0, 2, 3], [3, 1, 2]], 10, axis=0)
    policy = Policy(MASKED, [Regressors.fit(MASKED, DecisionTreeRegressor(), codes, labels, labels > 0, 0)])
    states, masks = np.array([0, 0, 1, 1]), np.array([[1, 1, 1], [1, 1, 0], [1, 1, 1], [0, 1, 1]], bool)
    session = session_for(export(policy, tmp_path / "a.onnx").out)
    assert session.run(["action"], {"observation": states, "mask": masks})[0].tolist() == [2, 1, 0, 2]


def test_a_rule_that_no_table_can_hold_is_refused(tmp_path):
    generator, env = np.random.default_rng(0), gym.make("FrozenLake-v1").unwrapped
    for interface, rule, why in [
        (PLAIN, lambda state: int(state == 1 and generator.random() < 1e-9), "draws at random"),
        (PLAIN, lambda state: {0: 1}[state], "does not answer for every state"),
        (PLAIN, lambda state: env.ncol % 2, "holds an environment"),
        (MASKED, lambda state, mask: mask.argmax(), "reads the mask"),
    ]:
        with pytest.raises(SurefootError, match=why):
            export(Policy(interface, [Rule.of(interface, rule)]), tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("space", "name", "options", "message"),
    [
        (spaces.Box(0, 1), "a.csv", {}, "observations are continuous"),
        (spaces.MultiDiscrete([9] * 40), "a.csv", {}, "past the limit"),
        (spaces.Discrete(2), "a.txt", {}, "Cannot tell the format"),
        (spaces.Discrete(2), "a.csv", {"format": "onnx"}, "another format"),
        (spaces.Discrete(2), "a.npz", {}, "holds a distilled policy"),
        (spaces.Discrete(2), "no/a.csv", {}, "no folder"),
        (spaces.Discrete(2), "a.csv", {"deterministic": True}, "Pass the run's result"),
        (spaces.Discrete(2), "a.csv", {"seed": 1}, "is for distilling"),
    ],
)
def test_bad_requests_write_nothing(tmp_path, space, name, options, message):
    with pytest.raises(SurefootError, match=message):
        export(Policy(Interface.of(space, spaces.Discrete(2)), [Uniform()]), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_a_file_is_replaced_only_on_request_and_only_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "a.csv").write_text("mine")
    with pytest.raises(SurefootError, match="exists already"):
        export(COIN, path)
    with monkeypatch.context() as patched:
        patched.setattr("os.fsync", full)
        with pytest.raises(SurefootError, match="No space left"):
            export(COIN, path, overwrite=True)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "mine")
    assert len(rows(export(COIN, path, overwrite=True))) == 3


def test_a_missing_onnx_package_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(SurefootError, match=r"surefoot\[onnx\]"):
        export(COIN, tmp_path / "a.onnx")


def test_the_command_that_is_offered_works(tmp_path, monkeypatch):
    import typer
    from typer.testing import CliRunner

    from surefoot.cli.exporting import export as command

    (app := typer.Typer()).command()(command)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(distillation, "UPDATES_A_LESSON", 100)
    network = surefoot.improve(cues.batched, baseline=cues.wrong, step=0.75, max_steps=20_000, out="my run")
    assert network.improved
    refusal = CliRunner().invoke(app, ["my run", "--out", "a.onnx"]).exception
    offered = str(refusal).splitlines()[-1].strip()
    assert offered.startswith("surefoot export 'my run' --deterministic --problem FILE.py:PROBLEM")
    words = shlex.split(offered.replace("FILE.py", "cues").replace("PROBLEM", "batched"))
    printed = json.loads(CliRunner().invoke(app, [*words[2:], "--max-steps", "20000", "--json", "--quiet"]).stdout)
    assert (printed["deterministic"], printed["certificate"]["verdict"]) == (True, "confirmed")
    [actions] = session_for(tmp_path / "a.onnx").run(["action"], {"observation": np.arange(3.0)[:, None]})
    assert actions.tolist() == [0, 1, 2]
