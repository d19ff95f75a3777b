"""Minibatches of Adam in native code: the forward pass, the loss's gradient, the backward pass and the update.

Each half of a minibatch has a gradient of its own, so two threads can share the work, and get just what one would.
"""

import math
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from surefoot.native import counters
from surefoot.native.jit import inner_kernel, lean_kernel
from surefoot.native.matmul import aligned_zeros, multiply, padded
from surefoot.native.pointers import at
from surefoot.networks.forward import UNITS, add, enter, forward, room
from surefoot.networks.losses import Loss, differentiate

# The tasks of a minibatch: the update from the one before it, and then the gradient of each half.
_TASKS = 3
# Where `progress` counts the tasks that have been taken, and those that are done.
_TAKEN, _DONE = range(2)
# A thread gives up once it has looked for a task this many times for each weight, since the other may have no core.
_PATIENCE = 32


class Workspace(NamedTuple):
    space: np.ndarray  # of a forward pass
    errors: np.ndarray  # of each layer's outputs, the last layer first
    row: np.ndarray  # (2, outputs) for the loss
    # Threads share the rest.
    gradients: np.ndarray  # of each half, laid out like the packed network
    transposed: np.ndarray  # every matrix but the first
    constants: np.ndarray  # a one, and then a row of zeros


def workspaces(sizes: np.ndarray, columns: int, repeats: int, packed_size: int, threads: int) -> list[Workspace]:
    size = room(sizes, columns, repeats)
    constants = np.zeros(1 + padded(int(sizes[1:].max())), np.float32)
    constants[0] = 1
    gradients = aligned_zeros(2 * padded(packed_size), len(sizes) + 4 * columns)
    transposed = aligned_zeros(int(padded(sizes[1:-1]) @ sizes[2:]))
    shared = (gradients, transposed, constants)
    row = (2, repeats * int(sizes[-1]))
    return [Workspace(aligned_zeros(size), aligned_zeros(size), np.zeros(row), *shared) for _ in range(threads)]


def descend(terms: tuple[Any, ...], work: list[Workspace], helper: Executor | None) -> None:
    """Do all the tasks of `_take_tasks`, which has these `terms`. A `helper` needs a second workspace."""
    progress = np.zeros(2, np.int64)
    if helper is not None:
        helping = helper.submit(lambda: _take_tasks(*terms, progress, work[1]))
        _take_tasks(*terms, progress, work[0])
        if not helping.cancel():
            helping.result()
    _take_tasks(*terms, progress, work[0])


@lean_kernel
def _take_tasks(
    packed: Any,
    layers: int,
    codes: Any,
    loss: Loss,
    rows: Any,
    rates: Any,
    weights: Any,
    moments: Any,
    progress: Any,
    work: Workspace,
) -> None:
    """Split `rows` evenly into a minibatch for each of Adam's corrected `rates`. `codes` has a row for each unit.

    The packed weights are kept equal to the others. A task is taken only once it can start, so a thread that waits
    holds up no other.
    """
    network = at(packed, 0)
    columns = codes.shape[1]
    repeats = len(codes) // (len(loss.starts) - 1)
    space = at(work.space, 0)
    halves = (at(work.gradients, 0), at(work.gradients, padded(len(packed))))
    transposed = at(work.transposed, 0)
    backwards = (at(transposed, len(work.transposed)), at(work.constants, 0))
    starts = at(loss.starts, 0)
    places = at(loss.places, 0)
    order = at(rows, 0)
    entries = (starts, places, at(loss.terms, 0))
    form = (loss.soft, loss.distance_weight, loss.entropy, loss.summed)
    front = layers + 1 + 4 * columns
    steps = len(rates)
    idle = 0
    while idle < _PATIENCE * len(weights):
        task = counters.read(at(progress, _TAKEN))
        if task > _TASKS * steps:
            return
        step = task // _TASKS
        half = task % _TASKS - 1
        can_start = counters.read(at(progress, _DONE)) >= task - (half > 0)
        idle += 1
        if not (can_start and counters.claim(at(progress, _TAKEN), task)):
            continue
        idle = 0
        if half < 0:
            if step:
                rate = at(rates, step - 1)[0]
                _adam(network, layers, front, halves, at(weights, 0), at(moments, 0), len(weights), rate)
            _transpose(network, layers, at(network, front), transposed)
        else:
            start = (len(rows) * step + steps - 1) // steps
            size = (len(rows) * (step + 1) + steps - 1) // steps - start
            done = start + size * half // 2
            end = start + size * (half + 1) // 2
            gradient = at(halves[half], len(packed))
            while done < end:
                first, units = done, np.int64(0)  # a literal would have the callees compiled twice
                while done < end and units < UNITS:
                    row = order[done]
                    done = done + 1
                    # With repeats, an output that the loss leaves out is never computed.
                    for entry in range(starts[row], starts[row + 1] if repeats > 1 else starts[row] + 1):
                        unit = row * repeats + places[entry] if repeats > 1 else row
                        enter(network, layers, columns, at(codes, unit * columns), at(space, 2 * columns * units))
                        units += 1
                outputs = forward(network, layers, columns, units, space)
                error = at(work.errors, 0)
                layout = (loss.outputs, repeats, units)
                _blame(entries, form, at(order, first), done - first, layout, 1 / size, outputs, error, at(work.row, 0))
                _backward(network, layers, columns, units, space, outputs, error, gradient, backwards)
        counters.increment(at(progress, _DONE))


@inner_kernel
def _blame(
    entries: Any, form: Any, rows: Any, count: int, layout: Any, share: float, outputs: Any, error: Any, scores: Any
) -> None:
    """Fill `error`, laid out like the `outputs` of these rows, with `share` of the loss's gradient."""
    starts, places, terms = entries
    width, repeats, units = layout
    stride = padded(width // repeats)
    for place in range(units * stride):
        error[place] = 0
    start = 0
    for index in range(count):
        first = starts[rows[index]]
        size = starts[rows[index] + 1] - first
        for entry in range(size):
            scores[entry] = outputs[start + (entry * stride if repeats > 1 else places[first + entry])]
        differentiate(scores, at(terms, 3 * first), size, form, at(scores, width))
        for entry in range(size):
            error[start + (entry * stride if repeats > 1 else places[first + entry])] = share * scores[entry]
        start += size * stride if repeats > 1 else stride


@inner_kernel
def _backward(
    network: Any, layers: int, columns: int, units: int, space: Any, values: Any, error: Any, matrix: Any, aids: Any
) -> None:
    """Add to the gradient that ends at `matrix`, from the `error` of the output `values`."""
    transposed, constants = aids
    lowest = -math.inf
    for layer in range(layers - 1, -1, -1):
        inputs = int(network[layer])
        outputs = int(network[layer + 1])
        stride = padded(outputs)
        bias = at(matrix, -stride)
        matrix = at(matrix, -(inputs + 1) * stride)
        depth, step = (inputs, padded(inputs)) if layer else (columns, 2 * columns)
        values = at(values, -units * step) if layer else space
        multiply(matrix, (matrix, stride), (values, 1, step), error, (depth, units, outputs), lowest)
        multiply(bias, (bias, 0), (constants, 0, 0), error, (1, units, outputs), lowest)
        if layer:
            transposed = at(transposed, -outputs * step)
            earlier = at(error, units * stride)
            multiply(earlier, (at(constants, 1), 0), (error, stride, 1), transposed, (units, outputs, depth), lowest)
            for place in range(units * step):
                slope = earlier[place]
                earlier[place] = slope if values[place] > 0 else np.float32(0)
            error = earlier
        elif inputs > columns:
            for unit in range(units):
                for column in range(columns):
                    picked = int(values[unit * step + columns + column])
                    if picked >= 0:
                        add(at(matrix, picked * stride), at(error, unit * stride), stride)


@inner_kernel
def _transpose(network: Any, layers: int, matrix: Any, target: Any) -> None:
    """Write every matrix but the first, transposed, at `target`."""
    for layer in range(1, layers):
        inputs = int(network[layer])
        outputs = int(network[layer + 1])
        stride = padded(outputs)
        step = padded(inputs)
        matrix = at(matrix, (int(network[layer - 1]) + 1) * step)
        for column in range(outputs):
            for row in range(inputs):
                target[row] = matrix[row * stride + column]
            target = at(target, step)


@inner_kernel
def _adam(network: Any, layers: int, start: int, halves: Any, weights: Any, moments: Any, size: int, rate: Any) -> None:
    """One update from the gradients of the `halves`, which are then cleared. The packed layers begin at `start`."""
    # The floor keeps idle weights' moments out of the denormal range, where arithmetic is very slow.
    floor = np.float32(1e-20)
    quick = np.float32(0.1)
    slow = np.float32(0.001)
    least = np.float32(1e-6)
    done = 0
    for layer in range(layers):
        lines = int(network[layer]) + 1
        width = int(network[layer + 1])
        if width == padded(width):  # with no padding, the whole layer is one line
            lines, width = 1, lines * width
        for _ in range(lines):
            slopes = at(halves[0], start)
            others = at(halves[1], start)
            copies = at(network, start)
            values = at(weights, done)
            firsts = at(moments, done)
            seconds = at(moments, size + done)
            for place in range(width):
                slope = slopes[place] + others[place]
                slopes[place] = 0
                others[place] = 0
                firsts[place] = first = firsts[place] + quick * (slope - firsts[place]) + floor
                seconds[place] = second = seconds[place] + slow * (slope * slope + floor - seconds[place])
                values[place] = copies[place] = values[place] - rate * first / (math.sqrt(second) + least)
            start = start + padded(width)
            done = done + width
