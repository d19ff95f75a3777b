"""Reads and writes CSV files as people and spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from surefoot.errors import SurefootError

_SEPARATORS = ",;\t| "
_HEADER_WITHIN_ROWS = 100
_SIGNS = str.maketrans({"−": "-", "–": "-", "’": " ", "'": " ", "\u00a0": " ", "\u202f": " ", "\u2009": " "})
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_CURRENCY = re.compile(r"\s*[$€£¥₹]\s*")
_DECIMALS = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{group} ]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, group in (".,", ",.")
}

Aliases = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Sheet:
    """The cells under a file's header, by column.

    Attributes:
        columns: trimmed cells under each name. Names are in lower case with underscores, in the file's order.
        rows: each data row's number in the file, counted from 1.
    """

    path: Path
    columns: dict[str, list[str]]
    rows: list[int]
    separator: str

    def error(self, index: int, cause: str) -> SurefootError:
        """An error that points at data row `index`."""
        return _row_error(self.path, self.rows[index], cause)

    def texts(self, name: str) -> list[str]:
        """A column in which no cell is empty."""
        cells = self.columns[name]
        if "" in cells:
            raise self.error(cells.index(""), f"the {name} cell is empty. Fill it in, or delete the row.")
        return cells

    def numbers(self, *names: str) -> list[np.ndarray]:
        """Each named column as finite floats. Ask for all at once: one column can show another's decimal mark."""
        columns = [self.texts(name) for name in names]
        if self.separator == "," and (plain := _plain_numbers(columns)) is not None:
            return plain
        readings = {cell: _readings(cell) for cell in set().union(*columns)}
        marks = {mark for found in readings.values() if len(found) == 1 for mark in found}
        return [
            np.array([self._number(name, index, readings[cell], marks) for index, cell in enumerate(cells)])
            for name, cells in zip(names, columns, strict=True)
        ]

    def _number(self, name: str, index: int, readings: dict[str, float], marks: set[str]) -> float:
        cell = self.columns[name][index]
        if not readings:
            raise self.error(index, f"the {name} {cell!r} is not a finite number.")
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if len(marks) == 1:
            return readings[next(iter(marks))]
        low, high = sorted(readings.values(), key=abs)
        raise self.error(
            index,
            f"the {name} {cell!r} could mean {low:g} or {high:g}. "
            "Remove the thousands separator, or add a 0 after the decimals.",
        )


def read_sheet(path: str | Path, required: Sequence[str], aliases: Aliases | None = None) -> Sheet:
    """Read a table whose header holds the `required` names, or their `aliases`. Other columns are kept too.

    The header is the first row that has those names under some separator. Titles above it are skipped, as are empty
    rows, comments and repeats of the header.
    """
    path = Path(path)
    text = _read_text(path)
    known = {
        _column_name(spelling).replace("_", ""): name
        for name in (*required, *(aliases or {}))
        for spelling in (name, *(aliases or {}).get(name, ()))
    }
    separator, header_row, header = _find_header(path, text, required, known)
    names = _header_names(header, known)
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise _row_error(path, header_row, f"two columns are both the {repeated[0]}. Rename or delete one.")
    rows, body = [], []
    for row, cells in islice(_records(path, text, separator), header_row, None):
        if cells != header and not _is_blank(cells, len(required)):
            rows.append(row)
            body.append(_fit(path, row, cells, names))
    if not rows:
        raise _row_error(path, header_row, "there are no rows under this header.")
    columns = {name: [cells[place] for cells in body] for place, name in enumerate(names) if name}
    return Sheet(path, columns, rows, separator)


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


def _row_error(path: Path, row: int, cause: str) -> SurefootError:
    return SurefootError(f"{path}, row {row}: {cause}")


def _read_text(path: Path) -> str:
    # Only UTF-8: a guess at another encoding can garble names without a sign.
    try:
        return unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SurefootError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        row = len(error.object[: error.start + 1].splitlines())
        raise _row_error(path, row, "this is not UTF-8 text. Save the file as CSV UTF-8.") from None


def _records(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for row, cells in enumerate(reader, start=1):
            yield row, [cell.strip().strip("\ufeff\u200b\x1a") for cell in cells]
    except csv.Error as error:
        raise _row_error(path, reader.line_num, f"{error}. Is a quotation mark above it left open?") from None


def _column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.casefold()).strip("_")


def _header_names(cells: list[str], known: dict[str, str]) -> list[str]:
    return [known.get(name.replace("_", ""), name) for name in map(_column_name, cells)]


def _find_header(path: Path, text: str, required: Sequence[str], known: dict[str, str]) -> tuple[str, int, list[str]]:
    nearest: tuple[int, list[str]] = (1, list(required))
    for separator in _SEPARATORS:
        for row, cells in islice(_records(path, text, separator), _HEADER_WITHIN_ROWS):
            names = _header_names(cells, known)
            missing = [name for name in required if name not in names]
            if not missing:
                return separator, row, cells
            if len(missing) < len(nearest[1]):
                nearest = (row, missing)
    raise _row_error(
        path,
        nearest[0],
        f"the header has no column for {', '.join(nearest[1])}. It must name {', '.join(required)}.",
    )


def _is_blank(cells: list[str], needed: int) -> bool:
    """Empty, a comment or a Markdown fence. A row with enough cells is data even if its first one starts with #."""
    return not any(cells) or (cells[0].startswith(("#", "```")) and sum(map(bool, cells)) < needed)


def _fit(path: Path, row: int, cells: list[str], names: list[str]) -> list[str]:
    """One cell for each column. A cell past the last name most likely belongs to a number cut at its comma."""
    width = len(names)
    while not names[width - 1]:
        width -= 1
    if any(cells[width:]):
        raise _row_error(
            path,
            row,
            "there are more cells than the header has names. "
            'Name every column, and put quotes around a cell that holds the separator, as in "0,5".',
        )
    return cells + [""] * (width - len(cells))


def _plain_numbers(columns: list[list[str]]) -> list[np.ndarray] | None:
    try:
        numbers = [np.array(cells, dtype=np.float64) for cells in columns]
    except ValueError:
        return None
    return numbers if all(np.isfinite(column).all() for column in numbers) else None


def _readings(cell: str) -> dict[str, float]:
    """What the cell means under each decimal mark that can read it."""
    text = _CURRENCY.sub("", cell.translate(_FULL_WIDTH).translate(_SIGNS)).strip()
    text = re.sub(r"^\((.*)\)$|^([^-]*)-$", r"-\1\2", text)  # accountants' negatives
    top, slash, bottom = (part.strip() for part in re.sub("%$", "/100", text).partition("/"))
    readings = {}
    for mark in _DECIMALS:
        value = _decimal(top, mark) / ((_decimal(bottom, mark) if slash else 1.0) or math.nan)
        if math.isfinite(value):
            readings[mark] = value
    return readings


def _decimal(text: str, mark: str) -> float:
    if not _DECIMALS[mark].fullmatch(text):
        return math.nan
    try:
        return float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(mark, "."))
    except ValueError:
        return math.nan
