"""`Generator.choice` for compiled simulators, which Numba does not have."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, overload_method, register_jitable


@overload_method(types.NumPyRandomGeneratorType, "choice")
def _choice(noise: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    def one(noise: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        options = _options(a)
        return options[_index(noise, _chances(p, len(options)))]

    def several(noise: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        options = _options(a)
        chances = _chances(p, len(options))
        picks = np.empty(size, np.int64)
        for place in range(size):
            picks[place] = _index(noise, chances)
            if not replace:
                chances[picks[place]] = 0
        return options[picks]

    return one if size is None or isinstance(size, types.NoneType | types.Omitted) else several


def _options(a: Any) -> Any:
    """The values to choose from. A whole number stands for all those below it."""
    return np.arange(a) if isinstance(a, int) else np.asarray(a)


@overload(_options)
def _compiled_options(a: Any) -> Any:
    def below(a: Any) -> Any:
        return np.arange(a)

    def listed(a: Any) -> Any:
        return np.asarray(a)

    return below if isinstance(a, types.Integer) else listed


@register_jitable
def _chances(p: Any, count: int) -> Any:
    """A new array of `count` weights."""
    if p is None:
        return np.ones(count)
    chances = np.asarray(p).astype(np.float64)
    if len(chances) != count or not (chances >= 0).all() or abs(chances.sum() - 1) > 1e-6:
        raise ValueError("noise.choice needs a probability for each option in p, and these must add up to 1")
    return chances


@register_jitable
def _index(noise: Any, weights: Any) -> int:
    """Inverts the distribution at one uniform number, so that paired episodes stay close where their weights differ."""
    totals = np.cumsum(weights)
    if not len(totals) or totals[-1] <= 0:
        raise ValueError("noise.choice has no option left to choose")
    return int((totals <= noise.random() * totals[-1]).sum())
