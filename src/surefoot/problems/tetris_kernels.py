"""The moves and features of Tetris, on bitboards.

A state is the columns from left to right and then the piece's number. A column is a bit mask whose bit 0 is the floor's
row. While a kernel works, the columns lie at places 1 to `width` of a board, between two walls.
"""

from typing import Any

import numba
import numpy as np

from surefoot.native.bits import bit_count, bit_length, scratch
from surefoot.native.jit import cached_njit

# Each piece's rotations, clockwise. A rotation is its rows, from the top down.
PIECES = {
    "I": ("####", "#/#/#/#"),
    "O": ("##/##",),
    "T": (".#./###", "#./##/#.", "###/.#.", ".#/##/.#"),
    "S": (".##/##.", "#./##/.#"),
    "Z": ("##./.##", ".#/##/#."),
    "J": ("#../###", "##/#./#.", "###/..#", ".#/.#/##"),
    "L": ("..#/###", "#./#./##", "###/#..", "##/.#/.#"),
}
FEATURES = (
    "landing height",
    "eroded piece cells",
    "row transitions",
    "column transitions",
    "holes",
    "cumulative wells",
    "hole depth",
    "rows with holes",
    "pattern diversity",
)
# The packed words of `_column` have room for no more.
MAX_WIDTH = 20
MAX_HEIGHT = 24

_PIECE_COUNT = len(PIECES)
_FEATURE_COUNT = len(FEATURES)
_WALL = -1
_PICTURES = [picture.split("/") for rotations in PIECES.values() for picture in rotations]
_FIRST_SHAPE = np.cumsum([0, *map(len, PIECES.values())])
_WIDE = np.array([len(rows[0]) for rows in _PICTURES])
_TALL = np.array([len(rows) for rows in _PICTURES])
# (shapes, 4): the cells in each column of a shape, and how far above the shape's base the lowest of them is.
_CELLS = np.array(
    [
        [sum((row[at : at + 1] == "#") << up for up, row in enumerate(rows[::-1])) for at in range(4)]
        for rows in _PICTURES
    ]
)
_GAP = np.array([[(cells & -cells).bit_length() - 1 if cells else 64 for cells in shape] for shape in _CELLS.tolist()])

_kernel = cached_njit(nogil=True, _nrt=False)
_helper = numba.njit(inline="always")


@_kernel
def start(state: Any, noise: Any, parameters: Any) -> None:
    state[-1] = int(noise.random() * _PIECE_COUNT)


@_kernel
def sample_state(state: Any, noise: Any, parameters: Any) -> None:
    """Columns scattered about a level that is anywhere up to the top. Each row keeps a gap, in its lowest column."""
    width = len(state) - 1
    height = int(parameters[0])
    board = scratch()
    level = noise.random() * height
    spread = 0.5 + 1.5 * noise.random()
    hole_chance = 0.1 * noise.random() ** 2
    full = -1
    lowest = 0
    for column in range(width):
        top = min(max(round(level + spread * noise.standard_normal()), 0), height)
        board[column] = (1 << top) - 1
        for row in range(top - 1):
            board[column] ^= (noise.random() < hole_chance) << row
        full &= board[column]
        lowest = column if board[column] < board[lowest] else lowest
    board[lowest] &= ~full
    for column in range(width):
        state[column] = board[column]
    start(state, noise, parameters)


@_kernel
def step(state: Any, action: int, noise: Any, parameters: Any) -> tuple[float, bool]:
    width = len(state) - 1
    board = scratch()
    piece = int(state[-1])
    _read(state, board)
    shape = _FIRST_SHAPE[piece]
    place = action + 1
    while place + _WIDE[shape] > width + 1 and shape < _FIRST_SHAPE[piece + 1]:
        shape, place = shape + 1, place - (width + 1 - _WIDE[shape])
    if action < 0 or shape == _FIRST_SHAPE[piece + 1]:
        raise ValueError("The piece has no such move.")
    base = _landing(board, shape, place)
    if base + _TALL[shape] > parameters[0]:
        return 0.0, True
    _toggle(board, shape, place, base)
    full = -1
    for column in range(1, width + 1):
        full &= board[column]
    for column in range(width):
        state[column] = _without(board[column + 1], full)
    start(state, noise, parameters)
    return float(bit_count(full)), False


@_kernel
def mask(state: Any, legal: Any, parameters: Any) -> None:
    width = len(state) - 1
    height = int(parameters[0])
    board = scratch()
    piece = int(state[-1])
    top = _read(state, board)
    moves = 0
    survives = False
    for shape in range(_FIRST_SHAPE[piece], _FIRST_SHAPE[piece + 1]):
        room = height - _TALL[shape]
        for place in range(1, width + 2 - _WIDE[shape]):
            legal[moves] = top <= room or _landing(board, shape, place) <= room
            moves, survives = moves + 1, survives | legal[moves]
    for move in range(moves if survives else 0, len(legal)):
        legal[move] = move < moves


@_kernel
def observe(state: Any, observation: Any, parameters: Any) -> None:
    """A move that clears nothing changes only its own columns and their neighbours, so only those are read again."""
    width = len(state) - 1
    height = int(parameters[0])
    board = scratch()
    cleared = scratch()
    piece = int(state[-1])
    rows = (1 << height) - 1
    at = 0
    _read(state, board)
    sums = scratch()
    marks_to = scratch()
    marks_from = scratch()
    sums[0] = marks_to[0] = marks_from[width + 1] = 0
    for column in range(1, width + 1):
        counts, marks_from[column] = _column(board, column, rows)
        sums[column] = sums[column - 1] + counts
        marks_to[column] = marks_to[column - 1] | marks_from[column]
    for column in range(width, 0, -1):
        marks_from[column] |= marks_from[column + 1]
    for index in range(len(observation)):
        observation[index] = 0.0

    for shape in range(_FIRST_SHAPE[piece], _FIRST_SHAPE[piece + 1]):
        for place in range(1, width + 2 - _WIDE[shape]):
            base = _landing(board, shape, place)
            if base + _TALL[shape] <= height:
                first = max(place - 1, 1)
                last = min(place + _WIDE[shape], width)
                _toggle(board, shape, place, base)
                counts, marks = _columns(board, first, last, rows)
                counts += sums[first - 1] + sums[width] - sums[last]
                marks |= marks_to[first - 1] | marks_from[last + 1]
                full = ~marks & rows
                eroded = 0
                if full:
                    for column in range(width + 2):
                        cleared[column] = _without(board[column], full)
                    counts, marks = _columns(cleared, 1, width, rows)
                    for part in range(4):
                        eroded += bit_count(full) * bit_count((_CELLS[shape, part] << base) & full)
                _toggle(board, shape, place, base)
                _write(observation, at, base + (_TALL[shape] - 1) / 2, eroded, counts, marks)
            at += _FEATURE_COUNT


@_helper
def _read(state: Any, board: Any) -> int:
    """Fill the board, with spare walls for a narrow shape's unused columns. Returns the height of the stack."""
    width = len(state) - 1
    anywhere = 0
    board[0] = board[width + 1] = board[width + 2] = board[width + 3] = _WALL
    for column in range(width):
        board[column + 1] = int(state[column])
        anywhere |= board[column + 1]
    return bit_length(anywhere)


@_helper
def _landing(board: Any, shape: int, place: int) -> int:
    """The row on which the shape's base comes to rest."""
    base = 0
    for part in range(4):
        base = max(base, bit_length(board[place + part]) - _GAP[shape, part])
    return base


@_helper
def _toggle(board: Any, shape: int, place: int, base: int) -> None:
    """Put the shape on the board, or take it off again."""
    for part in range(_WIDE[shape]):
        board[place + part] ^= _CELLS[shape, part] << base


@_helper
def _without(cells: int, full: int) -> int:
    """A column after the `full` rows are cleared."""
    while full:
        below = (1 << (bit_length(full) - 1)) - 1
        cells = (cells & below) | ((cells >> 1) & ~below)
        full = full & below
    return cells


@_helper
def _column(board: Any, column: int, rows: int) -> tuple[int, int]:
    """A column's share of the features, in two words: counts that add across columns, and marks that unite.

    Counts, 12 bits each from the low end: gaps that open in a row, column transitions, holes, hole depth, wells.
    Marks: 24 bits of rows that are not full, 24 of rows with a hole, and 5 of steps from the column on the left.
    """
    left = board[column - 1]
    cells = board[column]
    right = board[column + 1]
    top = bit_length(cells)
    empty = ~cells & rows
    holes = empty & ((1 << top) - 1)
    well = empty & left & right
    wells = 0
    while well:
        wells = wells + bit_count(well)
        well = (well >> 1) & empty
    counts = bit_count(left & empty) | bit_count(cells ^ (2 * cells + 1)) << 12 | bit_count(holes) << 24
    counts |= bit_count(cells & (cells + 1)) << 36 | wells << 48
    rise = top - bit_length(left) + 2
    return counts, empty | holes << 24 | (1 << (48 + rise) if 0 <= rise < 5 else 0)


@_helper
def _columns(board: Any, first: int, last: int, rows: int) -> tuple[int, int]:
    counts = marks = 0
    for column in range(first, last + 1):
        more_counts, more_marks = _column(board, column, rows)
        counts = counts + more_counts
        marks = marks | more_marks
    return counts, marks


@_helper
def _write(observation: Any, at: int, landing: float, eroded: int, counts: int, marks: int) -> None:
    features = observation[at:]
    features[0] = landing
    features[1] = eroded
    # Between two walls, every gap that opens in a row closes again.
    features[2] = 2 * (counts & 0xFFF)
    features[3] = counts >> 12 & 0xFFF
    features[4] = counts >> 24 & 0xFFF
    features[5] = counts >> 48
    features[6] = counts >> 36 & 0xFFF
    features[7] = bit_count(marks >> 24 & 0xFFFFFF)
    features[8] = bit_count(marks >> 48)
