"""A user's logged steps as they were read, before they have an order or spaces."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from surefoot.spaces.choices import Choice


@dataclass(frozen=True)
class Variables:
    """What the columns of an observation or an action stand for."""

    shape: tuple[int, ...]
    words: tuple[tuple[Choice, ...], ...]  # of each column: empty for numbers, else what its numbers are positions in

    def shown(self, row: np.ndarray) -> str:
        cells = zip(row, self.words, strict=True)
        return ", ".join(repr(words[int(number)]) if words else f"{number:g}" for number, words in cells)


@dataclass(frozen=True)
class Clock:
    """A column that may tell the order of the steps."""

    header: str
    times: np.ndarray  # (steps,)
    kind: Literal["dates", "steps", "numbers"]  # "steps" count within an episode


@dataclass(frozen=True)
class Log:
    observed: Variables
    chosen: Variables
    observations: np.ndarray  # (steps, observation size)
    actions: np.ndarray  # (steps, action size)
    rewards: np.ndarray  # (steps,)
    next_observations: np.ndarray | None  # None if they were not logged
    ended: np.ndarray  # (steps,)
    truncated: np.ndarray  # (steps,)
    episodes: np.ndarray | None  # (steps,) a number for each episode
    rows: np.ndarray  # (steps,) where each step stands in its source, counted from 1
    source: str = ""  # empty for arrays
    clock: Clock | None = None
    propensities: np.ndarray | None = None  # (steps,) the chance that each action had

    def take(self, steps: np.ndarray) -> "Log":
        if np.array_equal(steps, np.arange(len(self.rows))):
            return self
        arrays = {name: value[steps] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        clock = self.clock and replace(self.clock, times=self.clock.times[steps])
        return replace(self, clock=clock, **arrays)

    def place(self, step: int) -> str:
        """Where the step stands, for a message."""
        return f"row {self.rows[step]:,} of {self.source}" if self.source else f"step {self.rows[step]:,}"
