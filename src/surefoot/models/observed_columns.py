"""Finds the columns of a log that hold the observation, and those that hold the next one."""

import re
from collections.abc import Collection, Sequence

from surefoot.errors import SurefootError
from surefoot.sheets.columns import Column
from surefoot.sheets.headers import SPELLINGS, is_free_text, plain_name
from surefoot.sheets.sheet import Sheet

# Each pattern matches the header of a next value, and its replacement gives the header of the present one.
_NEXT = ((r"next(.+)", r"\1"), (r"(.+)next", r"\1"), (r"(.+)'", r"\1"), (r"(.+)next(.+)", r"\1\2"))
# These are tried only where the others find nothing, since new_price beside price may be anything.
_LESS_CLEAR = (
    (r"(?:new|ns)(.+)", r"\1"),
    (r"(.+)(?:new|prime)", r"\1"),
    (r"(.+t)\+?1", r"\1"),
    (r"(?:sp|ns)(\d+)", r"s\1"),
    (r"(.+)after", r"\1before"),
    (r"to(.+)", r"from\1"),
    (r"(.+)to", r"\1from"),
    (r"(.+)", r"prev\1"),
    (r"(.+)", r"previous\1"),
)
_NUMBERED = re.compile(r"(obs|observation|state|s)s?\[?(\d+)\]?")
_NAME_THEM = (
    "Name its columns, as in columns={'state': ['stock', 'price'], 'next_state': ['stock after', 'price after']}, or "
    "with --column state=stock and so on. Without next_state, each row leads to the next."
)


def observed_columns(
    sheet: Sheet, taken: Collection[Column | None], one_step: bool
) -> tuple[list[Column], list[Column]]:
    """The observation's columns, and the next observation's in the same order, or none if it was not logged.

    With `one_step`, no row leads to another, so all that a row holds can be its observation.
    """
    free = sheet.others(taken)
    pairs = _pairs(sheet, free, _NEXT)
    if "state" in sheet.layout.chosen or "next_state" in sheet.layout.chosen:
        return _as_chosen(sheet, pairs or _pairs(sheet, free, _LESS_CLEAR))
    state = sheet.column("state")
    next_state = sheet.column("next_state")
    if not pairs and state is not None and next_state is not None:
        pairs = {state: next_state}
    pairs = pairs or _pairs(sheet, free, _LESS_CLEAR)
    unpaired = [column for column in free if column not in pairs and column not in pairs.values()]
    _require_no_lone_next(sheet, unpaired)
    if pairs:
        return list(pairs), list(pairs.values())
    candidates = [column for column in free if column is not sheet.column("step") and not is_free_text(column.header)]
    if one_step:
        return [column for column in candidates if not _names_rows(column)], []
    return _without_next(sheet, candidates), []


def _names_rows(column: Column) -> bool:
    return plain_name(column.header).endswith(("id", "index")) and len(column.distinct()[0]) == len(column.rows)


def _pairs(sheet: Sheet, free: list[Column], patterns: Sequence[tuple[str, str]]) -> dict[Column, Column]:
    """Each column with the one that holds its next value, in the sheet's order."""
    names = [plain_name(column.header) for column in free]
    pairs = {}
    for name, column in zip(names, free, strict=True):
        for pattern, replacement in patterns:
            if (match := re.fullmatch(pattern, name)) and (present := match.expand(replacement)) in names:
                if names.count(name) > 1 or names.count(present) > 1:
                    raise SurefootError(f"Two columns of {sheet.source} are both the {present}. Rename or delete one.")
                pairs[free[names.index(present)]] = column
    return {column: pairs[column] for column in free if column in pairs}


def _as_chosen(sheet: Sheet, pairs: dict[Column, Column]) -> tuple[list[Column], list[Column]]:
    present = sheet.in_role("state")
    following = sheet.in_role("next_state")
    if "next_state" not in sheet.layout.chosen and any(column in pairs for column in present):
        following = [pairs[column] for column in present if column in pairs]
    if not present or len(following) not in (0, len(present)):
        raise SurefootError(
            f"{sheet.source} has {len(present)} columns for the observation, and {len(following)} for the next one. "
            + _NAME_THEM
        )
    return present, following


def _require_no_lone_next(sheet: Sheet, unpaired: list[Column]) -> None:
    for column in unpaired:
        present = re.match(r"next[\s_-]+(.+)", column.header, re.IGNORECASE)
        if present and plain_name(present[1]) not in (*SPELLINGS["action"], *SPELLINGS["reward"], *SPELLINGS["ended"]):
            raise SurefootError(
                f"{sheet.source} has the column {column.header}, but none named {present[1]}. If it is no part of "
                f"the observation, pass columns={{'ignore': {column.header!r}}}."
            )


def _without_next(sheet: Sheet, candidates: list[Column]) -> list[Column]:
    """The observation of a log that has no next one, if its columns leave no doubt."""
    matches = {column: _NUMBERED.fullmatch(plain_name(column.header)) for column in candidates}
    numbered = {column: match for column, match in matches.items() if match}
    # state_1 and state_2 may be a state and its successor, unlike obs_1 and obs_2 or a series from 0.
    is_series = any(match[1].startswith("obs") or match[2] == "0" for match in numbered.values())
    observed = sheet.in_role("state") or (list(numbered) if is_series else candidates if len(candidates) == 1 else [])
    # Any other column may be the next observation under an unknown name, unless the rows are clearly a sequence.
    is_sequence = sheet.column("episode") is not None or sheet.column("step") is not None
    if not observed or not (is_sequence or len(observed) == len(candidates)):
        others = ", ".join(column.header for column in candidates) or "no other columns"
        raise SurefootError(
            f"It is not clear what the observation is in {sheet.source}, which has {others}. {_NAME_THEM} If each row "
            "is a decision of its own, give improve horizon=1."
        )
    return observed
