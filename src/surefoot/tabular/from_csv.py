"""Reads an MDP from a sheet with one row for each transition."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.sheets.columns import Column, require_one_spelling
from surefoot.sheets.frames import is_frame
from surefoot.sheets.headers import ColumnNames, Layout
from surefoot.sheets.reading import read_sheet
from surefoot.sheets.sheet import Sheet, unused_note
from surefoot.tabular.from_transitions import read_transitions
from surefoot.tabular.table import SUM_TOLERANCE, Table

_TABLE = Layout(("state", "action", "next_state", "probability", "reward"), ("ended",))
_START = Layout(("state", "probability"), ("next_state",))
_ADDED_ENDING = "(ended)"
# A spreadsheet or a data frame may write the label 3 as 3.0.
_WHOLE_NUMBER = re.compile(r"(-?\d{1,18})(?:[.,]00?)?")


def read_csv(source: Any, start: Any, columns: ColumnNames | None) -> tuple[Table, Any]:
    """The sheet's table, and `start` with a path or a DataFrame replaced by the distribution in it."""
    sheet = read_sheet(source, _TABLE.choosing(columns))
    used = [*(sheet[role] for role in _TABLE.required), sheet.ending_column()]
    sheet.require_no_spill(used)
    states, state = _number_labels(sheet["state"])
    actions, action = _number_labels(sheet["action"])
    ended = sheet.endings()
    next_state = _look_up(sheet["next_state"], states, excused=ended)
    probability, reward = sheet.numbers([sheet["probability"], sheet["reward"]], minus_infinity=True)
    _require_pair_distributions(sheet, state * len(actions) + action, probability, reward)

    state_names = _names(states)
    # Rows may go on from the state that an episode ends in, so the ending needs a state of its own.
    added_ending = bool((ended & ~np.isin(next_state, _idle_states(state, next_state, reward))).any())
    if added_ending:
        sink = len(states)
        state = np.append(state, sink)
        action = np.append(action, 0)
        next_state = np.append(np.where(ended, sink, next_state), sink)
        probability = np.append(probability, 1.0)
        reward = np.append(reward, 0.0)
        state_names = state_names and [*state_names, _ADDED_ENDING]
    table = read_transitions(state, action, next_state, probability, reward, state_names, _names(actions))
    labels = replace(table.labels, added_ending=added_ending)
    names_a_file = isinstance(start, str) and start not in states and Path(start).suffix
    if names_a_file or isinstance(start, Path) or is_frame(start):
        start = read_start(start, states)
    unused = sheet.unused(used)
    notes = (*unused_note(sheet.source, unused), *sheet.notes)
    return replace(table, labels=labels, unused_columns=unused, notes=notes), start


def read_start(source: Any, states: dict[str, int]) -> np.ndarray:
    sheet = read_sheet(source, _START)
    if sheet.column("next_state") is not None:
        raise SurefootError(
            f"{sheet.source} lists transitions. A start file has only the columns state and probability."
        )
    sheet.require_no_spill([sheet["state"], sheet["probability"]])
    state = _look_up(sheet["state"], states, excused=np.False_)
    (probability,) = sheet.numbers([sheet["probability"]])
    _require_distribution(
        sheet["probability"], probability, np.full(len(state), probability.sum()), lambda _: "the start"
    )
    return np.bincount(state, probability, minlength=len(states))


def _plain_labels(texts: list[str]) -> list[str]:
    matches = [_WHOLE_NUMBER.fullmatch(text) for text in texts]
    return [match[1] for match in matches if match] if all(matches) else texts


def _number_labels(column: Column) -> tuple[dict[str, int], np.ndarray]:
    """An index for each label, and (rows,) each row's.

    Labels are in numeric order if all are whole numbers, else in order of first appearance.
    """
    column.require_filled()
    texts, places = column.distinct()
    spelled = _plain_labels(texts)
    require_one_spelling(column, spelled, places)
    labels = list(dict.fromkeys(spelled))
    if all(re.fullmatch(r"-?\d{1,18}", label) for label in labels):
        labels.sort(key=int)
    indices = {label: index for index, label in enumerate(labels)}
    return indices, np.array([indices[label] for label in spelled])[places]


def _names(indices: dict[str, int]) -> list[str] | None:
    return None if all(label == str(index) for label, index in indices.items()) else list(indices)


def _look_up(column: Column, states: dict[str, int], excused: np.ndarray | np.bool_) -> np.ndarray:
    """(rows,) the index of each row's state. A row that is `excused` need not name one, and then gets −1."""
    # Case is free here, since `_number_labels` leaves no two states that differ only in it.
    folded = {label.casefold(): index for label, index in states.items()}
    texts, places = column.distinct()
    found = np.array([folded.get(text.casefold(), folded.get(_plain_labels([text])[0], -1)) for text in texts])[places]
    for index in np.flatnonzero((found < 0) & ~excused).tolist():
        if not column.text(index):
            raise column.empty_cell(index)
        raise column.error(
            index,
            f"state {column.text(index)!r} has no action: no transition starts from it. Check its spelling. To make "
            "it an ending, mark this row in a column named done, or add a row that stays there with probability 1 "
            "and reward 0.",
        )
    return found


def _idle_states(state: np.ndarray, next_state: np.ndarray, reward: np.ndarray) -> np.ndarray:
    """The states whose rows all stay put and pay 0."""
    return np.setdiff1d(state, state[(next_state != state) | (reward != 0)])


def _require_pair_distributions(sheet: Sheet, pairs: np.ndarray, probability: np.ndarray, reward: np.ndarray) -> None:
    _, pair = np.unique(pairs, return_inverse=True)
    sums = np.bincount(pair, probability)[pair]
    unavailable = (sums == 0) | np.isin(pair, pair[reward == -np.inf])

    def owner(index: int) -> str:
        return f"state {sheet['state'].text(index)!r}, action {sheet['action'].text(index)!r}"

    _require_distribution(sheet["probability"], probability, np.where(unavailable, 1.0, sums), owner)


def _require_distribution(
    column: Column, probability: np.ndarray, sums: np.ndarray, owner: Callable[[int], str]
) -> None:
    """The check that every table gets, made here first because only the sheet knows the row."""
    for index in np.flatnonzero(probability < 0).tolist():
        raise column.error(index, f"the probability of {owner(index)} is negative: {probability[index]:g}.")
    for index in np.flatnonzero(np.abs(sums - 1) > SUM_TOLERANCE).tolist():
        total = sums[index]
        advice = " Write a percentage with its sign, as in 25%." if abs(total - 100) < 1 else ""
        advice = " Give more decimals, or a fraction such as 1/3." if abs(total - 1) < 0.02 else advice
        raise column.error(index, f"the probabilities of {owner(index)} sum to {total:.9g}, not 1.{advice}")
