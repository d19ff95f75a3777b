"""Reading a constraint or a measure's name. The text is only ever matched against patterns, and never run."""

import math
import re
from typing import Any

from surefoot.constraints.constraint import Constraint, Constraints, Event
from surefoot.errors import SurefootError
from surefoot.limits import require_at_most
from surefoot.records import PER_EPISODE
from surefoot.simulators.episodes import Signal

MOST_CONSTRAINTS = 100
MOST_CHARACTERS = 500

_SPELLINGS = str.maketrans({"≥": ">=", "≤": "<=", "−": "-", "×": "*"})
_NUMBER = r"[-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_AMOUNT = rf"{_NUMBER}(?:\s*%)?"
_MEASURE = r"""(?:"[^"]+"(?::\w+)?|'[^']+'(?::\w+)?|[^/<>=()*"']+)"""
_VALUE = re.compile(rf"(?P<measure>{_MEASURE})\s*(?:/\s*(?P<per>{_MEASURE}))?")
_CHANCE = re.compile(
    rf"(?:p|chance)\s*\(\s*(?P<measure>{_MEASURE})\s*(?:(?P<comparison>[<>]=?)\s*(?P<threshold>{_AMOUNT})\s*)?\)", re.I
)
_FIXED = re.compile(rf"(?P<limit>{_AMOUNT})", re.I)
_RELATIVE = re.compile(
    rf"(?:(?P<before>{_AMOUNT})\s*\*\s*)?baseline(?:\s*\*\s*(?P<after>{_AMOUNT}))?(?:\s*(?P<limit>[-+]\s*{_NUMBER}))?",
    re.I,
)
_FORMS = (
    "Write one like 'wait <= 5', 'sold:sum / demand:sum >= 0.95', 'P(late:sum > 0) <= 0.01' or "
    "'wear:sum <= 1.1 * baseline'."
)


def read_measure(name: str) -> Signal:
    key, _, per_episode = name.rpartition(":")
    return Signal(key, per_episode) if key and per_episode in PER_EPISODE else Signal(name, "mean")


def constraint_texts(given: Any) -> list[str]:
    """The user's argument as a list, each of whose entries can be read."""
    texts = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise SurefootError(f"constraints must be a list of texts; got {given!r}. {_FORMS}")
    require_at_most(len(texts), MOST_CONSTRAINTS, "constraints", "Leave some out.")
    return [constraint.text for constraint in read_constraints(list(dict.fromkeys(texts)))]


def read_constraints(texts: Any) -> Constraints:
    return Constraints(map(_read, texts or ()))


def _read(text: str) -> Constraint:
    require_at_most(len(text), MOST_CHARACTERS, "characters in a constraint", "Give the measure a shorter name.")
    plain = text.translate(_SPELLINGS)
    for comparison in re.finditer(r"[<>]=?", plain):
        left = plain[: comparison.start()].strip()
        right = plain[comparison.end() :].strip()
        sign = 1 if comparison[0].startswith(">") else -1
        for value, limit, side in ((left, right, sign), (right, left, -sign)):
            if _limit(value) is None and (named := _value(value)) and (bound := _limit(limit)):
                return _checked(Constraint(text.strip(), side, **named, **bound))
    cause = "it cannot be read" if re.search("[<>]", plain) else "it has no <= or >="
    raise SurefootError(f"{text!r} is not a constraint: {cause}. {_FORMS}")


def _value(text: str) -> dict[str, Any] | None:
    if chance := _CHANCE.fullmatch(text):
        event = Event(chance["comparison"] or ">", _amount(chance["threshold"] or "0"))
        return {"measure": _measure(chance["measure"]), "event": event}
    if found := _VALUE.fullmatch(text):
        return {"measure": _measure(found["measure"]), "per": found["per"] and _measure(found["per"])}
    return None


def _limit(text: str) -> dict[str, Any] | None:
    if fixed := _FIXED.fullmatch(text):
        return {"limit": _amount(fixed["limit"])}
    if relative := _RELATIVE.fullmatch(text):
        factor = _amount(relative["before"] or "1") * _amount(relative["after"] or "1")
        return {"limit": _amount(relative["limit"] or "0"), "factor": factor}
    return None


def _measure(text: str) -> Signal:
    name, per_episode = read_measure(text.strip())
    return Signal(name[1:-1] if name[:1] in "'\"" and name[-1:] == name[:1] else name, per_episode)


def _amount(text: str) -> float:
    try:
        return float(re.sub(r"[\s%]", "", text)) / (100 if text.endswith("%") else 1)
    except ValueError:
        return math.nan


def _checked(constraint: Constraint) -> Constraint:
    threshold = 0.0 if constraint.event is None else constraint.event.threshold
    if not all(map(math.isfinite, (constraint.limit, constraint.factor, threshold))):
        raise SurefootError(f"The numbers in the constraint {constraint.text!r} must be finite.")
    if constraint.event is not None and not constraint.factor and not 0 < constraint.limit < 1:
        raise SurefootError(
            f"The chance in {constraint.text!r} needs a limit between 0 and 1, such as 0.01 or 1%. No number of "
            "episodes can show that something never happens."
        )
    return constraint
