"""Reads logged steps from a sheet with one row for each."""

import re
from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.models.log import Clock, Log, Variables
from surefoot.models.observed_columns import observed_columns
from surefoot.models.ordering import require_unlinked
from surefoot.sheets.columns import Column
from surefoot.sheets.headers import ColumnNames, Layout, plain_name
from surefoot.sheets.reading import read_sheet
from surefoot.sheets.sheet import Sheet
from surefoot.sheets.times import read_counts, read_dates
from surefoot.sheets.words import is_truth_value, read_words
from surefoot.sheets.writing import as_meant
from surefoot.spaces.choices import Choice

_LOG = Layout(
    required=("action", "reward"),
    optional=("state", "next_state", "ended", "truncated", "episode", "step", "propensity"),
    several=("state", "next_state", "action"),
)


def read_csv(source: Any, columns: ColumnNames | None, one_step: bool) -> tuple[Log, tuple[str, ...], tuple[str, ...]]:
    """The steps, the headers of the columns that they do not use, and notes on how they were read."""
    sheet = read_sheet(source, _LOG.choosing(columns))
    ending = sheet.ending_column()
    truncation = _truncation_column(sheet)
    episode = sheet.column("episode")
    propensity = sheet.column("propensity")
    taken = [*sheet.in_role("action"), sheet["reward"], ending, truncation, episode, propensity]
    rows = sheet["reward"].rows
    truncated = np.zeros(len(rows), bool) if truncation is None else truncation.flags()
    ended = sheet.endings()
    # A column named done often counts time limits too. Gymnasium's terminated never does.
    if ending is not None and "terminat" not in plain_name(ending.header):
        ended &= ~truncated

    episodes = None if episode is None else _episode_numbers(episode)
    unmarked = ending is None and truncation is None and episode is None
    lone = ended.all() or (episodes is not None and len(np.unique(episodes)) == len(rows)) or (unmarked and one_step)
    present, following = observed_columns(sheet, taken, bool(lone) or (unmarked and propensity is not None))
    used = [*taken, *present, *following]
    sheet.require_no_spill(used)
    assumed = unmarked and propensity is not None and not following and not one_step
    if assumed or (lone and (one_step or not following)):
        ended = np.ones(len(rows), bool)

    observed = _observed_parts(present, following, ended)
    chosen = [[part] for column in sheet.in_role("action") for part in column.parts()]
    numbers, words = _read(sheet, [*observed, *chosen])
    size = len(observed)
    is_list = size > 1 or any(column.holds_lists for column in present)
    log = Log(
        observed=Variables((size,) if is_list else (), tuple(words[:size]) or ((),)),
        chosen=Variables((len(chosen),) if len(chosen) > 1 else (), tuple(words[size:])),
        observations=np.column_stack([numbers[entry[0]] for entry in observed] or [np.zeros(len(rows))]),
        actions=np.column_stack([numbers[entry[0]] for entry in chosen]),
        rewards=numbers[sheet["reward"]],
        next_observations=np.column_stack([numbers[entry[1]] for entry in observed]) if following else None,
        ended=ended,
        truncated=truncated,
        episodes=episodes,
        rows=rows,
        source=sheet.source,
        clock=_clock(sheet, used),
        propensities=None if propensity is None else sheet.numbers([propensity])[0],
    )
    notes = sheet.notes
    if assumed:
        require_unlinked(log)
        notes += (f"{log.source} marks no episodes, so each row was taken for a decision of its own.",)
    order = f"the observation is ({', '.join(column.header for column in present)}), in this order."
    return log, sheet.unused(used), (*notes, order) if len(present) > 1 else notes


def _truncation_column(sheet: Sheet) -> Column | None:
    column = sheet.column("truncated")
    is_a_duration = column is not None and plain_name(column.header) == "timeout" and not column.holds_flags()
    return None if is_a_duration else column


def _observed_parts(present: list[Column], following: list[Column], ended: np.ndarray) -> list[list[Column]]:
    """For each entry of the observation, its column, and the column of its next value if there is one."""
    if not following:
        return [[part] for column in present for part in column.parts()]
    entries: list[list[Column]] = []
    for now, after in zip(present, following, strict=True):
        # Nothing follows an ending, so its cells may be empty or hold anything.
        parts = now.parts()
        next_parts = after.replacing(ended, now).parts()
        if len(parts) != len(next_parts):
            raise after.error(
                0, f"the {after.header} has {len(next_parts)} entries, but the {now.header} {len(parts)}."
            )
        entries += map(list, zip(parts, next_parts, strict=True))
    return entries


def _read(sheet: Sheet, entries: list[list[Column]]) -> tuple[dict[Column, np.ndarray], list[tuple[Choice, ...]]]:
    """The numbers in the entries' columns and in the reward's, and each entry's words."""
    numbers: dict[Column, np.ndarray] = {}
    vocabularies: list[tuple[Choice, ...]] = []
    numeric: list[Column] = []
    reward = sheet["reward"]
    if is_truth_value(reward.text(0)):
        numbers[reward] = reward.flags().astype(np.float64)
    else:
        numeric.append(reward)
    for columns in entries:
        words = read_words(columns)
        if words is None:
            numeric += columns
        else:
            numbers.update(zip(columns, words.numbers, strict=True))
        vocabularies.append(
            () if words is None else tuple(as_meant(x) if isinstance(x, str) else x for x in words.values)
        )
    numbers.update(zip(numeric, sheet.numbers(numeric), strict=True))
    return numbers, vocabularies


def _episode_numbers(column: Column) -> np.ndarray:
    column.require_filled()
    counts = read_counts(column)
    if counts is not None and np.abs(counts).max() < 2**53:
        return counts
    texts, places = column.distinct()
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(text.casefold(), len(numbers)) for text in texts])[places]


def _clock(sheet: Sheet, used: list[Column | None]) -> Clock | None:
    column = sheet.column("step")
    is_chosen = "step" in sheet.layout.chosen
    if column is None or (column in used and not is_chosen):
        return None
    if (counts := read_counts(column)) is not None:
        counts_steps = is_chosen or re.fullmatch(r".*step.*|t|period", plain_name(column.header))
        return Clock(column.header, counts, "steps" if counts_steps and (counts == 1).any() else "numbers")
    if (dates := read_dates(column)) is not None:
        return Clock(column.header, dates, "dates")
    if is_chosen:
        raise SurefootError(
            f"The {column.header} of {sheet.source} must be all numbers, or all dates such as 2024-01-31."
        )
    return None
