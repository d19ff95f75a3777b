"""What a part of a policy's mixture must provide, and the view of the states on which it acts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from surefoot.spaces.interface import Interface


@dataclass(frozen=True)
class View:
    """A batch of states as a policy sees them."""

    codes: np.ndarray  # (batch, width)
    masks: np.ndarray  # (batch, actions)
    observations: Sequence[Any] | None = None  # the env's own objects, where they are at hand

    @classmethod
    def empty(cls, interface: Interface) -> "View":
        return cls(np.zeros((0, interface.width)), interface.action_space.all_legal(0))

    def __len__(self) -> int:
        return len(self.codes)

    def rows(self, rows: np.ndarray) -> "View":
        observations = None if self.observations is None else [self.observations[row] for row in rows]
        return View(self.codes[rows], self.masks[rows], observations)


class Component(Protocol):
    @property
    def program(self) -> np.ndarray | None:
        """What native code runs, or None if only Python can run this component."""

    @property
    def is_local(self) -> bool:
        """Whether playing changes it, so that it must see its episodes in this process, in order."""
        return False

    @property
    def is_plain(self) -> bool:
        """Whether it is only arrays, and so can be copied, exported and asked about any state without running code."""
        return False

    def probabilities(self, view: View) -> np.ndarray:
        """(batch, actions), zero for illegal actions."""


def as_program(*parts: Any) -> np.ndarray:
    return np.concatenate([np.ravel(part) for part in parts], dtype=np.float32, casting="unsafe")
