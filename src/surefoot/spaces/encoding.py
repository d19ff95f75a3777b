"""Observations and actions as flat rows of numbers, called codes, and back again."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces
from msgspec import Struct
from msgspec.structs import astuple

from surefoot.limits import MAX_OBSERVATION_SIZE, UnsupportedError, require_at_most
from surefoot.spaces.choices import Choice, Choices, plain


class Encoding(Struct, frozen=True, dict=True, omit_defaults=True):
    """A Gymnasium space as plain data. Codes keep every value as it is, so decoding loses nothing."""

    kind: Literal["discrete", "array", "tuple", "dict"]
    shape: tuple[int, ...] = ()
    dtype: str = "int64"
    starts: tuple[int, ...] = ()  # of a finite leaf: the least value in each column
    counts: tuple[int, ...] = ()  # of a finite leaf: how many values each column takes
    keys: tuple[str | int, ...] = ()
    parts: tuple["Encoding", ...] = ()
    values: tuple[Choice, ...] = ()  # of `Choices`, whose code is a value's position among these

    @classmethod
    def of(cls, space: Space, *, of_actions: bool = False) -> "Encoding":
        """Among actions, a Box of integers is finite. Among observations it is not, since it holds amounts."""
        of_part = partial(cls.of, of_actions=of_actions)
        if isinstance(space, spaces.Discrete):
            return cls("discrete", starts=(int(space.start),), counts=(int(space.n),))
        if isinstance(space, Choices):
            return cls("discrete", starts=(0,), counts=(len(space.values),), values=space.values)
        if isinstance(space, spaces.Tuple):
            return cls("tuple", keys=tuple(range(len(space))), parts=tuple(map(of_part, space.spaces)))
        if isinstance(space, spaces.Dict):
            return cls("dict", keys=tuple(space.keys()), parts=tuple(map(of_part, space.values())))
        if not isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
            raise UnsupportedError(
                f"The space {space} is not supported. Use Box, Discrete, MultiDiscrete, MultiBinary or "
                "surefoot.Choices, alone or inside Tuple and Dict; gymnasium.wrappers.TransformObservation can "
                "convert observations."
            )
        size = math.prod(space.shape)
        dtype = str(space.dtype)
        require_observation_size(size)
        if isinstance(space, spaces.Box) and of_actions and space.dtype.kind in "biu":
            lows, highs = (list(map(int, bound.ravel())) for bound in (space.low, space.high))
            # An unbounded Box has more values than an int64 can count, and is refused for its size anyway.
            counts = tuple(min(high - low + 1, 2**62) for low, high in zip(lows, highs, strict=True))
            return cls("array", space.shape, dtype, tuple(lows), counts)
        if isinstance(space, spaces.Box):
            return cls("array", space.shape, dtype)
        if isinstance(space, spaces.MultiBinary):
            return cls("array", space.shape, dtype, (0,) * size, (2,) * size)
        return cls("array", space.shape, dtype, tuple(space.start.ravel().tolist()), tuple(space.nvec.ravel().tolist()))

    def leaves(self) -> Iterator["Encoding"]:
        if self.kind in ("discrete", "array"):
            yield self
        for part in self.parts:
            yield from part.leaves()

    @cached_property
    def size(self) -> int:
        return sum(math.prod(leaf.shape) for leaf in self.leaves())

    @cached_property
    def lows(self) -> np.ndarray:
        """(size,) the least value of each finite column, and 0 for the others."""
        return np.array([low for leaf in self.leaves() for low in leaf.starts or (0,) * leaf.size], np.int64)

    @cached_property
    def categories(self) -> np.ndarray:
        """(size,) how many values each finite column takes, and 0 for the others."""
        return np.array([count for leaf in self.leaves() for count in leaf.counts or (0,) * leaf.size], np.int64)

    @cached_property
    def count(self) -> int:
        """How many values the space has, or 0 if it is not finite."""
        return math.prod(self.categories.tolist())

    def indices(self, codes: np.ndarray) -> np.ndarray:
        """The place of each of `codes` (batch, size or more) among a finite space's values."""
        columns = codes[:, : self.size].astype(np.int64) - self.lows
        return np.asarray(np.ravel_multi_index(tuple(columns.T), tuple(self.categories)))

    def codes_at(self, indices: np.ndarray) -> np.ndarray:
        return (np.stack(np.unravel_index(indices, tuple(self.categories)), axis=1) + self.lows).astype(np.float64)

    def cells(self, codes: np.ndarray) -> list[Choice]:
        """One row of codes as a person would write it: whole numbers in finite columns, and the values of `Choices`."""
        leaves = [leaf for leaf in self.leaves() for _ in range(leaf.size)]
        return [
            leaf.values[int(code)] if leaf.values else int(code) if leaf.counts else float(code)
            for leaf, code in zip(leaves, codes, strict=False)
        ]

    def invalid(self, codes: np.ndarray) -> np.ndarray:
        """Which of `codes` (batch, size or more) hold a value that is not finite, or not in its finite column."""
        return np.asarray(self.outside(codes).any(axis=1))

    def outside(self, codes: np.ndarray) -> np.ndarray:
        """As `invalid`, for each number: (batch, size)."""
        codes = codes[:, : self.size]
        bad = ~np.isfinite(codes)
        if self._any_finite:
            outside = (codes < self.lows) | (codes >= self.lows + self.categories) | (codes != np.floor(codes))
            bad |= outside & (self.categories > 0)
        return np.asarray(bad)

    def lost_in_dtype(self, codes: np.ndarray) -> np.ndarray:
        """(batch, size) which numbers a Box of integers cannot hold. An exported model would read them otherwise."""
        lost = np.zeros((len(codes), self.size), bool)
        for columns, least, greatest in self.integer_boxes:
            numbers = codes[:, columns]
            lost[:, columns] = numbers != np.floor(numbers).clip(least, greatest)
        return lost

    @cached_property
    def integer_boxes(self) -> list[tuple[slice, float, float]]:
        """The columns of each Box of integers, with the least and the greatest value of its dtype."""
        found = []
        first = 0
        for leaf in self.leaves():
            if not leaf.counts and np.dtype(leaf.dtype).kind in "biu":
                ends = (0, 1) if leaf.dtype == "bool" else (np.iinfo(leaf.dtype).min, np.iinfo(leaf.dtype).max)
                found.append((slice(first, first + leaf.size), float(ends[0]), float(ends[1])))
            first += leaf.size
        return found

    @cached_property
    def _any_finite(self) -> bool:
        return bool(self.categories.any())

    @cached_property
    def flatten(self) -> Callable[[Any], np.ndarray]:
        """A function from one value to its (size,) numbers. It raises on a value of the wrong form."""
        if self.values:
            positions = {value: position for position, value in enumerate(self.values)}
            return lambda value: np.array([positions[plain(value)]])
        if self.kind in ("discrete", "array"):
            size = self.size
            return lambda value: np.asarray(value).reshape(size)
        pieces = [(key, part.flatten) for key, part in zip(self.keys, self.parts, strict=True)]
        return lambda value: np.concatenate([flatten(value[key]) for key, flatten in pieces])

    def decode(self, codes: np.ndarray) -> Any:
        """The value that one row of codes stands for, in the space's own terms."""
        if self.kind == "discrete":
            return self.values[int(codes[0])] if self.values else int(codes[0])
        if self.kind == "array":
            return codes[: self.size].astype(self.dtype).reshape(self.shape)
        ends = np.cumsum([part.size for part in self.parts])
        values = [part.decode(codes[end - part.size : end]) for part, end in zip(self.parts, ends, strict=True)]
        return tuple(values) if self.kind == "tuple" else dict(zip(self.keys, values, strict=True))

    def is_batch(self, value: Any) -> bool:
        """Whether `value` has a batch axis in front, as Stable-Baselines3 passes observations."""
        if self.parts:
            return self.parts[0].is_batch(value[self.keys[0]])
        return np.ndim(value) > len(self.shape)

    def unstack(self, batch: Any) -> Any:
        """A sequence of values, from one or from a dict or tuple of arrays that each have a batch axis."""
        if isinstance(batch, Mapping):
            columns = [part.unstack(batch[key]) for key, part in zip(self.keys, self.parts, strict=True)]
            return [dict(zip(self.keys, values, strict=True)) for values in zip(*columns, strict=True)]
        if self.kind == "tuple" and isinstance(batch, tuple) and all(isinstance(x, np.ndarray) for x in batch):
            return list(zip(*batch, strict=True))
        return batch

    def __reduce__(self) -> tuple[Any, ...]:
        # The cached functions stay behind: they are closures, and cheap to make again.
        return Encoding, astuple(self)


def require_observation_size(size: int) -> None:
    require_at_most(size, MAX_OBSERVATION_SIZE, "numbers in an observation", "Pass features rather than raw images.")
