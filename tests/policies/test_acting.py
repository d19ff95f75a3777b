"""Native code takes the actions that `probabilities` describes."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot import Policy, SurefootError
from surefoot.networks.network import Network
from surefoot.policies import kernels
from surefoot.policies.adapting import table_policy
from surefoot.policies.components import View
from surefoot.policies.neural import Neural
from surefoot.policies.rules import Rule
from surefoot.policies.tables import Table, Uniform
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.interface import Interface

SMALL = Interface.of(spaces.Discrete(2), spaces.Discrete(3, start=-1))


def network(encoding, widths, generator, repeats=1):
    net = Network.new(encoding.lows, encoding.categories, widths, generator, repeats)
    net.weights[:] = generator.normal(0, 0.5, net.weights.shape)
    net.centre[:], net.scale[:] = generator.normal(size=(2, encoding.size))
    return net


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["uniform", "table", "greedy", "soft", "per action"]),
    st.sampled_from([1, 3, 4, 5, 9, 70]),
    st.sampled_from([1, 2, 5, 16, 17, 35]),
    st.lists(st.sampled_from([1, 15, 16, 17, 40]), max_size=2),
    st.integers(0, 99),
)
def test_native_actions_invert_the_probabilities(kind, rows, actions, hidden, seed):
    generator = np.random.default_rng(seed)
    encoding = Encoding.of(spaces.MultiDiscrete([2, 5], start=[0, -2]))
    codes = encoding.codes_at(generator.integers(encoding.count, size=rows))
    if kind == "per action":
        codes, plain = generator.normal(size=(rows, 3 * actions)), Encoding.of(spaces.Box(0, 1, (3,)))
        component = Neural(network(plain, (*hidden, 1), generator, actions), soft=bool(seed % 2))
    elif kind == "table":
        component = Table(encoding, generator.random((10, actions)) * (generator.random((10, actions)) < 0.5))
    else:
        neural = Neural(network(encoding, (*hidden, actions), generator), kind == "soft")
        component = Uniform() if kind == "uniform" else neural
    masks, draws = generator.random((rows, actions)) < 0.6, generator.random(rows)
    masks[np.arange(rows), generator.integers(actions, size=rows)] = True

    probabilities = component.probabilities(View(codes, masks))
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert not probabilities[~masks].any()
    expected = (probabilities.cumsum(axis=1) <= draws[:, None]).sum(axis=1).tolist()
    assert kernels.choose(component.program, codes, masks, draws).tolist() == expected
    alone = [kernels.choose(component.program, codes[[row]], masks[[row]], draws[[row]])[0] for row in range(rows)]
    assert alone == expected


def test_a_mixture_is_drawn_at_every_step_at_its_weights():
    low, middle, high = (table_policy(SMALL, [action] * 2) for action in (-1, 0, 1))
    mixture = low.mix(middle, 0.25).mix(high, 0.2).mix(low, 0.5)
    assert len(mixture.components) == 3
    assert mixture.probabilities([0])[0] == pytest.approx([0.8, 0.1, 0.1])
    mixture.seed(0)
    for actions in (np.array([mixture(0) for _ in range(1_500)]), mixture.predict(np.zeros(1_500))[0]):
        assert np.bincount(actions + 1) / 1_500 == pytest.approx([0.8, 0.1, 0.1], abs=0.04)


def test_acting_runs_one_component_however_many_there_are():
    calls = []
    rules = [Rule.of(SMALL, lambda observation: calls.append(observation) or 0) for _ in range(200)]
    policy = Policy(SMALL, rules, [1 / 200] * 200)
    policy(1), policy.predict(np.zeros(5, int))
    assert len(calls) == 6


@pytest.mark.parametrize("observation", [2, 0.5, np.nan, "one", [0, 1]])
def test_an_observation_outside_the_space_is_refused(observation):
    with pytest.raises(SurefootError, match="not in the policy's space"):
        table_policy(SMALL, [0, 1])(observation)


def test_predict_gives_listed_actions_whose_parts_differ_in_shape():
    space = spaces.Tuple((spaces.Discrete(2), spaces.MultiBinary(3)))
    actions, _ = Policy(Interface.of(spaces.Discrete(2), space), [Uniform()]).predict(np.array([0, 1]))
    assert [space.contains(tuple(action)) for action in actions] == [True, True]
