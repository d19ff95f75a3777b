"""Actions that are too many to list: a row of numbers, with one for each dimension."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from gymnasium import Space, spaces

from surefoot.limits import MAX_ACTIONS, UnsupportedError
from surefoot.spaces import dimensions
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.faults import UnusableValue, brief
from surefoot.spaces.masks import as_flags, joint_flags

Bounds = tuple[tuple[float, float], ...]

# Past this a float64 no longer holds every whole number. A bound so far out is taken to stand for none.
_FAR = 2.0**53


@dataclass(frozen=True)
class Vectors:
    """A dimension is an amount, which comes from a Box, or a choice among finitely many values.

    Actions are float64 rows of codes. A mask has a flag for each value of each choice, end to end, and no flags at all
    unless the problem is `masked`.
    """

    encoding: Encoding
    bounds: Bounds  # of each dimension; where the space has none, those of its dtype
    masked: bool = False

    @property
    def size(self) -> int:
        return len(self.bounds)

    @property
    def counts(self) -> np.ndarray:
        """(size,) the number of values of each choice, and 0 for an amount."""
        return self.encoding.categories

    @property
    def lows(self) -> np.ndarray:
        return self.table[:, dimensions.LOW]

    @property
    def highs(self) -> np.ndarray:
        return self.table[:, dimensions.HIGH]

    @property
    def whole(self) -> np.ndarray:
        return np.asarray(self.table[:, dimensions.GRAIN] == dimensions.WHOLE)

    @property
    def unbounded(self) -> np.ndarray:
        """(size,) which dimensions lack a bound on either side."""
        return np.asarray(self.table[:, [dimensions.OPEN_BELOW, dimensions.OPEN_ABOVE]].any(axis=1))

    @cached_property
    def first_flags(self) -> np.ndarray:
        """(size,) where each choice's flags begin in a mask."""
        return np.asarray(np.cumsum(self.counts) - self.counts)

    @cached_property
    def table(self) -> np.ndarray:
        """The space as native code reads it; see `dimensions`."""
        dtypes = [np.dtype(leaf.dtype) for leaf in self.encoding.leaves() for _ in range(leaf.size)]
        far = np.array([min(_FAR, _extremes(dtype)[1]) if dtype.itemsize >= 4 else np.inf for dtype in dtypes])
        lows, highs = np.array(self.bounds).T
        flags = np.where((self.counts > 0) & self.masked, self.first_flags, -1)
        fields = [lows, highs, list(map(_grain, dtypes)), self.counts, flags, lows <= -far, highs >= far]
        return np.ascontiguousarray(np.column_stack(fields), np.float64)

    @cached_property
    def outputs(self) -> int:
        return int(np.maximum(self.counts, 1).sum())

    @cached_property
    def mask_width(self) -> int:
        return int(self.counts.sum()) * self.masked

    @property
    def step_width(self) -> int:
        return self.size + self.mask_width

    @property
    def to_env(self) -> Callable[[Any], Any]:
        return self._decode

    def from_env(self, value: Any) -> np.ndarray:
        return self.legal_from_env(value, self._everything)

    def legal_from_env(self, value: Any, mask: np.ndarray) -> np.ndarray:
        try:
            row = self.encoding.flatten(value).astype(np.float64, casting="same_kind")
        except (TypeError, ValueError, LookupError):
            raise ValueError(f"{brief(value)}, which is not in the form of an action: {_form(self.encoding)}") from None
        if fault := self.fault(row[None], mask[None]):
            raise ValueError(f"{brief(value)}, {fault[1]}")
        return row

    def fault(self, actions: np.ndarray, masks: np.ndarray) -> tuple[int, str] | None:
        """The first row that is outside the space or its mask, and why. It rounds `actions` to their dtypes."""
        place = dimensions.find_fault(actions, np.ascontiguousarray(masks), self.table)
        if place < 0:
            return None
        row, index = divmod(place, self.size)
        value = float(actions[row, index])
        low, high = self.shown_bounds(index)
        if not math.isfinite(value):
            why = "is not finite"
        elif not self.lows[index] <= value <= self.highs[index]:
            why = f"is outside its bounds of {low:.9g} to {high:.9g}. Clip the action to the space"
        elif value != math.floor(value):
            why = "is not a whole number. Round the action"
        else:
            why = "the mask forbids"
        return row, f"whose number {index + 1} of {self.size} is {value:.17g}, which {why}"

    def shown_bounds(self, index: int) -> tuple[float, float]:
        """Infinite where the dimension has no bound."""
        dimension = self.table[index]
        low = -math.inf if dimension[dimensions.OPEN_BELOW] else dimension[dimensions.LOW]
        return low, math.inf if dimension[dimensions.OPEN_ABOVE] else dimension[dimensions.HIGH]

    def read_mask(self, mask: Any) -> np.ndarray:
        if not self.masked:
            raise UnusableValue("an action mask, though the problem was found to have none")
        flags = np.concatenate([np.zeros(0, bool), *map(np.ravel, _parts_of_mask(self.encoding, mask))])
        if len(flags) != self.mask_width:
            raise UnusableValue(
                f"an action mask of {len(flags):,} flags. These actions need {self.mask_width:,}: one for each value "
                "of each dimension, so two for each switch of a MultiBinary, and none for a Box"
            )
        for index in np.flatnonzero(self.counts)[self.legal_counts(flags[None])[0] == 0]:
            raise UnusableValue(f"an action mask with no legal value in dimension {index + 1}. Keep one legal in each")
        return flags

    def legal_counts(self, masks: np.ndarray) -> np.ndarray:
        """(batch, choices) how many values of each choice are legal."""
        return np.add.reduceat(masks, self.first_flags[self.counts > 0], axis=1, dtype=np.int64)

    def is_stuck(self, masks: np.ndarray) -> np.ndarray:
        return np.asarray((self.legal_counts(masks) == 0).any(axis=1))

    def allows(self, actions: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """(batch, size) which values the masks allow."""
        allowed = np.ones(actions.shape, bool)
        if self.mask_width:
            choices = self.counts > 0
            places = (actions - self.lows + self.first_flags)[:, choices].astype(np.int64)
            allowed[:, choices] = np.take_along_axis(masks, places, axis=1)
        return allowed

    def all_legal(self, rows: int) -> np.ndarray:
        return np.ones((rows, self.mask_width), bool)

    def empty(self, rows: int) -> np.ndarray:
        return np.empty((rows, self.size))

    def unforced(self, rows: int) -> np.ndarray:
        return np.full((rows, self.size), np.nan)

    def is_forced(self, first_actions: np.ndarray) -> np.ndarray:
        return np.asarray(~np.isnan(first_actions[:, 0]))

    def same(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        # A rule may round differently in another batch, or on another machine.
        slack = np.where(self.whole, 0, 1e-6 * np.abs(second).max(axis=0, initial=0))
        return np.asarray((np.abs(first - second) <= slack).all(axis=1))

    def random(self, masks: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """A legal action for each row, as a fixed function of its uniform draw."""
        actions = self.empty(len(draws))
        arrays = np.require(masks, bool, ["C", "W"]), self.table, np.require(draws, np.float64, ["C", "W"])
        dimensions.fill_rows_randomly(actions, *arrays)
        return actions

    def at_random(self, count: int, generator: np.random.Generator) -> np.ndarray:
        return self.random(self.all_legal(count), generator.random(count))

    def others(self, action: Any, count: int, generator: np.random.Generator) -> np.ndarray:
        drawn = self.at_random(count, generator)
        return np.asarray(drawn[(drawn != action).any(axis=1)])

    def listed_masks(self, masks: np.ndarray) -> np.ndarray:
        """(batch, actions) a flag for each joint action, where those are few enough to list."""
        if not 0 < self.encoding.count <= MAX_ACTIONS:
            self._refuse()
        return joint_flags(self.encoding, masks) if self.masked else np.ones((len(masks), self.encoding.count), bool)

    def sample(self, distribution: np.ndarray, draws: np.ndarray) -> NoReturn:
        self._refuse()

    def contenders(
        self, outputs: np.ndarray, legal: np.ndarray, count: int, outsider_share: float, generator: np.random.Generator
    ) -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise UnsupportedError(
            "These actions are continuous or too many to list, so they have no probabilities. Call the policy for "
            "its action."
        )

    def _decode(self, action: Any) -> Any:
        return self.encoding.decode(np.asarray(action))

    @cached_property
    def _everything(self) -> np.ndarray:
        return self.all_legal(1)[0]


def bounds_of(space: Space) -> Iterator[tuple[float, float]]:
    """Those of each dimension, in the order of the codes."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space.spaces:
            yield from bounds_of(part)
    elif isinstance(space, spaces.Box):
        ends = np.stack([space.low.ravel(), space.high.ravel()], axis=1).astype(np.float64)
        yield from map(tuple, ends.clip(*_extremes(np.dtype(space.dtype))).tolist())
    else:
        leaf = Encoding.of(space)
        yield from ((float(low), float(low + count - 1)) for low, count in zip(leaf.starts, leaf.counts, strict=True))


def _extremes(dtype: np.dtype) -> tuple[float, float]:
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    if dtype.kind == "b":
        return 0.0, 1.0
    return max(-_FAR, float(np.iinfo(dtype).min)), min(_FAR, float(np.iinfo(dtype).max))


def _grain(dtype: np.dtype) -> int:
    if dtype.kind != "f":
        return dimensions.WHOLE
    return dimensions.SINGLE if dtype.itemsize < 8 else dimensions.DOUBLE


def _parts_of_mask(encoding: Encoding, mask: Any) -> Iterator[np.ndarray]:
    """Flags in the order of the dimensions, however they are nested. A Box's part is None, or is left out."""
    if isinstance(mask, Mapping) and encoding.kind == "dict":
        for key, part in zip(encoding.keys, encoding.parts, strict=True):
            yield from _parts_of_mask(part, mask.get(key))
    elif isinstance(mask, tuple | list) and not all(map(np.isscalar, mask)):
        by_part = len(mask) == len(encoding.parts)
        for place, piece in enumerate(mask):
            yield from _parts_of_mask(encoding.parts[place] if by_part else encoding, piece)
    elif mask is not None:
        yield as_flags(mask)


def _form(encoding: Encoding) -> str:
    if encoding.parts:
        parts = ", ".join(f"{key!r}: {_form(part)}" for key, part in zip(encoding.keys, encoding.parts, strict=True))
        return f"a {encoding.kind} of ({parts})"
    if encoding.values:
        return f"one of {brief(list(encoding.values))}"
    return f"numbers in the shape {encoding.shape}" if encoding.shape else "a number"
