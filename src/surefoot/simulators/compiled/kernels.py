"""Native loops over a compiled simulator's functions.

The functions arrive as pointers with fixed signatures. So these loops are compiled once and cached, and they can never
run a stale copy of the user's code.
"""

import ctypes
import threading
from typing import Any

import numba
import numpy as np
from numba import types
from numba.experimental import structref

from surefoot import seeding
from surefoot.native.draws import derive
from surefoot.native.jit import kernel, pointed_kernel

ROW = types.float64[::1]
_GENERATOR = numba.typeof(np.random.default_rng(0))
SIGNATURES = {
    "start": types.none(ROW, _GENERATOR, ROW),
    "sample_state": types.none(ROW, _GENERATOR, ROW),
    "step": types.Tuple((types.float64, types.boolean))(ROW, types.int64, _GENERATOR, ROW),
    "observe": types.none(ROW, ROW, ROW),
    "mask": types.none(ROW, types.boolean[::1], ROW),
    "heuristic": types.float64(ROW, ROW),
    # For actions that are rows.
    "step_row": types.Tuple((types.float64, types.boolean))(ROW, ROW, _GENERATOR, ROW),
    "heuristic_row": types.none(ROW, ROW, ROW),
    "project": types.none(ROW, ROW, ROW),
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
def _gather(
    start: Any,
    sample_state: Any,
    step: Any,
    observe: Any,
    mask: Any,
    heuristic: Any,
    step_row: Any,
    heuristic_row: Any,
    project: Any,
) -> Any:
    functions = structref.new(_FUNCTIONS)
    functions.start = start
    functions.sample_state = sample_state
    functions.step = step
    functions.observe = observe
    functions.mask = mask
    functions.heuristic = heuristic
    functions.step_row = step_row
    functions.heuristic_row = heuristic_row
    functions.project = project
    return functions


def gather(compiled: dict[str, Any]) -> Functions:
    return _gather.compile(_FUNCTIONS(*_POINTERS))(*(compiled[role] for role in SIGNATURES))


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
    measures: Any,
    noise: Any,
    words: Any,
    keys: Any,
    step: int,
    states: Any,
    actions: Any,
    outcome: Any,
) -> None:
    """Each column of `outcome` gets a reward, an ending and the measures."""
    for row in range(len(keys)):
        reseed(words, keys[row], step)
        if actions.ndim == 1:  # known when it is compiled
            outcome[0, row], outcome[1, row] = functions.step(states[row], actions[row], noise, parameters)
        else:
            outcome[0, row], outcome[1, row] = functions.step_row(states[row], actions[row], noise, parameters)
        for place in range(len(measures)):
            outcome[2 + place, row] = measures[place]


@kernel
def heuristic_rows(functions: Any, parameters: Any, codes: Any, actions: Any) -> None:
    for row in range(len(codes)):
        actions[row] = functions.heuristic(codes[row], parameters)


@kernel
def fill_actions(functions: Any, parameters: Any, projecting: bool, codes: Any, actions: Any) -> None:
    """Have the projection, or else the heuristic, write each row of `actions`."""
    fill = functions.project if projecting else functions.heuristic_row
    for row in range(len(codes)):
        fill(codes[row], actions[row], parameters)


@numba.njit
def copy_action(given: Any, action: Any) -> None:
    if len(given) != len(action):
        raise ValueError("an action with another number of dimensions than action_space has")
    for index in range(len(action)):
        action[index] = given[index]


# What stands in for the functions that a simulator leaves out.


@pointed_kernel
def observe_state(state: Any, observation: Any, parameters: Any) -> None:
    for column in range(len(observation)):
        observation[column] = state[column]


@pointed_kernel
def allow_all(state: Any, legal: Any, parameters: Any) -> None:
    pass


@pointed_kernel
def no_heuristic(observation: Any, parameters: Any) -> float:
    return np.nan


@pointed_kernel
def no_step(state: Any, action: Any, noise: Any, parameters: Any) -> tuple[float, bool]:
    return np.nan, True


@pointed_kernel
def no_step_row(state: Any, action: Any, noise: Any, parameters: Any) -> tuple[float, bool]:
    return np.nan, True


@pointed_kernel
def leave_action(observation: Any, action: Any, parameters: Any) -> None:
    pass


STAND_INS = {
    "step": no_step,
    "observe": observe_state,
    "mask": allow_all,
    "heuristic": no_heuristic,
    "step_row": no_step_row,
    "heuristic_row": leave_action,
    "project": leave_action,
}
