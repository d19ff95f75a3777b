"""How a finite history is shared out, oldest first, between learning, judging steps and the audit."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from surefoot.errors import SurefootError
from surefoot.limits import is_finite_number

HELD_OUT_SHARE = 1 / 3
VALIDATION_SHARE = 0.3  # of those that are not held out
# Where nothing is learned, this share still comes first, to fix the cap before the audit.
PILOT_SHARE = 0.1
FEWEST_SCENARIOS = 5


@dataclass(frozen=True)
class Split:
    """Places in the history."""

    training: range
    validation: range
    audit: range

    @classmethod
    def for_learning(cls, count: int, held_out: Any = None) -> "Split":
        _require_enough(count)
        held = round(HELD_OUT_SHARE * count) if held_out is None else _held_out(held_out, count)
        earlier = count - held
        training = earlier - max(2, round(VALIDATION_SHARE * earlier))
        return cls(range(training), range(training, earlier), range(earlier, count))

    @classmethod
    def for_measuring(cls, count: int) -> "Split":
        _require_enough(count)
        pilot = max(3, math.ceil(PILOT_SHARE * count))
        return cls(range(pilot), range(pilot, pilot), range(pilot, count))

    @property
    def earlier(self) -> range:
        return range(self.audit.start)


def _require_enough(count: int) -> None:
    if count < FEWEST_SCENARIOS:
        raise SurefootError(
            f"scenarios needs at least {FEWEST_SCENARIOS}, and it has {count}. Even a gain in every one of them takes "
            "about 40 to confirm."
        )


def _held_out(given: Any, count: int) -> int:
    held = 0
    if is_finite_number(given):
        held = int(given) if isinstance(given, Integral) or given >= 1 else round(given * count)
    if not 1 <= held <= count - 3:
        raise SurefootError(
            f"held_out must be a share or a number of the {count:,} scenarios, and must leave at least 3 to learn on; "
            f"got {given!r}."
        )
    return held
