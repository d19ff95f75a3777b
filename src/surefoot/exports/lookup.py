"""A finite problem's policy as the rows of a look-up table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.names import Names
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Ranking
from surefoot.policies.tabulating import all_states
from surefoot.policies.tree import Tree
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.naming import Naming


@dataclass(frozen=True)
class Legend:
    """What a problem tells of its states and actions beyond their spaces."""

    state_names: Sequence[str] | None = None
    action_names: Sequence[str] | None = None
    masks: np.ndarray | None = None  # (states, actions)
    names: Names = field(default_factory=Names)


@dataclass(frozen=True)
class Lookup:
    header: list[str]
    rows: Iterator[list[Any]]
    deterministic: bool
    use: str


def lookup(policy: Policy, legend: Legend) -> Lookup:
    interface = policy.interface
    naming = Naming(interface, legend.names)
    actions = _cells(interface.actions, naming.action_labels or legend.action_names)
    action_columns = ["action"] if naming.action_labels else _columns("action", interface.actions)
    if legend.names.actions and not naming.action_labels:
        action_columns = list(map(naming.heading, naming.dimensions))
    if interface.masked and legend.masks is None:
        places = range(1, len(actions))
        fallbacks = [
            f"fallback {place}{_suffix(column, action_columns)}" for place in places for column in action_columns
        ]
        header = action_columns + fallbacks
        body = ([cell for action in order for cell in actions[action]] for order in _preferences(policy))
        deterministic = True
        use = "Take the first action in the state's row that is legal."
    else:
        chances = policy.distribution(all_states(interface, legend.masks))
        if deterministic := bool((np.count_nonzero(chances, axis=1) == 1).all()):
            header = action_columns
            body = (actions[best] for best in chances.argmax(axis=1))
            use = "Take the action in the state's row."
        else:
            labels = map(naming.action, range(len(actions))) if legend.names.actions else map(_joined, actions)
            header = [f"P({label})" for label in labels]
            body = (row.tolist() for row in chances)
            use = "At every step, draw an action with the probabilities in the state's row."
    states = _cells(interface.observations, naming.state_labels or legend.state_names)
    state_columns = _columns("state", interface.observations)
    if legend.names.observations:
        state_columns = list(map(naming.heading, naming.columns))
    rows = (state + row for state, row in zip(states, body, strict=True))
    return Lookup(state_columns + header, rows, deterministic, use)


def named_leaves(name: str, encoding: Encoding) -> Iterator[tuple[str, Encoding]]:
    """Each leaf of a space under its path, such as observation.stock or observation.0."""
    if encoding.kind in ("discrete", "array"):
        yield name, encoding
    for key, part in zip(encoding.keys, encoding.parts, strict=True):
        yield from named_leaves(f"{name}.{key}", part)


def _suffix(column: str, action_columns: list[str]) -> str:
    return "" if len(action_columns) == 1 and "." not in column else f".{column.removeprefix('action.')}"


def _preferences(policy: Policy) -> np.ndarray:
    """(states, actions) in the order in which a deterministic policy would take them, which serves for any mask."""
    if not policy.is_deterministic or policy.defers:
        raise SurefootError(
            "This policy's probabilities depend on the action mask, and the masks of the states are not known. Pass "
            "the MDP again (problem), or a function from a state to its mask (masks), or export to ONNX, which takes "
            "the mask as an input. A deterministic policy needs none of these."
        )
    interface = policy.interface
    part: Any = policy.components[0]
    everywhere = all_states(interface)
    if isinstance(part, Tree):
        codes = interface.actions.codes_at(np.arange(interface.actions.count))
        wanted = codes[part.probabilities(everywhere).argmax(axis=1)]
        scores = -sum(np.abs(wanted[:, [place]] - own) for place, own in enumerate(codes.T))
    else:
        scores = part.ranks if isinstance(part, Ranking) else part.network.outputs(everywhere.codes)
    return np.argsort(-scores, axis=1, kind="stable")


def _columns(name: str, encoding: Encoding) -> list[str]:
    return [
        ".".join([path, *map(str, place)])
        for path, leaf in named_leaves(name, encoding)
        for place in np.ndindex(leaf.shape)
    ]


def _cells(encoding: Encoding, names: Sequence[str] | None) -> list[list[Any]]:
    """Each value of a finite space, as its name or its own values."""
    if names is not None:
        return [[name] for name in names]
    codes = encoding.codes_at(np.arange(encoding.count))
    return [encoding.cells(row) for row in codes.tolist()]


def _joined(cells: list[Any]) -> str:
    return " ".join(map(str, cells))
