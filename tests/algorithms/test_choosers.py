"""Each way of learning finds a gain that is known exactly."""

from dataclasses import replace

import cues
import numpy as np
import pytest
from lightgbm import LGBMRegressor
from offers import of_kind
from rounds import a_round
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

import surefoot
from surefoot.algorithms import learning
from surefoot.algorithms.branching import Branching
from surefoot.problems import Tetris
from surefoot.tabular import exact
from surefoot.tabular.examples import garnet

CUES = [np.array([cue], float) for cue in range(3)]
REGRESSORS = {
    "linear": Ridge(),
    "histogram": HistGradientBoostingRegressor(max_iter=10),
    "lightgbm": LGBMRegressor(n_estimators=10),
    "built-in": None,
}


def chance_of_being_right(policy):
    return np.diag(policy.probabilities(CUES)).mean()


@pytest.mark.parametrize("form", ["factory", "batched"], ids=["along episodes", "by branching"])
@pytest.mark.parametrize("name", REGRESSORS)
def test_the_papers_chooser_learns_with_any_regressor(name, form, capfd):
    result = surefoot.improve(cues.problem(form), chooser="regression", regressor=REGRESSORS[name], max_steps=16_000)
    assert result.certificate.verdict == "confirmed"
    # A line cannot single out the middle cue for certain.
    assert chance_of_being_right(result.policy) >= (2 / 3 if name == "linear" else 1)
    assert result.steps[0].advantage > 0.15
    assert capfd.readouterr() == ("", "")


def test_a_regressor_alone_is_enough_to_choose_it():
    result = surefoot.improve(cues.problem("factory"), regressor=REGRESSORS["histogram"], target=4, max_steps=16_000)
    assert {record.method for record in of_kind(result, "proposed")} == {"regression"}
    assert chance_of_being_right(result.policy) == 1


@pytest.mark.parametrize(
    ("form", "method"), [("factory", "scout"), ("batched", "branching"), ("compiled", "branching")]
)
def test_the_default_picks_by_what_the_simulator_can_do(form, method):
    result = surefoot.improve(cues.problem(form), target=4, max_steps=100_000)
    assert of_kind(result, "proposed")[0].method == method
    assert chance_of_being_right(result.policy) == 1
    assert result.stop_reason == "target_reached"


def test_where_steps_have_no_noise_the_scout_leads():
    def step(states, actions, noise):
        return states, 1.0 * (actions == (states[:, 0] > 0)), True

    problem = surefoot.BatchedSimulator(start=lambda noise: noise.normal(), step=step, actions=2)
    result = surefoot.improve(problem, target=0.9, max_steps=100_000)
    assert of_kind(result, "proposed")[0].method == "scout"
    assert result.stop_reason == "target_reached"


def test_on_an_mdp_every_step_gains_and_the_run_halts_near_the_optimum():
    mdp = garnet(8, 3, 2, gamma=0.8, seed=1)
    result = surefoot.improve(mdp)
    values = [exact.performance(mdp, policy) for policy in (result.baseline, *(step.policy for step in result.steps))]
    assert (np.diff(values) > 0).all()
    assert values[-1] == pytest.approx(surefoot.solve(mdp).value, abs=0.01)
    assert result.stop_reason in ("no_gain_found", "too_noisy")


def test_cartpole_is_solved_from_reset_and_step_alone():
    result = surefoot.improve("CartPole-v1", restarts="start", target=400, max_steps=400_000)
    assert result.stop_reason == "target_reached"
    assert result.certificate.lower > 300


def test_branching_drops_actions_stage_by_stage_and_keeps_the_best_in_contention():
    def step(states, actions, noise):
        return states, noise.normal() - 0.1 * np.abs(actions - 20), True

    learner = Branching()
    with a_round(surefoot.BatchedSimulator(start=lambda noise: noise.normal(), step=step, actions=27)) as round:
        state, proposal = learner.update(learner.init(round), round)
    first, *_, last = (stage.labels.known for stage in state.stages)
    assert first.all()
    assert last.mean() < 0.25
    assert last[:, 20].mean() > 0.95
    assert last.any(axis=0).all(), "a dropped action can come back"
    assert proposal.policy([0.0]) == 20


def test_branching_labels_more_after_a_round_without_a_step_and_no_fewer_after_one():
    learner = Branching(round_work=0.05, most_updates=10)

    def steps_of(state, round):
        began = round.runner.budget.steps
        state, _ = learner.update(state, round)
        return state, round.runner.budget.steps - began

    with a_round(cues.problem("batched"), stalls=1) as round:
        state, first = steps_of(learner.init(round), round)
        _, refused = steps_of(state, round)
        _, accepted = steps_of(state, replace(round, stalls=0, doublings=0, accepted=1))
    assert refused > 1.3 * accepted
    assert accepted > 0.8 * first


def test_a_random_tetris_player_learns_to_rival_the_reference():
    game = Tetris(width=6, height=7)
    certificate = surefoot.improve(game, max_steps=2_000_000).certificate
    assert certificate.verdict == "confirmed"
    assert certificate.policy_mean > 0.7 * surefoot.evaluate(game, game.dt10()).mean


def test_episodes_far_longer_than_expected_are_not_all_recorded():
    game = Tetris()
    with a_round(game) as round:
        # At the expected length these steps would be 1,600 games. The reference player's last about 12,000 steps each.
        episodes = learning.collect(round, game.dt10(), 8_000, length=1)
    assert episodes.recorded.codes.size <= 5 * learning.MOST_NUMBERS
    assert len(episodes) <= 5
