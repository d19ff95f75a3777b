"""Reads logged steps from a CSV file with one row for each."""

from pathlib import Path

import numpy as np

from surefoot.errors import SurefootError
from surefoot.sheets import Sheet, read_sheet

_ALIASES = {"ended": ("terminated", "terminal", "done"), "episode": ("episode_id",), "truncated": ()}
_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y"), True) | dict.fromkeys(
    ("0", "0.0", "0,0", "false", "f", "no", "n"), False
)


def read_csv(path: str | Path) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, list[str] | None]:
    """Observations, actions, rewards, next observations, endings and episode labels."""
    sheet = read_sheet(path, ("action", "reward"), _ALIASES)
    pairs = _observation_columns(sheet)
    ended = _flags(sheet, "ended")
    if "truncated" in sheet.columns:
        # A column named done often counts time limits too.
        ended &= ~_flags(sheet, "truncated")
    for now, following in pairs.items():
        # Nothing follows an ending, so its cells may be empty.
        for row in np.flatnonzero(ended):
            sheet.columns[following][row] = sheet.columns[now][row]
    actions, rewards, *columns = sheet.numbers("action", "reward", *pairs, *pairs.values())
    for row in np.flatnonzero(actions % 1):
        raise sheet.error(int(row), f"the action {actions[row]:g} is not a whole number. Actions must be discrete.")
    before, after = (np.column_stack(half) for half in (columns[: len(pairs)], columns[len(pairs) :]))
    if len(pairs) == 1:
        before, after = before[:, 0], after[:, 0]
    episodes = [label.casefold() for label in sheet.texts("episode")] if "episode" in sheet.columns else None
    return before, actions, rewards, after, ended, episodes


def _observation_columns(sheet: Sheet) -> dict[str, str]:
    """The name of each column of the observation, in the file's order, with the name of its next value."""
    names = {name.replace("_", ""): name for name in sheet.columns if name not in ("action", "reward", *_ALIASES)}
    pairs = {
        name: names[spelling]
        for plain, name in names.items()
        for spelling in (f"next{plain}", f"{plain}next", f"{plain}'")
        if spelling in names
    }
    for name in names.values():
        if name.startswith("next_") and name not in pairs.values() and name not in ("next_action", "next_reward"):
            raise SurefootError(f"{sheet.path} has the column {name}, but none named {name.removeprefix('next_')}.")
    if not pairs:
        raise SurefootError(
            f"{sheet.path} has no observation. Each of its numbers needs two columns, such as stock and next_stock."
        )
    return pairs


def _flags(sheet: Sheet, name: str) -> np.ndarray:
    if name not in sheet.columns:
        return np.zeros(len(sheet.rows), bool)
    cells = [cell.casefold() for cell in sheet.texts(name)]
    for row, cell in enumerate(cells):
        if cell not in _FLAGS:
            raise sheet.error(row, f"the {name} cell is {cell!r}. Write true or false, or 1 or 0.")
    return np.array([_FLAGS[cell] for cell in cells])
