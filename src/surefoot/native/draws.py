"""An episode's keyed noise, as native code draws it."""

from typing import Any

import numba
import numpy as np

from surefoot import seeding
from surefoot.native.jit import inner_kernel

derive = numba.njit(seeding.derive)


to_unit = numba.njit(seeding.to_unit)


@inner_kernel
def uniform(key: Any, step: int, channel: int) -> float:
    """As `seeding.uniforms`, for one key."""
    return to_unit(derive(derive(key, np.uint64(step)), np.uint64(channel)))


@inner_kernel
def picked_component(edges: Any, count: int, key: Any, step: int) -> int:
    """How many of a mixture's `count` rising `edges` lie at or below this step's pick."""
    pick = uniform(key, step, np.int64(seeding.PICK)) if count else 0.0
    passed = 0
    while count:
        half = count >> 1
        passed = passed + (count - half if edges[passed + half] <= pick else 0)
        count = half
    return passed
