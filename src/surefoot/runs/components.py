"""Policy components as the bytes of a file, and back. Nothing is pickled, and loading runs none of its code."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from surefoot.policies.components import Arrays, Component
from surefoot.policies.correction import Correction
from surefoot.policies.neural import Neural
from surefoot.policies.probes import RuleProbes, find_heuristic, find_rule
from surefoot.policies.regressors import Regressors
from surefoot.policies.rules import Heuristic, Rule
from surefoot.policies.tables import Ranking, Table, Uniform
from surefoot.policies.tree import Tree
from surefoot.policies.tunable import TUNED, find_tuned
from surefoot.runs.regressors import load_regressors
from surefoot.spaces.interface import Interface


def pack(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack(data: bytes) -> dict[str, np.ndarray]:
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        if archive.zip.testzip() is not None:
            raise ValueError("its content has changed")
        return dict(archive)


def dump(component: Component, probes: Mapping[Any, RuleProbes]) -> bytes:
    """A rule is code, so its name and its probes are stored in its place."""
    if component in probes:
        return pack({"kind": component.kind, "name": component.name, **probes[component].to_arrays()})
    return pack({"kind": component.kind, **component.to_arrays()})


def load(
    data: bytes,
    interface: Interface,
    rules: Sequence[Rule | Heuristic],
    regressor: Any,
    anchor: Component | None = None,
) -> Component:
    """`rules` and `regressor` are what the user has passed again, and `anchor` is that of the run's baseline.

    A file can only name one of the kinds listed here.
    """
    kinds: dict[str, Callable[[Arrays, Interface], Component]] = {
        Uniform.kind: Uniform.from_arrays,
        Table.kind: Table.from_arrays,
        Ranking.kind: Ranking.from_arrays,
        Neural.kind: Neural.from_arrays,
        Correction.kind: Correction.from_arrays,
        Tree.kind: Tree.from_arrays,
        Regressors.kind: partial(load_regressors, regressor=regressor),
        Rule.kind: partial(find_rule, rules=rules),
        Heuristic.kind: partial(find_heuristic, rules=rules),
        TUNED: lambda arrays, _: find_tuned(arrays, anchor),
    }
    arrays = unpack(data)
    kind = arrays["kind"].item()
    if kind not in kinds:
        raise ValueError(f"a component of the unknown kind {kind!r}")
    return kinds[kind](arrays, interface)
