"""Checks a user's arrays of logged steps."""

from numbers import Real
from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.models.log import Log, Variables
from surefoot.spaces.choices import Choice

# Counts keep a few numbers for every (observation, action), met or not.
MOST_COUNTED_PAIRS = 2**22


def read_arrays(
    observations: Any, actions: Any, rewards: Any, next_observations: Any, ended: Any, episodes: Any, propensities: Any
) -> Log:
    seen = _cells("observations", observations)
    steps = len(seen)
    before = seen.reshape(steps, -1)
    paid = _numbers("rewards", rewards, steps)
    if next_observations is None:
        if episodes is not None or (ended is not None and not np.all(ended)):
            raise SurefootError("Without next_observations each step is an episode. Pass them for longer episodes.")
        next_observations, ended = observations, np.ones(steps)
    flags = np.zeros(steps) if ended is None else _numbers("ended", ended, steps)
    _require("ended flag", flags, ~np.isin(flags, (0, 1)), "neither true nor false")
    # Nothing follows an ending, so whatever was logged there is passed over.
    after = np.where(flags[:, None], before, _rows("next_observations", next_observations, steps, before.shape[1]))
    both, observed = _as_numbers("observations", np.vstack([before, after]), seen.shape[1:])
    taken = _rows("actions", actions, steps)
    chosen, choosing = _as_numbers("actions", taken, taken.shape[1:] if taken.shape[1] > 1 else ())
    checked = {"observation": both[:steps], "action": chosen, "reward": paid, "next observation": both[steps:]}
    for what, values in checked.items():
        _require(what, values, ~np.isfinite(values.reshape(steps, -1)).all(axis=1), "not finite")
    return Log(
        observed=observed,
        chosen=choosing,
        observations=both[:steps],
        actions=chosen,
        rewards=paid,
        next_observations=both[steps:],
        ended=flags == 1,
        truncated=np.zeros(steps, bool),
        episodes=None if episodes is None else _episode_numbers(episodes, steps),
        rows=np.arange(steps) + 1,
        propensities=None if propensities is None else _numbers("propensities", propensities, steps),
    )


def _cells(name: str, given: Any) -> np.ndarray:
    """Floats, or objects if there are words among them."""
    try:
        cells = np.array(given, np.float64)
    except (TypeError, ValueError):
        cells = np.array(given, object)
    if not cells.ndim or not cells.size:
        raise SurefootError(f"{name} must have an entry for each step; got {given!r}.")
    return cells


def _rows(name: str, given: Any, steps: int, width: int | None = None) -> np.ndarray:
    cells = _cells(name, given)
    if len(cells) != steps or (width is not None and cells.size != steps * width):
        each = "" if width is None else f" of size {width}"
        raise SurefootError(f"{name} must have {steps:,} entries{each}, one a step; got the shape {cells.shape}.")
    return cells.reshape(steps, -1)


def _numbers(name: str, given: Any, steps: int) -> np.ndarray:
    cells = _rows(name, given, steps, 1)[:, 0]
    if cells.dtype == object:
        raise SurefootError(f"{name} must be numbers, one a step.")
    return cells


def _as_numbers(name: str, cells: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, Variables]:
    """(rows, columns) floats, in which a column of words holds their positions."""
    if cells.dtype != object:
        return cells, Variables(shape, ((),) * cells.shape[1])
    numbers = np.empty(cells.shape)
    vocabularies: list[tuple[Choice, ...]] = []
    for place, column in enumerate(cells.T):
        if all(isinstance(cell, str) for cell in column):
            words, numbers[:, place] = np.unique(column.astype(str), return_inverse=True)
            vocabularies.append(tuple(words.tolist()))
        elif all(isinstance(cell, Real | np.bool_) for cell in column):
            numbers[:, place] = column
            vocabularies.append(())
        else:
            raise SurefootError(f"{name} must be numbers or words, as many for each step, and not both in one place.")
    return numbers, Variables(shape, tuple(vocabularies))


def _require(what: str, values: np.ndarray, faulty: np.ndarray, cause: str) -> None:
    for step in np.flatnonzero(faulty):
        shown = ", ".join(f"{value:g}" for value in np.atleast_1d(values[step]))
        raise SurefootError(f"The {what} of step {step + 1:,} ({shown}) is {cause}.")


def _episode_numbers(episodes: Any, steps: int) -> np.ndarray:
    labels = np.asarray(episodes)
    if labels.shape != (steps,):
        raise SurefootError(f"episodes must have {steps:,} labels, one a step; got the shape {labels.shape}.")
    return np.unique(labels, return_inverse=True)[1]
