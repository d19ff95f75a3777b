"""Gymnasium spaces for whatever an env declares in their place."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from surefoot.limits import UnsupportedError
from surefoot.spaces.choices import Choices
from surefoot.spaces.faults import ONE_AGENT, brief


def as_space(given: Any) -> Space:
    """From a space of the old gym package, a count, or a list of values. A Gymnasium space stays as it is."""
    if isinstance(given, Space):
        return given
    if isinstance(given, Integral) and int(given) > 0:
        return spaces.Discrete(int(given))
    if isinstance(given, list | tuple | range | np.ndarray) and all(map(np.isscalar, given)):
        return Choices(given)
    # The old package need not be installed, so its spaces are known by the names of their classes.
    names = {kind.__name__ for kind in type(given).__mro__}
    if "Discrete" in names:
        return spaces.Discrete(given.n, start=getattr(given, "start", 0))
    if "Box" in names:
        return spaces.Box(given.low, given.high, dtype=np.dtype(given.dtype).type)
    if "MultiDiscrete" in names:
        return spaces.MultiDiscrete(given.nvec)
    if "MultiBinary" in names:
        return spaces.MultiBinary(given.n)
    if "Tuple" in names:
        return spaces.Tuple(map(as_space, given.spaces))
    if "Dict" in names:
        return spaces.Dict([(key, as_space(part)) for key, part in given.spaces.items()])
    raise UnsupportedError(
        f"The space {brief(given)} is not supported. Use one of gymnasium.spaces. If it holds a space for each of "
        f"several agents: {ONE_AGENT}."
    )


def space_around(observation: Any) -> Space:
    """For an env that declares no observation space: any numbers, laid out as in this observation."""
    if isinstance(observation, Mapping):
        return spaces.Dict([(key, space_around(part)) for key, part in observation.items()])
    try:
        return spaces.Box(-np.inf, np.inf, np.asarray(observation).astype(float, casting="same_kind").shape, np.float64)
    except (TypeError, ValueError):
        raise UnsupportedError(
            f"The observation {brief(observation)} is not an array of numbers, so the env must declare an "
            "observation_space. surefoot.Choices takes words, and gymnasium.spaces.Tuple takes parts of several kinds."
        ) from None
