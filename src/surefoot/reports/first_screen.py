"""What a reader must see beside the gain: each constraint, and any side measure that clearly moved the wrong way."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from surefoot.display import counted, number
from surefoot.names import Names
from surefoot.records import ConstraintCheck, SideMeasure
from surefoot.reports.verdict import Answer, Item, audited, policy_name
from surefoot.runs.result import Result

CLEAR_ERRORS = 2
MOST_MOVES = 4


class Move(NamedTuple):
    """A side measure that changed by more than noise explains, and not in a direction that is known to be better."""

    words: str
    worse: bool  # otherwise nobody has said which direction is better
    size: float  # relative to the larger of its two means


def constraints(result: Result) -> list[Answer]:
    """Those of the audited policy, also where it was not handed over."""
    checks = audited(result.certificate).constraints
    if not checks:
        return []
    unproved = not all(check.confirmed for check in checks)
    broken = any(check.broken for check in checks)
    short = "No" if broken else "Not shown" if unproved else "Yes"
    who = policy_name(result).lower() if result.steps else "baseline"
    tone = "bad" if broken else "unsure" if unproved else "good"
    return [
        Answer(
            f"Does the {who} keep the constraints?",
            short,
            "",
            tuple(_item(check, bool(result.steps)) for check in checks),
            tone,
        )
    ]


def moves(measures: Sequence[SideMeasure], names: Names) -> list[Move]:
    """Those known to be worse come first, and then the largest."""
    better = names.better
    found = (_move(one, better.get(f"{one.name}:{one.per_episode}", better.get(one.name))) for one in measures)
    return sorted(filter(None, found), key=lambda move: (not move.worse, -move.size))


def side_measures(result: Result) -> list[Answer]:
    compared = [measure for measure in result.measures if measure.policy_error is not None]
    if not compared or not result.improved:
        return []
    question = "Did anything else get worse?"
    if not (found := moves(result.measures, result.names)):
        detail = f"Of {counted(len(compared), 'side measure')}, none got clearly worse. That is not certified."
        return [Answer(question, "Not clearly", detail)]
    items = [Item("bad" if move.worse else "unsure", move.words) for move in found[:MOST_MOVES]]
    detail = "Side measures are not certified. To hold one in place, make it a constraint."
    if len(found) > MOST_MOVES:
        detail = f"{len(found) - MOST_MOVES:,} more moved too; see the table below. {detail}"
    if found[0].worse:
        return [Answer(question, "Yes", detail, tuple(items), "bad")]
    return [Answer(question, "Check these changes", detail, tuple(items), "unsure")]


def _item(check: ConstraintCheck, changed: bool) -> Item:
    tone, outcome = (
        ("good", "Kept") if check.confirmed else ("bad", "Broken") if check.broken else ("unsure", "Not shown")
    )
    if check.policy_value is None:
        return Item(tone, f"{outcome}: {check.constraint}", "No episode gave it a value.")
    detail = f"It is {number(check.policy_value)}"
    if check.lower is not None and check.upper is not None and not check.relative:
        detail += f", between {number(check.lower)} and {number(check.upper)}"
    if changed and check.baseline_value is not None:
        detail += f". The baseline has {number(check.baseline_value)}{', which breaks it' * check.baseline_breaks}"
    return Item(tone, f"{outcome}: {check.constraint}", f"{detail}.")


def _move(measure: SideMeasure, better: str | None) -> Move | None:
    old, new = measure.baseline_mean, measure.policy_mean
    if old is None or new is None or measure.baseline_error is None or measure.policy_error is None:
        return None
    noise = CLEAR_ERRORS * math.hypot(measure.baseline_error, measure.policy_error)
    if abs(new - old) <= noise or math.isclose(new, old) or better == ("higher" if new > old else "lower"):
        return None
    name = measure.name if measure.per_episode == "mean" else f"{measure.name}:{measure.per_episode}"
    digits = next(digits for digits in range(3, 18) if number(old, digits) != number(new, digits) or digits == 17)
    words = f"{name} {'rose' if new > old else 'fell'} from {number(old, digits)} to {number(new, digits)}"
    return Move(words, better is not None, abs(new - old) / max(abs(old), abs(new)))
