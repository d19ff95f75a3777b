"""Finding, by name, the variables that an object or function can reach: attributes, closures, globals, defaults."""

import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from io import IOBase
from logging import Logger
from types import BuiltinMethodType, CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

from surefoot.introspection.generators import global_generators, is_generator_type
from surefoot.introspection.object_state import SavedState, capture, slot_names

# The search goes outward from the root, so in a huge graph it is the remote variables that are left out.
_MOST_VARIABLES = 5000
# Objects of these packages are searched, but their code is not: it keeps nothing of the user's.
_LIBRARIES = sys.stdlib_module_names | {
    "_pytest",  # which writes itself into every function that has an `assert`
    "Box2D",
    "ciw",
    "gymnasium",
    "mujoco",
    "numba",
    "numpy",
    "pandas",
    "pygame",
    "salabim",
    "scipy",
    "simpy",
    "sklearn",
    "torch",
    "surefoot",
}
# Objects of these hold no state of the user's, and setting theirs would do harm.
_SKIPPED_PACKAGES = ("llvmlite.", "numba.")
_MISSING = object()


@dataclass(frozen=True)
class Binding:
    """A name, with the means to read and set its value."""

    name: str
    read: Callable[[], Any]
    write: Callable[[Any], None]
    holder: Any = None  # of an attribute: what tells it from the same attribute of another object
    settable: bool = True

    def now(self) -> "Variable":
        value = self.read()
        return Variable(self, value, capture([value], open_objects=False))


@dataclass(frozen=True, eq=False)
class Variable:
    """A binding, and what it held at one moment."""

    binding: Binding
    value: Any
    contents: SavedState

    def changed(self) -> bool:
        present = self.binding.read()
        if present is self.value:
            return self.contents.changed()
        comparable = isinstance(present, int | float | str) and type(present) is type(self.value)
        return not (comparable and present == self.value)

    def can_rewind(self) -> bool:
        """Generators are seeded instead, and an old handle may point at memory that has been freed."""
        if is_generator_type(type(self.value)) or self.value is _MISSING:
            return False
        return not capture([self.value, self.binding.read()]).handles


def rewind(found: Iterable[Variable]) -> None:
    for variable in found:
        if variable.value is not _MISSING:
            variable.binding.write(variable.value)
            variable.contents.restore()


def variables(root: Any, most: int = _MOST_VARIABLES) -> list[Variable]:
    found: list[Variable] = []
    queue = deque([(root, type(root).__name__)])
    seen = {id(root): root}
    while queue and len(found) < most:
        for binding in _bindings(*queue.popleft()):
            variable = binding.now()
            found.append(variable)
            for inner in variable.contents.unopened:
                if id(inner) not in seen:
                    seen[id(inner)] = inner
                    queue.append((inner, binding.name))
    return found


def moved_since(found: list[Variable], root: Any) -> list[Variable]:
    """The variables of `root` that have changed since they were `found`, and those that it has gained."""
    known = Counter(variable.binding.name for variable in found)
    present = variables(root)
    gained = Counter(variable.binding.name for variable in present) - known
    return [old for old in found if old.changed()] + [new for new in present if new.binding.name in gained]


def generators_in(found: Iterable[Variable]) -> list[Any]:
    """The global generators, and those that the variables hold."""
    held = [inner for variable in found for inner in variable.contents.unopened if is_generator_type(type(inner))]
    return list({id(generator): generator for generator in global_generators() + held}.values())


def iterators_in(found: Iterable[Variable]) -> list[Variable]:
    """The variables that hold an iterator, whose position can be neither read nor put back."""
    return [
        variable
        for variable in found
        if any(isinstance(inner, Iterator) and not _is_log(inner) for inner in variable.contents.unopened)
    ]


def names(found: Iterable[Variable]) -> str:
    return ", ".join(list(dict.fromkeys(variable.binding.name for variable in found))[:4])


def _is_log(value: Any) -> bool:
    return isinstance(value, Logger) or (isinstance(value, IOBase) and (value.closed or value.writable()))


def _bindings(owner: Any, name: str) -> Iterator[Binding]:
    if _is_log(owner) or isinstance(owner, ModuleType) or is_generator_type(type(owner)):
        return
    kind = type(owner)
    if str(getattr(kind, "__module__", "")).startswith(_SKIPPED_PACKAGES) or hasattr(kind, "sealed_for_surefoot"):
        return
    if isinstance(owner, FunctionType):
        yield from _function_bindings(owner)
    elif isinstance(owner, type):
        yield from _class_bindings(owner)
    elif isinstance(owner, MethodType | BuiltinMethodType):
        yield _read_only(name, (owner.__self__, getattr(owner, "__func__", None)))
    elif isinstance(owner, partial):
        yield _read_only(name, (owner.func, owner.args, owner.keywords))
    elif isinstance(owner, GeneratorType):
        frame = getattr(owner, "gi_frame", None)
        yield _read_only(name, tuple(frame.f_locals.values()) if frame else ())
    else:
        yield from _object_bindings(owner, name)


def _object_bindings(owner: Any, name: str) -> Iterator[Binding]:
    kind = type(owner)
    # A user knows their own classes and their wrappers by name, but a helper object by who holds it.
    prefix = name if _is_library(kind) and not hasattr(kind, "step") else kind.__name__
    attributes = getattr(owner, "__dict__", {})
    for key in list(attributes):
        yield _entry(f"{prefix}.{key}", attributes, key)
    for key in slot_names(kind):
        read = partial(getattr, owner, key, _MISSING)
        yield Binding(f"{prefix}.{key}", read, partial(object.__setattr__, owner, key), owner)
    yield _read_only(prefix, kind)


def _class_bindings(kind: type) -> Iterator[Binding]:
    if _is_library(kind):
        return
    yield _read_only(kind.__name__, kind.__bases__)
    for key, value in list(vars(kind).items()):
        name = f"{kind.__name__}.{key}"
        if isinstance(value, FunctionType | staticmethod | classmethod | property):
            yield _read_only(name, getattr(value, "__func__", None) or getattr(value, "fget", value))
        elif not key.startswith(("__", "_abc")):
            yield Binding(name, partial(vars(kind).get, key, _MISSING), partial(setattr, kind, key))


def _function_bindings(function: FunctionType) -> Iterator[Binding]:
    title = function.__name__
    code = function.__code__
    for key, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a cell that has no value yet
            read = partial(getattr, cell, "cell_contents")
            read()
            yield Binding(f"{key} (in the closure of {title})", read, partial(setattr, cell, "cell_contents"))
    for key in list(vars(function)):
        yield _entry(f"{title}.{key}", vars(function), key)
    positional = zip(
        reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False
    )
    for key, default in [*positional, *(function.__kwdefaults__ or {}).items()]:
        yield _read_only(f"{key} (a default argument of {title})", default)
    if not _is_library(function):
        yield from _global_bindings(function.__globals__, _names_used(code))


def _global_bindings(namespace: dict[str, Any], used: list[str]) -> Iterator[Binding]:
    for key in used:
        value = namespace.get(key, _MISSING)
        if isinstance(value, ModuleType):
            if not _is_library(value):
                yield from (_entry(f"{key}.{inner}", vars(value), inner) for inner in used if inner in vars(value))
        elif value is not _MISSING:
            yield _entry(f"{key} (a global)", namespace, key)


def _names_used(code: CodeType) -> list[str]:
    nested = [name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names_used(inner)]
    return list(dict.fromkeys([*code.co_names, *nested]))


def _entry(name: str, namespace: dict[str, Any], key: str) -> Binding:
    return Binding(name, partial(namespace.get, key, _MISSING), partial(namespace.__setitem__, key), namespace)


def _read_only(name: str, value: Any) -> Binding:
    return Binding(name, lambda: value, lambda _: None, settable=False)


def _is_library(code: type | FunctionType | ModuleType) -> bool:
    module = code.__name__ if isinstance(code, ModuleType) else getattr(code, "__module__", "builtins")
    return (module or "").partition(".")[0] in _LIBRARIES
