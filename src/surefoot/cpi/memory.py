"""Plain data as the flat arrays of a `Memory`, and back.

Plain data is an array, a number, a word, None, or a tuple or dataclass of plain data. Each array is named by its path,
as in "recent.0.behaviour_probs". Arrays are passed on and never copied, so a writer can tell which it has stored.
"""

from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from surefoot.cpi.parts import Memory

Data = TypeVar("Data")

_field_types = cache(get_type_hints)


def to_memory(data: Any, path: str = "") -> dict[str, np.ndarray]:
    if is_dataclass(data):
        parts = {field.name: getattr(data, field.name) for field in fields(data)}
    elif isinstance(data, tuple):
        parts = {str(index): part for index, part in enumerate(data)}
    elif data is None:
        return {}
    else:
        array = np.asarray(data)
        if array.dtype.hasobject:
            raise TypeError(f"{path} is not plain data, so it cannot be stored.")
        return {path: array}
    memory: dict[str, np.ndarray] = {}
    for name, part in parts.items():
        memory |= to_memory(part, f"{path}.{name}" if path else name)
    return memory


def from_memory(kind: type[Data], memory: Memory) -> Data | None:
    """None if the memory is empty, or its arrays are not those of a `kind`, as when something else wrote it.

    Only the annotations of `kind` say what is built, never the memory. Of a union, the first type that fits is built.
    """
    if get_origin(kind) in (Union, UnionType):
        built = (from_memory(option, memory) for option in get_args(kind))
        return next((data for data in built if data is not None), None)
    tree: dict[str, Any] = {}
    for path, array in memory.items():
        *branches, leaf = path.split(".")
        node = tree
        for name in branches:
            node = node.setdefault(name, {})
        node[leaf] = array
    try:
        data: Data = _build(kind, tree, {})
    except _Lacking:
        return None
    return data if memory and to_memory(data).keys() >= memory.keys() else None


class _Lacking(Exception):
    """The memory has no array where the type calls for one."""


def _build(kind: Any, node: Any, bound: dict[Any, Any]) -> Any:
    """`node` is an array, a dict of nodes, or None. `bound` gives the type that each type variable stands for."""
    kind = bound.get(kind, kind)
    origin = get_origin(kind) or kind
    arguments = get_args(kind)
    if origin in (Union, UnionType):
        *others, last = (option for option in arguments if option is not NoneType)
        if node is None:
            return None
        for option in others:
            with suppress(_Lacking):
                return _build(option, node, bound)
        return _build(last, node, bound)
    parts = node if isinstance(node, dict) else {}
    if origin is tuple:
        return tuple(_build(arguments[0], parts.get(str(index)), bound) for index in range(len(parts)))
    if isinstance(origin, type) and is_dataclass(origin):
        types = _field_types(origin)
        bound = dict(zip(getattr(origin, "__parameters__", ()), arguments, strict=True))
        # A field that was added since the memory was stored takes its default.
        names = [item.name for item in fields(origin) if item.name in parts or item.default is MISSING]
        return origin(**{name: _build(types[name], parts.get(name), bound) for name in names})
    if not isinstance(node, np.ndarray):
        raise _Lacking
    return node if origin is np.ndarray else node.item()
