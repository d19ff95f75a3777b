"""Which candidates the default step rule spends a test on."""

from dataclasses import replace

import pytest
from rounds import a_round

from surefoot.cpi.line_search import Certified
from surefoot.policies.adapting import as_policy


def middling(observation):
    return int(observation[2] > 0)


def fair(observation):
    return int(observation[3] > 0)


def perfect(observation):
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


def worse(observation):
    return int(observation[0] > 0)


def decisions(rules, **changes):
    """One round for each rule, and the steps that each took."""
    with a_round("CartPole-v1", worse) as round:
        simulator = round.runner.simulator
        round.runner.returns(as_policy(perfect, simulator), round.stream.keys(1))
        round = replace(round, untested_steps=10**6, **changes)
        for rule in rules:
            began = round.runner.budget.steps
            decision = Certified().decide(round, as_policy(rule, simulator), None)
            round = replace(round, search=decision.search, stalls=round.stalls + 1)
            yield decision, round.runner.budget.steps - began


@pytest.mark.parametrize(
    ("rules", "changes", "tested"),
    [
        ([middling], {}, [False]),
        ([middling, middling], {}, [False, True]),
        ([middling, fair, fair], {}, [False, False, True]),
        ([middling], {"stalls": 4}, [True]),
        ([perfect], {}, [True]),
    ],
    ids=["the first", "no better", "still climbing", "the last round", "no better in sight"],
)
def test_a_gain_waits_only_while_a_better_candidate_may_come(rules, changes, tested):
    assert [bool(decision.test_pairs) for decision, _ in decisions(rules, **changes)] == tested


@pytest.mark.parametrize("stalls", [0, 3], ids=["early", "at the last call"])
def test_a_candidate_that_falls_back_gives_way_to_the_one_that_waited(stalls):
    *_, (decision, _) = decisions([fair, middling], stalls=stalls)
    assert decision.test_pairs
    assert decision.candidate.anchor.owner is fair


def test_the_held_policy_is_not_played_again_beside_the_next_candidate():
    (first, _), (second, steps) = decisions([middling, fair])
    held = second.search.held
    assert held is first.search.held
    assert steps == 4 * second.gain + held.returns.values.sum()  # on CartPole a return is a count of steps
