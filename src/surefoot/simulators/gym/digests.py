"""Digests of an env's variables, by which two envs are compared without playing them."""

import hashlib
import pickle
import time
from collections import deque
from collections.abc import Collection
from datetime import datetime
from enum import Enum
from operator import ne
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from surefoot.introspection.generators import is_generator_type
from surefoot.introspection.object_state import slot_names
from surefoot.introspection.variables import variables
from surefoot.simulators.gym.adapter import is_env

# By the name of a variable, with a digest for each object that has one of that name.
Digests = dict[str, list[bytes]]

_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_CODE = (type, FunctionType, BuiltinFunctionType, MethodType, ModuleType)
# Objects of these packages keep their numbers where a search of variables does not look.
_DATA_PACKAGES = ("numpy", "pandas", "scipy", "torch")
_RECENT_SECONDS = 3_600


def digests(env: Any, only: Collection[str] | None = None) -> Digests:
    """Generators count as equal, since what they draw is noise."""
    found: Digests = {}
    for variable in variables(env):
        name = variable.binding.name
        if only is None or name in only:
            found.setdefault(name, []).append(_digest(variable.value))
    return found


def differing(first: Digests, second: Digests) -> list[str]:
    """Among the variables that both have. In a huge graph of objects, two searches may stop at different places."""
    return [name for name in first if any(map(ne, first[name], second.get(name, ())))]


def _digest(value: Any) -> bytes:
    found = hashlib.blake2b()
    pickler = _ByContent(SimpleNamespace(write=found.update), protocol=4)
    pickler.fast = True  # no memo, so the bytes do not depend on which equal objects are identical
    try:
        pickler.dump("now" if _is_timestamp(value) else value)
    except Exception:  # such as a list that holds itself
        return b"unreadable"
    return found.digest()


def _is_timestamp(value: Any) -> bool:
    """Monitoring wrappers note when they were made, which says nothing of the problem."""
    seconds = value.timestamp() if isinstance(value, datetime) else value
    return isinstance(seconds, float) and abs(seconds - time.time()) < _RECENT_SECONDS


class _ByContent(pickle.Pickler):
    """Writes data in full, and only a word for an object whose attributes are variables in their own right."""

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if value is str or isinstance(value, _CONTAINERS):
            return NotImplemented
        if isinstance(value, _CODE):
            return str, (getattr(value, "__name__", ""),)
        if isinstance(value, Enum):
            return str, (value.name,)
        is_data = kind.__module__.partition(".")[0] in _DATA_PACKAGES
        is_searched = (kind.__dictoffset__ or slot_names(kind)) and not is_data
        if is_searched or is_generator_type(kind):
            return str, ("env" if is_env(value) else kind.__name__,)
        try:
            return value.__reduce_ex__(4)
        except Exception:  # a handle to something outside Python
            return str, (kind.__name__,)
