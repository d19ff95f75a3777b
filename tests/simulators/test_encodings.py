import pickle

import msgspec
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot.spaces.encoding import Encoding
from surefoot.spaces.interface import Interface

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
counts, starts = st.integers(1, 3), st.integers(-3, 3)
finite = st.one_of(
    st.builds(lambda count, start: spaces.Discrete(count, start=start), counts, starts),
    st.builds(lambda a, b, start: spaces.MultiDiscrete([a, b], start=[start, 0]), counts, counts, starts),
    st.builds(spaces.MultiBinary, counts),
)
boxes = st.builds(
    lambda shape, dtype: spaces.Box(0, 100, tuple(shape), dtype),
    st.lists(counts, max_size=2),
    st.sampled_from([np.float32, np.float64, np.uint8, np.int64]),
)


def nested(leaves, most):
    def containers(parts):
        keyed = st.dictionaries(st.sampled_from("zab"), parts, min_size=1)
        return st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple) | keyed.map(spaces.Dict)

    return st.recursive(leaves, containers, max_leaves=most)


@quick
@given(nested(finite | boxes, 5))
def test_a_value_survives_its_codes_and_an_encoding_survives_storage(space):
    space.seed(0)
    encoding, value = Encoding.of(space), space.sample()
    codes = encoding.flatten(value).astype(np.float64)
    assert not encoding.invalid(codes[None])[0]
    assert encoding.invalid(np.append(codes[:-1], np.inf)[None])[0]
    assert space.contains(encoding.decode(codes))
    assert np.array_equal(spaces.flatten(space, encoding.decode(codes)), spaces.flatten(space, value))
    assert msgspec.json.decode(msgspec.json.encode(encoding), type=Encoding) == encoding
    assert pickle.loads(pickle.dumps(encoding)) == encoding


@quick
@given(nested(finite, 2))
def test_actions_and_their_numbers_match_one_to_one(space):
    interface = Interface.of(spaces.Discrete(1), space)
    actions = [interface.action_space.to_env(index) for index in range(interface.actions.count)]
    assert all(map(space.contains, actions))
    assert [interface.action_space.from_env(action) for action in actions] == list(range(len(actions)))
    assert data_equivalence(actions[0], interface.action_space.to_env(0))


def test_every_form_of_mask_for_several_dimensions():
    interface = Interface.of(spaces.Discrete(1), spaces.MultiDiscrete([2, 3]))
    joint = np.outer([0, 1], [1, 0, 1])
    for mask in (joint, joint.ravel(), [0, 1, 1, 0, 1], (np.array([0, 1]), np.array([1, 0, 1]))):
        assert interface.action_space.read_mask(mask).tolist() == joint.ravel().tolist()
    with pytest.raises(ValueError, match="4 flags for 6 actions"):
        interface.action_space.read_mask([1] * 4)
    with pytest.raises(ValueError, match="could be one for each action or"):
        Interface.of(spaces.Discrete(1), spaces.MultiDiscrete([2, 2])).action_space.read_mask([1] * 4)
