"""A finite problem's policy as the rows of a look-up table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Ranking
from surefoot.policies.tabulating import all_states
from surefoot.spaces.encoding import Encoding


@dataclass(frozen=True)
class Legend:
    """What a problem tells of its states and actions beyond their spaces."""

    state_names: Sequence[str] | None = None
    action_names: Sequence[str] | None = None
    masks: np.ndarray | None = None  # (states, actions)


@dataclass(frozen=True)
class Lookup:
    header: list[str]
    rows: Iterator[list[Any]]
    deterministic: bool
    use: str


def lookup(policy: Policy, legend: Legend) -> Lookup:
    interface = policy.interface
    actions = _cells(interface.actions, legend.action_names)
    if interface.masked and legend.masks is None:
        header, body = _preferences(policy, actions)
        deterministic = True
        use = "Take the first action in the state's row that is legal."
    else:
        chances = policy.distribution(all_states(interface, legend.masks))
        if deterministic := bool((np.count_nonzero(chances, axis=1) == 1).all()):
            header = _columns("action", interface.actions)
            body = (actions[best] for best in chances.argmax(axis=1))
            use = "Take the action in the state's row."
        else:
            header = [f"P({_joined(action)})" for action in actions]
            body = (row.tolist() for row in chances)
            use = "At every step, draw an action with the probabilities in the state's row."
    states = _cells(interface.observations, legend.state_names)
    rows = (state + row for state, row in zip(states, body, strict=True))
    return Lookup(_columns("state", interface.observations) + header, rows, deterministic, use)


def named_leaves(name: str, encoding: Encoding) -> Iterator[tuple[str, Encoding]]:
    """Each leaf of a space under its path, such as observation.stock or observation.0."""
    if encoding.kind in ("discrete", "array"):
        yield name, encoding
    for key, part in zip(encoding.keys, encoding.parts, strict=True):
        yield from named_leaves(f"{name}.{key}", part)


def _preferences(policy: Policy, actions: list[list[Any]]) -> tuple[list[str], Iterator[list[Any]]]:
    """Every action in the order in which a deterministic policy would take it, which serves for any mask."""
    if not policy.is_deterministic or policy.defers:
        raise SurefootError(
            "This policy's probabilities depend on the action mask, and the masks of the states are not known. Pass "
            "the MDP again (problem), or a function from a state to its mask (masks), or export to ONNX, which takes "
            "the mask as an input. A deterministic policy needs none of these."
        )
    interface = policy.interface
    part: Any = policy.components[0]
    scores = part.ranks if isinstance(part, Ranking) else part.network.outputs(all_states(interface).codes)
    names = ["action", *(f"fallback {place}" for place in range(1, len(actions)))]
    header = [column for name in names for column in _columns(name, interface.actions)]
    orders = np.argsort(-scores, axis=1, kind="stable")
    return header, ([cell for action in order for cell in actions[action]] for order in orders)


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
