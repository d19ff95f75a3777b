"""The words and sections of a report on a run from logs, where nothing was simulated."""

from dataclasses import replace

from surefoot.display import counted, number
from surefoot.reports import states
from surefoot.reports.charts import BLUE, GREY, Bar, Section, Table, percent
from surefoot.reports.verdict import (
    Answer,
    Verdict,
    audited,
    capitalised,
    change_in_words,
    meaning_of_better,
    policy_name,
    return_name,
)
from surefoot.runs.attachments import StateSample
from surefoot.runs.result import Result
from surefoot.spaces.naming import Naming


def verdict(result: Result) -> Verdict:
    audit = audited(result.certificate)
    assert audit.logs is not None
    detail = f"The {policy_name(result).lower()}'s {audit.gain_in_words()}"
    change = change_in_words(result, audit)
    if result.improved and audit.logs.certified:
        sentence = f"The new policy beats the baseline: it {change}."
        return Verdict("good", sentence, "Yes", detail)
    if result.improved:
        sentence = f"The logs suggest that the new policy {change}. That is not certified."
        return Verdict("unsure", sentence, "Probably", detail)
    if audit.upper < 0:
        return Verdict("bad", "The baseline stays: on held-out episodes the new plan did worse.", "No", detail)
    sentence = "The baseline stays: these logs cannot tell whether a new policy would do better."
    return Verdict("unsure", sentence, "The logs cannot tell", detail)


def answers(result: Result) -> list[Answer]:
    found = verdict(result)
    logs = audited(result.certificate).logs
    assert logs is not None
    if not logs.certified:
        proof = (
            "No",
            "That takes many separate episodes, with the chance that each action had in a propensity column.",
        )
    elif result.improved:
        proof = ("Yes", "The logs record each action's chance, and half of the episodes were kept for the audit alone.")
    else:
        proof = ("Not from these logs", " ".join(logs.shortfall()) or "They show no sign of a gain to certify.")
    return [
        Answer("Did it improve?", found.short, found.detail),
        Answer("Is the gain certified?", *proof),
        Answer("How much do the logs cover?", f"{logs.coverage:.0%}", logs.covered()),
    ]


def sections(result: Result, naming: Naming, sample: StateSample | None) -> list[Section]:
    lacking = "The file could not be written, or it has been damaged."
    departures = states.departures(naming, sample, policy_name(result), lacking)
    if sample is not None:
        words = (
            f"The {policy_name(result).lower()} acts differently in {percent(sample.departures.mean())} of "
            f"{counted(len(sample.codes), 'decision')} drawn from the logs. Where a policy draws its action at random, "
            "only the chance that has moved to other actions counts as different."
        )
        departures = replace(departures, blocks=[words, *departures.blocks[1:]])
    return [_evidence(result), departures]


def assumptions(result: Result) -> list[str]:
    certificate = result.certificate
    return [
        meaning_of_better(certificate),
        "Every figure comes from logged episodes. It holds for the future only as far as the system stays as it was.",
        *audited(certificate).limits(),
        *map(capitalised, certificate.notes),
    ]


def _evidence(result: Result) -> Section:
    audit = audited(result.certificate)
    assert audit.logs is not None
    words = f"The logs have {counted(audit.logs.steps, 'step')} in {counted(audit.logs.episodes, 'episode')}. "
    if audit.logs.certified:
        words += (
            f"Half of the episodes made the plan, and chose to follow it at {percent(result.steps[0].alpha)} of the "
            "decisions. The other half measured the gain, each weighted by how much likelier the policy makes it."
        )
    else:
        words += (
            "They were cut into parts, and each part scored a plan that was made without it. The policy was then "
            "planned in the same way from all of them."
        )
    least = min(audit.lower, 0.0)
    width = max(audit.upper, 0.0) - least or 1.0

    def bar(text: str, low: float, high: float, colour: str) -> Bar:
        return Bar(text, (high - least) / width, colour, (low - least) / width)

    interval = f"{number(audit.lower, 3)} to {number(audit.upper, 3)}"
    rows: list[list[str | Bar]] = [
        ["No change", bar("0", 0, 0, GREY)],
        ["Estimate", bar(number(audit.estimate, 3), audit.estimate, audit.estimate, BLUE)],
        [f"{100 * (1 - audit.delta):.6g}% interval", bar(interval, audit.lower, audit.upper, BLUE)],
    ]
    head = ["", f"{'Saving' if audit.objective.costs else 'Gain'} in {return_name(result, with_unit=True)}"]
    return Section("evidence", "What held-out episodes show", [words, Table("", head, rows)])
