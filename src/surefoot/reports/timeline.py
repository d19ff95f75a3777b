"""The course of a run: its return against time, and where its time and steps went."""

from collections import Counter

import numpy as np

from surefoot.display import counted, number
from surefoot.records import Accepted, AnyRecord, Finished, Proposed, Refused, Staked, Started
from surefoot.reports.charts import BLUE, GREEN, GREY, INK, RED, Axis, Bar, Chart, Section, Table, percent
from surefoot.reports.verdict import audited, return_name
from surefoot.runs.result import Result

DESCRIPTIVE = "two standard errors, descriptive"
_PALE_GREEN = "#8fd4c1"


def progress(result: Result) -> Section:
    outcomes = Counter(row["outcome"] for row in result.history)
    words = (
        f"Each round proposes a change to the policy. Of {counted(outcomes.total(), 'round')}, "
        f"{outcomes['accepted']:,} ended in an accepted step, {outcomes['refused']:,} in a step that failed its test, "
        f"and {outcomes['not tested']:,} in a proposal that was not worth a test."
    )
    chart = _Course(result).chart()
    if chart is None:
        return Section("progress", "Progress over time", [words, "No return was recorded, so there is no chart."])
    certified = any(label.startswith("certified") for label in chart.legend)
    caveat = (
        "The line, the dots and any pale bars only describe what was measured on the way. They run a little hopeful, "
        "because a step is accepted when its episodes look good. "
    ) + (
        "Only the dark bar is certified: the audit's interval for the gain, drawn from the baseline's measured mean."
        if certified
        else "Nothing in this chart is a certified interval."
    )
    return Section("progress", "Progress over time", [words, [chart], caveat])


def spending(result: Result) -> Section:
    seconds: dict[str, float] = {}
    steps = Counter[str]()
    before = None
    auditing = False
    for record in result.records:
        phase = _phase(record, before, auditing)
        seconds[phase] = seconds.get(phase, 0.0) + max(0.0, record.seconds - (before.seconds if before else 0.0))
        steps[phase] += record.simulator_steps - (before.simulator_steps if before else 0)
        before = record
        auditing = isinstance(record, Staked) and record.purpose == "audit"

    def bar(text: str, part: float, whole: float) -> Bar:
        return Bar(f"{text} ({percent(part / (whole or 1))})", part / (whole or 1))

    rows: list[list[str | Bar]] = [
        [
            phase,
            bar(f"{time:,.2f} s", time, sum(seconds.values())),
            bar(f"{steps[phase]:,}", steps[phase], steps.total()),
        ]
        for phase, time in seconds.items()
        if steps[phase] or time >= 0.005
    ]
    table = Table("", ["Work", "Time", "Simulator steps"], rows)
    return Section("spending", "Where the time and the steps went", [table if rows else "Nothing was spent."])


def _phase(record: AnyRecord, before: AnyRecord | None, auditing: bool) -> str:
    """The work that lies between a record and the one before it."""
    if isinstance(record, Started):
        return "Setting up and checking"
    if auditing:
        return "The final audit, and summing up"
    if isinstance(record, Finished):
        return "Summing up"
    if isinstance(record, Accepted) and record.test is not None:
        return "Tests that passed"
    return "Tests that failed or were cut short" if isinstance(before, Staked) else "Searching for better policies"


class _Course:
    """Walks the records once. Its points are (seconds, return, tooltip)."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.audit = audited(result.certificate)
        self.objective = self.audit.objective
        self.start = self._baseline_return()
        self.levels = [] if self.start is None else [(0.0, self.start)]
        self.accepted: list[tuple[float, float, str]] = []
        self.refused: list[tuple[float, float, str]] = []
        self.untested: list[tuple[float, float, str]] = []
        self.errors: list[tuple[float, float, float]] = []
        for record in result.records:
            self._note(record)

    def chart(self) -> Chart | None:
        if not self.levels:
            return None
        end = max(self.result.seconds, 1e-3)
        interval = self._interval()
        points = [*self.levels, *self.accepted, *self.refused, *self.untested]
        values = [point[1] for point in points] + [end for bar in self.errors for end in bar[1:]] + interval
        name = return_name(self.result, with_unit=True)
        y = Axis.around(f"{name}, {'lower' if self.objective.costs else 'higher'} is better", values)
        chart = Chart(f"The {name} against time", Axis("seconds", 0, 1.03 * end), y, 280)
        for (time, level), (later, following) in zip(
            self.levels, [*self.levels[1:], (end, self.levels[-1][1])], strict=True
        ):
            chart.line((time, level), (later, level), BLUE)
            chart.line((later, level), (later, following), BLUE)
        chart.legend["the policy in use"] = ("line", BLUE)
        for time, low, high in self.errors:
            chart.line((time, low), (time, high), _PALE_GREEN, 6)
        for label, dots, colour, radius in (
            ("a round with no test", self.untested, GREY, 2.5),
            ("refused step", self.refused, RED, 4),
            ("accepted step", self.accepted, GREEN, 4.5),
        ):
            for time, value, tip in dots:
                chart.dot(time, value, colour, radius, hollow=colour == RED, tip=tip)
                chart.legend[label] = ("ring" if colour == RED else "dot", colour)
        if self.errors:
            chart.legend[DESCRIPTIVE] = ("bar", _PALE_GREEN)
        if interval:
            in_model = self.result.certificate.verdict == "uncertified"
            label = "the audit's interval inside the model" if in_model else "certified interval from the audit"
            label += "" if self.result.certificate.discarded is None else ", of the unconfirmed policy"
            chart.line(
                (end, interval[0]), (end, interval[1]), INK, 6, f"{number(interval[0])} to {number(interval[1])}"
            )
            chart.legend[label] = ("bar", INK)
        return chart

    def _note(self, record: AnyRecord) -> None:
        time = record.seconds
        if isinstance(record, Proposed) and record.alpha is None and record.current_return is not None:
            self.untested.append((time, record.current_return, f"Round {record.round}: {record.reason}"))
        elif isinstance(record, Accepted) and (value := record.current_return) is not None:
            self.levels.append((time, value))
            self.accepted.append((time, value, f"A step of {record.alpha:.3g}, to about {number(value)}"))
            if record.test is not None and (error := record.test.return_error):
                self.errors.append((time, value - 2 * error, value + 2 * error))
        elif isinstance(record, Refused) and self.levels:
            value = self.levels[-1][1] + self.objective.shown(record.test.estimate)
            self.refused.append((time, value, f"A step of {record.alpha:.3g}, refused"))
        elif isinstance(record, Finished) and not record.kept_steps and len(self.levels) > 1 and self.start is not None:
            self.levels.append((time, self.start))

    def _interval(self) -> list[float]:
        audit = self.audit
        if not audit.episodes or audit.baseline_mean is None:
            return []
        return sorted(audit.baseline_mean + self.objective.shown(end) for end in (audit.lower, audit.upper))

    def _baseline_return(self) -> float | None:
        """From the audit; else from the first step's test or pilot; else from the rounds that held the baseline."""
        if self.audit.baseline_mean is not None:
            return self.audit.baseline_mean
        held = []
        for row in self.result.history:
            if row["outcome"] == "accepted":
                if row["current_return"] is not None and row["gain"] is not None:
                    return float(row["current_return"] - self.objective.shown(row["gain"]))
                break
            held += [] if row["current_return"] is None else [row["current_return"]]
        return float(np.mean(held)) if held else None
