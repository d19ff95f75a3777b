"""Writes CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from surefoot.errors import SurefootError


def write_sheet(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[str | int | float]]) -> None:
    try:
        Path(path).write_bytes(sheet_bytes(header, rows))
    except OSError as error:
        raise SurefootError(f"Cannot write {path}: {error.strerror}.") from None


def sheet_bytes(header: Sequence[str], rows: Iterable[Sequence[str | int | float]]) -> bytes:
    """A CSV file in which a spreadsheet takes no text for a formula."""
    text = sheet_text(chain([header], rows))
    # Excel reads UTF-8 only after a byte-order mark, which some other readers keep in the first name.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def sheet_text(rows: Iterable[Sequence[str | int | float]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_inert, row) for row in rows)
    return buffer.getvalue()


def as_meant(cell: str) -> str:
    """The text without the apostrophes that keep a spreadsheet from taking it for a formula."""
    return re.sub(r"(^|[;\t\r\n])'(?=[\s\"]*[=+\-@])", r"\1", cell)


def _inert(cell: str | int | float) -> str | int | float:
    # A spreadsheet set to another separator splits a cell there, so each part must be harmless too.
    if not isinstance(cell, str) or re.fullmatch(r"-\d+(\.\d+)?", cell):
        return cell
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", cell)
