"""Numbers from `info` beside a result, and watching episodes."""

import json
import sys
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from offers import AlwaysTest, Offer, interrupt_at, ladder

import surefoot
from surefoot.cli import main
from surefoot.policies.adapting import as_policy
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Ranking
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.simulators.episodes import Signal, join
from surefoot.simulators.gym.simulator import Environment


class Counter(gym.Env):
    """Four steps that pay the action and a coin. Its `info` is known exactly."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3)
    metadata: ClassVar = {"render_modes": ["human"], "render_fps": 1}

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        coin = self.np_random.random() < 0.5
        info = {"work": np.float32(action * self.time), "coin": coin, "word": "full", "pair": [1, 2], "huge": np.inf}
        info |= {"gappy": [None, 3, np.nan, 5][self.time - 1], "late": "text" if action else 0}
        return 0, float(action + coin), self.time == 4, False, info | ({"final": 7} if self.time == 4 else {})


def improve(**settings):
    parts = {"chooser": Offer([2]), "step": AlwaysTest(), "restarts": "start", "workers": 1}
    return surefoot.improve(Counter, baseline=[0], **{"max_steps": 8_000} | parts | settings)


def test_steps_become_an_episodes_number_as_documented():
    names = ["work", "work:sum", "work:last", "gappy", "final", "coin:sum"]
    certificate = surefoot.compare(Counter, [1], [2], episodes=200, measures=names)
    *exact, coin = certificate.measures
    assert [(m.baseline_mean, m.policy_mean) for m in exact] == [(2.5, 5), (10, 20), (4, 8), (4, 4), (7, 7)]
    # Four fair coins have a deviation of 1, and both policies meet the same ones.
    assert coin.baseline_mean == coin.policy_mean == pytest.approx(2, abs=4 / coin.episodes**0.5)
    assert coin.policy_error == pytest.approx(coin.episodes**-0.5, rel=0.4)
    assert "not certified" in str(certificate)
    assert "work: 10 ± 0 before, 20 ± 0 after (each episode's sum" in str(certificate)
    warmed = surefoot.evaluate(Counter, [1], episodes=9, objective="average", horizon=2, warmup=2, measures="work")
    assert [(m.baseline_mean, m.policy_mean, m.episodes) for m in warmed.measures] == [(None, 3.5, 9)]


@pytest.mark.parametrize(
    ("measures", "message"),
    [
        ("wrok", "'wrok' was never a number.*'work'"),
        ("word", "single finite number, but info gave 'full'"),
        ("pair", "single finite number"),
        ("huge", "single finite number"),
        ([3], "measures must be"),
    ],
)
def test_a_bad_name_fails_before_the_run_begins(tmp_path, measures, message):
    records = []
    with pytest.raises(surefoot.SurefootError, match=message):
        improve(measures=measures, out=tmp_path / "run", callback=records.append)
    assert (records, list(tmp_path.iterdir())) == ([], [])


def test_only_an_env_has_info():
    with pytest.raises(surefoot.SurefootError, match="has no info"):
        surefoot.evaluate(ladder().problem, measures="work")


def test_measures_change_no_certificate_and_a_late_fault_is_only_a_note():
    plain, measured = improve(), improve(measures=["final", "late"])
    assert vars(measured.certificate) | {"measures": ()} == vars(plain.certificate)
    assert plain.simulator_steps < measured.simulator_steps <= 8_000
    final, late = measured.measures
    assert (final.policy_mean, late.policy_mean, late.note) == (7, None, "info gave 'text'")


def test_measures_survive_a_resume_and_reach_the_report(tmp_path):
    improve(measures="work:sum", out=tmp_path, callback=interrupt_at("accepted"))
    result = surefoot.resume(tmp_path, problem=Counter, chooser=Offer([2]), step=AlwaysTest(), workers=1)
    assert [(m.baseline_mean, m.policy_mean) for m in surefoot.load(tmp_path).measures] == [(0, 20)]
    assert "<td>work</td><td>0 ± 0</td><td>20 ± 0</td>" in result.report.read_text(encoding="utf-8")


def test_the_command_gives_measures_as_json_on_a_tight_budget(monkeypatch, capsys):
    words = ["compare", "FrozenLake-v1", "uniform", "--measure", "prob", "--max-steps", "3000", "--json", "--quiet"]
    monkeypatch.setattr(sys, "argv", ["surefoot", *words])
    with pytest.raises(SystemExit, match="0"):
        main()
    [measure] = json.loads(capsys.readouterr().out)["measures"]
    assert (measure["name"], measure["certified"]) == ("prob", False)
    assert measure["baseline_mean"] == measure["policy_mean"] == pytest.approx(1 / 3)


def test_rendering_shows_three_episodes_and_measures_off_the_screen(monkeypatch):
    shown, closed, step = [], [], Counter.step

    def watched(env, action):
        shown.extend([action] if env.render_mode == "human" else [])
        return step(env, action)

    plain = surefoot.evaluate(Counter, [2], episodes=50)
    monkeypatch.setattr(Counter, "step", watched)
    monkeypatch.setattr(Counter, "close", lambda env: closed.append(env.render_mode))
    monkeypatch.setattr(
        "surefoot.checks.guard.Guard.examine_simulator", lambda guard: None
    )  # it would see the lists grow
    assert surefoot.evaluate(Counter, [2], episodes=50, render=True) == plain
    assert (shown, closed.count("human")) == ([2] * 12, 1)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (ladder().problem, "Only a Gymnasium environment"),
        (Counter(), "needs a Gymnasium id"),
        (lambda: Counter(), "render_mode='human'.*unexpected keyword"),
        (lambda **options: Counter(), "ignores render_mode"),
        (type("Blind", (Counter,), {"metadata": {}}), "without 'human'"),
    ],
)
def test_what_cannot_be_rendered_says_why(problem, message):
    with pytest.raises(surefoot.SurefootError, match=message):
        surefoot.evaluate(problem, render=True, max_steps=2_000)


def test_signals_are_columns_of_ordinary_episodes_however_those_are_played():
    simulator = Environment(Counter(), Counter)
    runner = Runner(simulator, simulator.objective, Budget(), workers=1)
    in_turn = Policy(simulator.interface, [Ranking.of(simulator.interface.observations, np.array([[0, 0, 1]]))])
    signals = (Signal("coin", "sum"), Signal("final", "last"))
    keys = Stream(0).keys(40)
    limits = np.resize([4, 3], len(keys))
    for policy in (in_turn, as_policy([2], simulator)):
        parts = [runner.play(policy, keys, limits=limits, gamma=1, signals=signals) for _ in range(2)]
        episodes = join(parts)
        assert episodes.signals[:, 0].tolist() == (episodes.totals - 2 * episodes.lengths).tolist()
        assert np.array_equal(episodes.signals[:, 1], np.resize([7, np.nan], 80), equal_nan=True)
        assert runner.play(policy, keys, limits=4).signals is None


def test_a_simulator_without_signals_refuses_a_job_that_wants_them():
    simulator = surefoot.problems.LostSales()
    runner = Runner(simulator, simulator.objective, Budget(), workers=1)
    with pytest.raises(surefoot.SurefootError, match="no numbers beside the reward"):
        runner.play(simulator.default_policy(), Stream(0).keys(1), signals=(Signal("work", "sum"),))
