"""Native loops over a compiled simulator's functions.

The functions arrive as pointers with fixed signatures. So these loops are compiled once and cached, and they can never
run a stale copy of the user's code.
"""

import ctypes
import math
import threading
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.experimental import structref
from numba.extending import intrinsic

from surefoot import seeding
from surefoot.compiling import inner_kernel, kernel, lean_kernel

derive = numba.njit(seeding.derive)
to_unit = numba.njit(seeding.to_unit)

_ROW, _GENERATOR = types.float64[::1], numba.typeof(np.random.default_rng(0))
SIGNATURES = {
    "start": types.none(_ROW, _GENERATOR, _ROW),
    "sample_state": types.none(_ROW, _GENERATOR, _ROW),
    "step": types.Tuple((types.float64, types.boolean))(_ROW, types.int64, _GENERATOR, _ROW),
    "observe": types.none(_ROW, _ROW, _ROW),
    "mask": types.none(_ROW, types.boolean[::1], _ROW),
    "heuristic": types.float64(_ROW, _ROW),
}


@structref.register
class _FunctionsType(types.StructRef):
    pass


class Functions(structref.StructRefProxy):
    """The pointers, gathered once: Numba takes 0.3 ms to look one up each time that it is passed as an argument."""


structref.define_boxing(_FunctionsType, Functions)
_POINTERS = [types.FunctionType(signature) for signature in SIGNATURES.values()]
_FUNCTIONS = _FunctionsType(list(zip(SIGNATURES, _POINTERS, strict=True)))


@kernel
def _gather(start: Any, sample_state: Any, step: Any, observe: Any, mask: Any, heuristic: Any) -> Any:
    functions = structref.new(_FUNCTIONS)
    functions.start = start
    functions.sample_state = sample_state
    functions.step = step
    functions.observe = observe
    functions.mask = mask
    functions.heuristic = heuristic
    return functions


def gather(compiled: dict[str, Any]) -> Functions:
    return _gather.compile(_FUNCTIONS(*_POINTERS))(*(compiled[role] for role in SIGNATURES))


@intrinsic
def uncounted(typing: Any, value: Any) -> Any:
    """An array or a generator without its reference count, for a loop that ends before its owner lets go of it.

    Otherwise every row handed to a simulator's function is counted up and down, atomically.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = cgutils.create_struct_proxy(value)(context, builder, value=arguments[0])
        fields.meminfo = fields.meminfo.type(None)
        return fields._getvalue()

    return value(value), generate


_of_thread = threading.local()


def new_noise() -> tuple[np.random.Generator, np.ndarray]:
    """A generator and a view of its state, through which native code reseeds it in a few nanoseconds.

    NumPy keeps SFC64's state as three words, a counter, and a word that buffers half a draw. Making a generator is slow
    and every use reseeds it, so each thread makes only one.
    """
    if not hasattr(_of_thread, "noise"):
        generator = np.random.Generator(np.random.SFC64(0))
        address = generator.bit_generator.ctypes.state_address
        _of_thread.noise = generator, np.ctypeslib.as_array((ctypes.c_uint64 * 5).from_address(address))
    return _of_thread.noise


@inner_kernel
def uniform(key: Any, step: int, channel: int) -> float:
    """As `seeding.uniforms`, for one key."""
    return to_unit(derive(derive(key, np.uint64(step)), np.uint64(channel)))


@inner_kernel
def picked_component(edges: Any, count: int, key: Any, step: int) -> int:
    """How many of a mixture's `count` rising `edges` lie at or below this step's pick."""
    pick, passed = uniform(key, step, np.int64(seeding.PICK)) if count else 0.0, 0
    while count:
        half = count >> 1
        passed, count = passed + (count - half if edges[passed + half] <= pick else 0), half
    return passed


@numba.njit(inline="always")
def reseed(words: Any, key: Any, step: int) -> None:
    step_key = derive(key, np.uint64(step))
    for word in range(3):
        words[word] = derive(step_key, np.uint64(seeding.NOISE + word))
    words[3] = 1
    words[4] = 0


@kernel
def start_rows(functions: Any, parameters: Any, noise: Any, words: Any, keys: Any, anywhere: bool, states: Any) -> None:
    fill = functions.sample_state if anywhere else functions.start
    for row in range(len(keys)):
        reseed(words, keys[row], seeding.BEFORE_START)
        fill(states[row], noise, parameters)


@kernel
def observe_rows(functions: Any, parameters: Any, states: Any, codes: Any, masks: Any) -> None:
    for row in range(len(states)):
        functions.observe(states[row], codes[row], parameters)
        functions.mask(states[row], masks[row], parameters)


@kernel
def step_rows(
    functions: Any,
    parameters: Any,
    noise: Any,
    words: Any,
    keys: Any,
    step: int,
    states: Any,
    actions: Any,
    outcome: Any,
) -> None:
    for row in range(len(keys)):
        reseed(words, keys[row], step)
        outcome[0, row], outcome[1, row] = functions.step(states[row], actions[row], noise, parameters)


@kernel
def heuristic_rows(functions: Any, parameters: Any, codes: Any, actions: Any) -> None:
    for row in range(len(codes)):
        actions[row] = functions.heuristic(codes[row], parameters)


@inner_kernel
def is_valid(codes: Any, lows: Any, categories: Any) -> bool:
    """Whether every code of a row is finite, and one of its column's values if that has only so many."""
    finite, listed = True, 0
    for column in range(len(lows)):  # with no way out, this loop vectorises
        finite, listed = finite & (abs(codes[column]) < math.inf), listed | categories[column]
    for column in range(len(lows) if listed and finite else 0):
        code = codes[column] - lows[column]
        if categories[column] and not (0 <= code < categories[column] and code == int(code)):
            return False
    return finite


@lean_kernel
def first_invalid(codes: Any, lows: Any, categories: Any) -> int:
    for row in range(len(codes)):
        if not is_valid(codes[row], lows, categories):
            return row
    return -1


# What stands in for the functions that a simulator leaves out.


@kernel
def observe_state(state: Any, observation: Any, parameters: Any) -> None:
    for column in range(len(observation)):
        observation[column] = state[column]


@kernel
def allow_all(state: Any, legal: Any, parameters: Any) -> None:
    pass


@kernel
def no_heuristic(observation: Any, parameters: Any) -> float:
    return np.nan
