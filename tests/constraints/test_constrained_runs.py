"""Whole runs under constraints, on a problem whose answers are plain."""

import gymnasium as gym
import numpy as np
import pytest
from typer.testing import CliRunner

import surefoot
from surefoot import BatchedSimulator, Objective, SurefootError
from surefoot.cli import app

# In each of four states, rushing earns 1 to 4 and wears by 1 on average. Under a limit, the dearest states come first.
STEPS = 8


def step(states, actions, noise):
    wear = actions * (0.5 + noise.random())
    return noise.integers(4), actions * (1 + states[:, 0]), False, (wear, np.ones(len(states)))


def shop():
    return BatchedSimulator(
        start=lambda noise: noise.integers(4),
        step=step,
        actions=2,
        observation_space=gym.spaces.Discrete(4),
        measures=["wear", "steps"],
        objective=Objective.total(STEPS),
    )


NEVER = [0, 0, 0, 0]
ALWAYS = [1, 1, 1, 1]


def exact(policy):
    """The return, and the wear of a step."""
    rushes = policy.probabilities(np.arange(4))[:, 1]
    return STEPS * np.mean(rushes * [1, 2, 3, 4]), rushes.mean()


def improve(baseline, *constraints, **options):
    return surefoot.improve(shop(), baseline=baseline, constraints=list(constraints), **{"max_steps": 1e6, **options})


def test_the_policy_stops_just_inside_a_limit_that_binds(tmp_path):
    result = improve(NEVER, "wear <= 0.4", out=tmp_path / "run")
    total, wear = exact(result.policy)
    best = STEPS * (4 * 0.25 + 3 * 0.15)
    assert result.certificate.verdict == "confirmed"
    assert wear <= 0.4 and total > 0.9 * best
    (check,) = result.certificate.constraints
    assert check.confirmed and check.lower < wear < check.upper
    assert str(result).splitlines()[2].startswith("Kept: wear <= 0.4.")
    assert surefoot.load(tmp_path / "run").certificate == result.certificate

    again = surefoot.resume(tmp_path / "run", problem=shop(), max_steps=2e5)
    assert exact(again.policy)[1] <= 0.4 and again.certificate.constraints[0].confirmed


def test_without_the_constraint_the_limit_is_broken():
    """The negative control."""
    assert exact(improve(NEVER, max_steps=1e5).policy)[1] > 0.9


def test_a_baseline_right_on_its_limit_is_bettered():
    result = improve([1, 1, 0, 0], "wear:sum / steps:sum <= baseline")
    total, wear = exact(result.policy)
    assert wear <= 0.5 and total > 0.9 * STEPS * 7 / 4


def test_a_baseline_that_breaks_a_limit_is_replaced_at_a_stated_cost():
    result = improve(ALWAYS, "wear:sum <= 4")
    total, wear = exact(result.policy)
    certificate = result.certificate
    assert result.improved and certificate.verdict == "feasible"
    assert wear <= 0.5 and total > 0.9 * STEPS * 7 / 4
    assert certificate.lower < total - exact(result.baseline)[0] < certificate.upper < 0
    assert "the baseline breaks wear:sum <= 4" in str(result) and "at a cost of" in str(result)


def test_the_chance_of_an_event_is_kept():
    result = improve(NEVER, "P(wear:sum > 4) <= 0.1")
    played = surefoot.compare(shop(), NEVER, result.policy, constraints="P(wear:sum > 4) <= 0.1", episodes=50_000)
    assert result.improved and 0.06 < played.constraints[0].estimate < 0.1


@pytest.mark.parametrize("baseline", [NEVER, ALWAYS])
def test_a_limit_that_cannot_be_met_is_named(baseline):
    result = improve(baseline, "steps <= 2", "wear <= -0.1", max_steps=1e5)
    assert not result.improved and result.certificate.verdict == "infeasible"
    headline = str(result).splitlines()[0]
    assert "wear <= -0.1" in headline and "steps" not in headline
    assert [check.confirmed for check in result.certificate.constraints] == [True, False]


def test_compare_does_not_confirm_a_gain_that_breaks_a_limit():
    certificate = surefoot.compare(shop(), NEVER, ALWAYS, constraints=["wear <= 0.4"])
    assert certificate.lower > 0 and certificate.verdict == "infeasible"
    right_on = surefoot.compare(shop(), NEVER, ALWAYS, constraints=["wear <= 1"])
    assert right_on.lower > 0 and right_on.verdict == "inconclusive"


def test_a_run_that_had_no_audit_is_still_distilled_under_its_constraints():
    def fail(record):
        if record.kind == "accepted":
            raise SurefootError("stop here")

    with pytest.raises(SurefootError, match="stop here") as stopped:
        improve(NEVER, "wear <= 0.4", callback=fail)
    distilled = surefoot.distill(stopped.value.result, problem=shop(), max_steps=3e5)
    assert [check.constraint for check in distilled.certificate.constraints] == ["wear <= 0.4"]
    assert not distilled.certified or exact(distilled.policy)[1] <= 0.4


def test_a_misspelt_measure_is_refused_before_any_work(tmp_path):
    records = []
    with pytest.raises(SurefootError, match=r"'waer'.*'steps', 'wear'"):
        improve(NEVER, "waer:sum <= 4", out=tmp_path / "run", callback=records.append)
    assert not records and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("problem", "options", "cause"),
    [("LostSales", {}, "declares what its steps report"), (shop(), {"step": 0.5}, "Leave out step")],
)
def test_what_cannot_keep_constraints_is_refused(problem, options, cause):
    with pytest.raises(SurefootError, match=cause):
        surefoot.improve(problem, constraints="wear <= 1", **options)


class Shop(gym.Env):
    observation_space = gym.spaces.Discrete(4)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(4 * self.np_random.random())
        return self.state, {}

    def step(self, action):
        reward = action * (1.0 + self.state)
        self.state = int(4 * self.np_random.random())
        return self.state, reward, False, False, {"wear": action}


def never(observation):
    return 0


def test_the_command_keeps_a_limit_on_an_envs_info(tmp_path):
    words = [f"{__file__}:Shop", "--baseline", f"{__file__}:never", "--horizon", str(STEPS), "--max-steps", "1e5"]
    done = CliRunner().invoke(app, ["improve", *words, "--constraint", "wear <= 0.4", "--out", str(tmp_path / "run")])
    assert done.exit_code == 0 and "Kept: wear <= 0.4" in done.output
    total, wear = exact(surefoot.load(tmp_path / "run", baseline=never).policy)
    assert wear <= 0.4 and total > 0.7 * STEPS * 1.45
