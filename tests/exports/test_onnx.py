"""The exported model, run by onnxruntime, against the policy itself."""

import numpy as np
import onnx
import onnxruntime
import pytest
from export import feed, session_for
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from surefoot.api.export import export
from surefoot.errors import SurefootError
from surefoot.networks.network import Network
from surefoot.policies.components import View
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Ranking, Table, Uniform
from surefoot.spaces.choices import Choices
from surefoot.spaces.interface import Interface

COUNT = 10_000
THREE = spaces.Discrete(3, start=-1)
NESTED = spaces.Dict(
    stock=spaces.Box(0, 9, (2,)), more=spaces.Tuple([spaces.Discrete(4, start=2), spaces.MultiBinary(2)])
)
KINDS = {
    "box": (spaces.Box(-2, 2, (4,)), {}),
    "matrix of doubles": (spaces.Box(1e5, 1e5 + 4, (2, 3), np.float64), {}),
    "scalar box": (spaces.Box(0, 1, ()), {}),
    "bytes": (spaces.Box(0, 255, (2, 2, 2), np.uint8), {}),
    "discrete": (spaces.Discrete(30, start=-7), {}),
    "multi-discrete": (spaces.MultiDiscrete([[3, 5], [2, 4]], start=[[1, -2], [0, 7]]), {}),
    "multi-binary": (spaces.MultiBinary([2, 3]), {}),
    "tuple": (spaces.Tuple([spaces.Discrete(6), spaces.Discrete(3, start=1)]), {"masked": True}),
    "nested": (NESTED, {"masked": True, "timed": True}),
    "timed table": (spaces.Discrete(5), {"timed": True}),
    "per action": (spaces.Box(-1, 1, (3, 4), np.float64), {"per_action": True, "masked": True}),
}


def random_view(interface, generator, count=COUNT, offset=0.0):
    encoding = interface.observations
    finite = encoding.lows + np.floor(generator.random((count, encoding.size)) * encoding.categories)
    plain = offset + 4 * generator.random((count, encoding.size))
    dtypes = [leaf.dtype for leaf in encoding.leaves() for _ in range(leaf.size)]
    plain = np.column_stack([column.astype(dtype) for column, dtype in zip(plain.T, dtypes, strict=True)])
    codes = np.column_stack([np.where(encoding.categories, finite, plain), generator.integers(1, 50, count)])
    masks = generator.random((count, interface.actions.count)) < (0.6 if interface.masked else 1)
    masks[~masks.any(axis=1), -1] = True
    return View(codes[:, : interface.width].astype(float), masks)


def random_network(interface, view, generator):
    encoding, actions = interface.observations, interface.actions.count
    if interface.per_action:
        plain = np.zeros(encoding.size // actions, int)
        network = Network.new(plain, plain, (16, 1), generator, repeats=actions)
    else:
        columns = (np.pad(array, (0, int(interface.timed))) for array in (encoding.lows, encoding.categories))
        network = Network.new(*columns, (16, 16, actions), generator)
    network.standardise(view.codes)
    network.weights[:] = generator.normal(0, 0.3, network.weights.shape)
    return network


def random_mixture(interface, view, generator):
    parts = [Uniform(), *(Neural(random_network(interface, view, generator), soft) for soft in (False, True))]
    if shape := interface.observations.count and (interface.observations.count, interface.actions.count):
        sparse = generator.random(shape) * (generator.random(shape) < 0.4)
        parts += [Table(interface.observations, sparse), Ranking.of(interface.observations, generator.random(shape))]
    return Policy(interface, parts, generator.dirichlet(np.full(len(parts), 5.0)).tolist())


def run(policy, view, folder, *outputs):
    export(policy, folder / "policy.onnx", overwrite=True)
    return session_for(folder / "policy.onnx").run(list(outputs), feed(policy, view))


def differing(first, second):
    """Rows that differ by more than float32's rounding."""
    return int((np.abs(first - second).max(axis=1) > 1e-5).sum())


@pytest.mark.parametrize("kind", KINDS)
def test_probabilities_match_on_ten_thousand_observations(kind, tmp_path):
    (space, traits), generator = KINDS[kind], np.random.default_rng(0)
    interface = Interface.of(space, THREE, **traits)
    view = random_view(interface, generator, offset=1e5 * ("doubles" in kind))
    policy = random_mixture(interface, view, generator)
    probabilities, actions, valid = run(policy, view, tmp_path, "probabilities", "action", "valid")
    # Two scores within rounding of each other may swap places, which is about as likely as 1 in a million rows.
    assert differing(probabilities, policy.distribution(view)) <= 1
    assert valid.all()
    assert view.masks[np.arange(COUNT), actions + 1].all()
    # The control: the comparison notices one network's scaling being off by 1%.
    policy.components[2].network.scale[:] *= 1.01
    assert differing(probabilities, policy.distribution(view)) > COUNT / 2


def test_inputs_are_the_envs_own_observations(tmp_path):
    interface, generator = Interface.of(NESTED, THREE, masked=True, timed=True), np.random.default_rng(1)
    policy = random_mixture(interface, random_view(interface, generator, 100), generator)
    export(policy, tmp_path / "policy.onnx")
    inputs = {
        "observation.stock": np.array([[1.5, 3]], np.float32),
        "observation.more.0": np.array([4]),
        "observation.more.1": np.array([[1, 0]], np.int8),
        "mask": np.array([[True, False, True]]),
        "time_left": np.array([7]),
        "draw": np.array([0.5], np.float32),
    }
    observation = {"stock": np.array([1.5, 3]), "more": (4, np.array([1, 0]))}
    [found] = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(["probabilities"], inputs)
    assert found == pytest.approx(policy.probabilities([observation], [[1, 0, 1]], time_left=7), abs=1e-6)
    model = onnx.load(tmp_path / "policy.onnx")
    assert (model.ir_version, model.opset_import[0].version) == (7, 13)
    assert "likeliest action is another policy" in model.doc_string


def coin(folder, chances):
    interface = Interface.of(spaces.Discrete(1), spaces.Discrete(len(chances)))
    export(Policy(interface, [Table(interface.observations, np.array([chances]))]), folder / "policy.onnx")
    return folder / "policy.onnx"


def test_the_draw_picks_the_action_by_its_cumulative_probability(tmp_path):
    session = session_for(coin(tmp_path, [0.0, 0.5, 0.0, 0.25, 0.25, 0.0]))
    assert [(item.type, item.shape) for item in session.get_inputs() if item.name == "draw"] == [
        ("tensor(float)", ["batch"])
    ]
    draws = np.float32([0, 0.499, 0.5, 0.749, 0.75, 1 - 1e-12, -0.1, 1.1, np.nan])
    actions, valid = session.run(["action", "valid"], {"observation": np.zeros(9, int), "draw": draws})
    assert actions[:6].tolist() == [1, 1, 3, 3, 4, 4]
    assert valid.tolist() == [True] * 6 + [False] * 3


def test_a_new_session_for_each_call_still_gives_the_probabilities(tmp_path):
    chances = np.array([0.6, 0.3, 0.1])
    path = coin(tmp_path, chances)

    def fit(draws):
        actions = [session_for(path).run(["action"], {"observation": [0], "draw": [draw]})[0][0] for draw in draws]
        return chisquare(np.bincount(actions, minlength=3), len(draws) * chances).pvalue

    assert fit(np.random.default_rng(0).random(100)) > 1e-3
    # The control: the same draw every time, which is what the runtime's own generator would give.
    assert fit(np.full(100, 0.3)) < 1e-9


@pytest.mark.parametrize("values", [("Łódź", "low", "high"), (9999, 499, 999), (0.1, 7, -2.5)])
def test_choices_go_in_and_come_out_as_their_values(values, tmp_path):
    interface = Interface.of(Choices(values), Choices(values))
    next_in_turn = Ranking.of(interface.observations, np.roll(np.eye(3), 1, axis=1))
    export(Policy(interface, [next_in_turn]), tmp_path / "policy.onnx")
    session = session_for(tmp_path / "policy.onnx")
    assert [item.name for item in session.get_inputs()] == ["observation"]
    actions, valid = session.run(["action", "valid"], {"observation": [*values, values[0] * 2]})
    assert actions[:3].tolist() == [*values[1:], values[0]]
    assert valid.tolist() == [True, True, True, False]


def test_choices_that_mix_words_and_numbers_are_refused(tmp_path):
    interface = Interface.of(spaces.Discrete(2), Choices(["none", 5]))
    with pytest.raises(SurefootError, match="action mix words and numbers"):
        export(Policy(interface, [Uniform()]), tmp_path / "policy.onnx")


def test_a_large_constant_in_a_float32_observation_costs_no_digits(tmp_path):
    interface = Interface.of(spaces.Box(1e6, 1e6 + 4, (2,)), THREE)
    generator = np.random.default_rng(0)
    view = random_view(interface, generator, 100, offset=1e6)
    policy = Policy(interface, [Neural(random_network(interface, view, generator), soft=True)])
    assert differing(run(policy, view, tmp_path, "probabilities")[0], policy.distribution(view)) == 0


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.integers(2, 4), min_size=1, max_size=3), st.integers(-3, 3), st.integers(0, 99))
def test_a_deterministic_policy_gives_its_own_action_in_the_envs_terms(tmp_path_factory, sizes, start, seed):
    actions = spaces.Dict(a=spaces.MultiDiscrete(sizes, start=[start] * len(sizes)), b=spaces.Discrete(2, start=5))
    interface, generator = Interface.of(spaces.Box(0, 4, (2,)), actions), np.random.default_rng(seed)
    view = random_view(interface, generator, 20)
    policy = Policy(interface, [Neural(random_network(interface, view, generator))])
    first, second = run(policy, view, tmp_path_factory.mktemp("onnx"), "action.a", "action.b")
    own = [policy(codes) for codes in view.codes]
    assert first.tolist() == [action["a"].tolist() for action in own]
    assert second.tolist() == [action["b"] for action in own]


@pytest.mark.parametrize(
    ("space", "codes"), [(spaces.Discrete(4, start=1), [4, 0, 5, 1]), (spaces.Box(0, 1, ()), [7, np.nan, np.inf, 1])]
)
def test_what_the_policy_would_refuse_is_marked_not_valid(space, codes, tmp_path):
    interface, generator = Interface.of(space, THREE, masked=True), np.random.default_rng(0)
    policy = random_mixture(interface, random_view(interface, generator, 50), generator)
    view = View(np.array(codes, float)[:, None], np.array([[True] * 3] * 3 + [[False] * 3]))
    assert run(policy, view, tmp_path, "valid")[0].tolist() == [True, False, False, False]
