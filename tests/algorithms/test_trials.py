"""Branching finds out why a candidate failed, and goes on from one that did not."""

from dataclasses import replace

import numpy as np
import pytest
from rounds import a_round

import surefoot
from surefoot.algorithms import learning
from surefoot.algorithms.branching import Branching, BranchingState, Stage
from surefoot.algorithms.deferring import new_deferring_scorer
from surefoot.algorithms.labels import Labelling, Labels
from surefoot.algorithms.trials import is_short_sighted, paired_gain
from surefoot.algorithms.visits import follow, visit
from surefoot.policies.adapting import as_policy

DELAY = 6


def loan(repayment):
    """Action 1 earns 1 now and costs `repayment` some steps later, under noise that each action draws anew."""

    def step(states, actions, noise):
        luck = np.where(states[:, 2], noise.normal(), noise.normal())
        return np.column_stack([states[:, 1:], actions]), actions - repayment * states[:, 0] + luck, False

    return surefoot.BatchedSimulator(
        start=lambda noise: np.zeros((len(noise), DELAY)),
        step=step,
        heuristic=lambda seen: np.zeros(len(seen), int),
        actions=2,
        objective=surefoot.Objective.average(60, warmup=DELAY),
    )


def corridor():
    """Action 1 moves right, at a price until place 2 and for a wage from there on. Action 0 goes back to the start."""

    def step(states, actions, noise):
        wage = np.where(states[:, 0] >= 2, 1.0, -0.1)
        return np.minimum(states + 1, 5) * actions[:, None], actions * wage, False

    return surefoot.BatchedSimulator(
        start=lambda noise: np.zeros((len(noise), 1)),
        step=step,
        heuristic=lambda seen: np.zeros(len(seen), int),
        actions=2,
        objective=surefoot.Objective.total(20),
    )


@pytest.mark.parametrize(("repayment", "misled"), [(2.0, True), (0.0, False)])
def test_a_lookahead_is_short_sighted_only_if_it_misses_a_later_cost(repayment, misled):
    with a_round(loan(repayment)) as round:
        borrower = learning.new_scorer(round)
        borrower.layers()[-1][1][1] = 1
        assert is_short_sighted(round, borrower, Labelling(DELAY - 2), 2 * DELAY, 200_000) == misled


def test_the_same_branches_give_labels_by_two_lookaheads():
    with a_round(loan(3.0)) as round:
        labels = Labelling(2 * DELAY, early_stop=DELAY - 2).labels(round, visit(round, 4_000))
    # The luck of one step differs between the branches, so a label has a variance of 2.
    tolerance = 4 * (2 / len(labels)) ** 0.5
    assert labels.early[:, 1].mean() == pytest.approx(1, abs=tolerance)
    assert labels.advantages[:, 1].mean() == pytest.approx(1 - 3, abs=tolerance)


@pytest.mark.parametrize(("early", "stays_short"), [(-50.0, True), (50.0, False)])
def test_branches_stay_short_only_if_that_mends_a_losing_candidate(early, stays_short):
    """The planted labels favour a loan that loses, as labels do that noise has drowned."""
    learner = Branching(round_work=0.2, most_updates=200, most_doublings=0)
    with a_round(loan(2.0)) as round:
        codes = round.stream.generator().integers(2, size=(20_000, DELAY)).astype(float)
        long, short = (np.tile(np.float32([0, gain, 0]), (len(codes), 1)) for gain in (50.0, early))
        planted = Stage(Labels(codes, np.ones(long.shape, bool), long, short), accepted=0)
        state = BranchingState((planted,), least_lookahead=32)
        state, proposal = learner.update(replace(state, scorer=new_deferring_scorer(round)), round)
    assert state.stays_short == stays_short
    assert proposal.policy(np.zeros(DELAY)) == (not stays_short)


@pytest.mark.parametrize("proven", [False, True])
def test_a_new_network_replaces_one_that_can_no_longer_learn(proven):
    learner = Branching(round_work=0.2, most_updates=200, most_doublings=0)
    with a_round(loan(0.5)) as round:
        stuck = new_deferring_scorer(round)
        stuck.layers()[-1][1][0] = 1e4
        _, proposal = learner.update(BranchingState(scorer=stuck, proven=proven), round)
    assert proposal.policy(np.zeros(DELAY)) == (not proven)


@pytest.mark.parametrize("repayment", [0.5, 2.0])
def test_a_trial_estimates_the_true_gain_within_its_steps(repayment):
    with a_round(loan(repayment)) as round:
        began = round.runner.budget.steps
        gain = paired_gain(round, as_policy(lambda seen: 1, round.runner.simulator), 50_000)
        assert round.runner.budget.steps - began <= 50_000
    assert gain.mean == pytest.approx(1 - repayment, abs=4 * gain.error)
    assert gain.clear_sign == np.sign(1 - repayment)


def test_followed_states_are_the_guides_and_their_actions_the_held_policys():
    with a_round(corridor()) as round:
        own = visit(round, 200)
        followed = follow(round, own, as_policy(lambda seen: 1, round.runner.simulator))
    assert not own.codes.any()
    assert len(followed) == len(own)
    assert set(followed.codes[:, 0]) == set(range(6))
    assert not followed.actions.any()
    assert (followed.time_left >= 1).all()
    assert (followed.time_left <= 20 - followed.codes[:, 0]).all()


def test_rounds_with_no_accepted_step_still_carry_policy_iteration_on():
    """Each greedy step shows the gain one place earlier, and only the last of them changes any episode's return."""

    class Anywhere:
        def draw(self, simulator, count, stream):
            return stream.generator().integers(6, size=(count, 1)).astype(float)

    def first_action(forget):
        learner = Branching(round_work=0.1, most_updates=200, most_doublings=0)
        with a_round(corridor(), restarts=Anywhere()) as round:
            state = learner.init(round)
            for _ in range(5):
                state, proposal = learner.update(replace(state, lead=None) if forget else state, round)
        return proposal.policy([0.0])

    assert first_action(forget=False) == 1
    assert first_action(forget=True) == 0


@pytest.mark.parametrize(("reach", "runs_away"), [(5, True), (100, False)])
@pytest.mark.parametrize(("far_share", "horizon", "steps"), [(0.3, 60, 10_000), (0.003, 2_000, 300_000)])
def test_a_trial_notices_a_candidate_that_never_recovers_from_a_restart(reach, runs_away, far_share, horizon, steps):
    """In the second case, the trial's whole episodes are too few to be sure of meeting such a restart."""

    def step(states, actions, noise):
        """Action 1 halves the backlog, which otherwise grows."""
        backlog = np.where(actions, states[:, 0] / 2, states[:, 0]) + noise.random()
        return backlog[:, None], -backlog, False

    class Backlogs:
        def draw(self, simulator, count, stream):
            return 6.0 * (stream.generator().random((count, 1)) < far_share)

    problem = surefoot.BatchedSimulator(
        start=lambda noise: np.zeros((len(noise), 1)),
        step=step,
        heuristic=lambda seen: np.ones(len(seen), int),
        actions=2,
        objective=surefoot.Objective.average(horizon, warmup=10),
    )
    with a_round(problem, restarts=Backlogs()) as round:
        trial = paired_gain(round, as_policy(lambda seen: int(seen[0] < reach), round.runner.simulator), steps)
    assert trial.runs_away == runs_away
