"""A heuristic's keyword arguments and a step's measures, on their way in and out of native code.

The native loops call the user's functions with fixed signatures. So these numbers lie in memory just past the end of
`parameters`, where only the wrappers below look.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from numbers import Real
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import literal_unroll
from numba.np.unsafe.ndarray import to_fixed_tuple

from surefoot.native.pointers import at
from surefoot.policies.tunable import Keywords, keyword_defaults


class Arguments(NamedTuple):
    parameters: np.ndarray
    measures: np.ndarray  # of the latest step


@dataclass(frozen=True)
class Extras:
    keywords: Mapping[str, float]  # the heuristic's last arguments, whose defaults are numbers
    measures: tuple[str, ...]

    @classmethod
    def of(cls, heuristic: Callable[..., Any] | None, measures: tuple[str, ...]) -> "Extras":
        defaults = {} if heuristic is None else keyword_defaults(heuristic)
        numbers = takewhile(lambda item: isinstance(item[1], Real), reversed(defaults.items()))
        return cls(dict(reversed(list(numbers))), measures)

    def arguments(self, parameters: np.ndarray, keywords: Keywords) -> Arguments:
        """Each call gets memory of its own, so threads share no measures."""
        if not self.keywords and not self.measures:
            return Arguments(parameters, np.empty(0))
        values = [keywords.get(name, default) for name, default in self.keywords.items()]
        whole = np.concatenate([parameters, values, np.zeros(len(self.measures))])
        return Arguments(whole[: len(parameters)], whole[len(parameters) + len(values) :])

    def with_keywords(self, heuristic: Any, leading: int, fills: bool) -> Callable[..., Any]:
        """A heuristic whose last argument is `parameters`, from one that has `leading` arguments and then keywords."""
        count = len(self.keywords)

        @numba.njit(nogil=True)
        def keywords(parameters: Any) -> Any:
            return to_fixed_tuple(numba.carray(at(parameters, len(parameters)), count), count)

        if leading == 1:
            return lambda seen, parameters: heuristic(seen, *keywords(parameters))
        if not fills:
            return lambda seen, parameters: heuristic(seen, parameters, *keywords(parameters))
        if leading == 2:
            return lambda seen, action, parameters: heuristic(seen, action, *keywords(parameters))
        return lambda seen, action, parameters: heuristic(seen, action, parameters, *keywords(parameters))

    def keeping_measures(self, step: Any) -> Callable[..., Any]:
        """A step that returns (reward, ended), from one that returns (reward, ended, measures)."""
        first = len(self.keywords)
        count = len(self.measures)

        def measured(state: Any, action: Any, noise: Any, parameters: Any) -> Any:
            reward, ended, values = step(state, action, noise, parameters)
            if len(values) != count:
                raise ValueError("step must return one value for each of the measures")
            kept = at(parameters, len(parameters) + first)
            place = 0
            for value in literal_unroll(values):  # Numba cannot enumerate a tuple of mixed types
                kept[place] = value
                place += 1  # noqa: SIM113
            return reward, ended

        return measured
