"""What the exact algorithms return."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Iterate:
    """One policy along the way. Values are plain discounted sums, or average rewards where those are the goal."""

    time: float  # the updates so far; for a gradient flow, its time
    value: float  # η_D
    restart_value: float  # η_μ
    advantage: float  # OPT: the policy advantage of the greedy policy, on μ
    alpha: float | None  # the mixture step that led here; None at the start and for policy gradient


@dataclass(frozen=True, eq=False)
class History:
    """Every iterate, the first policy's included, and the (S, A) probabilities of the last."""

    iterates: tuple[Iterate, ...]
    policy: np.ndarray
    stop_reason: Literal["small_advantage", "max_updates", "end_of_time"]

    @property
    def updates(self) -> int:
        return len(self.iterates) - 1
