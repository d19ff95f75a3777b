"""Which candidates the default step rule spends a test on."""

from dataclasses import replace

import pytest
from rounds import a_round

from surefoot.cpi.line_search import Certified
from surefoot.policies.adapting import as_policy


def middling(observation):
    return int(observation[2] > 0)


def perfect(observation):
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


@pytest.mark.parametrize(
    ("rule", "changes", "tested"),
    [
        (middling, {}, False),
        (middling, {"untested_steps": 10**6}, True),
        (middling, {"stalls": 4}, True),
        (perfect, {}, True),
    ],
    ids=["early", "after long learning", "the last round", "no better in sight"],
)
def test_a_gain_waits_only_while_a_better_candidate_may_come(rule, changes, tested):
    with a_round("CartPole-v1") as round:
        round.runner.returns(as_policy(perfect, round.runner.simulator), round.stream.keys(1))
        decision = Certified().decide(replace(round, **changes), as_policy(rule, round.runner.simulator), None)
    assert bool(decision.test_pairs) == tested
    assert decision.reason == ("worth a test" if tested else "not yet worth a test")
