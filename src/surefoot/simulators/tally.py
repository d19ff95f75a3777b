"""Adding up the signals that steps report, and the bonus that their prices add to a learner's rewards."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from surefoot.native.jit import inner_kernel, kernel
from surefoot.simulators.episodes import Job, Reports

_SUM, _COUNT, _LAST = range(3)


class Tally(NamedTuple):
    """Plain arrays, so that native loops can fill them. A step's values are a row, with NaN for what it left out."""

    places: np.ndarray  # (k,) of each wanted signal in a row of values, or −1 if no step can report it
    prices: np.ndarray  # (2, k) of a value at every step, and of the last value when the episode stops
    figures: np.ndarray  # (episodes, 3, k) the sum, the count and the last value
    bonuses: np.ndarray  # (episodes,) discounted, as the rewards are

    @classmethod
    def start(cls, job: Job, names: Sequence[str]) -> "Tally":
        """`names` are those of the values in a row."""
        places = [names.index(signal.name) if signal.name in names else -1 for signal in job.signals]
        at_end = np.array([signal.per_episode == "last" for signal in job.signals])
        prices = np.array([~at_end, at_end]) * (job.prices or 0.0)
        return cls(np.array(places), prices, np.zeros((len(job), 3, len(places))), np.zeros(len(job)))

    def add(
        self, job: Job, episodes: np.ndarray, times: np.ndarray, values: np.ndarray, stops: np.ndarray
    ) -> np.ndarray:
        """Note one step for each row of `values`, in order, and give each one's bonus."""
        bonuses = np.empty(len(values))
        _add_rows(self, job.gamma, job.warmup, episodes, times, values, stops, bonuses)
        return bonuses

    def outcome(self, job: Job, reports: Reports) -> dict[str, Any]:
        """The fields of `Episodes` that hold the signals."""
        sums, counts, lasts = self.figures.transpose(1, 0, 2)
        reported = np.where(counts > 0, counts, np.nan)
        by_kind = {"sum": sums, "mean": sums / reported, "last": np.where(counts > 0, lasts, np.nan)}
        columns = [by_kind[signal.per_episode][:, place] for place, signal in enumerate(job.signals)]
        return {"signals": np.column_stack(columns), "reports": reports, "bonuses": self.bonuses}


def declared_reports(job: Job, names: Sequence[str]) -> Reports:
    """Those of a simulator that says beforehand what its steps report."""
    return Reports(tuple(signal.name for signal in job.signals if signal.name in names), (), tuple(map(repr, names)))


@inner_kernel
def add_step(tally: Any, episode: int, values: Any, counts: bool, discount: float, stops: bool) -> float:
    """Gives the step's bonus. A step of the warm-up has one too, but `counts` for nothing in the totals."""
    bonus = 0.0
    for signal in range(len(tally.places)):
        value = values[tally.places[signal]] if tally.places[signal] >= 0 else math.nan
        if math.isinf(value):
            raise ValueError("a measure that is not finite")
        if not math.isnan(value):
            bonus += tally.prices[0, signal] * value
            if counts:
                tally.figures[episode, _SUM, signal] += value
                tally.figures[episode, _COUNT, signal] += 1
                tally.figures[episode, _LAST, signal] = value
        if stops:
            bonus += tally.prices[1, signal] * tally.figures[episode, _LAST, signal]
    tally.bonuses[episode] += discount * bonus if counts else 0.0
    return bonus


@kernel
def _add_rows(
    tally: Any, gamma: float, warmup: int, episodes: Any, times: Any, values: Any, stops: Any, bonuses: Any
) -> None:
    for row in range(len(values)):
        time = times[row]
        bonuses[row] = add_step(tally, episodes[row], values[row], time >= warmup, gamma**time, stops[row])
