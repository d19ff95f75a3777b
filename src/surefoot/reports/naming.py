"""Names for the numbers of an observation and for actions."""

from collections.abc import Iterator

import numpy as np

from surefoot.spaces.encoding import Encoding
from surefoot.spaces.interface import Interface


def column_names(interface: Interface, columns: np.ndarray) -> list[str]:
    if interface.per_action:
        return [f"feature {column}" for column in columns]
    if interface.observations.kind == "discrete":
        return ["state"]
    names = list(number_names(interface.observations, "" if interface.observations.kind == "dict" else "observation"))
    return [names[column] for column in columns]


def action_name(interface: Interface, index: int) -> str:
    """−1 stands for no usual action."""
    if index < 0:
        return "varies"
    values = list(map(str, interface.actions.cells(interface.actions.codes_at(np.array([index]))[0])))
    return f"action {values[0]}" if len(values) == 1 else f"action ({', '.join(values)})"


def number_names(encoding: Encoding, stem: str) -> Iterator[str]:
    for key, part in zip(encoding.keys, encoding.parts, strict=True):
        yield from number_names(part, f"{stem}[{key}]" if stem else str(key))
    if not encoding.parts:
        for index in np.ndindex(encoding.shape):
            yield stem if encoding.size == 1 else f"{stem}[{', '.join(map(str, index))}]"
