"""Saving what Python objects hold, and putting it back into the same objects, so that aliases survive."""

import logging
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Space

from surefoot.introspection.generators import is_generator_type, is_global

_CONSTANT_TYPES = (Space, EnvSpec, type, FunctionType, ModuleType, Enum, logging.Logger)
# A trained model may hold gigabytes of past experience, which a search of its variables must not copy.
_LARGEST_SEARCHED_ARRAY = 2**22


class _Access(NamedTuple):
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], None]


@dataclass(slots=True)
class SavedState:
    """What some objects held at one moment."""

    parts: list[tuple[_Access, Any, Any]] = field(default_factory=list)  # access, container, what it held
    generators: list[Any] = field(default_factory=list)
    handles: list[Any] = field(default_factory=list)  # objects whose insides Python cannot see
    unopened: list[Any] = field(default_factory=list)

    def restore(self) -> None:
        for access, container, held in self.parts:
            access.write(container, held)

    def changed(self) -> bool:
        try:
            return any(access.read(container) != held for access, container, held in self.parts)
        except (ValueError, RuntimeError):  # an array was replaced by another, and `!=` has no single answer
            return True


def capture(roots: Iterable[Any], skip: Iterable[int] = (), *, open_objects: bool = True) -> SavedState:
    """Save all that `roots` reach, but for the objects whose ids are in `skip`.

    Without `open_objects` only containers and modest arrays are saved, and the rest is listed as unopened.
    """
    contents = SavedState()
    seen = set(skip)
    queue = list(roots)
    for value in queue:
        if id(value) in seen:
            continue
        seen.add(id(value))
        kind = type(value)
        opener = _OPENERS.get(kind) or _register_type(kind)
        if not open_objects and (opener not in _DATA_OPENERS or _is_huge(value)):
            contents.unopened.append(value)
            continue
        for item in opener(value, contents):
            if type(item) not in _VALUE_TYPES:
                queue.append(item)
    return contents


def slot_names(kind: type) -> list[str]:
    declared = (base for base in kind.__mro__ if "__slots__" in vars(base))
    return [name for base in declared for name, slot in vars(base).items() if isinstance(slot, MemberDescriptorType)]


def _is_huge(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.nbytes > _LARGEST_SEARCHED_ARRAY


def _refill(container: Any, held: Any) -> None:
    container.clear()
    container.update(held)


def _extend(container: Any, held: Any) -> None:
    container.clear()
    container.extend(held)


def _write_array(array: np.ndarray, held: bytes) -> None:
    if array.tobytes() != held:
        array[...] = np.frombuffer(held, array.dtype).reshape(array.shape)


def _write_items(array: np.ndarray, held: list[Any]) -> None:
    for index, item in enumerate(held):
        array.flat[index] = item


def _read_slots(owner: Any) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in slot_names(type(owner)) if hasattr(owner, name)}


def _write_slots(owner: Any, held: dict[str, Any]) -> None:
    for name, value in held.items():
        object.__setattr__(owner, name, value)


_MAPPING = _Access(dict, _refill)
_SET = _Access(set, _refill)
_SEQUENCE = _Access(list, _extend)
_ARRAY = _Access(np.ndarray.tobytes, _write_array)
_OBJECT_ARRAY = _Access(lambda array: list(array.flat), _write_items)
_SLOTS = _Access(_read_slots, _write_slots)


def _keep(access: _Access, container: Any, contents: SavedState) -> Any:
    held = access.read(container)
    contents.parts.append((access, container, held))
    return held


# An opener saves one object into `contents`, and gives the objects that it holds.


def _open_mapping(value: Any, contents: SavedState) -> Iterable[Any]:
    return _keep(_MAPPING, value, contents).values()


def _open_sequence(value: Any, contents: SavedState) -> Iterable[Any]:
    return _keep(_SEQUENCE, value, contents)


def _open_set(value: Any, contents: SavedState) -> Iterable[Any]:
    return _keep(_SET, value, contents)


def _open_tuple(value: Any, contents: SavedState) -> Iterable[Any]:
    return value


def _open_array(value: Any, contents: SavedState) -> Iterable[Any]:
    if value.dtype.kind == "O":
        return _keep(_OBJECT_ARRAY, value, contents)
    if value.flags.writeable:
        _keep(_ARRAY, value, contents)
    return ()


def _open_value(value: Any, contents: SavedState) -> Iterable[Any]:
    return ()


def _open_constant(value: Any, contents: SavedState) -> Iterable[Any]:
    """It is kept apart from `_open_value`, since a search of variables must be told of functions and classes."""
    return ()


def _open_generator(value: Any, contents: SavedState) -> Iterable[Any]:
    if not is_global(value):
        contents.generators.append(value)
    return ()


def _open_method(value: Any, contents: SavedState) -> Iterable[Any]:
    return (value.__self__,)


def _open_object(value: Any, contents: SavedState) -> Iterable[Any]:
    return _keep(_MAPPING, value.__dict__, contents).values()


def _open_slots(value: Any, contents: SavedState) -> Iterable[Any]:
    return [*_keep(_SLOTS, value, contents).values(), getattr(value, "__dict__", None)]


def _open_handle(value: Any, contents: SavedState) -> Iterable[Any]:
    contents.handles.append(value)
    return ()


_Opener = Callable[[Any, SavedState], Iterable[Any]]
_FAMILIES: list[tuple[Any, _Opener]] = [
    (_CONSTANT_TYPES, _open_constant),
    (dict, _open_mapping),
    (list | deque | bytearray, _open_sequence),
    (set, _open_set),
    (tuple | frozenset, _open_tuple),
    (np.ndarray, _open_array),
    (MethodType | BuiltinMethodType, _open_method),
]
_DATA_OPENERS = {_open_mapping, _open_sequence, _open_set, _open_tuple, _open_array, _open_value}
_OPENERS: dict[type, _Opener] = {}
_VALUE_TYPES: set[type] = {type(None), bool, int, float, str}


def _register_type(kind: type) -> _Opener:
    opener = _OPENERS[kind] = _opener_for(kind)
    if opener is _open_value:
        _VALUE_TYPES.add(kind)
    return opener


def _opener_for(kind: type) -> _Opener:
    if is_generator_type(kind):
        return _open_generator
    for family, opener in _FAMILIES:
        if issubclass(kind, family):
            return opener
    if slot_names(kind):
        return _open_slots
    if kind.__dictoffset__:
        return _open_object
    # By Python's convention, only immutable types are hashed by value: numbers, dates, ranges.
    hashed_by_value = kind.__hash__ not in (None, object.__hash__)
    return _open_value if hashed_by_value or kind is type(None) else _open_handle
