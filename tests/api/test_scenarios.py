"""On a finite history a gain is audited once, on scenarios that nothing else has met."""

import gymnasium as gym
import numpy as np
import pytest
from typer.testing import CliRunner

import surefoot
from surefoot import SurefootError
from surefoot.cli import app

HOURS = 6


def history(days, edge, seed=0):
    """Each hour has a signal, and a move of the price that follows it by `edge`."""
    signals, noise = np.random.default_rng(seed).normal(size=(2, days, HOURS))
    return list(np.stack([signals, edge * signals + noise, np.arange(days)[:, None] + 0 * noise], axis=2))


class Market(gym.Env):
    """Action 1 holds a unit for the hour. With no scenario, it draws one of its own `days`."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, days=None):
        self.days = days

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = self.days[self.np_random.integers(len(self.days))] if self.days else options["scenario"]
        self.hour = 0
        return self.day[0, :1], {}

    def step(self, action):
        self.hour += 1
        info = {"held": action}
        return self.day[self.hour % HOURS, :1], action * self.day[self.hour - 1, 1], self.hour == HOURS, False, info


def stay_out(observation, above=5.0):
    return int(observation[0] > above)


def follow(observation):
    return int(observation[0] > 0)


def memoriser(days):
    """It knows the moves of these days, and stays out on any other."""
    rising = {hour[0] for day in days for hour in day if hour[1] > 0}
    return lambda observation: int(observation[0] in rising)


class Offering:
    def __init__(self, policy):
        self.policy = policy

    def propose(self, round):
        return surefoot.Proposal(self.policy)


EDGE = history(300, edge=1.0)
TRUE_GAIN = HOURS / np.sqrt(2 * np.pi)


def test_a_real_edge_is_learned_and_confirmed_on_the_latest_third(tmp_path):
    result = surefoot.improve(Market, baseline=stay_out, scenarios=EDGE, max_steps=6e4, out=tmp_path / "run")
    certificate = result.certificate
    assert certificate.verdict == "confirmed" and certificate.estimate > 0.7 * TRUE_GAIN
    assert (certificate.episodes, certificate.scenarios.learned_on, certificate.scenarios.replays) == (100, 200, 1)
    gains = [sum(hour[1] * result.policy(hour[:1]) for hour in day) for day in EDGE[200:]]
    assert certificate.estimate == pytest.approx(np.mean(gains), abs=0.1)
    assert "100 held-out scenarios" in str(result)

    own = {"problem": Market, "baseline": stay_out, "scenarios": EDGE}
    assert surefoot.resume(tmp_path / "run", **own).certificate == certificate
    with pytest.raises(SurefootError, match="spent"):
        surefoot.resume(tmp_path / "run", max_steps=1e4, **own)


def test_nothing_but_the_audit_meets_a_held_out_scenario():
    met = set()

    def watching(observation, above=5.0):
        met.add(observation[0])
        return int(observation[0] > above)

    def until_the_audit(record):
        if record.kind == "staked":
            assert met.isdisjoint(np.array(EDGE[-60:])[:, :, 0].ravel())
            checked.append(record.purpose)

    checked = []
    options = {"tune": {"above": (-2.0, 5.0)}, "chooser": "tune", "held_out": 60, "max_steps": 3e4}
    result = surefoot.improve(Market, baseline=watching, scenarios=iter(EDGE), callback=until_the_audit, **options)
    assert checked == ["audit"] and result.certificate.episodes == 60
    assert abs(result.tuned.parameters["above"]) < 0.6


@pytest.mark.parametrize("known", [140, 200])
def test_a_memory_of_the_past_is_not_confirmed(known):
    """Whether it knows only the learner's scenarios, or those that judge the steps too."""
    noise = history(300, edge=0.0)
    chooser = Offering(memoriser(noise[:known]))
    result = surefoot.improve(Market, baseline=stay_out, scenarios=noise, chooser=chooser, max_steps=1e5)
    assert not result.improved and len(result.steps) == (known == 200)
    assert result.simulator_steps < 3e4


def test_without_scenarios_that_memory_is_confirmed_but_never_plainly():
    """The negative control."""
    noise = history(120, edge=0.0)
    certificate = surefoot.compare(Market(noise), stay_out, memoriser(noise), episodes=1_000)
    assert certificate.verdict == "confirmed" and certificate.distinct_episodes == 120
    headline = str(certificate).splitlines()[0]
    assert "120" in headline and "scenarios=" in headline


def test_a_simulator_with_real_noise_is_confirmed_plainly():
    def lean(observation):
        return int(observation[2] + observation[3] > 0)

    certificate = surefoot.compare("CartPole-v1", "uniform", lean, horizon=30, episodes=200)
    assert (
        "distinct" not in str(certificate)
        and certificate.verdict == "confirmed"
        and certificate.distinct_episodes is None
    )


def test_too_few_scenarios_say_how_many_would_do():
    few = surefoot.compare(Market, stay_out, follow, scenarios=EDGE[:15])
    assert few.verdict == "inconclusive" and f"about {few.scenarios.needed:,} held out" in str(few)
    enough = surefoot.compare(Market, stay_out, follow, scenarios=EDGE[: 2 * few.scenarios.needed])
    assert enough.verdict == "confirmed" and enough.lower < TRUE_GAIN < enough.upper


def test_replays_of_a_scenario_count_as_one():
    class Noisy(Market):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward + action * self.np_random.normal(), *rest

    noise = history(40, edge=0.0, seed=3)
    certificate = surefoot.compare(Noisy, stay_out, follow, scenarios=noise, episodes=360)
    assert (certificate.episodes, certificate.scenarios.replays) == (36, 10)
    assert certificate.lower < 0 < certificate.upper


def test_constraints_are_audited_on_the_scenarios_too():
    options = {"tune": {"above": (-2.0, 5.0)}, "chooser": "tune", "constraints": "held <= 0.4", "max_steps": 6e4}
    result = surefoot.improve(Market, baseline=stay_out, scenarios=history(900, edge=1.0), **options)
    assert result.certificate.verdict == "confirmed"
    assert 0.253 < result.tuned.parameters["above"] < 1  # the signal is above 0.253 in 40% of hours


def test_the_command_evaluates_on_scenarios():
    words = [f"{__file__}:Market", f"{__file__}:follow", "--scenarios", f"{__file__}:EDGE", "--json"]
    done = CliRunner().invoke(app, ["evaluate", *words])
    gains = [sum(hour[1] * (hour[0] > 0) for hour in day) for day in EDGE[30:]]
    assert done.exit_code == 0 and f'"estimate":{np.mean(gains):.6f}'[:-1] in done.stdout


@pytest.mark.parametrize(
    ("problem", "options", "cause"),
    [
        ("CartPole-v1", {"scenarios": range(30)}, "does not seem to read them"),
        ("LostSales", {"scenarios": range(30)}, "need an env"),
        (Market, {"scenarios": EDGE[:2]}, "at least 5"),
        (Market, {"scenarios": "days.csv"}, "must be a list"),
        (Market, {"scenarios": EDGE, "held_out": 299}, "leave at least 3"),
        ("CartPole-v1", {"held_out": 0.5}, "none were given"),
    ],
)
def test_what_is_no_history_is_refused(problem, options, cause):
    with pytest.raises(SurefootError, match=cause):
        surefoot.improve(problem, **options)
