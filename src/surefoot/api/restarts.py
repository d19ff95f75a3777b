"""The forms that `restarts` accepts."""

import math
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np

from surefoot.api.options import look_up
from surefoot.api.problems import is_logs
from surefoot.cpi.parts import Explorer
from surefoot.errors import SurefootError
from surefoot.models.learn import read_logs
from surefoot.models.transitions import Transitions
from surefoot.restarts.archive import Archive
from surefoot.restarts.auto import Automatic
from surefoot.restarts.distributions import Mixture, Sampler, Start, States, Uniform
from surefoot.restarts.logged import logged_states
from surefoot.simulators.protocol import Restarts, Simulator


def as_restarts(given: Any, simulator: Simulator, columns: Any = None) -> Restarts:
    """A name; a sampler; a list of states; logs; or a mixture, as a dict or a list of (part, weight) pairs."""
    if isinstance(given, Restarts):
        return given
    if is_logs(given):
        return logged_states(logs_for(given, columns, simulator))
    if isinstance(given, str):
        named: dict[str, Callable[[], Restarts]] = {
            "auto": Automatic,
            "start": Start,
            "uniform": Uniform,
            "archive": Archive,
        }
        restarts = look_up("restarts", given, named, "a sampler, a list of states, or a mixture of these")()
        if given == "uniform" and simulator.capabilities.lockstep and not simulator.capabilities.sample_states:
            raise SurefootError(f"Uniform restarts need a function that samples states, and {simulator.name} has none.")
        return Mixture((Start(), restarts), (1, 1)) if given == "archive" else restarts
    if callable(given):
        return Sampler(given)
    if not isinstance(given, Mapping | list | tuple | np.ndarray) or not len(given):
        raise SurefootError(f"restarts must be a name, a sampler, a list of states or a mixture; got {given!r}.")
    pairs = list(given.items()) if isinstance(given, Mapping) else given
    if not isinstance(given, Mapping) and not any(map(_is_weighted_part, pairs)):
        return States(list(given))
    for pair in pairs:
        if (
            not isinstance(pair, tuple | list)
            or len(pair) != 2
            or not isinstance(pair[1], Real)
            or not 0 <= float(pair[1]) < math.inf
        ):
            raise SurefootError(f"Each part of a restart mixture needs a weight, 0 or more; got {pair!r}.")
    weighted = [(part, float(weight)) for part, weight in pairs if weight > 0]
    if not weighted:
        raise SurefootError("A restart mixture needs a weight above 0.")
    parts = [
        Archive() if isinstance(part, str) and part == "archive" else as_restarts(part, simulator, columns)
        for part, _ in weighted
    ]
    return Mixture(tuple(parts), tuple(weight for _, weight in weighted))


def logs_for(given: Any, columns: Any, simulator: Simulator) -> Transitions:
    """Logs in the simulator's own spaces."""
    return read_logs(given, None if isinstance(given, Transitions) else columns).on(simulator.interface)


def _is_weighted_part(item: Any) -> bool:
    """Whether this is (part, weight) rather than a state of two numbers."""
    if not isinstance(item, tuple | list) or len(item) != 2:
        return False
    return isinstance(item[0], str | list | Restarts) or callable(item[0]) or is_logs(item[0])


def explorers_in(restarts: Restarts) -> Iterator[Explorer]:
    if isinstance(restarts, Explorer):
        yield restarts
    for part in restarts.parts if isinstance(restarts, Mixture) else ():
        yield from explorers_in(part)
