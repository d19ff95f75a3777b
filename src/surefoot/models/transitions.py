"""Steps of a real system, explored or logged, from which a model is learned."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import Space

from surefoot.models.from_arrays import read_arrays
from surefoot.models.from_csv import read_csv
from surefoot.simulators.interface import Interface

_ARRAYS = ("codes", "actions", "rewards", "next_codes", "ended", "first", "masks")


@dataclass(frozen=True, eq=False, repr=False)
class Transitions:
    interface: Interface
    codes: np.ndarray  # (steps, observation size)
    actions: np.ndarray  # (steps,) numbered from 0
    rewards: np.ndarray  # (steps,)
    next_codes: np.ndarray  # (steps, observation size); the same as `codes` where the step ended its episode
    ended: np.ndarray  # (steps,) True for an ending, never for a cut-off
    first: np.ndarray  # (steps,) whether the step began an episode
    masks: np.ndarray  # (steps, actions)

    @classmethod
    def from_arrays(
        cls,
        observations: Any,
        actions: Any,
        rewards: Any,
        next_observations: Any,
        ended: Any = None,
        *,
        episodes: Any = None,
        observation_space: Space | None = None,
        action_space: Space | None = None,
    ) -> Self:
        """From parallel arrays, with an entry for each step in the order that they happened.

        Args:
            ended: Gymnasium's `terminated`. A time limit is no ending.
            episodes: a label for each step's episode. Without it, an episode begins after an ending, and wherever an
                observation does not follow on from the step before.
            observation_space, action_space: the real system's. Without them, whole numbers that repeat are taken as
                finite observations, and anything else as continuous.
        """
        arrays = (observations, actions, rewards, next_observations, ended, episodes)
        return cls(*read_arrays(*arrays, observation_space, action_space))

    @classmethod
    def from_csv(
        cls, path: str | Path, *, observation_space: Space | None = None, action_space: Space | None = None
    ) -> Self:
        """From a file with the columns action and reward, and `x` and `next_x` for each number `x` of the observation.

        The columns ended and episode are optional.
        """
        return cls(*read_arrays(*read_csv(path), observation_space, action_space))

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: Any) -> "Transitions":
        return Transitions(self.interface, *(array[rows] for array in self.arrays().values()))

    def __add__(self, more: "Transitions") -> "Transitions":
        pairs = zip(self.arrays().values(), more.arrays().values(), strict=True)
        return Transitions(self.interface, *map(np.concatenate, pairs))

    def __repr__(self) -> str:
        return f"Transitions(steps={len(self)}, episodes={self.first.sum()})"

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _ARRAYS}

    @classmethod
    def recall(cls, interface: Interface, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(interface, *(arrays[name] for name in _ARRAYS))

    def split(self, generator: np.random.Generator) -> tuple["Transitions", "Transitions"]:
        """Nine tenths to fit, and a tenth to hold out."""
        order, held_out = generator.permutation(len(self)), max(1, len(self) // 10)
        return self[order[held_out:]], self[order[:held_out]]
