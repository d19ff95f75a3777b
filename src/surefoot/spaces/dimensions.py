"""The dimensions of a vector action, in native code: which values each takes, and how one is drawn at random.

A space arrives as a float64 table, with a row of `FIELDS` numbers for each dimension.
"""

import math
from typing import Any

import numpy as np

from surefoot.native.draws import derive, to_unit
from surefoot.native.jit import inner_kernel, lean_kernel
from surefoot.native.pointers import at

# COUNT is the number of choices, or 0 in a Box. FLAGS is where its flags begin in a mask, or −1 if it has none.
LOW, HIGH, GRAIN, COUNT, FLAGS, OPEN_BELOW, OPEN_ABOVE = range(7)
FIELDS = 7
# The grains: which numbers between its bounds a dimension can hold.
DOUBLE, SINGLE, WHOLE = range(3)


@inner_kernel
def settle(value: float, dimension: Any) -> float:
    """The nearest value that the dimension can hold. NaN becomes the lowest."""
    value = value if value > dimension[LOW] else dimension[LOW]
    value = value if value < dimension[HIGH] else dimension[HIGH]
    if dimension[GRAIN] == WHOLE:
        return np.floor(value + 0.5)
    return float(np.float32(value)) if dimension[GRAIN] == SINGLE else value


@inner_kernel
def allows(mask: Any, dimension: Any, place: int) -> bool:
    """Whether the mask allows the choice at this place among the dimension's values."""
    return dimension[FLAGS] < 0 or mask[int(dimension[FLAGS]) + place] != 0


@inner_kernel
def first_fault(action: Any, mask: Any, table: Any, size: int) -> int:
    """The first dimension whose value is outside the space or the mask, or −1. Floats are rounded to their dtype."""
    for index in range(size):
        dimension = at(table, index * FIELDS)
        value = float(np.float32(action[index])) if dimension[GRAIN] == SINGLE else action[index]
        if not dimension[LOW] <= value <= dimension[HIGH] or (dimension[GRAIN] == WHOLE and value != np.floor(value)):
            return index
        if dimension[FLAGS] >= 0 and not allows(mask, dimension, int(value - dimension[LOW])):
            return index
        action[index] = value
    return -1


@lean_kernel
def find_fault(actions: Any, masks: Any, table: Any) -> int:
    """As `first_fault`, counting on through the rows of a batch."""
    size = len(table)
    for row in range(len(actions)):
        index = first_fault(at(actions, row * size), at(masks, row * masks.shape[1]), at(table, 0), size)
        if index >= 0:
            return row * size + index
    return -1


@inner_kernel
def own_draw(draw: float, index: int) -> float:
    """The `index`-th of the independent uniform numbers that one draw stands for."""
    return to_unit(derive(np.uint64(draw * 2.0**53), np.uint64(index)))


@inner_kernel
def bell(draw: float) -> float:
    """A logistic number with a mean of 0 and a deviation of 1, from a uniform one."""
    return math.log(draw / (1 - draw)) * (math.sqrt(3) / math.pi)


@inner_kernel
def fill_randomly(action: Any, mask: Any, table: Any, size: int, draw: float) -> None:
    """Uniform between bounds. Past a missing bound the tail is exponential, on a scale of 1."""
    for index in range(size):
        dimension = at(table, index * FIELDS)
        own = own_draw(draw, index)
        if dimension[FLAGS] >= 0:
            value = dimension[LOW] + _random_place(mask, dimension, own)
        elif dimension[OPEN_BELOW] and dimension[OPEN_ABOVE]:
            value = bell(own)
        elif dimension[OPEN_BELOW]:
            value = dimension[HIGH] + math.log(own)
        elif dimension[OPEN_ABOVE]:
            value = dimension[LOW] - math.log(own)
        else:
            margin = 0.5 if dimension[GRAIN] == WHOLE else 0.0  # so that rounding gives the ends a whole share
            value = (1 - own) * (dimension[LOW] - margin) + own * (dimension[HIGH] + margin)
        action[index] = settle(value, dimension)


@inner_kernel
def _random_place(mask: Any, dimension: Any, draw: float) -> int:
    flags = at(mask, int(dimension[FLAGS]))
    legal = 0
    for place in range(int(dimension[COUNT])):
        legal += flags[place] != 0
    skipped = int(draw * legal)
    for place in range(int(dimension[COUNT])):
        skipped -= flags[place] != 0
        if skipped < 0:
            return place
    return 0


@lean_kernel
def fill_rows_randomly(actions: Any, masks: Any, table: Any, draws: Any) -> None:
    size = len(table)
    for row in range(len(actions)):
        fill_randomly(at(actions, row * size), at(masks, row * masks.shape[1]), at(table, 0), size, draws[row])
