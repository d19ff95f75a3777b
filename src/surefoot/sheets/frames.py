"""Reads DataFrames and Parquet files, whose columns have names and types already."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from surefoot.errors import SurefootError
from surefoot.sheets import is_frame as is_frame
from surefoot.sheets.columns import BLANKS, Column, as_mask, cell_text, text_array, tidy
from surefoot.sheets.headers import Header, Layout, find_header
from surefoot.sheets.sheet import Sheet


def read_frame(frame: Any, layout: Layout) -> Sheet:
    source = "the DataFrame"
    if not hasattr(frame, "iloc"):
        return _from_arrow(source, pa.table(frame), layout)
    index = [(name, frame.index.get_level_values(name)) for name in frame.index.names if name is not None]
    named = [*(level for level in index if level[0] not in frame.columns), *frame.items()]
    return _sheet(source, [name for name, _ in named], [_from_pandas(values) for _, values in named], layout)


def read_parquet(source: str, data: bytes, layout: Layout) -> Sheet:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(data)).read()
    except (pa.ArrowException, OSError) as error:
        raise SurefootError(f"Cannot read {source} as Parquet: {error}") from None
    return _from_arrow(source, table, layout)


def _from_arrow(source: str, table: pa.Table, layout: Layout) -> Sheet:
    # pandas stores an index that has no name under a name of its own.
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return _sheet(source, names, [tidy(column) for column in table.columns], layout)


def _from_pandas(values: Any) -> pa.Array:
    # Cells of several types, or of one that is pandas's own, such as an interval, are read as pandas writes them.
    with suppress(pa.ArrowException, OverflowError):
        cells = pa.array(values, from_pandas=True)
        kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
        if not isinstance(kind, pa.BaseExtensionType):
            return tidy(cells)
    texts = [cell_text(cell.tolist() if hasattr(cell, "tolist") else cell) for cell in values]
    return tidy(text_array([None if gap else text for text, gap in zip(texts, values.isna(), strict=True)]))


def _sheet(source: str, names: list[Any], cells: list[pa.Array], layout: Layout) -> Sheet:
    header = find_header(source, [Header([str(name).strip(BLANKS) for name in names], 0)], layout)
    filled = np.logical_or.reduce([as_mask(column.is_valid()) for column in cells])
    if not filled.any():
        raise SurefootError(f"There are no rows in {source}.")
    rows = np.flatnonzero(filled) + 1
    kept = cells if filled.all() else [column.filter(filled) for column in cells]
    columns = [Column(source, name, column, rows) for name, column in zip(header.cells, kept, strict=True)]
    return Sheet(source, header, columns, layout)
