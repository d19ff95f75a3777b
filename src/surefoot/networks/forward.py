"""The network's forward pass in native code, which training, `Network.outputs` and acting all share.

A packed network is one float32 array: sizes, origins, categories, centre, scale, and then each layer's matrix with its
bias as one more row, padded. The centre and the one-hot levels are measured from the origins. A unit is one group of
columns: a row of codes, or with `repeats` one action's part of it.

A pass works in one float32 space. First come the units' inputs: for each column its standardised code, and then for
each column the row of the first matrix that its one-hot picks, or −1. Each layer's padded outputs follow.
"""

import math
from typing import Any

import numpy as np

from surefoot.native.jit import inner_kernel, lean_kernel
from surefoot.native.matmul import multiply, padded
from surefoot.native.pointers import at

# Units that go through the layers together: enough to fill the tiles, few enough to stay in the cache.
UNITS = 64


def room(sizes: np.ndarray, columns: int, repeats: int, rows: int = UNITS) -> int:
    """The size of the space for a pass, which takes whole rows until it has `UNITS` units."""
    units = min(UNITS + repeats, rows * repeats)
    return int(padded(2 * columns * units) + units * sum(map(padded, sizes[1:].tolist())))


@inner_kernel
def enter(network: Any, layers: int, columns: int, codes: Any, inputs: Any) -> None:
    """Write the `inputs` of the unit that has these `codes`."""
    origins = at(network, layers + 1)
    categories = at(origins, columns)
    centre = at(origins, 2 * columns)
    scale = at(origins, 3 * columns)
    for column in range(columns):
        inputs[column] = (np.float64(codes[column]) - origins[column] - centre[column]) * scale[column]
    if network[0] > columns:
        first = float(columns)
        for column in range(columns):
            value = codes[column] - origins[column]
            inputs[columns + column] = first + value if 0 <= value < categories[column] else -1.0
            first += categories[column]


@inner_kernel
def forward(network: Any, layers: int, columns: int, units: int, space: Any) -> Any:
    """Take the `units` that have entered through every layer. Returns a pointer to their outputs."""
    matrix = at(network, layers + 1 + 4 * columns)
    source = space
    target = at(space, padded(2 * columns * units))
    depth = columns
    step = 2 * columns
    for layer in range(layers):
        inputs = int(network[layer])
        outputs = int(network[layer + 1])
        stride = padded(outputs)
        floor = np.float32(0.0 if layer < layers - 1 else -math.inf)
        bias = at(matrix, inputs * stride)
        one_hot = inputs > depth
        multiply(target, (bias, 0), (source, step, 1), matrix, (units, depth, outputs), -math.inf if one_hot else floor)
        if one_hot:
            for unit in range(units):
                for column in range(columns):
                    picked = int(source[unit * step + columns + column])
                    if picked >= 0:
                        add(at(target, unit * stride), at(matrix, picked * stride), stride)
            for place in range(units * stride):
                target[place] = target[place] if target[place] > floor else floor
        matrix = at(bias, stride)
        source = target
        target = at(target, units * stride)
        depth = outputs
        step = stride
    return source


@inner_kernel
def add(totals: Any, terms: Any, count: int) -> None:
    for place in range(count):
        totals[place] += terms[place]


@lean_kernel
def fill_outputs(packed: Any, layers: int, codes: Any, outputs: Any, space: Any) -> None:
    """`codes` and `outputs` have a row for each unit."""
    network = at(packed, 0)
    columns = codes.shape[1]
    width = outputs.shape[1]
    for first in range(0, len(codes), UNITS):
        units = UNITS if first + UNITS < len(codes) else len(codes) - first
        for unit in range(units):
            enter(network, layers, columns, at(codes, (first + unit) * columns), at(space, 2 * columns * unit))
        scores = forward(network, layers, columns, units, at(space, 0))
        for unit in range(units):
            source = at(scores, unit * padded(width))
            target = at(outputs, (first + unit) * width)
            for place in range(width):
                target[place] = source[place]


@lean_kernel
def add_moments(codes: Any, sums: Any) -> None:
    """Into zeroed `sums` (2, columns), each column's mean and its squared distances from that."""
    columns = codes.shape[1]
    means = at(sums, 0)
    squares = at(sums, columns)
    for row in range(len(codes)):
        for column in range(columns):
            # Sums of distances from the first row lose no digits to a large constant.
            means[column] += at(codes, row * columns)[column] - at(codes, 0)[column]
    for column in range(columns):
        means[column] = at(codes, 0)[column] + means[column] / len(codes)
    for row in range(len(codes)):
        for column in range(columns):
            distance = at(codes, row * columns)[column] - means[column]
            squares[column] += distance * distance
