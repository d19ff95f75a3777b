"""Putting the page together."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from surefoot.display import cell
from surefoot.names import Names
from surefoot.records import Finished
from surefoot.reports import first_screen, logs, new_rule, outcomes, states, timeline
from surefoot.reports.charts import Section, Table
from surefoot.reports.command_line import baseline_name, recipe
from surefoot.reports.verdict import answers, assumptions, policy_name, verdict
from surefoot.runs.attachments import AuditReturns, LatestTree, StateSample, read_attachment
from surefoot.runs.distilled import Distilled
from surefoot.runs.manifest import Manifest
from surefoot.runs.reading import read_manifest, read_outline
from surefoot.runs.result import Result
from surefoot.spaces.naming import Naming

_SIGNATURE = b'<meta name="generator" content="Surefoot report">'
_ROUND_COLUMNS = {
    "round": "Round",
    "seconds": "Seconds",
    "outcome": "Outcome",
    "alpha": "Step size",
    "gain": "Gain seen",
    "pairs": "Pairs tested",
    "reason": "Remark",
}


def page(folder: Path, names: Names) -> str:
    """`names` take the place of the tree's, and those of the run's."""
    manifest = read_manifest(folder)
    stored = read_outline(folder, manifest)
    result = stored.result(folder, manifest)
    tree = _latest_tree(read_attachment(folder, stored.committed, LatestTree))
    naming = Naming(manifest.interface, result.names.updated(tree.names if tree else None).updated(names))
    result = replace(result, names=naming.names)
    tree = tree and replace(tree, names=naming.names)
    sample = read_attachment(folder, stored.committed, StateSample)
    from_logs = result.certificate.logs is not None
    if from_logs:
        found, (gain, *others), assumed = logs.verdict(result), logs.answers(result), logs.assumptions(result)
        sections = logs.sections(result, naming, sample)
    else:
        found, (gain, *others), assumed = verdict(result), answers(result), assumptions(result)
        pairs = read_attachment(folder, stored.committed, AuditReturns)
        sections = [*new_rule.leaves(result, tree), *_sections(manifest, naming, result, pairs, sample)]
    first = [gain, *first_screen.constraints(result), *first_screen.side_measures(result)]
    rules = new_rule.rules(result, tree)
    if len(first) == 1 and not rules:
        first, others = [gain, *others], []
    moves = first_screen.moves(result.measures, result.names) if result.improved else []
    if moves and moves[0].worse and found.tone == "good":
        found = found._replace(tone="unsure")
    rounds = [[cell(row[name]) for name in _ROUND_COLUMNS] for row in result.history]
    text: str = _template().render(
        problem=manifest.problem.name,
        arguments=", ".join(f"{name}={value!r}" for name, value in manifest.problem.arguments.items()),
        baseline=baseline_name(result),
        run=folder.name,
        from_logs=from_logs,
        verdict=found,
        move=moves[0] if moves else None,
        first=first,
        rules=rules,
        others=others,
        sections=sections,
        assumptions=assumed,
        recipe=recipe(manifest, result),
        rounds=Table("", list(_ROUND_COLUMNS.values()), rounds),
    )
    return text


def _latest_tree(attachment: LatestTree | None) -> Distilled | None:
    with suppress(Exception):  # a damaged attachment is passed over
        return None if attachment is None else Distilled.from_bytes(attachment.distilled.tobytes())
    return None


def _sections(
    manifest: Manifest, naming: Naming, result: Result, pairs: AuditReturns | None, sample: StateSample | None
) -> list[Section]:
    lacking = _why_lacking(manifest, result)
    return [
        timeline.progress(result),
        outcomes.distributions(result, pairs, lacking),
        *([outcomes.side_measures(result)] if manifest.settings.get("measures") else []),
        states.departures(naming, sample, policy_name(result), lacking),
        states.coverage(naming, sample, lacking),
        timeline.spending(result),
    ]


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE in file.read(256)


def _why_lacking(manifest: Manifest, result: Result) -> str:
    if manifest.asked is None:
        return "The run was stored by an earlier version of Surefoot, which did not keep them."
    if result.stop_reason == "interrupted" or not any(isinstance(record, Finished) for record in result.records[-2:]):
        return "That is kept when a run ends normally, and resuming the run will add it."
    return "The budget ran out during the opening checks, or the file could not be written, or it has been damaged."


@cache
def _template() -> Any:
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    options: dict[str, Any] = {"undefined": jinja2.StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    return jinja2.Environment(loader=loader, autoescape=True, **options).get_template("page.html")
