"""Saying why an observation or a reward cannot be used."""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from surefoot.spaces.encoding import Encoding

ONE_AGENT = (
    "Surefoot trains one agent. Write an env that takes one agent's action and plays the others inside its step, or "
    "one that takes all their actions as a MultiDiscrete and sums their rewards"
)
_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64})
_BRIEF = reprlib.Repr()
_BRIEF.maxother = 120


class UnusableValue(ValueError):
    """Something that the env gave. The message completes "The environment gave ..."."""


def brief(value: Any) -> str:
    return " ".join(_BRIEF.repr(value).split())


def what_happened(error: Exception) -> str:
    """Completes "The environment ...". Only its own exceptions are said to be raised by it."""
    return f"gave {error}" if isinstance(error, UnusableValue) else f"raised {error!r}"


def read_reward(reward: Any) -> float:
    if type(reward) in _NUMBERS:
        return float(reward)
    try:
        return float(np.asarray(reward, object).item())
    except (TypeError, ValueError):
        remedy = "Return one from every step"
        if isinstance(reward, Mapping | list | tuple | np.ndarray):
            remedy = (
                "Combine the rewards of several goals or agents into one, for example with "
                "gymnasium.wrappers.TransformReward, and report the parts in info"
            )
        raise UnusableValue(f"the reward {brief(reward)}, which is not a single number. {remedy}") from None


def observation_fault(encoding: Encoding, observation: Any) -> str | None:
    """What is wrong with an observation, in words that complete "The environment gave ...", or None."""
    try:
        codes = encoding.flatten(observation).astype(np.float64)
    except (TypeError, ValueError, LookupError):
        return (
            f"the observation {brief(observation)}, which is not in its space: {_misfit(encoding, observation, 'it')}. "
            "Make observation_space describe what reset and step return"
        )
    return codes_fault(encoding, codes)


def codes_fault(encoding: Encoding, codes: np.ndarray) -> str | None:
    """As `observation_fault`, for an observation that has been read as a row of codes."""
    codes = codes[: encoding.size]
    wrong = np.flatnonzero(encoding.outside(codes[None])[0] | encoding.lost_in_dtype(codes[None])[0])
    if not len(wrong):
        return None
    column = wrong[0]
    found = f"an observation whose number {column + 1} of {encoding.size} is {codes[column]:g}"
    if not np.isfinite(codes[column]):
        return f"{found}, which is not finite"
    if count := encoding.categories[column]:
        allowed = f"the whole numbers {encoding.lows[column]} to {encoding.lows[column] + count - 1}"
        return f"{found}, which is not in its space of {allowed}. Widen observation_space, or use a Box of floats"
    return f"{found}, which is not in its space, a Box of integers. Give the Box the dtype np.float32 or np.float64"


def _misfit(encoding: Encoding, value: Any, name: str) -> str:
    """Why `value` cannot be flattened. `name` is what to call it."""
    for key, part in zip(encoding.keys, encoding.parts, strict=True):
        try:
            item = value[key]
        except (TypeError, LookupError):
            return f"{name} has no entry {key!r}"
        try:
            part.flatten(item).astype(np.float64)
        except (TypeError, ValueError, LookupError):
            return _misfit(part, item, f"its entry {key!r}")
    if encoding.values:
        return f"{name} is not one of {brief(list(encoding.values))}"
    try:
        shape = np.asarray(value, np.float64).shape
    except (TypeError, ValueError):
        return f"{name} is not an array of numbers"
    return f"{name} has the shape {shape}, and the space has the shape {encoding.shape}"
