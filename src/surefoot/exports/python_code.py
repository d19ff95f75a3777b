"""A decision tree as a file of plain Python. A user's text reaches it only in comments and quoted strings."""

import builtins
import keyword
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.display import exact
from surefoot.exports.rule_source import rule_source
from surefoot.names import one_line
from surefoot.policies.tree_nodes import Among, Formula, Leaf, Node, Split, walk
from surefoot.policies.tree_words import expression, fixed_action
from surefoot.runs.distilled import Distilled
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.naming import Naming, leaf_of_each

_TAKEN = {*keyword.kwlist, *vars(builtins), "numbers", "usual"}


def python_code(distilled: Distilled) -> tuple[str, bool]:
    """The file's text, and whether its `act` must be given the user's rule."""
    tree = distilled.tree
    assert tree is not None
    assert distilled.policy is not None
    interface = tree.interface
    space = interface.vectors
    naming = Naming(interface, distilled.names)
    variables = _identifiers(naming.columns)
    source = rule_source(distilled.policy.anchor) if tree.defers else None
    parameters = {} if distilled.deferral is None else dict(distilled.deferral.parameters)
    text: str = _template().render(
        words=list(map(one_line, str(distilled).splitlines())),
        interface=interface,
        vectors=space is not None,
        defers=tree.defers,
        source=source,
        call=f"rule(observation{f', **{parameters!r}' if parameters else ''})",
        observed=" + ".join(_reading(interface.observations, "observation")),
        proposed=" + ".join(_reading(interface.actions, "action")),
        mask_path="".join(f"[{key!r}]" for key in interface.mask_path),
        mask_keys=list(interface.actions.keys) if interface.actions.kind == "dict" else None,
        variables=[(variables[column], column) for column in sorted(_columns_read(tree.root))],
        body=list(_statements(tree.root, variables, naming)),
        dimensions=list(_dimensions(naming)),
        singles=space is not None and any(_kind(leaf) == "float32" for leaf in interface.actions.leaves()),
        action=_building(interface.actions, iter(range(interface.actions.size))),
    )
    return text, tree.defers and source is None


def _statements(node: Node, variables: Sequence[str], naming: Naming) -> Iterator[str]:
    if isinstance(node, Split):
        yield f"if {_condition(node, variables)}:"
        yield from (f"    {line}" for line in _statements(node.yes, variables, naming))
        yield from _statements(node.no, variables, naming)
    elif not node.formulas:
        yield "return usual  # your rule decides" if naming.interface.vectors else "return None  # your rule decides"
    else:
        values = [expression(formula, variables, f"usual[{place}]") for place, formula in enumerate(node.formulas)]
        yield f"return [{', '.join(values)}]  # {fixed_action(node, naming) or ', '.join(naming.dimensions)}"


def _condition(split: Split, variables: Sequence[str]) -> str:
    test = split.test
    if isinstance(test, Among):
        return f"{variables[test.column]} in [{', '.join(map(exact, test.values))}]"
    return f"{expression(Formula(0.0, test.terms), variables)} <= {exact(test.threshold)}"


def _columns_read(root: Node) -> set[int]:
    return {column for _, node in walk(root) for column in (node if isinstance(node, Leaf) else node.test).columns}


def _identifiers(names: Sequence[str]) -> list[str]:
    taken = set(_TAKEN)
    found = []
    for column, name in enumerate(names):
        letters = (x if f"a{x}".isidentifier() else "_" for x in unicodedata.normalize("NFKC", name))
        identifier = re.sub("_+", "_", "".join(letters)).strip("_")
        while not identifier.isidentifier() or identifier in taken:
            identifier = f"x{column}_{identifier}".rstrip("_")
        taken.add(identifier)
        found.append(identifier)
    return found


def _reading(encoding: Encoding, source: str) -> Iterator[str]:
    """For each leaf of the space, an expression that gives its numbers as a list."""
    for key, part in zip(encoding.keys, encoding.parts, strict=True):
        yield from _reading(part, f"{source}[{key!r}]")
    if not encoding.parts:
        yield f"[{list(encoding.values)!r}.index({source})]" if encoding.values else f"_flat({source})"


def _building(encoding: Encoding, places: Iterator[int]) -> str:
    """An expression that gives the action in the env's own form, from the list `values`."""
    parts = [_building(part, places) for part in encoding.parts]
    if encoding.kind == "dict":
        return "{" + ", ".join(f"{key!r}: {part}" for key, part in zip(encoding.keys, parts, strict=True)) + "}"
    if encoding.kind == "tuple":
        return f"({', '.join(parts)},)"
    own = np.array([next(places) for _ in range(encoding.size)]).reshape(encoding.shape)
    return f"{list(encoding.values)!r}[values[{own}]]" if encoding.values else _nested(own)


def _nested(places: np.ndarray) -> str:
    if places.ndim > 1:
        return f"[{', '.join(map(_nested, places))}]"
    return f"values[{places[0]}:{places[-1] + 1}]" if places.ndim else f"values[{places}]"


def _dimensions(naming: Naming) -> Iterator[dict[str, Any]]:
    interface = naming.interface
    actions = interface.actions
    space = interface.vectors
    bounds = zip(actions.lows, actions.lows + actions.categories - 1, strict=True) if space is None else space.bounds
    for name, leaf, (low, high) in zip(naming.dimensions, leaf_of_each(actions), bounds, strict=True):
        yield {"name": name, "low": exact(low), "high": exact(high), "kind": _kind(leaf)}


def _kind(leaf: Encoding) -> str:
    dtype = np.dtype(leaf.dtype)
    return "choice" if leaf.counts else "whole" if dtype.kind != "f" else "float32" if dtype.itemsize < 8 else "float"


@cache
def _template() -> Any:
    import jinja2

    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "keep_trailing_newline": True}
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, **options)
    return environment.from_string(Path(__file__).with_suffix(".jinja").read_text(encoding="utf-8"))
