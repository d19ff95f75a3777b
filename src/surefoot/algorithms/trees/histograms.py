"""The inner loop of the search for a split."""

from typing import Any

import numpy as np

from surefoot.native.jit import kernel
from surefoot.native.pointers import at


@kernel
def histogram(bins: Any, rows: Any, costs: Any, size: int) -> Any:
    """(size, options) the sum of the `costs` (states, options) of those `rows` that are in each of the `bins`."""
    options = costs.shape[1]
    totals = np.zeros((size, options))
    for row in rows:
        source = at(costs, row * options)
        target = at(totals, np.int64(bins[row]) * options)
        for option in range(options):
            target[option] += source[option]
    return totals


@kernel
def best_cuts(bins: Any, rows: Any, costs: Any, charges: Any, size: int) -> Any:
    """For each row of `bins` (sums, states), the least cost of two options on either side of a cut, and that cut.

    A cut comes after a bin, and has states on both sides. Each side also pays its option's one of the `charges`.
    """
    least = np.full(len(bins), np.inf)
    cuts = np.zeros(len(bins), np.int64)
    whole = histogram(np.zeros(bins.shape[1], np.uint8), rows, costs, 1)[0] + 2 * charges
    for index in range(len(bins)):
        totals = histogram(bins[index], rows, costs, size)
        used = np.zeros(size, np.bool_)
        for row in rows:
            used[bins[index, row]] = True
        below = charges.copy()
        for cut in np.flatnonzero(used)[:-1]:
            left = np.inf
            right = np.inf
            for option in range(len(below)):
                below[option] += totals[cut, option]
                left = min(left, below[option])
                right = min(right, whole[option] - below[option])
            if left + right < least[index]:
                least[index] = left + right
                cuts[index] = cut
    return least, cuts
