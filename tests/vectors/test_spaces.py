"""Vector spaces, and the policies that act in them."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from vector_problems import MIXED, SQUARE, Aim, batched_aim, hold_still

import surefoot
from surefoot import SurefootError
from surefoot.networks.network import Network
from surefoot.policies.adapting import uniform_policy
from surefoot.policies.correction import Correction
from surefoot.policies.heads import Head
from surefoot.policies.policy import Policy
from surefoot.policies.rules import Rule
from surefoot.runs import components
from surefoot.spaces.interface import Interface

SEEN = spaces.Box(-1, 1, (1,))
SPACES = [
    SQUARE,
    MIXED,
    spaces.Box(np.float32(0.1), np.float32(0.3), (2, 3)),
    spaces.Box(-np.inf, np.inf, (2,), np.float64),
    spaces.Box(-np.inf, 5, (2,), np.int64),
    spaces.Box(0, 255, (3,), np.uint8),
    spaces.MultiDiscrete([7] * 6, start=[-2] * 6),
    spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(0, 1, ())]),
]


def constant(interface, outputs, defers=False, ordered=None):
    """A component whose network always gives these outputs."""
    space = interface.vectors
    columns = np.zeros(interface.width + defers * space.size, np.int64)
    network = Network.new(columns, columns, (4, len(outputs)), np.random.default_rng(0))
    network.layers()[-1][1][:] = outputs
    return Correction((network,), (1.0,), space.counts == 0 if ordered is None else ordered, defers)


def correcting(interface, rule, outputs):
    return Policy(interface, [rule, constant(interface, outputs, defers=True)], (0.0, 1.0))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(SPACES), st.integers(0, 2**32), st.sampled_from([0.1, 10, 1e30, np.nan]), st.booleans())
def test_no_action_leaves_the_space(space, seed, scale, all_ordered):
    interface = Interface.of_simulator(SEEN, space)
    ordered = (interface.vectors.counts == 0) | all_ordered
    outputs = scale * np.random.default_rng(seed).normal(size=Head(interface.vectors, ordered).outputs)
    for policy in (Policy(interface, [constant(interface, outputs, ordered=ordered)]), uniform_policy(interface)):
        policy.seed(seed)
        assert space.contains(policy([0.0]))


def test_random_actions_are_uniform_independent_and_legal():
    space = spaces.Tuple([spaces.Box(2, 6, (2,)), spaces.Box(0, 2, (1,), np.int64), spaces.Discrete(3)])
    vectors = Interface.of_simulator(SEEN, space, masked=True).vectors
    count = 20_000
    drawn = vectors.random(np.tile([True, False, True], (count, 1)), np.random.default_rng(0).random(count))
    error = 4 / count**0.5
    assert np.allclose(drawn[:, :2].mean(axis=0), 4, atol=error * 4 / 12**0.5)
    assert np.allclose(np.bincount(drawn[:, 2].astype(int)) / count, 1 / 3, atol=error / 2)
    assert np.allclose(np.bincount(drawn[:, 3].astype(int)) / count, [0.5, 0, 0.5], atol=error / 2)
    assert np.allclose(np.corrcoef(drawn.T), np.eye(4), atol=error)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        ([0.5, 1.25], "number 2 of 2 is 1.25, which is outside its bounds of -1 to 1"),
        ([np.nan, 0], "number 1 of 2 is nan, which is not finite"),
        ([0, 0, 0], r"not in the form of an action: numbers in the shape \(2,\)"),
        ("left", "not in the form"),
    ],
)
def test_a_baseline_that_leaves_the_space_is_shown_its_value(action, words):
    with pytest.raises(SurefootError, match=words):
        surefoot.evaluate(Aim, lambda seen: action, episodes=2)


def test_a_heuristic_must_give_whole_numbers_where_the_space_has_only_those():
    problem = batched_aim(spaces.Box(0, 99, (2,), np.int64), heuristic=lambda seen: np.full((len(seen), 2), 2.5))
    with pytest.raises(SurefootError, match=r"is 2.5, which is not a whole number.*episode 1, step 1"):
        surefoot.evaluate(problem, episodes=2)


def test_a_bound_is_met_in_the_space_s_own_precision():
    vectors = Interface.of_simulator(SEEN, spaces.Box(np.float32(0.1), np.float32(1), (1,))).vectors
    assert float(np.float32(0.1)) > 0.1
    assert vectors.from_env([0.1]) == np.float32(0.1)
    with pytest.raises(ValueError, match="outside its bounds"):
        vectors.from_env([0.0999999])


def test_masks_are_read_in_each_form_and_refused_if_they_leave_a_choice_nothing():
    vectors = Interface.of_simulator(SEEN, MIXED, masked=True).vectors
    flags = [1, 0, 1, 1, 1, 0, 1]
    forms = [flags, {"mode": flags[:3], "switches": [[1, 1], [0, 1]]}, (None, None, np.int8(flags[:3]), flags[3:])]
    assert [vectors.read_mask(form).tolist() for form in forms] == [flags] * 3
    with pytest.raises(ValueError, match="no legal value in dimension 6"):
        vectors.read_mask([1, 0, 1, 1, 1, 0, 0])
    with pytest.raises(ValueError, match=r"5 flags\. These actions need 7"):
        vectors.read_mask(flags[:5])


def test_an_ordered_choice_takes_the_nearest_legal_value():
    interface = Interface.of_simulator(SEEN, spaces.MultiDiscrete([5]), most_listed=0, masked=True)
    policy = Policy(interface, [constant(interface, [2.2], ordered=np.ones(1, bool))])
    assert [policy([0.0], mask)[0] for mask in ([1] * 5, [1, 1, 0, 1, 1], [1, 0, 0, 0, 0])] == [2, 3, 0]


def test_a_correction_of_zero_is_the_rule_and_a_step_goes_part_of_the_way():
    interface = Interface.of_simulator(SEEN, spaces.Box(-9, 9, (2,), np.float64))
    rule = Rule.of(interface, lambda seen: [seen[0] / 3, 1.0])
    held = Policy(interface, [rule])
    assert correcting(interface, rule, [0, 0])([0.7]).tolist() == held([0.7]).tolist()
    half = held.mix(correcting(interface, rule, [2, -4]), 0.5)
    further = half.mix(correcting(interface, rule, [5, 2]), 0.25)
    assert not further.is_mixture
    assert half([0.0]).tolist() == [1, -1]
    assert further([0.0]).tolist() == [2, 0]
    assert len(further.mix(further, 0.5).heaviest.networks) == 2
    # A random policy has no one action to start from.
    assert uniform_policy(interface).mix(half, 0.5).is_mixture


def test_probabilities_are_for_spaces_that_can_be_listed():
    interface = batched_aim(spaces.MultiDiscrete([5, 5, 5])).interface
    fixed = Policy(interface, [constant(interface, np.eye(5)[[0, 1, 2]].ravel())])
    expected = np.full(125, 0.5 / 125) + 0.5 * (np.arange(125) == 7)
    assert np.allclose(uniform_policy(interface).mix(fixed, 0.5).probabilities([[0.0]]), expected)
    with pytest.raises(SurefootError, match="no probabilities"):
        uniform_policy(batched_aim().interface).probabilities([[0.0]])


def test_a_stored_network_must_fit_the_space():
    interface = Interface.of_simulator(SEEN, SQUARE)
    data = components.dump(constant(interface, [0.25, 0.5]), {})
    assert Policy(interface, [components.load(data, interface, [], None)])([0.0]).tolist() == [0.25, 0.5]
    for other in (spaces.Box(0, 1, (3,)), spaces.Discrete(2), spaces.MultiDiscrete([200] * 3)):
        with pytest.raises(ValueError, match="a network"):
            components.load(data, Interface.of_simulator(SEEN, other), [], None)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"chooser": "scout"}, "chooser must be 'auto', 'branching', 'replay'"),
        ({"step": "theorem"}, "The theorem is about mixtures"),
        ({"baseline": [0.0, 0.0]}, "for one fixed action"),
        ({"baseline": uniform_policy(Interface.of_simulator(SEEN, spaces.Box(-2, 2, (2,))))}, "other bounds"),
    ],
)
def test_what_needs_listed_actions_is_refused(options, words):
    with pytest.raises(SurefootError, match=words):
        surefoot.improve(Aim, **{"baseline": hold_still} | options)
