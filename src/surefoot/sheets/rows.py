"""From the rows of text under a header to columns, without the rows that hold no data."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surefoot.sheets.columns import Column, as_mask, text_array, tidy
from surefoot.sheets.headers import Header, Layout, row_error
from surefoot.sheets.numbers import is_number

# Python's strings take several times the memory of Arrow's, so few are held at once.
_ROWS_PER_BLOCK = 512
_UNIT = re.compile(r"\(\D*\)|\[\D*\]|[%$€£¥₹]|:?[-–—]+:?")
_TOTAL = re.compile(r"(grand )?(totals?|totale?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def transposed(rows: Iterable[list[str]], width: int) -> list[pa.Array]:
    """`width` columns, and one more with whatever a row has beyond them."""
    blocks = [pa.array([], pa.list_(pa.large_string()))]
    fitted = (row if len(row) == width else _fit(row, width) for row in rows)
    while block := list(islice(fitted, _ROWS_PER_BLOCK)):
        blocks.append(pa.array(block, blocks[0].type))
    cells = pa.chunked_array(blocks)
    columns = [pc.list_element(cells, place) for place in range(width)]
    beyond = pc.binary_join(pc.list_slice(cells, width), text_array([""])[0])
    return [*map(tidy, columns), tidy(beyond)]


def _fit(row: list[str], width: int) -> list[str]:
    return row + [""] * (width - len(row))


def data_columns(source: str, header: Header, cells: Sequence[pa.Array], layout: Layout) -> list[Column]:
    """Leaves out empty rows, comments, units, totals and repeated headers. `cells` may be wider than the header."""
    rows = np.arange(len(cells[0])) + header.row + 1
    filled = sum((as_mask(column.is_valid()) for column in cells), np.zeros(len(rows), np.int64))
    first = Column(source, header.cells[0], cells[0], rows)
    skipped = (filled == 0) | _repeats(header, cells) | _comments(first, cells[1:], filled < len(layout.required))
    kept = np.flatnonzero(~skipped)
    if len(kept) > 1:
        skipped[kept[0]] = _gives_units([column[int(kept[0])].as_py() for column in cells])
        skipped[kept[-1]] = _gives_totals(cells, int(kept[-1]), int(kept[0]))
    if skipped.all():
        raise row_error(source, header.row, "there are no rows under this header.")
    if skipped.any():
        cells = [column.filter(~skipped) for column in cells]
        rows = rows[~skipped]
    width = max(place for place, name in enumerate(header.cells) if name) + 1
    # A cell past the last name most likely belongs to a number that was cut at its comma.
    for beyond in cells[width:] if header.separator else ():
        for index in np.flatnonzero(as_mask(beyond.is_valid())).tolist():
            raise row_error(
                source,
                rows[index],
                "there are more cells than the header has names. "
                'Name every column, and put quotes around a cell that holds the separator, as in "0,5".',
            )
    return [Column(source, name, column, rows) for name, column in zip(header.cells, cells, strict=False)]


def _gives_units(row: list[str | None]) -> bool:
    """A row such as (kg), [€], or the rule under a Markdown table's header."""
    return all(_UNIT.fullmatch(cell) for cell in row if cell)


def _gives_totals(cells: Sequence[pa.Array], last: int, first: int) -> bool:
    """Whether the last row begins with a word such as Total, which labels nothing else."""
    row = [column[last].as_py() for column in cells]
    label = next(filter(None, row))
    if not _TOTAL.fullmatch(label) or sum(as_mask(pc.equal(column, label)).sum() for column in cells) > 1:
        return False
    above = [column[first].as_py() for column in cells]
    has_gaps = any(usual and not cell for usual, cell in zip(above, row, strict=True))
    return has_gaps or is_number(above[row.index(label)] or "")


def _repeats(header: Header, cells: Sequence[pa.Array]) -> np.ndarray:
    same = np.ones(len(cells[0]), bool)
    for name, column in zip(header.cells, cells, strict=False):
        if name and same.any():
            same &= as_mask(pc.equal(column, name))
    return same


def _comments(first: Column, others: Sequence[pa.Array], short: np.ndarray) -> np.ndarray:
    """(rows,) comments, rows that are commented out, and Markdown's fences. A label such as #1 is data."""
    hashed = as_mask(pc.starts_with(first.cells, "#"))
    comments = short & (hashed | as_mask(pc.starts_with(first.cells, "```")))
    doubtful = hashed & ~short
    unmarked = first.cells.filter(~hashed & ~short).drop_null()
    if not doubtful.any() or not len(unmarked):
        return comments
    for column in others:
        doubtful &= ~as_mask(pc.is_in(first.cells, column.drop_null().unique()))
    labels = set(unmarked.unique().to_pylist())
    for index in np.flatnonzero(doubtful).tolist():
        text = first.text(index)
        rest = text.lstrip("#")
        if rest[:1].strip() and rest not in labels and not is_number(unmarked[0].as_py()):
            raise first.error(index, f"{text!r} may be a label or begin a comment. Rename it, or delete the row.")
    return comments | doubtful
