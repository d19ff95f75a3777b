"""Writes CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from surefoot.errors import SurefootError


def write_sheet(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[str | int | float]]) -> None:
    try:
        Path(path).write_bytes(sheet_bytes(header, rows))
    except OSError as error:
        raise SurefootError(f"Cannot write {path}: {error.strerror}.") from None


def sheet_bytes(header: Sequence[str], rows: Iterable[Sequence[str | int | float]]) -> bytes:
    """A CSV file in which a spreadsheet takes no text for a formula."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)
    text = buffer.getvalue()
    # Excel reads UTF-8 only after a byte-order mark, which some other readers keep in the first name.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _inert(cell: str | int | float) -> str | int | float:
    # A spreadsheet set to another separator splits a cell there, so each part must be harmless too.
    if not isinstance(cell, str) or re.fullmatch(r"-\d+(\.\d+)?", cell):
        return cell
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", cell)
