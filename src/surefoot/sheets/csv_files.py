"""Reads CSV files, in their usual encodings and with their usual separators."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

import chardet
import pyarrow as pa
import pyarrow.csv

from surefoot.errors import SurefootError
from surefoot.sheets.columns import BLANKS, tidy
from surefoot.sheets.headers import HEADER_WITHIN_ROWS, Header, Layout, find_header, row_error
from surefoot.sheets.rows import data_columns, transposed
from surefoot.sheets.sheet import Sheet

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t| "
# With more code pages to choose from, a short Windows-1252 file is often taken for another.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_OPEN_QUOTE = 'a quotation mark is left open, so the rows below it would be lost. Close it, or write it as "".'


def read_csv(source: str, data: bytes, layout: Layout) -> Sheet:
    detected = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS, compat_names=False)
    not_text = SurefootError(
        f"{source} is not a workbook, a Parquet file, or text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8."
    )
    if (encoding := detected["encoding"]) is None:
        raise not_text
    try:
        header = find_header(source, _first_rows(data, encoding), layout)
        cells = _plain_cells(data, encoding, header) or _any_cells(source, data, encoding, header, layout)
    except UnicodeError:
        raise not_text from None
    note = f"{source} was read as Windows-1252. If its names look wrong, save it as CSV UTF-8."
    columns = data_columns(source, header, cells, layout)
    return Sheet(source, header, columns, layout, (note,) if encoding == "cp1252" else ())


def _records(data: bytes, encoding: str, separator: str) -> "Reader":
    lines = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _first_rows(data: bytes, encoding: str) -> Iterator[Header]:
    for separator in _SEPARATORS:
        with suppress(csv.Error):  # under the wrong separator, a quotation mark can seem to be left open
            for row, cells in enumerate(islice(_records(data, encoding, separator), HEADER_WITHIN_ROWS), start=1):
                # NumPy's savetxt puts "# " before the header, which is a cell of its own between spaces.
                names = cells[1:] if separator == " " and cells[:1] == ["#"] else cells
                yield Header([name.strip(BLANKS) for name in names], row, separator)


def _plain_cells(data: bytes, encoding: str, header: Header) -> list[pa.Array] | None:
    """Arrow's parser is several times faster than Python's, but agrees with it only on even rows with simple quotes."""
    quoted = b'"' in data
    # Arrow skips lines, not rows, and a quoted title may have several.
    if header.separator == " " or (quoted and (header.row > 1 or not all(map(str.isprintable, header.cells)))):
        return None
    names = [str(place) for place in range(len(header.cells))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=header.row, encoding=encoding, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=header.separator, ignore_empty_lines=False, newlines_in_values=quoted),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if quoted and any(map(_holds_quote_or_line_break, table.columns)):
        return None
    columns = table.columns
    del table  # so that each column is freed once it is tidied
    return [tidy(columns.pop(0)) for _ in names]


def _holds_quote_or_line_break(column: pa.ChunkedArray) -> bool:
    texts = (chunk.buffers()[-1].to_pybytes() for chunk in column.chunks)
    return any(mark in text for text in texts for mark in (b'"', b"\r", b"\n"))


def _any_cells(source: str, data: bytes, encoding: str, header: Header, layout: Layout) -> list[pa.Array]:
    # A row may leave out its last cells, but not the required ones.
    places = layout.places(header.cells)
    least_cells = max(max(places[role]) for role in layout.required) + 1
    body = _body(source, _records(data, encoding, header.separator), header, least_cells)
    return transposed(body, len(header.cells))


def _body(source: str, records: "Reader", header: Header, least_cells: int) -> Iterator[list[str]]:
    """The rows under the header. A cell may have several lines, unless one of them looks like a row."""
    row = 0
    last_line = 0
    try:
        for row, cells in enumerate(records, start=1):
            spans_lines = records.line_num > last_line + 1 and row >= header.row
            if spans_lines and any(_holds_rows(cell, header.separator, least_cells) for cell in cells):
                raise row_error(source, row, _OPEN_QUOTE)
            last_line = records.line_num
            if row > header.row:
                yield cells
    except csv.Error:  # the cell has outgrown the parser's limit
        raise row_error(source, row + 1, _OPEN_QUOTE) from None


def _holds_rows(cell: str, separator: str, least_cells: int) -> bool:
    # NumPy breaks a long list into lines, and so does JSON.
    if cell.startswith(("[", "{", "array(")) and cell.endswith(("]", "}", ")")):
        return False
    return any(line.count(separator) + 1 >= least_cells for line in cell.splitlines()[1:])
