"""What an action is. Code elsewhere holds actions and masks as arrays, batch first, and asks the space about them."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from surefoot.spaces import masks
from surefoot.spaces.encoding import Encoding


class ActionSpace(Protocol):
    """A `distribution` is what `Policy.distribution` gives, with a row for each state. Only listed actions have one."""

    @property
    def outputs(self) -> int:
        """How many outputs a network needs to choose an action."""

    @property
    def step_width(self) -> int:
        """About how many numbers the choice of an action adds to a recorded step."""

    @property
    def to_env(self) -> Callable[[Any], Any]:
        """Gives one action in the env's own terms. A rollout looks it up once, and calls it at every step."""

    def from_env(self, value: Any) -> Any:
        """The action that the env knows as `value`. Raises ValueError if there is none."""

    def legal_from_env(self, value: Any, mask: np.ndarray) -> Any:
        """As `from_env`, and it also raises if the mask forbids the action."""

    def read_mask(self, mask: Any) -> np.ndarray:
        """One mask, from the env's form of it. Raises ValueError for an unknown form, or if it allows nothing."""

    def all_legal(self, rows: int) -> np.ndarray:
        """Masks that allow every action."""

    def is_stuck(self, masks: np.ndarray) -> np.ndarray:
        """(batch,) which masks allow no action."""

    def empty(self, rows: int) -> np.ndarray:
        """An array to be filled with actions."""

    def unforced(self, rows: int) -> np.ndarray:
        """The first actions of a job that leaves every choice to the policy."""

    def is_forced(self, first_actions: np.ndarray) -> np.ndarray:
        """(batch,) which of a job's first actions replace the policy's choice."""

    def same(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(batch,) which rows hold the same action, but for rounding."""

    def at_random(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """`count` random actions, with no regard to masks."""

    def others(self, action: Any, count: int, generator: np.random.Generator) -> np.ndarray:
        """Up to `count` random actions other than this one."""

    def sample(self, distribution: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """An action for each row, as a fixed function of its uniform draw, so that policies can share noise."""

    def contenders(
        self, outputs: np.ndarray, legal: np.ndarray, count: int, outsider_share: float, generator: np.random.Generator
    ) -> np.ndarray:
        """Masks of the actions worth trying: a network's `count` favourites, and in a share of the rows one other."""


@dataclass(frozen=True)
class Enumerated:
    """Finitely many actions, numbered from 0. A mask has a flag for each, and a distribution a probability."""

    encoding: Encoding

    @cached_property
    def outputs(self) -> int:
        return self.encoding.count

    @property
    def step_width(self) -> int:
        return self.outputs

    @property
    def to_env(self) -> Callable[[Any], Any]:
        return self._values.__getitem__ if self.encoding.kind == "discrete" else self._fresh_value

    def from_env(self, value: Any) -> int:
        encoding = self.encoding
        if encoding.kind == "discrete" and not encoding.values and isinstance(value, int | np.integer):
            index = int(value) - encoding.starts[0]
            if 0 <= index < encoding.counts[0]:
                return index
        try:
            codes = encoding.flatten(value)[None].astype(np.float64, casting="same_kind")
        except (TypeError, ValueError, LookupError):
            codes = np.full((1, encoding.size), np.nan)
        if encoding.invalid(codes)[0]:
            known = reprlib.repr(self._values) if encoding.values else f"{self.to_env(0)} to {self.to_env(-1)}"
            raise ValueError(f"{value!r}, which is not one of the actions {known}")
        return int(encoding.indices(codes)[0])

    def legal_from_env(self, value: Any, mask: np.ndarray) -> int:
        index = self.from_env(value)
        if not mask[index]:
            raise ValueError(f"{value!r}, which the mask forbids")
        return index

    def read_mask(self, mask: Any) -> np.ndarray:
        return masks.read_mask(self.encoding, mask)

    def all_legal(self, rows: int) -> np.ndarray:
        return np.ones((rows, self.outputs), bool)

    def is_stuck(self, masks: np.ndarray) -> np.ndarray:
        return np.asarray(~masks.any(axis=1))

    def empty(self, rows: int) -> np.ndarray:
        return np.empty(rows, np.int64)

    def unforced(self, rows: int) -> np.ndarray:
        return np.full(rows, -1, np.int64)

    def is_forced(self, first_actions: np.ndarray) -> np.ndarray:
        return first_actions >= 0

    def same(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.asarray(first == second)

    def at_random(self, count: int, generator: np.random.Generator) -> np.ndarray:
        return generator.integers(self.outputs, size=count)

    def others(self, action: Any, count: int, generator: np.random.Generator) -> np.ndarray:
        order = generator.permutation(self.outputs)
        return np.asarray(order[order != action][:count])

    def sample(self, distribution: np.ndarray, draws: np.ndarray) -> np.ndarray:
        totals = np.cumsum(distribution, axis=1)
        return np.asarray((totals <= draws[:, None] * totals[:, -1:]).sum(axis=1))

    def contenders(
        self, outputs: np.ndarray, legal: np.ndarray, count: int, outsider_share: float, generator: np.random.Generator
    ) -> np.ndarray:
        favourites = _top(outputs, legal, count)
        rows = np.flatnonzero(generator.random(len(legal)) < outsider_share)
        others = legal[rows] & ~favourites[rows]
        favourites[rows] |= _top(generator.random(others.shape), others, 1)
        return favourites

    @cached_property
    def _values(self) -> list[Any]:
        return [self.encoding.decode(codes) for codes in self.encoding.codes_at(np.arange(self.outputs))]

    def _fresh_value(self, action: int) -> Any:
        """A new object each time, since an env may change the array that it is given."""
        return self.encoding.decode(self.encoding.flatten(self._values[action]))


def action_flags(actions: np.ndarray, count: int) -> np.ndarray:
    """(batch, count) with only each row's action set."""
    return np.asarray(actions[:, None] == np.arange(count))


def one_hot(actions: np.ndarray, count: int) -> np.ndarray:
    return action_flags(actions, count).astype(np.float64)


def greedy(scores: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """Probability 1 on the first legal action with the highest score."""
    # A legal action with a score of −∞ must still beat the illegal ones.
    finite = np.maximum(scores.astype(np.float64), np.finfo(np.float64).min)
    return one_hot(np.where(legal, finite, -np.inf).argmax(axis=1), legal.shape[1])


def _top(scores: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    """Flags for the `count` allowed actions with the highest scores in each row."""
    if count >= scores.shape[1]:
        return allowed.copy()
    flags = np.zeros_like(allowed)
    ranked = np.argpartition(np.where(allowed, -scores, np.inf), count, axis=1)
    np.put_along_axis(flags, ranked[:, :count], True, axis=1)
    return np.asarray(flags & allowed)
