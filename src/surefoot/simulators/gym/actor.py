"""A policy made ready to act between an env's steps, in one native call with next to no arguments.

Numba takes longer to unpack half a dozen arrays than to run a small network. So their addresses are written once to an
argument block, whose own address is all that a call passes. The actor keeps the arrays alive.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from surefoot.native.draws import picked_component, uniform
from surefoot.native.jit import cached_njit, lean_kernel
from surefoot.native.pointers import at, pointer
from surefoot.policies import kernels
from surefoot.policies.kernels import ACTION, GROUP, PICKED, SLOTS, choose_among
from surefoot.policies.policy import Policy
from surefoot.seeding import DRAW, PICK
from surefoot.spaces.interface import Interface

BLOCK = 256  # the most steps that are prepared at once
_NOTHING = np.zeros(0, np.float32)
# The entries of the argument block.
_PROGRAMS, _LEGAL, _DRAWS, _SLOTS, _SPACE, _SIZE, _WIDTH, _ACTIONS, _CODES = range(9)


class Actor:
    """`act_one(observation, address, row)` copies a flat float32 observation to a row of the block, and acts on it.

    It gives −1 if the row picked a component that runs in Python, or the observation has another length, and it raises
    on another type. An actor without a policy only draws the noise.
    """

    def __init__(self, interface: Interface, policy: Policy | None = None) -> None:
        # A compiled heuristic has a program too, but only its own simulator can run that.
        # A policy of vector actions is asked through Python.
        programs = {
            index: component.program
            for index, component in enumerate(policy.components if policy and not interface.vectors else ())
            if component.is_plain and component.program is not None
        }
        self.policy = policy
        self._edges = np.array(policy.edges if policy else [], np.float64)
        together, starts = kernels.joined(list(programs.values()))
        self._starts = np.full(len(self._edges) + 1, -1, np.int64)
        self._starts[list(programs)] = starts
        self._slots = np.zeros((SLOTS, BLOCK), np.int64)
        self.program_starts = self._slots[PICKED].data  # of each row's component; −1 if it has no program
        self.legal = interface.action_space.all_legal(1)[0]
        self._noise = np.zeros((2, BLOCK))
        # Memory views, since they give one number faster than an array does.
        self.picks = self._noise[PICK].data
        self.draws = self._noise[DRAW].data
        space = kernels.workspace(list(programs.values()), len(self.legal), 1)
        self._arrays = together, self.legal, self._noise[DRAW], self._slots, space
        sizes = interface.observations.size, interface.width, len(self.legal)
        self._arguments = np.array([*(array.ctypes.data for array in self._arrays), *sizes, 0], np.int64)
        self.address = self._arguments.ctypes.data
        self.act_one: Any = _compiled_act_one() if programs else None
        # Whether observations may go to `act_one` as they come.
        flat = not interface.masked and interface.observations.kind == "array"
        self.direct = flat and bool(programs) and not (policy is not None and (policy.defers or policy.has_memory))
        self.to_env = interface.action_space.to_env

    def prepare(self, block: np.ndarray, key: np.uint64, first: int) -> None:
        """Draw the noise of the steps from `first`, whose codes will go in `block`, and see what each picks."""
        _prepare(block, key, first, self._edges, self._starts, self._noise, self._slots, self._arguments)

    def choose(self, row: int) -> int:
        """As `act_one`, for a row whose codes are in the block already."""
        return self.act_one(_NOTHING, self.address, ~row)


@lean_kernel
def _prepare(block: Any, key: Any, first: int, edges: Any, starts: Any, noise: Any, slots: Any, arguments: Any) -> None:
    arguments[_CODES] = block.ctypes.data
    for row in range(len(block)):
        slots[PICKED, row] = starts[picked_component(at(edges, 0), len(edges), key, first + row)]
        noise[PICK, row] = uniform(key, first + row, np.int64(PICK))
        noise[DRAW, row] = uniform(key, first + row, np.int64(DRAW))


@cached_njit(error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
def _act_one(observation: Any, address: int, row: int) -> int:
    arguments = pointer(address, np.int64)
    codes = pointer(arguments[_CODES], np.float64)
    slots = pointer(arguments[_SLOTS], np.int64)
    size = arguments[_SIZE]
    if row < 0:  # its codes are in the block already
        row = ~row
        size = 0
    if slots[PICKED * BLOCK + row] < 0 or len(observation) != size:
        return -1
    for column in range(len(observation)):
        codes[row * arguments[_WIDTH] + column] = observation[column]
    legal = pointer(arguments[_LEGAL], np.uint8)
    draws = pointer(arguments[_DRAWS], np.float64)
    batch = (codes, arguments[_WIDTH], legal, np.int64(0), arguments[_ACTIONS], draws, at(slots, ACTION * BLOCK))
    programs = pointer(arguments[_PROGRAMS], np.float32)
    space = pointer(arguments[_SPACE], np.float32)
    choose_among(programs, at(slots, PICKED * BLOCK), batch, row, row + 1, at(slots, GROUP * BLOCK), space)
    return slots[ACTION * BLOCK + row]


@cache
def _compiled_act_one() -> Any:
    """For one signature only, so that another type of observation raises instead of compiling again."""
    _act_one.compile((types.float32[::1], types.int64, types.int64))
    _act_one.disable_compile()
    return _act_one
