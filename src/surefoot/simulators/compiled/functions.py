"""Compiling the user's functions, and fitting them to the signatures that the native loops call."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from surefoot.errors import SimulatorError
from surefoot.simulators.action_rows import row_dtype
from surefoot.simulators.compiled import kernels
from surefoot.simulators.compiled.extras import Extras
from surefoot.simulators.compiled.kernels import ROW, SIGNATURES
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.interface import Interface
from surefoot.spaces.masks import flag_places

_FORMS = {
    "start": "start(state, noise), which fills state and returns nothing",
    "sample_state": "sample_state(state, noise), which fills state and returns nothing",
    "step": "step(state, action, noise), which changes state and returns (reward, ended), or with measures "
    "(reward, ended, a tuple of their values)",
    "observe": "observe(state, observation), which fills observation and returns nothing",
    "mask": "mask(state, legal), which clears the flags of illegal actions and returns nothing",
    "heuristic": "heuristic(observation), which returns an action, or for rows heuristic(observation, action), which "
    "fills one",
    "project": "project(observation, action), which returns an array",
}


def compile_all(sources: Mapping[str, Any], interface: Interface, takes_rows: bool, extras: Extras) -> dict[str, Any]:
    """A compiled function for each of `SIGNATURES`. `sources` has the user's by their roles, or None."""
    compiled: dict[str, Any] = {}
    for role, source in sources.items():
        if source is None:
            continue
        with _explained(role):
            if role == "step" and extras.measures:
                source = extras.keeping_measures(_with_parameters(source, 4))
            if role == "heuristic" and extras.keywords:
                source = _with_keywords(source, extras, takes_rows)
            if takes_rows and role in _OF_ROWS:
                compiled |= _OF_ROWS[role](source, interface)
            else:
                compiled[role] = _compile(source, SIGNATURES[role])
    compiled.setdefault("sample_state", compiled["start"])
    for role, stand_in in kernels.STAND_INS.items():
        if role not in compiled:
            compiled[role] = _compile(stand_in, SIGNATURES[role])
    return compiled


@contextmanager
def _explained(role: str) -> Iterator[None]:
    try:
        yield
    except (NumbaError, TypeError) as error:
        if missing := re.search(r"Unknown attribute '(\w+)' of type NumPyRandomGenerator", str(error)):
            raise SimulatorError(
                f"The simulator's {role} function calls noise.{missing[1]}, which Numba does not have. Build that "
                "draw from methods that it has, such as random, integers, choice, normal, gamma, poisson and binomial."
            ) from error
        raise SimulatorError(
            f"Numba could not compile the simulator's {role} function. It must be {_FORMS[role]}, and whatever it "
            f"calls must be decorated with numba.njit. Numba said:\n{error}"
        ) from error


def _compile(source: Any, signature: Any) -> Any:
    """`source` compiled for the signature. A function that Numba already wraps keeps its own options."""
    function = _with_parameters(source, len(signature.args))
    if function.signatures and signature not in function.nopython_signatures:
        # Compiled already with another return type, which a pointer must not be cast from.
        function = numba.njit(function.py_func, nogil=True, boundscheck=True)
    function.compile(signature)
    return function


def _arguments(source: Any) -> int:
    return len(inspect.signature(source.py_func if is_jitted(source) else source).parameters)


def _with_parameters(source: Any, arguments: int) -> Any:
    """`source` as a Numba function of so many arguments, the last of which is `parameters`."""
    wrapped = _arguments(source) < arguments
    # What only its wrapper calls needs no way in from Python, and compiles sooner without one.
    options = {"no_cpython_wrapper": wrapped, "no_cfunc_wrapper": wrapped}
    function = source if is_jitted(source) else numba.njit(source, nogil=True, boundscheck=True, **options)
    return numba.njit(_ignoring_parameters(function, arguments - 1), nogil=True) if wrapped else function


def _with_keywords(source: Any, extras: Extras, takes_rows: bool) -> Callable[..., Any]:
    heuristic = source if is_jitted(source) else numba.njit(source, nogil=True, boundscheck=True)
    leading = _arguments(source) - len(extras.keywords)
    fills = takes_rows and leading > 1
    if fills and leading == 2:
        fills = _returns_nothing(heuristic, (ROW, ROW, *[types.float64] * len(extras.keywords)))
    return extras.with_keywords(heuristic, leading, fills)


def _returns_nothing(function: Any, arguments: tuple[Any, ...]) -> bool:
    function.compile(arguments)
    return bool(function.overloads[arguments].signature.return_type == types.none)


def _ignoring_parameters(function: Any, arguments: int) -> Callable[..., Any]:
    if arguments == 1:
        return lambda first, parameters: function(first)
    if arguments == 2:
        return lambda first, second, parameters: function(first, second)
    return lambda first, second, third, parameters: function(first, second, third)


def _every_row(actions: Encoding) -> np.ndarray:
    return actions.codes_at(np.arange(actions.count)).astype(row_dtype(actions))


def _step(source: Any, interface: Interface) -> dict[str, Any]:
    if interface.vectors and row_dtype(interface.actions) is np.float64:
        return {"step_row": _compile(source, SIGNATURES["step_row"])}
    step = _with_parameters(source, 4)
    if interface.vectors:

        def on_integers(state: Any, action: Any, noise: Any, parameters: Any) -> Any:
            # The row is the loop's own scratch, so it is converted where it lies.
            whole = action.view(np.int64)
            for index in range(len(action)):
                whole[index] = int(action[index])
            return step(state, whole, noise, parameters)

        return {"step_row": _compile(on_integers, SIGNATURES["step_row"])}
    rows = _every_row(interface.actions)

    def on_listed_row(state: Any, action: int, noise: Any, parameters: Any) -> Any:
        return step(state, rows[action].copy(), noise, parameters)

    return {"step": _compile(on_listed_row, SIGNATURES["step"])}


def _mask(source: Any, interface: Interface) -> dict[str, Any]:
    mask = _compile(source, SIGNATURES["mask"])
    if interface.vectors:
        return {"mask": mask}
    places = flag_places(interface.actions)
    width = int(interface.actions.categories.sum())

    def joint(state: Any, legal: Any, parameters: Any) -> None:
        flags = np.ones(width, np.bool_)
        mask(state, flags, parameters)
        for action in range(len(places)):
            for place in places[action]:
                legal[action] &= flags[place]

    return {"mask": _compile(joint, SIGNATURES["mask"])}


def _heuristic(source: Any, interface: Interface) -> dict[str, Any]:
    fill = _compile(source if _fills(source) else _filling(source), SIGNATURES["heuristic_row"])
    if interface.vectors:
        return {"heuristic_row": fill}
    lows = interface.actions.lows
    counts = interface.actions.categories

    def numbered(observation: Any, parameters: Any) -> float:
        action = np.zeros(len(lows))
        fill(observation, action, parameters)
        number = 0.0
        for index in range(len(lows)):
            place = action[index] - lows[index]
            number = number * counts[index] + place if 0 <= place < counts[index] and place == int(place) else np.nan
        return number

    return {"heuristic_row": fill, "heuristic": _compile(numbered, SIGNATURES["heuristic"])}


def _fills(source: Any) -> bool:
    """Whether a heuristic fills an action. With two arguments it may also take the parameters, and return one."""
    if _arguments(source) != 2:
        return _arguments(source) > 2
    return _returns_nothing(_with_parameters(source, 2), (ROW, ROW))


def _filling(source: Any) -> Callable[..., None]:
    heuristic = _with_parameters(source, 2)

    def fill(observation: Any, action: Any, parameters: Any) -> None:
        kernels.copy_action(np.asarray(heuristic(observation, parameters)).ravel(), action)

    return fill


def _project(source: Any, interface: Interface) -> dict[str, Any]:
    project = _with_parameters(source, 3)
    dtype = row_dtype(interface.actions)

    def in_place(observation: Any, action: Any, parameters: Any) -> None:
        kernels.copy_action(np.asarray(project(observation, action.astype(dtype), parameters)).ravel(), action)

    return {"project": _compile(in_place, SIGNATURES["project"])}


_OF_ROWS = {"step": _step, "mask": _mask, "heuristic": _heuristic, "project": _project}
