"""One tree, three times over: in native code, as exported Python, and in onnxruntime."""

import ast
import math
import sys
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from export import session_for
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from vector_problems import MIXED

import surefoot
from surefoot import Choices, Distilled, Names, SurefootError
from surefoot.cli import names as cli_names
from surefoot.exports.lookup import named_leaves
from surefoot.exports.python_code import python_code
from surefoot.exports.rule_source import rule_source
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.policies.probes import RuleProbes
from surefoot.policies.rules import Rule
from surefoot.policies.tree import Tree
from surefoot.policies.tree_nodes import RULE, Among, AtMost, Formula, Leaf, Split
from surefoot.runs.distilled import Deferral
from surefoot.spaces.interface import Interface

CERTIFICATE = surefoot.Certificate("confirmed", 1, 2, 3, 0.05, 9, surefoot.Objective.total(4), 5, False)
NESTED = spaces.Dict(
    stock=spaces.Box(-4, 4, (2, 2)), more=spaces.Tuple([spaces.Discrete(4, start=2), Choices(["a", "b"])])
)
PAIR = spaces.Box(-4, 4, (2,), np.float64)
KINDS = {
    "amounts": (PAIR, spaces.Discrete(9, start=-3), {}),
    "words": (NESTED, Choices(["off", "low", "high"]), {"masked": True, "timed": True}),
    "joint": (spaces.Discrete(7), spaces.MultiDiscrete([3, 4], start=[0, -1]), {"masked": True}),
    "vector": (PAIR, spaces.Box(-1.3, 2.1, (2, 2), np.float32), {}),
    "mixed": (NESTED, MIXED, {"masked": True}),
}
SHOP = Interface.of(PAIR, spaces.Discrete(11))
POSITION = ((0, 1.0), (1, 1.0))
LEVEL = 7


def leaf(constant, *terms):
    return Leaf((Formula(constant, terms),))


ORDER_UP_TO = Split(AtMost(POSITION, 3), leaf(8, (0, -1.0), (1, -1.0)), leaf(0))


def distilled(interface, root, rule=None, **fields):
    tree = Tree(interface, root)
    if rule is None:
        return Distilled(Policy(interface, [tree]), CERTIFICATE, "a tree", **fields)
    anchor = Rule.of(interface, rule)
    view = View(np.eye(3, interface.width), interface.action_space.all_legal(3))
    deferral = Deferral(anchor.name, RuleProbes(view, anchor.actions(view), False), {})
    return Distilled(Policy(interface, [anchor]).with_only(tree), CERTIFICATE, "a tree", deferral=deferral, **fields)


def exported_act(tree):
    text, _ = python_code(tree)
    imported = {
        alias.name for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Import) for alias in node.names
    }
    assert imported <= sys.stdlib_module_names
    exec(compile(text.encode(), "rule.py", "exec"), namespace := {})
    return namespace["act"]


def random_tree(interface, generator, depth=3):
    """Its numbers are tenths, so that ties and halves are common, and sums round."""

    def tenths(most):
        return int(generator.integers(-10 * most, 10 * most)) / 10

    def terms(least):
        columns = generator.permutation(interface.width)[: generator.integers(least, 4)].tolist()
        return tuple((column, generator.choice([1.0, -1.0, tenths(2) or 0.5]).item()) for column in columns)

    actions = interface.actions
    if not depth:
        worded = [bool(part.values) for part in actions.leaves() for _ in range(part.size)]
        return Leaf(tuple(Formula(float(generator.integers(3))) if x else Formula(tenths(3), terms(0)) for x in worded))
    test = AtMost(terms(1), tenths(3))
    if len(finite := np.flatnonzero(interface.observations.categories)) and generator.random() < 0.4:
        column = int(generator.choice(finite))
        test = Among(
            column, tuple((interface.observations.lows[column] + np.arange(0.0, 2)[: depth - 1 or 1]).tolist())
        )
    return Split(test, *(random_tree(interface, generator, generator.integers(depth)) for _ in range(2)))


def random_view(interface, generator, count):
    encoding = interface.observations
    finite = encoding.lows + np.floor(generator.random((count, encoding.size)) * encoding.categories)
    dtypes = [part.dtype for part in encoding.leaves() for _ in range(part.size)]
    plain = np.column_stack([(generator.integers(-40, 40, count) / 10).astype(dtype) for dtype in dtypes])
    codes = np.column_stack([np.where(encoding.categories, finite, plain), generator.integers(1, 5, count)])
    masks = interface.action_space.all_legal(count)
    if interface.masked:
        masks = generator.random(masks.shape) < 0.6
        masks[interface.action_space.is_stuck(masks)] = True
    return View(codes[:, : interface.width].astype(float), masks)


def plain(action):
    if isinstance(action, dict):
        return {key: plain(part) for key, part in action.items()}
    return np.asarray(action).tolist()


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32))
def test_every_file_gives_the_trees_own_actions(kind, seed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    observations, actions, traits = KINDS[kind]
    interface = Interface.of_simulator(observations, actions, **traits)
    generator = np.random.default_rng(seed)
    tree = distilled(interface, random_tree(interface, generator))
    view = random_view(interface, generator, 60)
    seen = list(map(interface.observation, view.codes))
    masks = view.masks if interface.masked else [None] * len(view)
    times = [{"time_left": int(codes[-1])} if interface.timed else {} for codes in view.codes]

    def actions_of(act):
        return [
            plain(act(observation, mask, **time)) for observation, mask, time in zip(seen, masks, times, strict=True)
        ]

    own = actions_of(tree.policy)
    assert actions_of(exported_act(tree)) == own
    assert actions_of(Distilled.load(surefoot.export(tree, folder / "tree.npz").out).policy) == own

    cells = np.array([interface.observations.cells(codes) for codes in view.codes], object)
    feed = {"mask": view.masks} if interface.masked else {}
    feed |= {"time_left": view.codes[:, -1].astype(np.int64)} if interface.timed else {}
    for name, part in named_leaves("observation", interface.observations):
        feed[name] = cells[:, : part.size].astype(object if part.values else part.dtype).reshape(-1, *part.shape)
        cells = cells[:, part.size :]
    outputs = [name for name, _ in named_leaves("action", interface.actions)]
    given_by_model = session_for(surefoot.export(tree, folder / "tree.onnx").out).run(outputs, feed)
    for name, values in zip(outputs, given_by_model, strict=True):
        assert values.tolist() == [action[name.removeprefix("action.")] if "." in name else action for action in own]


def test_a_leaf_is_rounded_and_clipped_and_a_masked_action_gives_way_to_the_nearest():
    tree = distilled(SHOP, ORDER_UP_TO)
    for act in (tree.policy, exported_act(tree)):
        assert [act(seen) for seen in ([1, 2], [1, 2.001], [1, 0.5], [-4, 0])] == [5, 0, 7, 10]
        assert act([1, 2], np.isin(range(11), [0, 3, 7])) == 3
        assert act([1, 2], np.isin(range(11), [0, 3, 6])) == 6
        with pytest.raises((ValueError, SurefootError), match="finite"):
            act([math.nan, 0])


def test_a_threshold_keeps_every_digit():
    tree = distilled(SHOP, Split(AtMost(((0, 1.0),), 1_700_000_000.1), leaf(1), leaf(2)))
    assert [tree.policy([x, 0]) for x in (1_700_000_000.1, math.nextafter(1_700_000_000.1, math.inf))] == [1, 2]


@pytest.mark.parametrize(
    "root",
    [
        leaf(0, (2, 1.0)),
        Leaf((Formula(0),) * 2),
        Leaf((Formula(0, from_rule=True),)),
        Split(Among(-1, (0,)), RULE, RULE),
    ],
)
def test_a_stored_tree_that_would_read_outside_its_observation_is_refused(root):
    with pytest.raises(ValueError, match="other observations or actions"):
        Tree.from_arrays({"root": np.frombuffer(msgspec.json.encode(root), np.uint8)}, SHOP)


def test_the_lines_use_the_users_names_and_units():
    units = {"stock": "cases", "in transit": "cases", "order": "cases"}
    names = Names(["stock", "in transit"], ["order"], units=units)
    root = Split(AtMost(POSITION, 6), Split(AtMost(((0, 1.0), (1, -1.0)), 0.5), leaf(9), ORDER_UP_TO), leaf(0))
    assert distilled(SHOP, root, names=names).lines == [
        "If stock + in transit > 6 cases, then order = 0 cases.",
        "Else if stock - in transit <= 0.5 cases, then order = 9 cases.",
        "Else if stock + in transit <= 3 cases, then order = 8 - stock - in transit.",
        "Else order = 0 cases.",
    ]
    root = Split(AtMost(POSITION, 6), Split(AtMost(POSITION, 2), RULE, leaf(4)), RULE)
    assert distilled(SHOP, root, restock, names=replace(names, units={})).lines == [
        "Follow your rule, except in these cases.",
        "If 2 < stock + in transit <= 6, then order = 4.",
    ]
    assert distilled(SHOP, leaf(9, (0, -0.5), (1, 0.5)), names=names).lines == [
        "Always: order = 9 - 0.5 * (stock - in transit)."
    ]
    days = Interface.of(spaces.Discrete(4), spaces.Discrete(3))
    root = Split(
        Among(0, (0, 3)),
        Split(AtMost(((0, 1.0),), 1), leaf(0), leaf(1)),
        Split(AtMost(((0, 1.0),), 1), leaf(2), leaf(0)),
    )
    assert distilled(days, root, names=Names(["Mon", "Tue", "Wed", "Thu"], ["wait", "mend", "replace"])).lines == [
        "If state is Mon, then wait.",
        "Else if state is one of Mon, Thu, then mend.",
        "Else if state is from Mon to Tue, then replace.",
        "Else wait.",
    ]


TRICKS = [
    "a\nraise SystemExit",
    '"""; 1/0 #',
    "coding: utf-7",
    "if",
    "min",
    "numbers",
    "x0",
    "ﬁ",
    "fi",
    "\\",
    "1",
    "\ud800a",
]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(TRICKS) | st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1),
        min_size=5,
        max_size=5,
        unique=True,
    )
)
def test_no_name_changes_what_the_exported_code_does(texts):
    first, second, action, total, unit = texts
    key = f"{first}\r\n{total}"
    interface = Interface.of(spaces.Dict({key: PAIR}), spaces.Discrete(11))
    for names in (Names([first, second], [action], total, unit, {first: unit}), Names()):
        act = exported_act(distilled(interface, ORDER_UP_TO, names=names))
        assert [act({key: seen}) for seen in ([1, 2], [0, 1], [3, 1])] == [5, 7, 0]


def restock(observation: np.ndarray, low: int = 2) -> int:
    return math.floor(LEVEL - observation[0]) if observation[0] <= low else 0


def with_numpy(observation):
    return int(np.clip(LEVEL - observation[0], 0, 10))


def test_a_tree_that_defers_takes_a_plain_rule_along_and_asks_for_any_other(tmp_path):
    root = Split(AtMost(((1, 1.0),), 0), RULE, leaf(1))
    assert [exported_act(distilled(SHOP, root, restock))(seen) for seen in ([2, 0], [3, 0], [2, 1])] == [5, 0, 1]
    tree = distilled(SHOP, root, with_numpy)
    assert "rule=your_rule" in str(surefoot.export(tree, tmp_path / "rule.py"))
    assert exported_act(tree)([3, 0], rule=with_numpy) == 4
    with pytest.raises(ValueError, match="your own rule"):
        exported_act(tree)([3, 1])
    with pytest.raises(SurefootError, match="standalone=True"):
        surefoot.export(tree, tmp_path / "rule.onnx")
    path = surefoot.export(tree, tmp_path / "tree.npz").out
    assert Distilled.load(path, baseline=with_numpy).policy([3, 0]) == 4
    assert cli_names.policy(str(path), baseline=with_numpy)([3, 0]) == 4
    with pytest.raises(SurefootError, match="Pass it again"):
        Distilled.load(path).policy([3, 0])
    with pytest.raises(SurefootError, match="does not act as with_numpy did"):
        Distilled.load(path, baseline=lambda seen: 0)


def test_a_rule_whose_file_has_changed_is_not_taken_along(tmp_path):
    (file := tmp_path / "mine.py").write_text("def rule(seen):\n    return int(seen[0] < 2)\n")
    exec(compile(file.read_text(), file, "exec"), namespace := {})
    assert "seen[0] < 2" in rule_source(Rule.of(SHOP, namespace["rule"]))
    file.write_text("def rule(seen):\n    return int(seen[0] <= 2)\n")
    sys.modules["linecache"].checkcache()
    assert rule_source(Rule.of(SHOP, namespace["rule"])) is None


def lean(seen):
    return [0.1 * seen[0], -0.7]


def test_a_vector_leaf_can_start_from_the_rules_action():
    interface = Interface.of_simulator(PAIR, spaces.Box(-1, 1, (2,), np.float32))
    nudged = Leaf((Formula(0.25, ((1, 0.5),), from_rule=True), Formula(-0.5, from_rule=True)))
    tree = distilled(interface, Split(AtMost(((1, 1.0),), 0), RULE, nudged), lean)
    for seen, action in (([3, -1], [0.3, -0.7]), ([1, 1], [0.85, -1])):
        assert exported_act(tree)(seen) == tree.policy(seen).tolist() == pytest.approx(action)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ({"observations": ["a"]}, "takes 2, one for each number"),
        ({"actions": ["a", "b"]}, "or 11, one for each action"),
        ({"observation": ["a", "b"]}, "any of the keys"),
        ({"observations": ["a", "a"]}, "must all differ"),
        ({"units": {"stok": "t"}}, "a unit for 'stok'"),
        ({"better": {"fill": "up"}}, "'higher' or 'lower'"),
        ({"unit": 3}, "takes text"),
    ],
)
def test_names_that_do_not_fit_are_refused(names, words, tmp_path):
    with pytest.raises(SurefootError, match=words):
        surefoot.export(distilled(SHOP, ORDER_UP_TO), tmp_path / "rule.py", names=names)
