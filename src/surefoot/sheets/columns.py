"""One column of a sheet, and its cells as labels, truth values or lists."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surefoot.errors import SurefootError
from surefoot.sheets.headers import row_error

# Spreadsheets write truth values in the user's language.
_TRUE = "1 1.0 1,0 1.00 1,00 true t yes y wahr vrai verdadero verdadeiro vero waar ja oui sí si sim"
_FALSE = "0 0.0 0,0 0.00 0,00 false f no n falsch faux falso onwaar nein nee non não"
FLAGS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)

BLANKS = " \t\r\n\u00a0\u2009\u202f\u3000\ufeff\u200b\x1a\x00"

# "[idle]" is a word, so a list has a digit. "(3)" and "(1,200.50)" are an accountant's negative numbers.
_LIST = re.compile(r"(?=.*\d)(?!\(\D?\d{1,3}(,\d{3})+(\.\d+)?\))(\[.*\]|(array|tensor)\(.*\)|\(.*,.*\))", re.DOTALL)
_LIST_SYNTAX = r"np\.\w+\(|array\(|tensor\(|,\s*dtype=[\w.]+|[\[\]()]"


@dataclass(frozen=True, eq=False)
class Column:
    source: str
    header: str
    cells: pa.Array  # trimmed text, or the numbers or lists of a typed source; an empty cell is null
    rows: np.ndarray  # (cells,) the row of each in its source, counted from 1

    def error(self, index: int, cause: str) -> SurefootError:
        """An error that points at the row of cell `index`."""
        return row_error(self.source, int(self.rows[index]), cause)

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_large_string(self.cells.type))

    @property
    def holds_lists(self) -> bool:
        if self.is_text:
            return bool(_LIST.fullmatch(self.text(0)))
        return isinstance(self.cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)

    def text(self, index: int) -> str:
        return cell_text(self.cells[int(index)].as_py())

    def replacing(self, where: np.ndarray, other: "Column") -> "Column":
        """This column, with the cells of `other` where the mask is true."""
        if not where.any():
            return self
        ours = self.cells
        theirs = other.cells
        if ours.type != theirs.type:
            both_numbers = _is_numeric(ours.type) and _is_numeric(theirs.type)
            ours, theirs = (c.cast(pa.float64(), safe=False) if both_numbers else _as_text(c) for c in (ours, theirs))
        return replace(self, cells=pc.if_else(where, theirs, ours))

    def require_filled(self) -> None:
        if self.cells.null_count:
            raise self.empty_cell(int(as_mask(self.cells.is_null()).argmax()))

    def empty_cell(self, index: int) -> SurefootError:
        return self.error(index, f"the {self.header} cell is empty. Fill it in, or delete the row.")

    def distinct(self) -> tuple[list[str], np.ndarray]:
        """The different cells as text, in order of first appearance, and (cells,) the place of each among them."""
        cells = _as_text(self.cells) if pa.types.is_nested(self.cells.type) else self.cells
        encoded = cells.dictionary_encode(null_encoding="encode")
        return [cell_text(cell) for cell in encoded.dictionary.to_pylist()], encoded.indices.to_numpy()

    def holds_flags(self) -> bool:
        return all(text.casefold() in FLAGS for text in self.distinct()[0] if text)

    def flags(self) -> np.ndarray:
        """(cells,) truth values. In a column that marks only the true ones, the empty cells are false."""
        texts, places = self.distinct()
        meanings = [FLAGS.get(text.casefold()) for text in texts]
        for place, text in enumerate(texts):
            if text and meanings[place] is None:
                cause = f"the {self.header} cell is {text!r}. Write true or false, or 1 or 0."
                advice = f"If the column means something else, pass columns={{'ignore': {self.header!r}}}."
                raise self.error(int(np.argmax(places == place)), f"{cause} {advice}")
        if False in meanings:
            self.require_filled()
        return np.array(meanings, bool)[places]

    def parts(self) -> list["Column"]:
        """A column for each entry, if the cells are lists such as [3, 0.5]. Otherwise this column alone."""
        if not self.holds_lists:
            return [self]
        self.require_filled()
        lists = _split_lists(self.cells) if self.is_text else self.cells
        lengths = pc.list_value_length(lists).to_numpy()
        if (uneven := (lengths != lengths[0]) | (lengths == 0)).any():
            index = int(uneven.argmax())
            raise self.error(index, f"the {self.header} {self.text(index)!r} is not a list as long as the others.")
        entries = [tidy(pc.list_element(lists, place)) for place in range(lengths[0])]
        return [part for cells in entries for part in replace(self, cells=cells).parts()]


def require_one_spelling(column: Column, labels: list[str], places: np.ndarray) -> None:
    """Refuse labels that differ only as typing does: they may be one label or two."""
    spellings: dict[str, str] = {}
    for place, label in enumerate(labels):
        words = unicodedata.normalize("NFKC", label).casefold().split()
        first = spellings.setdefault(" ".join(words).removesuffix(".") or label, label)
        if first != label:
            cause = f"{label!r} differs from {first!r} only in case, spacing or a full stop. Spell them alike."
            raise column.error(int(np.argmax(places == place)), cause)


def tidy(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Any Arrow array in one of the forms that a `Column` holds."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if _is_numeric(cells.type) or pa.types.is_nested(cells.type):
        return cells
    try:
        trimmed = pc.utf8_trim(cells.cast(pa.large_string()), BLANKS)
    except pa.ArrowException:  # a type that Arrow cannot write as text, such as an image's bytes
        return _as_text(cells)
    empty = pc.equal(trimmed, "")
    return pc.if_else(empty, None, trimmed) if pc.any(empty).as_py() else trimmed


def text_array(texts: Any) -> pa.Array:
    return pa.array(texts, pa.large_string())


def as_mask(flags: pa.Array) -> np.ndarray:
    """Arrow's truth values as NumPy's, with false for null."""
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))


def cell_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else unicodedata.normalize("NFC", str(cell))


def _as_text(cells: pa.Array) -> pa.Array:
    return tidy(text_array([cell_text(cell) for cell in cells.to_pylist()]))


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _split_lists(cells: pa.Array) -> pa.Array:
    """Python parts a list's entries by commas, and NumPy by spaces."""
    encoded = cells.dictionary_encode()
    bare = pc.utf8_trim(pc.replace_substring_regex(encoded.dictionary, _LIST_SYNTAX, ""), BLANKS + ",")
    if pc.any(pc.match_substring(bare, ",")).as_py():
        lists = pc.split_pattern(pc.replace_substring(bare, "'", ""), ",")
    else:
        lists = pc.utf8_split_whitespace(bare)
    return lists.take(encoded.indices)
