"""The sizes and numbers for which input is refused, before any work is done on it."""

import math
from numbers import Real
from typing import Any

from surefoot.errors import SurefootError

MAX_ACTIONS = 10_000  # that are listed, and the values of one choice
MAX_ACTION_DIMENSIONS = 1_000
MAX_ACTION_VALUES = 100_000  # of all the choices of one action, summed
MAX_OBSERVATION_SIZE = 10_000
MAX_HORIZON = 1_000_000
MAX_TABLE_PAIRS = 100_000_000  # states times actions
MAX_TABLE_TRANSITIONS = 500_000_000


class UnsupportedError(SurefootError):
    """The problem is of a kind or a size that Surefoot does not take."""


def require_at_most(size: int, limit: int, what: str, advice: str) -> None:
    """Refuse `size` of `what` (a plural noun phrase) if it is past `limit`."""
    if size > limit:
        raise UnsupportedError(f"{size:,} {what} are more than the limit of {limit:,}. {advice}")


def is_finite_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
