"""What the user calls the observations, the actions and the return. They are for people, and change no result."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from surefoot.errors import SurefootError


@dataclass(frozen=True)
class Names:
    observations: tuple[str, ...] = ()  # one for each number in an observation
    actions: tuple[str, ...] = ()  # one for each action, or for each dimension of an action
    total: str = ""  # of the return, such as "cost a day"
    unit: str = ""  # of the return, such as "€"

    @classmethod
    def of(cls, given: "Names | Mapping[str, Any] | None") -> "Names":
        if isinstance(given, Names):
            return given
        try:
            return msgspec.convert(given or {}, cls)
        except msgspec.ValidationError as error:
            raise SurefootError(f"names must be a dict of observations, actions, total and unit: {error}.") from None

    def amount(self, figure: str) -> str:
        """A figure of the return, with its unit."""
        return f"{figure} {self.unit}".rstrip()
