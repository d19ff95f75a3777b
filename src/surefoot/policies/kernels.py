"""How our own components choose actions, in native code. Every kind of rollout goes through `choose_rows`.

A component arrives as one float32 array, its program, whose first entry is its kind:

    UNIFORM
    TABLE      columns, lows, counts, weights (states, actions)
    NETWORK    columns, repeats, soft, layers, widest, sizes, lows, categories, centre, scale, padded layers
    HEURISTIC  the compiled simulator's own function, which the rollout calls
"""

import math
from typing import Any

import numba
import numpy as np

from surefoot.learners.tiles import COLUMNS, ROWS, dense_tile, first_greatest
from surefoot.simulators.kernels import kernel, lean_kernel

UNIFORM, TABLE, NETWORK, HEURISTIC = range(4)
_SIZES = 6


def choose(program: np.ndarray, codes: np.ndarray, masks: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """An action for each row."""
    actions, space = np.empty(len(codes), np.int64), workspace(program, masks.shape[1])
    choose_rows(program, *map(np.ascontiguousarray, (codes, masks, draws)), np.arange(len(codes)), actions, space)
    return actions


def workspace(program: np.ndarray, actions: int) -> np.ndarray:
    """Room for the scores of a tile's rows, and for two layers of a network."""
    return np.empty(ROWS * (actions + (2 * int(program[5]) if program[0] == NETWORK else 0)), np.float32)


@kernel
def choose_one(program: Any, codes: Any, mask: Any, draw: float) -> int:
    space = np.empty(ROWS * (len(mask) + (2 * int(program[5]) if program[0] == NETWORK else 0)), np.float32)
    # The row's number goes in, and its action comes out, through one slot.
    slot, draws = np.empty(1, np.int64), np.empty(1, np.float64)
    slot[0], draws[0] = 0, draw
    choose_rows(program, codes[None], mask[None], draws, slot, slot, space)
    return slot[0]


@lean_kernel
def choose_rows(program: Any, codes: Any, masks: Any, draws: Any, rows: Any, actions: Any, space: Any) -> None:
    """Set the `actions` of these `rows` by inverting the component's distribution at each row's draw.

    A table gives −1 for codes outside it.
    """
    count, kind = masks.shape[1], program[0]
    for first in range(0, len(rows), ROWS):
        group = rows[first : first + ROWS]
        scores, stride = _score(program, codes, group, count, space) if kind == NETWORK else (0, 0)
        for place in range(len(group)):
            row, weights, start = group[place], space, scores + place * stride
            if kind == NETWORK:
                # The best of all actions is quick to find, and is the answer whenever it is legal.
                best = first_greatest(space, start, (count + COLUMNS - 1) & -COLUMNS) if program[2] == 1 else -1
                if not (0 <= best < count and masks[row, best]):
                    best = -1
                    for action in range(count):
                        if masks[row, action] and (best < 0 or space[start + action] > space[start + best]):
                            best = action
                if program[3] == 0 or best < 0:
                    actions[row] = best
                    continue
                top = space[start + best]
                for action in range(count):
                    space[start + action] = math.exp(space[start + action] - top)
            elif kind == TABLE:
                columns, state = int(program[1]), 0.0
                for column in range(columns):
                    state = state * program[2 + columns + column] + codes[row, column] - program[2 + column]
                if not 0 <= state * count < len(program) - 2 - 2 * columns:
                    actions[row] = -1
                    continue
                weights, start = program, 2 + 2 * columns + int(state) * count
            actions[row] = _sample(weights, start, kind != UNIFORM, masks[row], draws[row])


@numba.njit(inline="always")
def _sample(weights: Any, start: int, weighted: bool, mask: Any, draw: float) -> int:
    """Where no legal action has any weight, all are alike."""
    total, legal = 0.0, 0.0
    for action in range(len(mask)):
        if mask[action]:
            total += weights[start + action] if weighted else 0.0
            legal += 1.0
    goal, so_far = draw * (total if total > 0 else legal), 0.0
    for action in range(len(mask)):
        if mask[action]:
            so_far += weights[start + action] if total > 0 else 1.0
            if so_far > goal:
                return action
    return -1


@numba.njit(inline="always")
def _score(program: Any, codes: Any, group: Any, count: int, space: Any) -> tuple[int, int]:
    """Put the network's scores for up to a tile's rows in `space`. Returns where they start, and how far apart."""
    columns, repeats, layers, widest = int(program[1]), int(program[2]), int(program[4]), int(program[5])
    front, units = _SIZES + layers + 1, len(group) * repeats
    for first in range(0, units, ROWS):
        source, target = ROWS * count, ROWS * (count + widest)
        for place in range(ROWS):
            # A short tile repeats its last unit.
            unit = first + place if first + place < units else units - 1
            row, skipped = (group[unit], 0) if repeats == 1 else (group[unit // repeats], unit % repeats * columns)
            start = source + place * widest
            hot = start + columns
            for column in range(columns):
                code = codes[row, skipped + column]
                space[start + column] = (code - program[front + 2 * columns + column]) * program[
                    front + 3 * columns + column
                ]
                for value in range(int(program[front + columns + column])):
                    space[hot] = code - program[front + column] == value
                    hot += 1
        matrix = front + 4 * columns
        for layer in range(layers):
            inputs, width = int(program[_SIZES + layer]), (int(program[_SIZES + layer + 1]) + COLUMNS - 1) & -COLUMNS
            floor = np.float32(0.0 if layer < layers - 1 else -math.inf)
            for column in range(0, width, COLUMNS):
                dense_tile(space, source, target + column, widest, program, matrix + column, (inputs, width), floor)
            matrix += (inputs + 1) * width
            source, target = target, source
        if repeats == 1:
            return source, widest
        for place in range(ROWS if first + ROWS < units else units - first):
            space[first + place] = space[source + place * widest]
    return 0, count
