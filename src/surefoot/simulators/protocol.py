"""What every simulator declares."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from surefoot.objective import Objective
from surefoot.seeding import Stream
from surefoot.spaces.interface import Interface


@dataclass(frozen=True)
class Abilities:
    restore: bool  # episodes can start from a saved state
    branch: bool  # and that is cheap enough to try every action from each of many states
    sample_states: bool  # states can be drawn from the whole space


class Simulator(Protocol):
    """States are arrays with one entry for each episode: rows of numbers, or snapshots of a Gymnasium env."""

    name: str
    interface: Interface
    objective: Objective  # the problem's own
    time_limit: int | None  # where the simulator itself cuts episodes off

    @property
    def abilities(self) -> Abilities: ...

    def start_states(self, keys: np.ndarray) -> np.ndarray:
        """A state from the start distribution D for each key."""

    def sample_states(self, keys: np.ndarray) -> np.ndarray:
        """A state from the whole space for each key, if the simulator can."""


@runtime_checkable
class ArraySimulator(Simulator, Protocol):
    """A simulator whose states are the rows of a float64 array, stepped all at once."""

    def observe(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Codes (batch, observation size) and legal flags (batch, actions)."""

    def step(
        self, states: np.ndarray, actions: np.ndarray, keys: np.ndarray, step: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Next states, rewards and endings. The noise is that of `step` under each key. `states` may be overwritten."""


@runtime_checkable
class Learned(Protocol):
    """A simulator that was fitted to data. It is not the real system, so nothing played in it is certified."""

    model_notes: tuple[str, ...]  # what a result from it must say


@runtime_checkable
class Restarts(Protocol):
    def draw(self, simulator: Simulator, count: int, stream: Stream) -> np.ndarray:
        """`count` states to start episodes from, in the simulator's own form."""
