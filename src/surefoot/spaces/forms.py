"""The Python types in which an env gives its observations.

Episodes are recorded as rows of codes. When a user's rule is asked about one later, it gets the same types again: a
list, a named tuple or a pandas row, and not the array that the space describes.
"""

import math
from collections import deque, namedtuple
from collections.abc import Iterable
from functools import cache
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from surefoot.spaces.encoding import Encoding

Kind = Literal["number", "scalar", "choice", "array", "series", "frame", "list", "tuple", "deque", "dict"]


class Form(Struct, frozen=True, omit_defaults=True):
    """A "number" is Python's own, and a "scalar" is NumPy's. Containers have parts, and the others have columns."""

    kind: Kind
    first: int = 0  # the first of its columns in a row of codes
    shape: tuple[int, ...] = ()
    dtype: str = "float64"
    labels: tuple[str | int, ...] = ()  # keys, a named tuple's fields, a row's index or a frame's columns
    parts: tuple["Form", ...] = ()

    @classmethod
    def of(cls, encoding: Encoding, value: Any, first: int = 0) -> "Form":
        """From one observation, which must fit the encoding."""
        if encoding.values:
            return cls("choice", first)
        if not encoding.parts:
            return cls._of_numbers(value, first)
        parts = {}
        for key, part in zip(encoding.keys, encoding.parts, strict=True):
            parts[key] = cls.of(part, value[key], first)
            first += part.size
        if encoding.kind == "tuple":
            return cls._of_sequence(value, parts.values())
        # The space sorts its keys, but a rule may go through the values in the env's order.
        keys = tuple(key for key in dict(value) if key in parts) if hasattr(value, "keys") else encoding.keys
        return cls("series" if _is_pandas(value) else "dict", labels=keys, parts=tuple(parts[key] for key in keys))

    @classmethod
    def _of_sequence(cls, value: Any, parts: Iterable["Form"]) -> "Form":
        kind: Kind = "list" if isinstance(value, list) else "deque" if isinstance(value, deque) else "tuple"
        if isinstance(value, np.ndarray):
            kind = "array"
        return cls(kind, labels=getattr(value, "_fields", ()), parts=tuple(parts))

    @classmethod
    def _of_numbers(cls, value: Any, first: int) -> "Form":
        if isinstance(value, list | tuple | deque) and value:
            size = np.size(value[0])
            parts = (cls._of_numbers(item, first + place * size) for place, item in enumerate(value))
            return cls._of_sequence(value, parts)
        array = np.asarray(value)
        dtype = array.dtype.name if array.dtype.kind in "biuf" else "float64"
        if _is_pandas(value):
            labels = (value.index if array.ndim == 1 else value.columns).tolist()
            storable = tuple(labels) if all(type(label) in (str, int) for label in labels) else ()
            return cls("series" if array.ndim == 1 else "frame", first, array.shape, dtype, storable)
        kind: Kind = "scalar" if isinstance(value, np.generic) else "number" if np.isscalar(value) else "array"
        return cls(kind, first, array.shape, dtype)

    def rebuild(self, encoding: Encoding, codes: np.ndarray) -> Any:
        """The observation that one row of codes stands for."""
        if self.kind == "choice":
            return encoding.cells(codes)[self.first]
        content: Any = [part.rebuild(encoding, codes) for part in self.parts] or self._numbers(codes)
        match self.kind:
            case "array":
                return np.asarray(content)
            case "number":
                return content.item()
            case "scalar":
                return content[()]
            case "tuple":
                return _named_tuple(self.labels)(*content) if self.labels else tuple(content)
            case "deque":
                return deque(content)
            case "dict":
                return dict(zip(self.labels, content, strict=True))
            case "series" | "frame":
                import pandas as pd

                labels = list(self.labels) or None
                return pd.Series(content, labels) if self.kind == "series" else pd.DataFrame(content, columns=labels)
        return content

    def _numbers(self, codes: np.ndarray) -> np.ndarray:
        """In the dtype of the first observation, unless that would change them: a stock may go from 0 to 0.5."""
        exact = codes[self.first : self.first + math.prod(self.shape)].reshape(self.shape)
        cast = exact.astype(self.dtype)
        return cast if (cast == exact).all() else exact.astype(np.float64)


def _is_pandas(value: Any) -> bool:
    return hasattr(value, "iloc")


@cache
def _named_tuple(fields: Any) -> Any:
    return namedtuple("Observation", fields, rename=True)
