"""Tells a column of words, such as low and high, from a column of numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surefoot.sheets.columns import FLAGS, Column, require_one_spelling
from surefoot.sheets.numbers import is_number, plain_floats

_TRUTH_VALUES = ("true", "false", "wahr", "falsch", "vrai", "faux", "verdadero", "falso")
_MISSING = re.compile(r"[+-]?(nan|inf|infinity)|n/?a|<na>|null|nil|missing|unknown|#.*|\W+", re.IGNORECASE)
# Among numbers, a word that is rarer than this is more likely a slip than a state or an action of its own.
_LEAST_SHARE = 0.02
# Up to this many different words need not repeat.
_FEW_WORDS = 50

# What `Column.distinct` gives, for each column.
Distinct = list[tuple[list[str], np.ndarray]]


@dataclass(frozen=True)
class Words:
    values: tuple[str | int, ...]  # sorted; empty for truth values, which count as 0 and 1
    numbers: list[np.ndarray]  # for each column, (cells,) the position of its word


def read_words(columns: Sequence[Column]) -> Words | None:
    """The words that the columns share, or None if they are meant to hold numbers."""
    for column in columns:
        column.require_filled()
        if re.fullmatch(r"\{.*:.*\}", column.text(0), re.DOTALL):
            raise column.error(0, f"the {column.header} is a dictionary. Give each of its entries a column.")
    floats = [plain_floats(column.cells) for column in columns]
    if all(found is not None for found in floats):
        # Floats would round a long identifier, and so merge it with its neighbours.
        too_long = any(found is not None and 2**53 <= np.abs(found).max() < 1e40 for found in floats)
        return _long_whole_numbers(columns) if too_long else None
    if all(plain_floats(column.cells, ",") is not None for column in columns):
        return None
    distinct = [column.distinct() for column in columns]
    texts = sorted({text for found, _ in distinct for text in found})
    if all(map(is_truth_value, texts)):
        return Words((), _numbered(distinct, {text: FLAGS[text.casefold()] for text in texts}))
    if _are_numbers(distinct):
        return None
    if len(texts) > max(_FEW_WORDS, len(columns[0].cells) / 2):
        raise columns[0].error(
            0,
            f"the {columns[0].header} {columns[0].text(0)!r} is not a number, and such words hardly repeat. "
            "Write numbers without their units, and leave names and notes out of states and actions.",
        )
    positions = {text: position for position, text in enumerate(texts)}
    seen: list[str] = []
    for column, (found, places) in zip(columns, distinct, strict=True):
        require_one_spelling(column, [*seen, *found], places + len(seen))
        seen += found
    return Words(tuple(texts), _numbered(distinct, positions))


def is_truth_value(text: str) -> bool:
    return text.casefold() in _TRUTH_VALUES


def _are_numbers(distinct: Distinct) -> bool:
    """Whether there are numbers, beside which anything else is a gap or a slip that the user should hear of."""
    counts: dict[str, int] = {}
    for texts, places in distinct:
        for text, count in zip(texts, np.bincount(places).tolist(), strict=True):
            counts[text] = counts.get(text, 0) + count
    others = [text for text in counts if not is_number(text)]
    if len(others) == len(counts):
        return False
    rare = sum(counts[text] for text in others) <= max(1, _LEAST_SHARE * sum(counts.values()))
    return rare or all(_MISSING.fullmatch(text) for text in others)


def _long_whole_numbers(columns: Sequence[Column]) -> Words | None:
    distinct = [column.distinct() for column in columns]
    texts = {text for found, _ in distinct for text in found}
    if not all(re.fullmatch(r"-?\d+", text) for text in texts) or len(texts) > len(columns[0].cells) / 2:
        return None
    positions = {value: position for position, value in enumerate(sorted(set(map(int, texts))))}
    return Words(tuple(positions), _numbered(distinct, {text: positions[int(text)] for text in texts}))


def _numbered(distinct: Distinct, numbers: Mapping[str, int]) -> list[np.ndarray]:
    return [np.array([numbers[text] for text in texts], float)[places] for texts, places in distinct]
