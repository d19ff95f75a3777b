"""Reads a spreadsheet's workbook. A formula gives the value that was saved with it, and is never run."""

import io
from collections.abc import Iterator
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from surefoot.errors import SurefootError
from surefoot.sheets.columns import BLANKS, cell_text
from surefoot.sheets.headers import HEADER_WITHIN_ROWS, Header, Layout, find_header
from surefoot.sheets.rows import data_columns, transposed
from surefoot.sheets.sheet import Sheet


def read_workbook(source: str, data: bytes, layout: Layout) -> Sheet:
    """From the one visible worksheet that has the header."""
    worksheets = _worksheets(source, data)
    fitting = [name for name, rows in worksheets.items() if any(not layout.missing(h.cells) for h in _first_rows(rows))]
    if len(fitting) > 1:
        raise SurefootError(
            f"{source} has such a table on several worksheets: {', '.join(fitting)}. Keep one, or hide the others."
        )
    searched = fitting or list(worksheets)
    header = find_header(source, (row for name in searched for row in _first_rows(worksheets[name])), layout)
    body = (list(map(cell_text, row)) for row in worksheets[fitting[0]][header.row :])
    columns = data_columns(source, header, transposed(body, len(header.cells)), layout)
    return Sheet(source, header, columns, layout)


def _worksheets(source: str, data: bytes) -> dict[str, list[list[Any]]]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        return {
            sheet.name: _rows(book.get_sheet_by_name(sheet.name, load_merged_cells=True))
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        }
    except CalamineError as error:
        raise SurefootError(f"Cannot read {source} as a workbook: {error}.") from None


def _rows(worksheet: CalamineSheet) -> list[list[Any]]:
    """A cell that is merged down several rows counts in each of them."""
    rows = worksheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in worksheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _first_rows(rows: list[list[Any]]) -> Iterator[Header]:
    for row, cells in enumerate(rows[:HEADER_WITHIN_ROWS], start=1):
        yield Header([cell_text(cell).strip(BLANKS) for cell in cells], row)
