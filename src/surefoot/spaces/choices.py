"""A finite space of words or arbitrary numbers."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import Space

from surefoot.errors import SurefootError

Choice = str | bool | int | float


class Choices(Space[Choice]):
    """One of `values`, such as "low" and "high", or 499, 999 and 9999. Masks and tables follow their order."""

    def __init__(self, values: Iterable[Any], seed: int | np.random.Generator | None = None) -> None:
        self.values: tuple[Choice, ...] = tuple(map(plain, values))
        for value in self.values:
            if not isinstance(value, Choice) or (isinstance(value, float) and not math.isfinite(value)):
                raise SurefootError(f"Choices takes words and finite numbers; got {value!r}.")
        self._members = frozenset(self.values)
        if isinstance(values, str) or not self.values or len(self._members) < len(self.values):
            raise SurefootError(f"Choices needs a list of one or more different values; got {values!r}.")
        super().__init__(shape=(), seed=seed)

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> Choice:
        weights = probability if mask is None else np.divide(mask, np.sum(mask))
        return self.values[self.np_random.choice(len(self.values), p=weights)]

    def contains(self, x: Any) -> bool:
        value = plain(x)
        return isinstance(value, Choice) and value in self._members

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Choices) and self.values == other.values

    def __repr__(self) -> str:
        return f"Choices({list(self.values)})"


def plain(value: Any) -> Any:
    """A NumPy scalar, or an array of one element, as Python's own type."""
    return value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
