"""Whether rows of codes lie in their space, in native code."""

import math
from typing import Any

from surefoot.native.jit import inner_kernel, lean_kernel


@inner_kernel
def is_valid(codes: Any, lows: Any, categories: Any) -> bool:
    """Whether every code of a row is finite, and one of its column's values if that has only so many."""
    finite = True
    listed = 0
    for column in range(len(lows)):  # with no way out, this loop vectorises
        finite = finite & (abs(codes[column]) < math.inf)
        listed = listed | categories[column]
    for column in range(len(lows) if listed and finite else 0):
        code = codes[column] - lows[column]
        if categories[column] and not (0 <= code < categories[column] and code == int(code)):
            return False
    return finite


@lean_kernel
def first_invalid(codes: Any, lows: Any, categories: Any) -> int:
    for row in range(len(codes)):
        if not is_valid(codes[row], lows, categories):
            return row
    return -1
