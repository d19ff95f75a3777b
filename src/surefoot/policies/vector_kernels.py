"""How our own components choose vector actions, in native code. It is the counterpart of `kernels`.

The program of a `Correction` is a header, a flag for each ordered dimension, and for each output its reach and then
its noise. The networks follow, each beginning on a cache line with a header of its own.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from surefoot.native.jit import inner_kernel, kernel, lean_kernel
from surefoot.native.matmul import COLUMNS, aligned_zeros, padded
from surefoot.native.pointers import at
from surefoot.networks.forward import enter, forward, room
from surefoot.networks.network import Network
from surefoot.policies.kernels import CORRECTION, TREE, UNIFORM, gather_sharers
from surefoot.policies.tree_kernels import vector_action
from surefoot.spaces.dimensions import COUNT, FIELDS, FLAGS, LOW, allows, bell, fill_randomly, own_draw, settle
from surefoot.spaces.vectors import Vectors

# Among unordered values, the anchor's own gets this much more than its score.
BONUS = 1.0

_DEFERS, _NETWORKS, _NOISY, _OUTPUTS, _WIDEST, _ROOM, _ORDERED = range(1, 8)
# A network's header. Its length is in cache lines, which a float32 counts exactly.
_LINES, _START, _COLUMNS, _LAYERS, _SHARE, _HEADER = range(6)
_UNITS = 16  # rows in one pass of a network


class Workspace(NamedTuple):
    features: np.ndarray  # one row of a network's inputs
    outputs: np.ndarray  # (units, outputs) summed over the networks
    space: np.ndarray  # of a forward pass


def as_program(
    networks: Sequence[Network],
    shares: Sequence[float],
    ordered: np.ndarray,
    defers: bool,
    reach: np.ndarray | None,
    noise: np.ndarray | None,
) -> np.ndarray:
    outputs = int(networks[0].sizes[-1])
    widest = max(len(network.centre) for network in networks)
    lines = max(padded(room(network.sizes, len(network.centre), 1, _UNITS)) for network in networks) // COLUMNS
    header = (CORRECTION, defers, len(networks), noise is not None, outputs, widest, lines)
    reach = np.full(outputs, np.inf) if reach is None else reach
    noise = np.zeros(outputs) if noise is None else noise
    pieces = [_whole_lines(np.concatenate([header, ordered, reach, noise]))]
    for network, share in zip(networks, shares, strict=True):
        front = len(network.sizes) + 4 * len(network.centre)
        start = padded(_HEADER + front) - front
        piece = _whole_lines(np.concatenate([np.zeros(start, np.float32), network.packed()]))
        piece[:_HEADER] = len(piece) // COLUMNS, start, len(network.centre), len(network.sizes) - 1, share
        pieces.append(piece)
    return np.concatenate(pieces, out=aligned_zeros(sum(map(len, pieces))))


def _whole_lines(numbers: np.ndarray) -> np.ndarray:
    piece = np.zeros(padded(len(numbers)), np.float32)
    piece[: len(numbers)] = numbers
    return piece


def workspace(programs: Sequence[np.ndarray]) -> Workspace:
    needs = [program[_OUTPUTS : _ROOM + 1].tolist() for program in programs if program[0] == CORRECTION]
    outputs, widest, lines = (int(max(column)) for column in zip([0, 0, 0], *needs, strict=True))
    return Workspace(np.empty(widest), np.empty(_UNITS * outputs), aligned_zeros(lines * COLUMNS))


def correct(
    program: np.ndarray, space: Vectors, codes: np.ndarray, masks: np.ndarray, draws: np.ndarray, actions: np.ndarray
) -> None:
    """Fill `actions`. If the program defers, they hold the anchor's at first."""
    codes = np.ascontiguousarray(codes, np.float64)
    masks = np.ascontiguousarray(masks)
    draws = np.ascontiguousarray(draws, np.float64)
    _correct_rows(program, space.table, codes, masks, draws, actions)


def decide(space: Vectors, ordered: np.ndarray, outputs: np.ndarray, masks: np.ndarray) -> np.ndarray:
    actions = space.empty(len(outputs))
    outputs = np.ascontiguousarray(outputs, np.float64)
    _decide_rows(outputs, ordered.astype(np.float32), np.ascontiguousarray(masks), space.table, actions)
    return actions


@kernel
def _correct_rows(program: Any, table: Any, codes: Any, masks: Any, draws: Any, actions: Any) -> None:
    """It makes its own workspace, which costs far less than passing one between an env's steps."""
    rows = np.arange(len(codes))
    features = np.empty(int(program[_WIDEST]))
    sums = np.empty(_UNITS * int(program[_OUTPUTS]))
    space = np.zeros(int(program[_ROOM]) * COLUMNS, np.float32)
    _correct_within(program, table, codes, masks, draws, actions, rows, (features, sums, space))


@inner_kernel
def _correct_within(
    program: Any, table: Any, codes: Any, masks: Any, draws: Any, actions: Any, rows: Any, room: Any
) -> None:
    """A call of its own keeps the arrays alive. Numba frees one after its last use, whatever points into it."""
    seen = (at(codes, 0), codes.shape[1], at(masks, 0), masks.shape[1], at(draws, 0))
    work = (at(room[0], 0), at(room[1], 0), at(room[2], 0))
    _by_networks(at(program, 0), seen, (at(actions, 0), at(table, 0), len(table)), at(rows, 0), len(rows), work)


@lean_kernel
def _decide_rows(outputs: Any, ordered: Any, masks: Any, table: Any, actions: Any) -> None:
    size = len(table)
    for row in range(len(outputs)):
        own = at(outputs, row * outputs.shape[1])
        _decide(own, at(ordered, 0), at(masks, row * masks.shape[1]), at(table, 0), size, at(actions, row * size))


@inner_kernel
def needs_anchor(program: Any) -> bool:
    return (program[0] == CORRECTION or program[0] == TREE) and program[_DEFERS] != 0


@inner_kernel
def choose_among(programs: Any, picked: Any, seen: Any, acting: Any, count: int, group: Any, work: Any) -> None:
    """Set the actions of `count` rows, each by the program that it picked, and leave every pick at −1.

    `seen` is the codes and their width, the masks and their width, and the draws. `acting` is the actions, the space's
    table and its size. `work` points into a `Workspace`.
    """
    codes, width, masks, mask_width, draws = seen
    actions, table, size = acting
    for row in range(count):
        start = picked[row]
        if start >= 0 and at(programs, start)[0] == UNIFORM:
            picked[row] = -1
            fill_randomly(at(actions, row * size), at(masks, row * mask_width), table, size, draws[row])
        elif start >= 0 and at(programs, start)[0] == TREE:
            picked[row] = -1
            mask = at(masks, row * mask_width)
            vector_action(at(programs, start), at(codes, row * width), mask, table, at(actions, row * size))
        elif start >= 0:
            _by_networks(at(programs, start), seen, acting, group, gather_sharers(picked, row, count, group), work)


@inner_kernel
def _by_networks(program: Any, seen: Any, acting: Any, rows: Any, count: int, work: Any) -> None:
    codes, width, masks, mask_width, draws = seen
    actions, table, size = acting
    features, sums, space = work
    outputs = int(program[_OUTPUTS])
    ordered = at(program, _ORDERED)
    reach = at(ordered, size)
    noise = at(reach, outputs)
    proposed = size if program[_DEFERS] else 0  # the anchor's action comes first among a network's inputs
    for first in range(0, count, _UNITS):
        units = _UNITS if first + _UNITS < count else count - first
        for place in range(units * outputs):
            sums[place] = 0
        header = at(program, padded(_ORDERED + size + 2 * outputs))
        for _ in range(int(program[_NETWORKS])):
            network = at(header, int(header[_START]))
            columns = int(header[_COLUMNS])
            layers = int(header[_LAYERS])
            for unit in range(units):
                action = at(actions, rows[first + unit] * size)
                observed = at(codes, rows[first + unit] * width)
                for column in range(proposed):
                    features[column] = action[column]
                for column in range(columns - proposed):
                    features[proposed + column] = observed[column]
                enter(network, layers, columns, features, at(space, 2 * columns * unit))
            found = forward(network, layers, columns, units, space)
            share = float(header[_SHARE])
            for unit in range(units):
                source = at(found, unit * padded(outputs))
                target = at(sums, unit * outputs)
                for place in range(outputs):
                    target[place] += share * source[place]
            header = at(header, int(header[_LINES]) * COLUMNS)

        for unit in range(units):
            row = rows[first + unit]
            own = at(sums, unit * outputs)
            for place in range(outputs):
                most = float(reach[place])
                own[place] = most if own[place] > most else -most if own[place] < -most else own[place]
            if proposed:
                _lean(at(actions, row * size), ordered, table, size, own)
            for place in range(outputs if program[_NOISY] else 0):
                own[place] += noise[place] * bell(own_draw(draws[row], place))
            _decide(own, ordered, at(masks, row * mask_width), table, size, at(actions, row * size))


@inner_kernel
def _lean(action: Any, ordered: Any, table: Any, size: int, outputs: Any) -> None:
    """Add what `Head.leaning` gives."""
    first = 0
    for index in range(size):
        dimension = at(table, index * FIELDS)
        if ordered[index]:
            outputs[first] += action[index]
            first += 1
        else:
            outputs[first + int(action[index] - dimension[LOW])] += BONUS
            first += int(dimension[COUNT])


@inner_kernel
def _decide(outputs: Any, ordered: Any, mask: Any, table: Any, size: int, action: Any) -> None:
    """An ordered dimension takes the nearest legal value, and any other the first legal one with the highest score."""
    first = 0
    for index in range(size):
        dimension = at(table, index * FIELDS)
        if ordered[index] and dimension[FLAGS] < 0:
            action[index] = settle(outputs[first], dimension)
            first += 1
            continue
        best = -1
        top = -math.inf
        for place in range(int(dimension[COUNT])):
            score = -abs(outputs[first] - dimension[LOW] - place) if ordered[index] else outputs[first + place]
            if allows(mask, dimension, place) and (best < 0 or score > top):
                best = place
                top = score
        action[index] = dimension[LOW] + (best if best > 0 else 0)
        first += 1 if ordered[index] else int(dimension[COUNT])
