"""How our own components choose actions, in native code. Every kind of rollout goes through `choose_among`.

A component arrives as one float32 array, its program, whose first entry is its kind:

    UNIFORM
    TABLE      columns, lows, counts, weights (states, actions)
    NETWORK    columns, repeats, soft, layers, defers, and then the packed network
    HEURISTIC  the compiled simulator's own function, which the rollout calls
    CORRECTION for vector actions; see `vector_kernels`
    TREE       see `tree_kernels`
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from surefoot.native.jit import inner_kernel, lean_kernel
from surefoot.native.matmul import aligned_zeros, first_greatest, padded
from surefoot.native.pointers import at
from surefoot.networks.forward import enter, forward, room
from surefoot.policies.tree_kernels import listed_action

UNIFORM, TABLE, NETWORK, HEURISTIC, CORRECTION, TREE = range(6)
_COLUMNS, _REPEATS, _SOFT, _LAYERS, _DEFERS, _PACKED = range(1, 7)
# In place of an action: the choice is left to the policy's anchor. A network's last output scores doing so.
DEFERRED = -2
# The rows of `slots`: where each row's program starts, or −1 to leave the row alone; its action; and room to work in.
PICKED, ACTION, GROUP = range(3)
SLOTS = 3
# Rows in one pass of a network. Fewer than in training, so that the weights stay in the L1 cache.
_UNITS = 16


def as_program(*parts: Any) -> np.ndarray:
    return np.concatenate([np.ravel(part) for part in parts], dtype=np.float32, casting="unsafe")


def choose(program: np.ndarray, codes: np.ndarray, masks: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """An action for each row."""
    slots = np.zeros((SLOTS, len(codes)), np.int64)
    space = workspace([program], masks.shape[1], len(codes))
    if len(codes):
        codes = np.require(codes, np.float64, ["C", "W"])
        masks = np.require(masks, bool, ["C", "W"])
        draws = np.require(draws, np.float64, ["C", "W"])
        _choose_rows(program, codes, masks, draws, slots, space)
    return slots[ACTION]


def joined(programs: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The programs in one array, and where each starts. A network's layers begin on a cache line."""
    if len(programs) == 1 and programs[0][0] != NETWORK:
        return programs[0], np.zeros(1, np.int64)
    starts = []
    end = 0
    for program in programs:
        front = _PACKED + int(program[_LAYERS]) + 1 + 4 * int(program[_COLUMNS]) if program[0] == NETWORK else 0
        starts.append(padded(end + front) - front)
        end = starts[-1] + len(program)
    together = aligned_zeros(end)
    for start, program in zip(starts, programs, strict=True):
        together[start : start + len(program)] = program
    return together, np.array(starts, np.int64)


def workspace(programs: Sequence[np.ndarray], actions: int, rows: int) -> np.ndarray:
    """Room for one row's legal actions and their weights, and for a pass of any of the networks."""
    most = 0
    for program in programs:
        if program[0] == NETWORK:
            _, columns, repeats, _, layers, _ = map(int, program[:_PACKED].tolist())
            sizes = program[_PACKED : _PACKED + layers + 1].astype(np.int64)
            most = max(most, room(sizes, columns, repeats, rows))
    return aligned_zeros(2 * padded(actions + 1) + most)


@lean_kernel
def _choose_rows(program: Any, codes: Any, masks: Any, draws: Any, slots: Any, space: Any) -> None:
    size, width = codes.shape
    count = masks.shape[1]
    batch = (at(codes, 0), width, at(masks, 0), count, count, at(draws, 0), at(slots, ACTION * size))
    picked = at(slots, PICKED * size)
    group = at(slots, GROUP * size)
    choose_among(at(program, 0), picked, batch, np.int64(0), size, group, at(space, 0))


@inner_kernel
def choose_among(programs: Any, picked: Any, batch: Any, first: int, last: int, group: Any, space: Any) -> None:
    """Set the actions of the rows from `first` to before `last`, by inverting the picked program at each row's draw.

    `batch` is the codes and their width, the masks with the step between them and their width, the draws, and the
    actions. Every pick is left at −1. An action is −1 for codes outside a table.
    """
    for row in range(first, last):
        start = picked[row]
        if start < 0:
            continue
        sharing = gather_sharers(picked, row, last, group)
        if at(programs, start)[0] == NETWORK:
            _by_network(at(programs, start), batch, group, sharing, space)
        elif at(programs, start)[0] == TREE:
            _by_tree(at(programs, start), batch, group, sharing)
        else:
            _by_weights(at(programs, start), batch, group, sharing, space)


@inner_kernel
def gather_sharers(picked: Any, row: int, last: int, group: Any) -> Any:
    """List in `group` the rows that picked the same program as `row`, so that it acts once for all. Gives how many."""
    start = picked[row]
    sharing = np.int64(0)
    for other in range(row, last):
        theirs = picked[other]  # read once, so that the loop compiles without a branch
        same = theirs == start
        group[sharing] = other
        picked[other] = -1 if same else theirs
        sharing += same
    return sharing


@inner_kernel
def is_plain_greedy(program: Any) -> bool:
    """Whether this is a network with an output for each action, whose choice ignores the draw."""
    return program[0] == NETWORK and program[_REPEATS] == 1 and program[_SOFT] == 0


@inner_kernel
def _by_network(program: Any, batch: Any, rows: Any, size: int, legal: Any) -> None:
    codes, width, masks, mask_step, count, draws, actions = batch
    columns = int(program[_COLUMNS])
    repeats = int(program[_REPEATS])
    layers = int(program[_LAYERS])
    network = at(program, _PACKED)
    outputs = count + int(program[_DEFERS])
    weights = at(legal, padded(count + 1))
    space = at(legal, 2 * padded(count + 1))
    greedy = is_plain_greedy(program)
    done = 0
    while done < size:
        first = done
        units = np.int64(0)
        while done < size and units < _UNITS:
            row = rows[done]
            done += 1
            # With repeats, only legal actions are scored.
            for place in range(_list_legal(at(masks, row * mask_step), count, legal) if repeats > 1 else 1):
                skipped = int(legal[place]) * columns if repeats > 1 else 0
                enter(network, layers, columns, at(codes, row * width + skipped), at(space, 2 * columns * units))
                units += 1
        scores = forward(network, layers, columns, units, space)
        for index in range(first, done):
            row = rows[index]
            # The best of all actions is quick to find, and is the answer whenever it is legal.
            mask = at(masks, row * mask_step)
            best = first_greatest(scores, outputs) if greedy else -1
            if 0 <= best < outputs and (best == count or mask[best]):
                actions[row] = best if best < count else DEFERRED
                scores = at(scores, padded(outputs))
                continue
            options = _list_legal(mask, count, legal)
            legal[options] = count
            options += outputs - count
            for place in range(options):
                weights[place] = scores[place * padded(1) if repeats > 1 else int(legal[place])]
            scores = at(scores, options * padded(1) if repeats > 1 else padded(outputs))
            place = _by_scores(weights, options, program[_SOFT] != 0, draws[row])
            best = int(legal[place]) if place >= 0 else -1
            actions[row] = best if best < count else DEFERRED


@inner_kernel
def _by_tree(program: Any, batch: Any, rows: Any, size: int) -> None:
    codes, width, masks, mask_step, count, _, actions = batch
    for index in range(size):
        row = rows[index]
        seen = at(codes, row * width)
        actions[row] = listed_action(program, seen, at(masks, row * mask_step), count, np.int64(DEFERRED))


@inner_kernel
def _by_scores(scores: Any, count: int, soft: bool, draw: float) -> int:
    best = 0 if count else -1
    top = scores[0]
    for place in range(1, count):
        best = place if scores[place] > top else best
        top = scores[place] if scores[place] > top else top
    if not soft:
        return best
    for place in range(count):
        scores[place] = math.exp(scores[place] - top)
    return _sample(scores, count, draw)


@inner_kernel
def _by_weights(program: Any, batch: Any, rows: Any, size: int, legal: Any) -> None:
    codes, width, masks, mask_step, count, draws, actions = batch
    weights = at(legal, padded(count))
    table = program[0] == TABLE
    columns = int(program[_COLUMNS]) if table else 0
    for index in range(size):
        row = rows[index]
        state = 0.0
        states = 1.0
        for column in range(columns):
            values = program[2 + columns + column]
            state = state * values + codes[row * width + column] - program[2 + column]
            states = states * values
        options = _list_legal(at(masks, row * mask_step), count, legal) if 0 <= state < states else 0
        for place in range(options):
            weights[place] = program[2 + 2 * columns + int(state) * count + int(legal[place])] if table else 1.0
        place = _sample(weights, options, draws[row])
        actions[row] = int(legal[place]) if place >= 0 else -1


@inner_kernel
def _list_legal(mask: Any, count: int, legal: Any) -> int:
    """Write the legal actions to `legal`, and return how many there are."""
    found = 0
    for action in range(count):
        legal[found] = action
        found += mask[action] != 0
    return found


@inner_kernel
def _sample(weights: Any, count: int, draw: float) -> int:
    """Where nothing has any weight, all are alike."""
    total = 0.0
    so_far = 0.0
    passed = 0
    for place in range(count):
        total += weights[place]
    goal = draw * (total if total > 0 else count)
    for place in range(count):
        so_far += weights[place] if total > 0 else 1.0
        passed += so_far <= goal
    return passed if passed < count else -1
