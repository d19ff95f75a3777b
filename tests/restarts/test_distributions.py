import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rounds import a_round

import surefoot
from surefoot.restarts.distributions import Mixture, States
from surefoot.seeding import Stream
from surefoot.tabular.examples import thrun_chain
from surefoot.tabular.simulator import MDPSimulator

CHAIN = thrun_chain(8)
SIMULATOR = MDPSimulator(CHAIN)


@pytest.mark.parametrize(
    ("restarts", "shares"),
    [
        ("start", [1, 0, 0, 0, 0, 0, 0, 0]),
        ("uniform", [1 / 8] * 8),
        ("auto", [9 / 16] + [1 / 16] * 7),
        ([2, 2, 5, 7], [0, 0, 0.5, 0, 0, 0.25, 0, 0.25]),
        (lambda generator: 3 + generator.integers(2), [0, 0, 0, 0.5, 0.5, 0, 0, 0]),
        ({"start": 1, "uniform": 4}, [0.3] + [0.1] * 7),
        ([("start", 1), ([6], 3)], [0.25, 0, 0, 0, 0, 0, 0.75, 0]),
    ],
)
def test_each_form_gives_its_distribution(restarts, shares):
    with a_round(CHAIN, restarts=restarts) as round:
        states = round.starts(4_000)[:, 0].astype(int)
    np.testing.assert_allclose(np.bincount(states, minlength=8) / 4_000, shares, atol=4 * 0.5 / 4_000**0.5)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.floats(0.01, 10), min_size=1, max_size=5), st.integers(1, 40))
def test_a_mixture_gives_each_part_its_share_even_of_a_small_batch(weights, count):
    mixture = Mixture(tuple(States([state]) for state in range(len(weights))), tuple(weights))
    counts = np.bincount(mixture.draw(SIMULATOR, count, Stream(count))[:, 0].astype(int), minlength=len(weights))
    assert (np.abs(counts - count * np.array(weights) / sum(weights)) <= 1).all()


@pytest.mark.parametrize(
    ("restarts", "cause"),
    [("anywhere", "restarts must be"), ([[1, 2, 3]], "must be 1 numbers"), ({"start": -1}, "weight"), ([99], "99")],
)
def test_bad_restarts_are_named(restarts, cause):
    with pytest.raises(surefoot.SurefootError, match=cause):
        surefoot.improve(CHAIN, restarts=restarts, max_steps=200_000)


def test_certificates_start_from_d_whatever_the_restarts():
    """From state 1 action 1 pays, and from D, which is state 0, it loses."""
    mdp = surefoot.MDP(np.stack([np.eye(2)] * 2, axis=1), np.eye(2), gamma=0.5, start=0)
    result = surefoot.improve(mdp, baseline=[0, 0], restarts=[1], max_steps=500_000)
    assert not result.improved
    assert max(record.advantage for record in result.records if record.kind == "proposed") > 0.5
