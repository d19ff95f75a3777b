"""An interval for the mean of samples that lie around a centre, on a ladder of caps."""

from dataclasses import dataclass

import numpy as np

from surefoot.confidence import betting
from surefoot.confidence.ladder import Rung, lowest_rung

# Samples are rounded to this many levels on each side, since a bound's cost grows with the number of distinct values.
# They are rounded down for the lower bound and up for the upper, so both still hold.
_LEVELS = 2**16


@dataclass(frozen=True)
class Scale:
    """It is fixed before the samples are drawn."""

    centre: float
    base: float  # the lowest cap on a sample's distance from the centre
    known: bool = False  # no sample can lie further out

    def rung(self, samples: np.ndarray) -> Rung:
        return Rung(self.base, 1.0) if self.known else lowest_rung(self.base, np.abs(samples - self.centre).max())

    def interval(self, samples: np.ndarray, risk: float) -> tuple[float, float]:
        """Half of the risk is on each side."""
        cap, share = self.rung(samples)
        level = cap / _LEVELS
        levels = (samples - self.centre) / level
        lower = betting.lower_bound(np.floor(levels) * level, cap, risk * share / 2)
        upper = betting.upper_bound(np.ceil(levels) * level, cap, risk * share / 2)
        return self.centre + lower, self.centre + upper
