"""What the user calls the observations, the actions and the return. They are for people, and change no result."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from surefoot.errors import SurefootError


@dataclass(frozen=True)
class Names:
    """Every text is made one printable line, so that none can break out of a comment or steer a terminal."""

    observations: tuple[str, ...] = ()  # one for each number in an observation, or for each state of a Discrete
    actions: tuple[str, ...] = ()  # one for each dimension of an action, or for each action
    total: str = ""  # of the return, such as "cost a day"
    unit: str = ""  # of the return, such as "€"
    units: dict[str, str] = field(default_factory=dict, hash=False)  # by the name of an observation or an action
    better: dict[str, str] = field(default_factory=dict, hash=False)  # "higher" or "lower", by a side measure's name

    def __post_init__(self) -> None:
        tidied = {
            "observations": _list("observations", self.observations),
            "actions": _list("actions", self.actions),
            "total": _text("total", self.total),
            "unit": _text("unit", self.unit),
            "units": _dict("units", self.units),
            "better": _dict("better", self.better),
        }
        if set(self.better.values()) - {"higher", "lower"}:
            raise SurefootError(f"In names, better takes 'higher' or 'lower' for each measure; got {self.better!r}.")
        for part, value in tidied.items():
            object.__setattr__(self, part, value)

    @classmethod
    def of(cls, given: "Names | Mapping[str, Any] | None") -> "Names":
        if isinstance(given, Names):
            return given
        parts = [part.name for part in fields(cls)]
        if not isinstance(given, Mapping | None) or set(given or ()) - set(parts):
            raise SurefootError(f"names must be a dict with any of the keys {', '.join(parts)}; got {given!r}.")
        return cls(**(given or {}))

    def updated(self, given: "Names | Mapping[str, Any] | None") -> "Names":
        """These names, but for the parts that are `given`."""
        return replace(self, **{part: value for part, value in vars(Names.of(given)).items() if value})

    def amount(self, figure: str) -> str:
        """A figure of the return, with its unit."""
        return f"{figure} {self.unit}".rstrip()


def one_line(text: str) -> str:
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


def _text(part: str, given: Any) -> str:
    if not isinstance(given, str):
        raise SurefootError(f"In names, {part} takes text; got {given!r}.")
    return one_line(given)


def _dict(part: str, given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise SurefootError(f"In names, {part} must be a dict of texts; got {given!r}.")
    return {_text(part, name): _text(part, text) for name, text in given.items()}


def _list(part: str, given: Any) -> tuple[str, ...]:
    if not isinstance(given, Iterable) or isinstance(given, Mapping | set | frozenset):
        raise SurefootError(f"In names, {part} must be a list of names, in order; got {given!r}.")
    names = tuple(_text(part, name) for name in ([given] if isinstance(given, str) else given))
    if not all(names) or len(set(names)) < len(names):
        raise SurefootError(f"In names, the {part} must all differ, and none may be empty; got {list(names)!r}.")
    return names
