"""Reads an MDP from a CSV file with one row for each transition."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.sheets import Sheet, read_sheet
from surefoot.tabular.from_transitions import read_transitions
from surefoot.tabular.table import SUM_TOLERANCE, Table

_COLUMNS = ("state", "action", "next_state", "probability", "reward")
_ALIASES = {
    "state": ("s", "from", "from_state", "current_state"),
    "action": ("a",),
    "next_state": ("s'", "next", "to", "to_state", "new_state"),
    "probability": ("p", "prob", "transition_probability"),
    "reward": ("r",),
}
# A spreadsheet or a data frame may write the label 3 as 3.0.
_WHOLE_NUMBER = re.compile(r"(-?\d{1,18})(?:[.,]00?)?")


def read_csv(path: str | Path, start: Any) -> tuple[Table, Any]:
    """The file's table, and `start` with a path replaced by the distribution in that file."""
    sheet = read_sheet(path, _COLUMNS, _ALIASES)
    state_cells, action_cells = _labels(sheet, "state"), _labels(sheet, "action")
    states, actions = _number_labels(sheet, state_cells), _number_labels(sheet, action_cells)
    state, action = np.array([states[cell] for cell in state_cells]), np.array([actions[cell] for cell in action_cells])
    next_state = _look_up(sheet, "next_state", states)
    probability, reward = sheet.numbers("probability", "reward")
    _require_distributions(sheet, state * len(actions) + action, probability)
    table = read_transitions(state, action, next_state, probability, reward, _names(states), _names(actions))
    if isinstance(start, Path) or (isinstance(start, str) and start not in states and Path(start).suffix):
        start = read_start(start, states)
    return table, start


def _labels(sheet: Sheet, column: str) -> list[str]:
    cells = sheet.texts(column)
    matches = {cell: _WHOLE_NUMBER.fullmatch(cell) for cell in set(cells)}
    whole = {cell: match[1] for cell, match in matches.items() if match}
    return [whole[cell] for cell in cells] if len(whole) == len(matches) else cells


def _number_labels(sheet: Sheet, cells: list[str]) -> dict[str, int]:
    """An index for each label: in numeric order if all are whole numbers, else in order of first appearance."""
    labels = list(dict.fromkeys(cells))
    spellings: dict[str, str] = {}
    for label in labels:
        first = spellings.setdefault(" ".join(label.casefold().split()), label)
        if first != label:
            cause = f"{label!r} differs from {first!r} only in case or spacing. Spell them alike, or rename one."
            raise sheet.error(cells.index(label), cause)
    if all(re.fullmatch(r"-?\d{1,18}", label) for label in labels):
        labels.sort(key=int)
    return {label: index for index, label in enumerate(labels)}


def _names(indices: dict[str, int]) -> list[str] | None:
    return None if all(label == str(index) for label, index in indices.items()) else list(indices)


def _look_up(sheet: Sheet, column: str, states: dict[str, int]) -> np.ndarray:
    """Case is free here, since `_number_labels` leaves no two states that differ only in it."""
    folded = {label.casefold(): index for label, index in states.items()}
    cells = zip(sheet.texts(column), _labels(sheet, column), strict=True)
    found = np.array([folded.get(typed.casefold(), folded.get(label, -1)) for typed, label in cells])
    if found.min() < 0:
        index = int(found.argmin())
        raise sheet.error(
            index,
            f"state {sheet.columns[column][index]!r} has no action: no transition starts from it. Check its spelling. "
            "To make it an ending, add a row that stays there with probability 1 and reward 0.",
        )
    return found


def _require_distributions(sheet: Sheet, groups: np.ndarray, probability: np.ndarray) -> None:
    """The check that every table gets, made here first because only the sheet knows the row."""
    _, group = np.unique(groups, return_inverse=True)
    sums = np.bincount(group, probability)[group]
    if probability.min() < 0:
        index = int(np.argmax(probability < 0))
        raise sheet.error(index, f"the probability of {_owner(sheet, index)} is negative: {probability[index]:g}.")
    if (wrong := np.flatnonzero(np.abs(sums - 1) > SUM_TOLERANCE)).size:
        index, total = int(wrong[0]), sums[wrong[0]]
        advice = " Write a percentage with its sign, as in 25%." if abs(total - 100) < 1 else ""
        advice = " Give more decimals, or a fraction such as 1/3." if abs(total - 1) < 0.02 else advice
        raise sheet.error(index, f"the probabilities of {_owner(sheet, index)} sum to {total:.9g}, not 1.{advice}")


def _owner(sheet: Sheet, index: int) -> str:
    if "action" not in sheet.columns:
        return "the start"
    return f"state {sheet.columns['state'][index]!r}, action {sheet.columns['action'][index]!r}"


def read_start(path: str | Path, states: dict[str, int]) -> np.ndarray:
    sheet = read_sheet(path, ("state", "probability"), _ALIASES)
    if "next_state" in sheet.columns:
        raise SurefootError(f"{path} lists transitions. A start file has only the columns state and probability.")
    state, (probability,) = _look_up(sheet, "state", states), sheet.numbers("probability")
    _require_distributions(sheet, np.zeros_like(state), probability)
    return np.bincount(state, probability, minlength=len(states))
