"""A policy made ready to act between an env's steps, in one native call with next to no arguments.

Numba takes longer to unpack half a dozen arrays than to run a small network. So their addresses are written on a desk
once for each block of steps, and the actor keeps the arrays alive.
"""

from collections.abc import Callable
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
from surefoot.policies.rules import Heuristic
from surefoot.seeding import DRAW, PICK
from surefoot.spaces.interface import Interface

BLOCK = 256  # the most steps that are prepared at once
_NOTHING = np.zeros(0, np.float32)
_PROGRAMS, _LEGAL, _DRAWS, _SLOTS, _SPACE, _SIZE, _WIDTH, _ACTIONS, _CODES = range(9)


class Actor:
    """`glance(observation, desk, row)` copies a flat float32 observation into a row of the block, and gives the action.

    It gives −1 if the row picked a component that runs in Python, or the observation has another length, and it raises
    on another type. An actor without a policy only draws the noise.
    """

    def __init__(self, interface: Interface, policy: Policy | None = None) -> None:
        programs = {
            index: component.program
            for index, component in enumerate(policy.components if policy else ())
            if component.program is not None and not isinstance(component, Heuristic)
        }
        self.act = policy.act if policy else None
        self._edges = np.array(policy.edges if policy else [], np.float64)
        self._starts = np.full(len(self._edges) + 1, -1, np.int64)
        self._slots = np.zeros((SLOTS, BLOCK), np.int64)
        together, self._starts[list(programs)] = kernels.joined(list(programs.values()))
        self.legal = np.ones(interface.actions.count, bool)
        self.noise = np.zeros((2, BLOCK))
        self.picked = self._slots[PICKED].data
        space = kernels.workspace(list(programs.values()), interface.actions.count, 1)
        self._arrays = together, self.legal, self.noise[DRAW], self._slots, space
        sizes = interface.observations.size, interface.width, interface.actions.count
        self._desk = np.array([*(array.ctypes.data for array in self._arrays), *sizes, 0], np.int64)
        self.desk = self._desk.ctypes.data
        self.glance: Any = _fixed_glance() if programs else None
        # Whether observations may go to `glance` as they come.
        self.direct = bool(programs) and not interface.masked and interface.observations.kind == "array"
        self.to_env: Callable[[int], Any] = interface.action_space.to_env
        if interface.actions.kind == "discrete":
            self.to_env = list(map(interface.action_space.to_env, range(interface.actions.count))).__getitem__

    def prepare(self, block: np.ndarray, key: np.uint64, first: int) -> None:
        """Draw the noise of the steps from `first`, whose codes will go in `block`, and see what each picks."""
        _prepare(block, key, first, self._edges, self._starts, self.noise, self._slots, self._desk)

    def choose(self, row: int) -> int:
        """As `glance`, for a row whose codes are in the block already."""
        return self.glance(_NOTHING, self.desk, ~row)


@lean_kernel
def _prepare(block: Any, key: Any, first: int, edges: Any, starts: Any, noise: Any, slots: Any, desk: Any) -> None:
    desk[_CODES] = block.ctypes.data
    for row in range(len(block)):
        slots[PICKED, row] = starts[picked_component(at(edges, 0), len(edges), key, first + row)]
        noise[PICK, row] = uniform(key, first + row, np.int64(PICK))
        noise[DRAW, row] = uniform(key, first + row, np.int64(DRAW))


@cached_njit(error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
def _glance(observation: Any, address: int, row: int) -> int:
    desk = pointer(address, np.int64)
    codes = pointer(desk[_CODES], np.float64)
    slots = pointer(desk[_SLOTS], np.int64)
    row, size = (row, desk[_SIZE]) if row >= 0 else (~row, 0)  # a negative row has its codes already
    if slots[PICKED * BLOCK + row] < 0 or len(observation) != size:
        return -1
    for column in range(len(observation)):
        codes[row * desk[_WIDTH] + column] = observation[column]
    legal = pointer(desk[_LEGAL], np.uint8)
    draws = pointer(desk[_DRAWS], np.float64)
    batch = (codes, desk[_WIDTH], legal, np.int64(0), desk[_ACTIONS], draws, at(slots, ACTION * BLOCK))
    programs = pointer(desk[_PROGRAMS], np.float32)
    space = pointer(desk[_SPACE], np.float32)
    choose_among(programs, at(slots, PICKED * BLOCK), batch, row, row + 1, at(slots, GROUP * BLOCK), space)
    return slots[ACTION * BLOCK + row]


@cache
def _fixed_glance() -> Any:
    _glance.compile((types.float32[::1], types.int64, types.int64))
    _glance.disable_compile()
    return _glance
