"""The new rule in words, where there is one: tuned parameters, or a tree. And what each further leaf buys."""

from typing import NamedTuple

from surefoot.algorithms.trees.choosing import TreeSize
from surefoot.display import counted, number
from surefoot.records import Certificate
from surefoot.reports.charts import BLUE, GREEN, GREY, RED, SKY, Axis, Bar, Chart, Section, Table
from surefoot.reports.first_screen import MOST_MOVES, moves
from surefoot.reports.verdict import gain_of, return_name
from surefoot.runs.distilled import Distilled
from surefoot.runs.result import Result


class RuleInWords(NamedTuple):
    heading: str
    worth: str  # what its own certificate says
    lines: list[str]
    remarks: list[str]


def rules(result: Result, tree: Distilled | None) -> list[RuleInWords]:
    found = []
    if (tuned := result.tuned) is not None and tuned.changed:
        lines = [
            f"Keep {name} at {value:.6g}."
            if value == tuned.today[name]
            else f"Set {name} to {value:.6g} (today {tuned.today[name]:.6g})."
            for name, value in tuned.parameters.items()
        ]
        found.append(RuleInWords("Your rule, tuned", _worth(result, tuned.certificate), lines, []))
    if tree is not None and tree.certificate is not None and tree.leaves is not None:
        heading = f"The new rule, as a tree of {counted(tree.leaves, 'leaf', 'leaves')}"
        found.append(RuleInWords(heading, _worth(result, tree.certificate), tree.lines, tree.remarks))
    return found


def leaves(result: Result, tree: Distilled | None) -> list[Section]:
    if tree is None or len(tree.sizes) < 2:
        return []
    *sizes, own = tree.sizes
    noun = "saving" if result.certificate.objective.costs else "gain"
    caveat = (
        "These figures come from the episodes that picked the tree. They are not certified, and run a little hopeful. "
        "± is two standard errors. A size is missing if it fitted no better than a smaller one, or lost so fast that "
        "its trial was cut short."
    )
    # A tree that is far too small can lose many times the gain, which would flatten the rest of the chart.
    scale = max(abs(size.gain) for size in tree.sizes if size.leaves in (None, tree.leaves))
    shown = [size for size in sizes if size.gain >= -scale]
    if len(shown) < len(sizes):
        caveat += " Trees that lose heavily are only in the table."
    chart = _chart(shown, own, tree.leaves, f"{noun} in {return_name(result, with_unit=True)}")
    rows = [_row(size, sizes[:place], own, tree.leaves) for place, size in enumerate(sizes)]
    head = ["Leaves", noun.capitalize(), "Over the best smaller tree", f"Share of the new policy's {noun}"]
    return [Section("leaves", "What each further leaf buys", [[chart], caveat, Table("", head, rows)])]


def _chart(sizes: list[TreeSize], own: TreeSize, chosen: int | None, label: str) -> Chart:
    x = Axis("leaves", 0.5, (sizes[-1].leaves or 1) + 0.5, whole=True)
    ends = [size.gain + side * 2 * size.error for size in sizes for side in (-1, 1)]
    chart = Chart(f"The {label}, for trees of each size", x, Axis.around(label, [0, own.gain, *ends]), 200, wide=True)
    for name, level, colour in (("the baseline", 0, GREY), ("the new policy", own.gain, SKY)):
        chart.line((x.low, level), (x.high, level), colour)
        chart.legend[name] = ("line", colour)
    for size in sizes:
        place = size.leaves or 1
        name, colour = _kind(size, chosen)
        chart.line((place, size.gain - 2 * size.error), (place, size.gain + 2 * size.error), GREY)
        chart.dot(place, size.gain, colour, 6 if size.leaves == chosen else 4, tip=number(size.gain, 3))
        chart.legend[name] = ("dot", colour)
    return chart


def _row(size: TreeSize, smaller: list[TreeSize], own: TreeSize, chosen: int | None) -> list[str | Bar]:
    name, colour = _kind(size, chosen)
    before = max((other.gain for other in smaller if other.safe), default=None)
    further = "" if before is None or not size.safe else f"{'+' * (size.gain > before)}{number(size.gain - before, 2)}"
    share: str | Bar = ""
    if own.gain > 0:
        share = Bar(f"{size.gain / own.gain:.0%}", min(size.gain / own.gain, 1), colour) if size.gain >= 0 else "a loss"
    remarks = [*[name] * (colour != BLUE), *["builds on your rule"] * size.defers]
    leaves = f"{size.leaves} ({', '.join(remarks)})" if remarks else str(size.leaves)
    return [leaves, f"{number(size.gain, 3)} ± {number(2 * size.error, 2)}", further, share]


def _kind(size: TreeSize, chosen: int | None) -> tuple[str, str]:
    if size.leaves == chosen:
        return "the certified tree", GREEN
    return ("a tree", BLUE) if size.safe else ("not safely within the constraints", RED)


def _worth(result: Result, certificate: Certificate) -> str:
    if certificate == result.certificate:
        return "This is the new policy."
    noun = "saving" if certificate.objective.costs else "gain"
    words = (
        f"You can use this in place of the new policy. It has a certificate of its own: its {noun} is "
        f"{gain_of(result, certificate)}, between {number(certificate.lower)} and {number(certificate.upper)} with "
        f"{100 * (1 - certificate.delta):.6g}% confidence."
    )
    if certificate.constraints:
        words += " It keeps every constraint."
    if moved := moves(certificate.measures, result.names)[:MOST_MOVES]:
        words += f" Under it, {', and '.join(move.words for move in moved)}."
    return words
