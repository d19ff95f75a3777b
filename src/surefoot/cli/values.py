"""Options whose text stands for more than a name."""

import json
from typing import Any

from surefoot.cli import names
from surefoot.errors import SurefootError


def ranges(typed: list[str] | None) -> dict[str, tuple[float, float]] | None:
    """A range whose ends are typed without a point is one of whole numbers."""
    found = {}
    for text in typed or ():
        name, _, ends = text.partition("=")
        try:
            low, high = (int(end) if end.strip().lstrip("+-").isdecimal() else float(end) for end in ends.split(":"))
        except ValueError:
            raise SurefootError(
                f"--tune takes NAME=LOW:HIGH, such as low=0:40 or gain=0.0:3.0; got {text!r}."
            ) from None
        found[name.strip()] = (low, high)
    return found or None


def scenarios(name: str | None) -> Any:
    if name is not None and ":" not in name:
        raise SurefootError(f"--scenarios takes file.py:object or module:object, which is a list; got {name!r}.")
    found = names.own(name)
    try:
        return found() if callable(found) else found
    except Exception as error:
        raise SurefootError(f"{name} raised {error!r}.") from error


def json_object(option: str, text: str | None) -> dict[str, Any] | None:
    try:
        found = None if text is None else json.loads(text)
    except ValueError as error:
        raise SurefootError(f"""{option} must be JSON, such as '{{"name": 8}}'; {text!r} is not: {error}.""") from None
    if text is not None and not isinstance(found, dict):
        raise SurefootError(f"{option} must be a JSON object; got {text!r}.")
    return found
