"""A ladder of caps, so that no observed sample is ever clipped.

The base w is fixed before the samples are drawn. The rungs are w, 1.25w, 2w, 4w and so on, and rung k has the share
1/((k+1)(k+2)) of the risk. The shares sum to 1, so the intervals of all rungs hold together, and one may pick a rung
after seeing the samples.
"""

import math
from typing import NamedTuple

# A sample as large as a cap is not past it, however its sums were rounded.
ROUNDING = 1 + 1e-8
# The base of a ladder that was fixed before any two outcomes had differed.
_SMALLEST_BASE = 2.0**-20
# A base from a few samples is often passed by a little. Doubling it for that would double the samples needed.
_NEAR = 1.25


class Rung(NamedTuple):
    cap: float
    share: float  # of the risk


def lowest_rung(base: float, reach: float) -> Rung:
    """The lowest rung whose cap is at least `reach`."""
    if reach == 0:
        return Rung(base, 1 / 2)
    base = base or _SMALLEST_BASE
    height = max(0, math.ceil(math.log2(reach / ROUNDING / base)))
    if height == 0:
        return Rung(base, 1 / 2)
    if reach <= _NEAR * base * ROUNDING:
        return Rung(_NEAR * base, 1 / 6)
    return Rung(math.ldexp(base, height), 1 / ((height + 2) * (height + 3)))
