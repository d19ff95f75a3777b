"""Taking luck out of plain episodes. A group of them meets the same noise, but each draws its own actions."""

from typing import Any

import numpy as np

from surefoot.native.jit import kernel
from surefoot.simulators.episodes import Episodes

# An episode in the very same state counts as much as one at this squared distance, in standard deviations.
NEAR = 0.003


def without_shared_luck(errors: np.ndarray, episodes: Episodes, groups: np.ndarray) -> np.ndarray:
    """(steps,) one-step `errors`, less what the rest of each episode's group predicts of them at the same step.

    `groups` (episodes,) numbers the groups, in order. The nearest episodes count most, since luck works alike in like
    states. Where episodes have parted ways, the fitted slope is near zero and little is taken off.
    """
    if len(np.unique(groups)) == len(groups):
        return errors
    codes = episodes.recorded.codes
    places = (codes / (codes.std(axis=0) + 1e-30)).astype(np.float64)
    luck = _neighbours_errors(errors - errors.mean(), places, episodes.lengths, groups.astype(np.int64))
    return np.asarray(errors - np.clip(errors @ (luck - luck.mean()) / (luck @ luck or 1), 0, 1) * luck)


@kernel
def _neighbours_errors(errors: Any, places: Any, lengths: Any, groups: Any) -> Any:
    firsts = np.cumsum(lengths) - lengths
    totals = np.zeros(len(errors))
    weights = np.full(len(errors), 1e-30)
    for one in range(len(lengths)):
        other = one + 1
        while other < len(lengths) and groups[other] == groups[one]:
            for time in range(min(lengths[one], lengths[other])):
                here = firsts[one] + time
                there = firsts[other] + time
                distance = NEAR
                for column in range(places.shape[1]):
                    distance += (places[here, column] - places[there, column]) ** 2
                totals[here] += errors[there] / distance
                totals[there] += errors[here] / distance
                weights[here] += 1 / distance
                weights[there] += 1 / distance
            other += 1
    return totals / weights
