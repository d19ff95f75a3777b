"""Every constraint limits a ratio of two means, over episodes.

A plain mean has a denominator of 1 in each episode that reports it, and a chance is the mean of a 0 or a 1.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from surefoot.simulators.episodes import Signal

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}


class Event(NamedTuple):
    comparison: str  # a key of `COMPARISONS`
    threshold: float


@dataclass(frozen=True)
class Constraint:
    """sign · (value − factor · the baseline's value − limit) ≥ 0.

    `parts` are (episodes, 2): each episode's numerator and denominator.
    """

    text: str
    sign: int  # 1 for a least value, and −1 for a greatest
    measure: Signal
    per: Signal | None = None  # the denominator
    event: Event | None = None
    limit: float = 0.0
    factor: float = 0.0

    @property
    def always_counts(self) -> bool:
        """Whether every episode's denominator is 1."""
        return self.per is None and (self.event is not None or self.measure.per_episode == "sum")

    def parts(self, values: dict[Signal, np.ndarray]) -> np.ndarray:
        measured = values[self.measure]
        if self.event is not None:
            happened = COMPARISONS[self.event.comparison](measured, self.event.threshold)
            return np.column_stack([happened, np.ones(len(measured))])
        below = ~np.isnan(measured) if self.per is None else np.nan_to_num(values[self.per])
        return np.column_stack([np.nan_to_num(measured), below])

    def samples(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        """(samples, 2) independent rows, whose ratio of means is the value less the baseline's share."""
        if not self.factor:
            return new
        if self.always_counts:
            return np.column_stack([new[:, 0] - self.factor * old[:, 0], new[:, 1]])

        # A difference of ratios has products of means in it. Two independent pairs give an unbiased sample of each.
        def product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            even = slice(0, len(first) - len(first) % 2, 2)
            return np.asarray((first[even] * second[1::2] + first[1::2] * second[even]) / 2)

        above = product(new[:, 0], old[:, 1]) - self.factor * product(old[:, 0], new[:, 1])
        return np.column_stack([above, product(new[:, 1], old[:, 1])])

    def slacks(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        """(episodes,) whose mean is how far inside the limit the estimate lies, and whose spread gives its error."""
        return self.sign * (linearised(new) - self.factor * linearised(old) - self.limit)


def value_of(parts: np.ndarray) -> float | None:
    """The ratio of means, if the denominator's is positive."""
    above, below = parts.sum(axis=0)
    return float(above / below) if below > 0 else None


def linearised(parts: np.ndarray) -> np.ndarray:
    """(episodes,) the ratio of means, plus what each episode does to it: the delta method."""
    value = value_of(parts)
    if value is None:
        return np.zeros(len(parts))
    return np.asarray(value + (parts[:, 0] - value * parts[:, 1]) / parts[:, 1].mean())


class Constraints(tuple[Constraint, ...]):
    """All those of a run. Their `parts` are (episodes, constraints, 2)."""

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        """What episodes must report. A mean comes with its sum, which shows how many steps report it."""
        named = [signal for each in self for signal in (each.measure, each.per) if signal is not None]
        sums = [Signal(signal.name, "sum") for signal in named if signal.per_episode == "mean"]
        return tuple(dict.fromkeys(named + sums))

    def parts(self, signals: np.ndarray) -> np.ndarray:
        values = dict(zip(self.signals, signals.T, strict=True))
        return np.stack([constraint.parts(values) for constraint in self], axis=1)

    def slacks(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        """(episodes, constraints)"""
        return np.column_stack([each.slacks(new[:, place], old[:, place]) for place, each in enumerate(self)])
