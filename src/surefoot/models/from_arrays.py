"""Checks a user's arrays of logged steps, and works out their spaces and where their episodes begin."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from surefoot.errors import SurefootError
from surefoot.simulators.batched import unbounded
from surefoot.simulators.interface import Interface

# Counts keep a few numbers for every (observation, action), met or not.
MOST_COUNTED_PAIRS = 2**22


def read_arrays(
    observations: Any,
    actions: Any,
    rewards: Any,
    next_observations: Any,
    ended: Any,
    episodes: Any,
    observation_space: Space | None,
    action_space: Space | None,
) -> tuple[Any, ...]:
    """The fields of a `Transitions`."""
    seen = _numbers("observations", observations)
    steps = len(seen)
    codes, chosen = seen.reshape(steps, -1), _rows("actions", actions, steps)
    paid = _rows("rewards", rewards, steps, 1)
    flags = np.zeros((steps, 1)) if ended is None else _rows("ended", ended, steps, 1)
    _require("ended flag", flags, ~np.isin(flags[:, 0], (0, 1)), "neither true nor false")
    following = np.where(flags, codes, _rows("next_observations", next_observations, steps, codes.shape[1]))
    for what, values in (("observation", codes), ("action", chosen), ("reward", paid), ("next observation", following)):
        _require(what, values, ~np.isfinite(values).all(axis=1), "not finite")
    _require("action", chosen, (chosen % 1).any(axis=1), "not a whole number. Surefoot needs discrete actions")

    if action_space is None:
        action_space = _finite_space(chosen, chosen.shape[1:] if chosen.shape[1] > 1 else ())
    if observation_space is None:
        observation_space = _observation_space(np.vstack([codes, following]), seen.shape[1:], _size(chosen))
    interface = Interface.of(observation_space, action_space)
    for what, values, encoding, space in (
        ("observation", codes, interface.observations, observation_space),
        ("next observation", following, interface.observations, observation_space),
        ("action", chosen, interface.actions, action_space),
    ):
        outside = encoding.invalid(values) if values.shape[1] == encoding.size else np.ones(steps, bool)
        _require(what, values, outside, f"not in the space {space}")
    over, masks = flags[:, 0] == 1, np.ones((steps, interface.actions.count), bool)
    first = _beginnings(codes, following, over, episodes)
    return interface, codes, interface.actions.indices(chosen), paid[:, 0], following, over, first, masks


def _numbers(name: str, given: Any) -> np.ndarray:
    try:
        values = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise SurefootError(f"{name} must be numbers, as many for each step. Number any labels first.") from None
    if not values.ndim or not values.size:
        raise SurefootError(f"{name} must have an entry for each step; got {given!r}.")
    return values


def _rows(name: str, given: Any, steps: int, width: int | None = None) -> np.ndarray:
    values = _numbers(name, given)
    if len(values) != steps or (width is not None and values.size != steps * width):
        each = "" if width is None else f" of size {width}"
        raise SurefootError(f"{name} must have {steps:,} entries{each}, one a step; got the shape {values.shape}.")
    return values.reshape(steps, -1)


def _require(what: str, values: np.ndarray, faulty: np.ndarray, cause: str) -> None:
    for step in np.flatnonzero(faulty):
        shown = ", ".join(f"{value:g}" for value in values[step])
        raise SurefootError(f"The {what} of step {step + 1:,} ({shown}) is {cause}.")


def _observation_space(codes: np.ndarray, shape: tuple[int, ...], actions: int) -> Space:
    """Finite only where counting can work: few enough values, each met twice on average."""
    countable = not (codes % 1).any() and np.abs(codes).max() < 2**24 and _size(codes) * actions <= MOST_COUNTED_PAIRS
    if countable and len(np.unique(codes, axis=0)) <= max(len(codes) / 4, 16):
        return _finite_space(codes, shape)
    return unbounded(shape)


def _bounds(values: np.ndarray) -> tuple[list[int], list[int]]:
    """Each column's least value and its number of values."""
    lows, highs = values.min(axis=0), values.max(axis=0)
    return [int(low) for low in lows], [int(high) - int(low) + 1 for low, high in zip(lows, highs, strict=True)]


def _size(values: np.ndarray) -> int:
    return math.prod(_bounds(values)[1])


def _finite_space(values: np.ndarray, shape: tuple[int, ...]) -> Space:
    _require("action", values, (np.abs(values) >= 2**24).any(axis=1), "too large. Number the actions from 0")
    lows, counts = _bounds(values)
    if not shape:
        return spaces.Discrete(counts[0], start=lows[0])
    return spaces.MultiDiscrete(np.reshape(counts, shape), start=np.reshape(lows, shape))


def _beginnings(codes: np.ndarray, following: np.ndarray, ended: np.ndarray, episodes: Any) -> np.ndarray:
    if episodes is None:
        breaks = ~np.isclose(codes[1:], following[:-1], rtol=1e-6, atol=0).all(axis=1)
        return np.append(True, ended[:-1] | breaks)
    labels = np.asarray(episodes)
    if labels.shape != ended.shape:
        raise SurefootError(f"episodes must have {len(ended):,} labels, one a step; got the shape {labels.shape}.")
    first = np.zeros(len(labels), bool)
    first[np.unique(labels, return_index=True)[1]] = True
    return first
