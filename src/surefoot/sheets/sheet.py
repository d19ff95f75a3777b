"""The cells under a header, whatever they were read from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from surefoot.sheets.columns import Column, as_mask
from surefoot.sheets.headers import (
    IGNORE,
    LOOSE_ENDINGS,
    NOT_ENDED,
    Header,
    Layout,
    is_free_text,
    plain_name,
    row_error,
)
from surefoot.sheets.numbers import is_number, read_numbers


@dataclass(frozen=True)
class Sheet:
    source: str
    header: Header
    columns: list[Column]  # one for each cell of the header
    layout: Layout
    notes: tuple[str, ...] = ()  # what was assumed in reading it

    def in_role(self, role: str) -> list[Column]:
        found = [self.columns[place] for place in self.layout.places(self.header.cells).get(role, ())]
        if len(found) > len(self.layout.chosen.get(role, [role])) and role != IGNORE:
            raise row_error(self.source, self.header.row, f"two columns are both the {role}. Rename or delete one.")
        return found

    def column(self, role: str) -> Column | None:
        return next(iter(self.in_role(role)), None)

    def __getitem__(self, role: str) -> Column:
        return self.in_role(role)[0]

    def others(self, used: Collection[Column | None]) -> list[Column]:
        """The named columns that are neither `used` nor ignored."""
        ignored = self.in_role(IGNORE)
        return [column for column in self.columns if column.header and column not in used and column not in ignored]

    def ending_column(self) -> Column | None:
        loose = (column for column in self.others(()) if plain_name(column.header) in LOOSE_ENDINGS + NOT_ENDED)
        return self.column("ended") or next((column for column in loose if column.holds_flags()), None)

    def endings(self) -> np.ndarray:
        """(rows,) whether the row is marked as the end of an episode."""
        column = self.ending_column()
        if column is None:
            return np.zeros(len(self.columns[0].rows), bool)
        return column.flags() ^ (plain_name(column.header) in NOT_ENDED)

    def numbers(self, columns: Sequence[Column], *, minus_infinity: bool = False) -> list[np.ndarray]:
        return read_numbers(columns, self.header.separator, minus_infinity=minus_infinity)

    def unused(self, used: Collection[Column | None]) -> tuple[str, ...]:
        return tuple(column.header for column in self.columns if column.header and column not in used)

    def require_no_spill(self, used: Collection[Column | None]) -> None:
        """A bare 1,200 is two cells, and pushes the rest of its row to the right, unnoticed if into a spare column."""
        if self.header.separator in (",", " "):
            for before, column in pairwise(self.columns):
                if before in used and column in self.others(used):
                    self._require_no_spill_into(column, used)

    def _require_no_spill_into(self, spare: Column, used: Collection[Column | None]) -> None:
        suspects = _stray_numbers(spare)
        if not suspects.any():
            return
        for left, right in pairwise(self.columns[: self.columns.index(spare) + 1]):
            if left in used:
                cut = suspects & _matches(left, r"^[-+−(]?[$€£]?\d+$") & _matches(right, r"^\d+(\.\d+)?\D{0,2}$")
                for index in np.flatnonzero(cut).tolist():
                    raise spare.error(
                        index,
                        f"{left.text(index)}{self.header.separator}{right.text(index)} may be one number, cut in two "
                        f"at the separator. Put quotes around it. If the row is right, pass "
                        f"columns={{'{IGNORE}': {spare.header!r}}}, or --column {IGNORE}={spare.header}.",
                    )


def _stray_numbers(column: Column) -> np.ndarray:
    """(cells,) the numbers in a column that does not seem to be meant for numbers."""
    numbers = _matches(column, r"^[-+−(]?[$€£]?\d+(\.\d+)?\D{0,2}$")
    filled = len(numbers) - column.cells.null_count
    if is_free_text(column.header):
        return numbers
    if numbers.all() or not numbers.any():
        return np.zeros_like(numbers)
    only_thousands = _matches(column, r"^\d{3}(\.\d+)?$").sum() == filled
    others = column.cells.filter(~numbers).drop_null()
    mostly_words = len(others) >= filled / 2 and not is_number(others[0].as_py())
    return numbers & (only_thousands or mostly_words)


def _matches(column: Column, pattern: str) -> np.ndarray:
    return as_mask(pc.match_substring_regex(column.cells, pattern))


def unused_note(source: str, headers: Sequence[str]) -> tuple[str, ...]:
    """What a result must say of the columns that it left out, if any."""
    return (f"these columns of {source} were not used: {', '.join(headers)}.",) if headers else ()
