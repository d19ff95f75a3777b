"""Each kind of component comes back from its own arrays."""

import gymnasium as gym
import numpy as np
import pytest

from surefoot.errors import StoredRunError
from surefoot.policies.neural import Neural
from surefoot.policies.rules import Rule
from surefoot.policies.scorers import new_scorer
from surefoot.policies.tables import Ranking, Table, Uniform
from surefoot.policies.tabulating import all_states
from surefoot.runs.components import dump, load, pack, unpack
from surefoot.runs.format import NETWORK_ARRAYS
from surefoot.spaces.interface import Interface

INTERFACE = Interface.of(gym.spaces.Discrete(4), gym.spaces.Discrete(3))
SCORES = np.random.default_rng(0).random((4, 3))


def network():
    generator = np.random.default_rng(0)
    scorer = new_scorer(INTERFACE, generator, (4,))
    scorer.weights[:] = generator.normal(size=len(scorer.weights))
    return scorer


@pytest.mark.parametrize(
    ("component", "kind", "names"),
    [
        (Uniform(), "uniform", []),
        (Table(INTERFACE.observations, SCORES), "table", ["weights"]),
        (Ranking.of(INTERFACE.observations, SCORES), "ranking", ["ranks"]),
        (Neural(network(), soft=True), "network", ["soft", *NETWORK_ARRAYS]),
    ],
)
def test_a_component_is_stored_under_its_pinned_names(component, kind, names):
    data = dump(component, {})
    assert (unpack(data)["kind"], list(unpack(data))) == (kind, ["kind", *names])
    again = load(data, INTERFACE, [], None)
    view = all_states(INTERFACE)
    assert np.array_equal(again.probabilities(view), component.probabilities(view))
    assert again.fingerprint() == component.fingerprint()


def test_code_is_not_stored_and_an_unknown_kind_is_not_loaded():
    with pytest.raises(StoredRunError, match="cannot hold code"):
        dump(Rule.of(INTERFACE, lambda state: 0), {})
    with pytest.raises(ValueError, match="unknown kind 'forest'"):
        load(pack({"kind": "forest"}), INTERFACE, [], None)
