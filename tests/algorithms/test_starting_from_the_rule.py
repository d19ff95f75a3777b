"""Branching starts as the user's rule, departs from it where the data say so, and can unlearn a wrong favourite."""

import numpy as np
import pytest
from rounds import a_round

import surefoot
from surefoot.algorithms import learning
from surefoot.algorithms.deferring import as_candidate, new_deferring_scorer
from surefoot.algorithms.visits import detour, visit
from surefoot.networks.losses import policy_advantage
from surefoot.problems import DualSourcing, LostSales


def scrambled(seen):
    """No small network can learn this."""
    return (np.floor(seen[:, 0] * 997) % 4).astype(int)


def intricate(rule):
    """The scrambled action pays 1, but where the second number is high, action 4 pays 2."""

    def step(states, actions, noise):
        return (
            states,
            (actions == scrambled(states)) + 2.0 * (actions == 4) * (states[:, 1] > 0.8) + noise.normal(),
            True,
        )

    return surefoot.BatchedSimulator(
        start=lambda noise: np.column_stack([noise.random(), noise.random()]), step=step, actions=5, heuristic=rule
    )


def test_a_new_scorer_plays_exactly_as_the_rule_does():
    with a_round(LostSales()) as round:
        keys = round.stream.keys(8)
        candidate = as_candidate(round, new_deferring_scorer(round))
        assert np.array_equal(*(round.runner.returns(policy, keys).values for policy in (candidate, round.policy)))


@pytest.mark.parametrize(
    ("rule", "gain", "leans_on_it"), [(scrambled, 0.2, True), (lambda seen: np.zeros(len(seen), int), 0.35, False)]
)
def test_the_result_leans_on_the_rule_only_where_no_network_can_replace_it(rule, gain, leans_on_it):
    result = surefoot.improve(intricate(rule), chooser="branching", max_steps=400_000)
    assert result.certificate.verdict == "confirmed"
    assert result.certificate.upper > 0.9 * gain
    assert result.policy.defers == leans_on_it


@pytest.mark.parametrize(("barrier", "recovers"), [(0.05, True), (0.0, False)])
def test_a_log_barrier_lets_a_wrong_favourite_be_unlearned(barrier, recovers):
    with a_round(intricate(scrambled)) as round:
        scorer = learning.new_scorer(round)
        scorer.layers()[-1][1][0] = 30
        codes = np.random.default_rng(0).random((256, 2))
        loss = policy_advantage(np.tile(np.eye(5)[3], (256, 1)), np.ones((256, 5), bool), 0.3)
        learning.train(round, scorer, codes, learning.with_log_barrier(loss, barrier), learning.falling(0.01, 200))
    assert (scorer.outputs(codes).argmax(axis=1) == 3).all() == recovers


def test_detours_reach_the_states_that_only_a_rival_leads_to():
    with a_round(DualSourcing()) as round:
        own = visit(round, 400)
        detoured = detour(round, own, lambda visits: visits.masks)
    assert own.codes[:, 1].max() == 1, "the rule never orders more"
    assert len(detoured) == len(own)
    assert set(detoured.codes[:, 1]) == set(range(6))
