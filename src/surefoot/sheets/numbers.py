"""Cells as numbers, however they are written: with either decimal mark, grouped, as money, shares or fractions."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surefoot.sheets.columns import Column, as_mask

_SIGNS = str.maketrans({"−": "-", "–": "-", "’": " ", "'": " ", "\u00a0": " ", "\u202f": " ", "\u2009": " "})
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_CURRENCY = re.compile(r"\s*[$€£¥₹]\s*")
_DECIMALS = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{group} ]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, group in (".,", ",.")
}
_EITHER_MARK = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}([eE].*)?$"
_MINUS_INFINITY = ("-inf", "-infinity", "-∞")

# What a cell means under each decimal mark that can read it.
Readings = dict[str, float]


def read_numbers(columns: Sequence[Column], separator: str, *, minus_infinity: bool = False) -> list[np.ndarray]:
    """Each column as finite floats. Ask for all at once: one column can show another's decimal mark."""
    for column in columns:
        column.require_filled()
    numbers = _plain_numbers(columns, separator)
    if numbers is None:
        numbers = _formatted_numbers(columns, separator)
    for column, values in zip(columns, numbers, strict=True):
        usable = np.isfinite(values) | (minus_infinity & (values == -np.inf))
        if not usable.all():
            index = int(usable.argmin())
            raise column.error(index, f"the {column.header} {column.text(index)!r} is not a finite number.")
    return numbers


def is_number(text: str) -> bool:
    return bool(_readings(text))


def plain_floats(cells: pa.Array, mark: str = ".") -> np.ndarray | None:
    """The cells as floats, if all are bare numbers with this decimal mark."""
    if mark == "," and pa.types.is_large_string(cells.type):
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        cells[:1].cast(pa.float64(), safe=False)  # a cast that fails is slow on a long column
        return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    except pa.ArrowException:
        return None


def _plain_numbers(columns: Sequence[Column], separator: str) -> list[np.ndarray] | None:
    """The fast way, for bare numbers whose decimal mark is beyond doubt."""
    for mark in ".,":
        numbers = []
        for column in columns:
            if (values := plain_floats(column.cells, mark)) is None:
                break
            numbers.append(values)
        else:
            presumed = mark == "." and separator in (",", "")
            return numbers if presumed or _is_decimal_mark(mark, columns) else None
    return None


def _is_decimal_mark(mark: str, columns: Sequence[Column]) -> bool:
    """Whether some cell uses `mark` as no thousands separator is used, or no cell uses it at all."""
    used = False
    for column in columns:
        if column.is_text:
            marked = column.cells.filter(pc.match_substring(column.cells, mark))
            if not as_mask(pc.match_substring_regex(marked, _EITHER_MARK)).all():
                return True
            used |= len(marked) > 0
    return not used


def _formatted_numbers(columns: Sequence[Column], separator: str) -> list[np.ndarray]:
    distinct = {
        column: column.distinct() for column in columns if column.is_text or pa.types.is_nested(column.cells.type)
    }
    readings = {text: _readings(text) for texts, _ in distinct.values() for text in texts}
    marks = {mark for found in readings.values() if len(found) == 1 for mark in found}
    if marks and not separator:
        marks.add(".")  # a workbook's own numbers come with a point, whatever its text cells use
    numbers = []
    for column in columns:
        if column in distinct:
            texts, places = distinct[column]
            values = [_settle(column, place, places, readings[text], marks) for place, text in enumerate(texts)]
            numbers.append(np.array(values)[places])
        else:
            numbers.append(column.cells.to_numpy().astype(np.float64))
    return numbers


def _settle(column: Column, place: int, places: np.ndarray, readings: Readings, marks: set[str]) -> float:
    if len(set(readings.values())) <= 1:
        return next(iter(readings.values()), math.nan)
    if len(marks) == 1:
        return readings[next(iter(marks))]
    index = int(np.argmax(places == place))
    low, high = sorted(readings.values(), key=abs)
    raise column.error(
        index,
        f"the {column.header} {column.text(index)!r} could mean {low:g} or {high:g}. "
        "Remove the thousands separator, or add a 0 after the decimals.",
    )


def _readings(cell: str) -> Readings:
    text = _CURRENCY.sub("", cell.translate(_FULL_WIDTH).translate(_SIGNS)).strip()
    if text.casefold() in _MINUS_INFINITY:
        return dict.fromkeys(_DECIMALS, -math.inf)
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
