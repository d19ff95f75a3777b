"""Cells as points in time, which serve only to put rows in order."""

from contextlib import suppress
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surefoot.sheets.columns import Column
from surefoot.sheets.numbers import plain_floats

_ISO_TYPES = (pa.timestamp("ns"), pa.timestamp("ns", "UTC"))
_DATES = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%Y/%m/%d", "%d-%b-%Y", "%d %b %Y", "%b %d, %Y", "%Y-%m")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def read_dates(column: Column) -> np.ndarray | None:
    """(cells,) whole numbers that grow with time, or None unless every cell is a date."""
    if not column.is_text or column.cells.null_count:
        return None
    for kind in _ISO_TYPES:
        with suppress(pa.ArrowInvalid):
            column.cells[:1].cast(kind)  # a cast that fails is slow on a long column
            return np.asarray(column.cells.cast(kind).cast(pa.int64()))
    readings = []
    for date, time in product(_DATES, _TIMES):
        with suppress(pa.ArrowInvalid):
            readings.append(np.asarray(pc.strptime(column.cells, date + time, "s").cast(pa.int64())))
    # 01/02 can be read both ways round. A log's dates lie close together, and mistaking days for months spreads them.
    return min(readings, key=np.ptp, default=None)


def read_counts(column: Column) -> np.ndarray | None:
    """(cells,) the cells as numbers, or None unless all are."""
    for mark in ".,":
        numbers = plain_floats(column.cells, mark)
        if numbers is not None and np.isfinite(numbers).all():
            return numbers
    return None
