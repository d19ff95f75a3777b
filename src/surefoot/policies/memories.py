"""What the components of a policy remember of the episodes that are being played."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surefoot.policies.components import Component, View


@dataclass(frozen=True)
class Memories:
    """An array for each component that has memory, with an entry for each episode. Other components are left out."""

    arrays: dict[Component, np.ndarray]

    @classmethod
    def start(cls, components: Sequence[Component], episodes: int) -> "Memories":
        return cls({part: np.array(part.start(episodes)) for part in components if part.has_memory})

    def rows(self, episodes: np.ndarray) -> "Memories":
        return Memories({part: memory[episodes] for part, memory in self.arrays.items()})

    def observe(self, episodes: np.ndarray, view: View, taken: np.ndarray) -> None:
        """Show one step of these episodes to every component that has memory."""
        for part, memory in self.arrays.items():
            # A memory that starts as whole numbers must not silently round what is written to it.
            memory[episodes] = part.observe(memory[episodes], view, taken).astype(memory.dtype, casting="same_kind")

    def restart(self, episodes: np.ndarray) -> None:
        for part, memory in self.arrays.items():
            memory[episodes] = part.start(len(episodes))
