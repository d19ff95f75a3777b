"""The new rule in words, where there is one: tuned parameters, or a tree. And what each further leaf buys."""

from typing import NamedTuple

from surefoot.display import counted, number
from surefoot.records import Certificate
from surefoot.reports.charts import BLUE, GREEN, GREY, SKY, Axis, Bar, Chart, Section, Table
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
    # A tree that is far too small can lose many times the gain, which would flatten the rest of the chart.
    best = max(abs(size.gain) for size in (own, *(size for size in sizes if size.leaves == tree.leaves)))
    shown = [size for size in sizes if size.gain >= -best]
    ends = [size.gain + side * 2 * (size.error or 0) for size in shown for side in (-1, 1)]
    x = Axis("leaves", 0.5, (sizes[-1].leaves or 1) + 0.5, whole=True)
    y = Axis.around(f"{noun} in {return_name(result, with_unit=True)}", [0, own.gain, *ends])
    chart = Chart(f"The {noun} of trees of each size", x, y, 220, wide=True)
    chart.line((x.low, 0), (x.high, 0), GREY)
    chart.line((x.low, own.gain), (x.high, own.gain), SKY)
    rows = list[list[str | Bar]]()
    before = None
    for size in sizes:
        place = size.leaves or 1
        chosen = size.leaves == tree.leaves
        margin = 2 * (size.error or 0)
        if size in shown:
            chart.line((place, size.gain - margin), (place, size.gain + margin), GREY)
            chart.dot(place, size.gain, GREEN if chosen else BLUE, 6 if chosen else 4, tip=number(size.gain, 3))
        share = size.gain / own.gain if own.gain > 0 else None
        rows.append(
            [
                f"{place}{' (certified)' * chosen}",
                f"{number(size.gain, 3)} ± {number(margin, 2)}",
                "" if before is None else f"{'+' * (size.gain > before)}{number(size.gain - before, 2)}",
                ""
                if share is None
                else Bar(f"{share:.0%}" if share >= 0 else "a loss", min(max(share, 0), 1), GREEN if chosen else BLUE),
            ]
        )
        before = size.gain
    chart.legend |= {"a tree": ("dot", BLUE), "the certified tree": ("dot", GREEN)}
    chart.legend |= {"the run's own policy": ("line", SKY), "the baseline": ("line", GREY)}
    caveat = (
        "These figures come from the episodes that picked the tree. They are not certified, and run a little hopeful. "
        "± is two standard errors. A size is missing where it was not tried, or fitted no better than a smaller one."
    )
    if len(shown) < len(sizes):
        caveat += " Trees that lose heavily are only in the table."
    head = ["Leaves", noun.capitalize(), "Bought by the further leaves", f"Share of the run's own {noun}"]
    return [Section("leaves", "What each further leaf buys", [[chart], caveat, Table("", head, rows)])]


def _worth(result: Result, certificate: Certificate) -> str:
    if certificate == result.certificate:
        return "This is the new policy."
    noun = "saving" if certificate.objective.costs else "gain"
    words = (
        f"You can use this in place of the new policy. It has a certificate of its own: its {noun} is "
        f"{gain_of(result, certificate)}, between {number(certificate.lower)} and {number(certificate.upper)} with "
        f"{100 * (1 - certificate.delta):.6g}% confidence."
    )
    return f"{words} It keeps every constraint." if certificate.constraints else words
