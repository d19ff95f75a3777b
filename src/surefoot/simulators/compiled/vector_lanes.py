"""What the native loop keeps and does for vector actions. `acting` is as in `vector_kernels.choose_among`."""

import math
from typing import Any, NamedTuple

import numpy as np

from surefoot.native.jit import inner_kernel
from surefoot.native.pointers import at
from surefoot.policies.vector_kernels import Workspace
from surefoot.simulators.episodes import Job
from surefoot.spaces.dimensions import first_fault
from surefoot.spaces.interface import Interface


class VectorLanes(NamedTuple):
    actions: np.ndarray  # (lanes, dimensions)
    table: np.ndarray
    first_actions: np.ndarray  # (episodes, dimensions)
    room: Workspace
    projected: bool


def prepare(interface: Interface, job: Job, room: Workspace, lanes: int) -> VectorLanes:
    space = interface.vectors
    assert space is not None
    return VectorLanes(space.empty(lanes), space.table, job.first_actions, room, interface.projected)


@inner_kernel
def begin(acting: Any, lane: int, first_actions: Any, episode: int, time: int) -> bool:
    """Write the job's first action if it forces one now, and say so. Otherwise clear the lane's action."""
    actions, _, size = acting
    action = at(actions, lane * size)
    first = at(first_actions, episode * size)
    forced = time == 0 and not math.isnan(first[0])
    for index in range(size):
        action[index] = first[index] if forced else 0.0
    return forced


@inner_kernel
def require_legal(acting: Any, lane: int, mask: Any) -> None:
    actions, table, size = acting
    if first_fault(at(actions, lane * size), mask, table, size) >= 0:
        raise ValueError("an illegal action")


@inner_kernel
def copy_to(acting: Any, lane: int, target: Any) -> None:
    actions, _, size = acting
    for index in range(size):
        target[index] = actions[lane * size + index]
