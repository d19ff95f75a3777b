"""Finds the header among a file's first rows, and the role that each of its columns plays."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from surefoot.errors import SurefootError

HEADER_WITHIN_ROWS = 100
IGNORE = "ignore"

# The user's `columns=`: the header, or the headers, of each role.
ColumnNames = Mapping[str, str | Sequence[str]]


def _flag_spellings(*words: str) -> tuple[str, ...]:
    forms = product(words, ("", "is", "episode"), ("", "s", "flag"))
    return tuple(f"{prefix}{word}{suffix}" for word, prefix, suffix in forms)


def _spellings(text: str) -> tuple[str, ...]:
    forms = product(text.split(), ("", "s", "id", "name"))
    return tuple(word + suffix for word, suffix in forms if len(word) > 2 or not suffix)


# Each role's usual headers, as `plain_name` gives them. Where a file has several, the earliest here is taken.
SPELLINGS = {
    "state": _spellings("state observation obs currentstate fromstate statefrom from source s st"),
    "action": _spellings("action actiontaken act decision a at"),
    "next_state": _spellings(
        "nextstate nextobservation nextobs statenext observationnext obsnext newstate newobservation newobs tostate "
        "stateto state' obs' s' sp sprime nexts snext st+1 ns next to successor destination state2 obs2 s2 s1"
    ),
    "probability": _spellings("probability probabilities transitionprobability transitionprob prob proba p pr"),
    "reward": _spellings("reward immediatereward rew payoff r rt rt+1"),
    "ended": _flag_spellings("terminated", "termination", "terminal", "ended", "done", "gameover", "absorbing"),
    "truncated": _flag_spellings("truncated", "truncation", "timeout", "timelimittruncated"),
    "propensity": _spellings(
        "propensity propensities propensityscore pscore actionprobability actionprob loggingprobability loggingprob "
        "behaviourprobability behaviourprob behaviorprobability behaviorprob"
    ),
    "episode": _spellings("episode episodenumber episodeno episodeindex episodeidx trajectory traj epid ep"),
    "step": _spellings("step timestep stepnumber stepindex t timestamp datetime date time period day week month"),
}
# These name an ending only over a column of truth values: they also head dates and counts.
LOOSE_ENDINGS = _flag_spellings("end", "ending", "finished", "final", "term", "endofepisode")
# These are true where the episode goes on.
NOT_ENDED = _flag_spellings("notdone", "notterminal", "nonterminal")


def plain_name(header: str) -> str:
    """Without case, spaces and punctuation, so that `Next State` and `next_state` are one name."""
    name = unicodedata.normalize("NFKC", header).casefold().replace("’", "'").replace("′", "'")
    return re.sub(r"[\s_\-.:?*#{}\ufeff\u200b]+", "", name)


def is_free_text(header: str) -> bool:
    """Whether it heads people's remarks, which are no part of the data."""
    return bool(re.search(r"(?<![a-z])(note|comment|remark|description|memo|reason)s?(?![a-z])", header.casefold()))


def _without_unit(header: str) -> str:
    return re.sub(r"\s*(\(\D*\)|\[\D*\])\s*$", "", header)


@dataclass(frozen=True)
class Layout:
    """The roles that a reader looks for, and the headers that the user chose for some of them."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    several: tuple[str, ...] = ()  # the roles that more than one column may share
    chosen: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def choosing(self, columns: ColumnNames | None) -> "Layout":
        """With the user's `columns=`, checked."""
        if not isinstance(columns, Mapping | None):
            raise SurefootError(f"columns must map roles to headers, such as {{'reward': 'profit'}}; got {columns!r}.")
        chosen: dict[str, list[str]] = {}
        for key, given in (columns or {}).items():
            role = self._role_named(str(key))
            headers = chosen.setdefault(role, [])
            headers += map(str, given if isinstance(given, list | tuple) else [given])
            if len(headers) != 1 and role not in (*self.several, IGNORE):
                raise SurefootError(f"The {role} needs one column; got {headers}.")
        return replace(self, chosen=chosen)

    def _role_named(self, key: str) -> str:
        roles = (*self.required, *self.optional)
        for role in roles:
            if plain_name(key) in SPELLINGS[role]:
                return role
        if key == IGNORE:
            return IGNORE
        raise SurefootError(
            f"{key!r} is not a role that a column can have. The role comes first and your header second, as in "
            f"columns={{'reward': 'profit'}} or --column reward=profit. The roles are {', '.join(roles)} and {IGNORE}."
        )

    def places(self, header: Sequence[str]) -> dict[str, list[int]]:
        """The positions of the columns of each role that `header` has."""
        places = {
            role: [place for name in names for place in _places_of(name, header)] for role, names in self.chosen.items()
        }
        taken = {place for found in places.values() for place in found}
        free = {place: plain_name(_without_unit(name)) for place, name in enumerate(header) if place not in taken}
        for role in (*self.required, *self.optional):
            if role not in places:
                best = next((spelling for spelling in SPELLINGS[role] if spelling in free.values()), None)
                places[role] = [place for place, name in free.items() if name == best]
        return {role: found for role, found in places.items() if found}

    def missing(self, header: Sequence[str]) -> list[str]:
        """The chosen headers and the required roles that `header` lacks."""
        absent = [repr(name) for names in self.chosen.values() for name in names if not _places_of(name, header)]
        found = self.places(header)
        return absent + [role for role in self.required if role not in found and role not in self.chosen]


def _places_of(name: str, header: Sequence[str]) -> list[int]:
    exact = [place for place, cell in enumerate(header) if cell == name]
    return exact or [place for place, cell in enumerate(header) if cell and plain_name(cell) == plain_name(name)]


@dataclass(frozen=True)
class Header:
    """A row that may be the header."""

    cells: list[str]
    row: int  # counted from 1; 0 where the names are not a row, as in a DataFrame
    separator: str = ""  # empty outside CSV


def find_header(source: str, candidates: Iterable[Header], layout: Layout) -> Header:
    """The first candidate that has all that `layout` needs. The error is about the one that came nearest."""
    near_misses = []
    for header in candidates:
        if not any(header.cells):
            continue
        if not layout.missing(header.cells):
            return header
        near_misses.append(header)
    if not near_misses:
        raise SurefootError(f"{source} is empty.")
    nearest = min(near_misses, key=lambda header: len(layout.missing(header.cells)))
    missing = layout.missing(nearest.cells)
    role = next((role for role in missing if role in layout.required), None)
    advice = f" Name your own header with columns={{'{role}': HEADER}}, or --column {role}=HEADER." if role else ""
    shown = ", ".join(filter(None, nearest.cells))[:300]
    raise row_error(source, nearest.row, f"the header has no column for {', '.join(missing)}. It has {shown}.{advice}")


def row_error(source: str, row: int, cause: str) -> SurefootError:
    return SurefootError(f"{source}, row {row}: {cause}" if row else f"{source}: {cause}")
