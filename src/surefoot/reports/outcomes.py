"""What single episodes gave under the two policies, and the side measures."""

import numpy as np

from surefoot.display import counted, number
from surefoot.reports.charts import BLUE, ORANGE, Axis, Chart, Section, Table, bin_of, bins
from surefoot.reports.verdict import audited, policy_name, return_name
from surefoot.runs.attachments import AuditReturns
from surefoot.runs.result import Result

WORST = 5
_QUANTILES = {"Worst episode": 0, "Edge of the worst 1%": 0.01, "Edge of the worst 10%": 0.1, "Median": 0.5}


def distributions(result: Result, pairs: AuditReturns | None, lacking: str) -> Section:
    """`lacking` says why an attachment may be missing."""
    heading = "Good and bad episodes"
    audit = audited(result.certificate)
    if not audit.episodes:
        cause = "The run had no final audit" if result.steps else "The policy is the baseline, so it needed no audit"
        return Section("episodes", heading, [f"{cause}, and there are no pairs of episodes to compare."])
    if pairs is None or pairs.returns.shape != (2, audit.episodes):
        return Section("episodes", heading, [f"The audit's single episodes are not in this run's folder. {lacking}"])
    names = ("Baseline", policy_name(result))
    objective = audit.objective
    rewards = objective.shown(1.0) * pairs.returns
    gains = rewards[1] - rewards[0]
    words = (
        f"The audit played both policies on the same {counted(audit.episodes, 'start')}. The {names[1].lower()} did "
        f"better in {(gains > 0).sum():,} of these pairs, worse in {(gains < 0).sum():,}, and the same in "
        f"{(gains == 0).sum():,}. These figures describe the sample; only the mean gain has an interval."
    )
    summary = [
        [label, *(number(objective.shown(value)) for value in np.quantile(rewards, share, axis=1, method="lower"))]
        for label, share in (_QUANTILES | {"Best episode": 1}).items()
        if share * audit.episodes >= 1 or not share
    ]
    summary.append(["Mean", *map(number, pairs.returns.mean(axis=1))])
    worst = np.argsort(rewards, axis=1, kind="stable")[:, :WORST]
    episodes = [
        [str(rank), *(_episode(pairs, side, pair) for side, pair in enumerate(both))]
        for rank, both in enumerate(worst.T, 1)
    ]
    losses = [
        [number(-gains[pair]), _episode(pairs, 0, pair), _episode(pairs, 1, pair)]
        for pair in np.argsort(gains, kind="stable")[:WORST]
        if gains[pair] < 0
    ]
    tables = [
        Table(f"The {return_name(result, with_unit=True)} of an episode", ["", *names], summary),
        Table("Each policy's worst episodes", ["Rank", *names], episodes),
        Table(f"The pairs in which the {names[1].lower()} lost most", ["Worse by", *names], losses),
    ]
    charts = _histograms(pairs.returns, names, return_name(result, with_unit=True))
    return Section("episodes", heading, [words, charts, *(table for table in tables if table.rows)])


def side_measures(result: Result) -> Section:
    heading = "Side measures (not certified)"
    if not result.measures:
        return Section("measures", heading, ["None were taken: that happens after the audit, at the end of a run."])
    rows = [[one.name, *one.figures, f"Unknown, as {one.note}" if one.note else one.method] for one in result.measures]
    words = (
        "These are numbers that the simulator reports beside the reward. The run did not try to improve them, and the "
        "certificate does not cover them. ± is two standard errors."
    )
    head = ["Measure", "Baseline", policy_name(result), "What it is"]
    return Section("measures", heading, [words, Table("", head, rows)])


def _episode(pairs: AuditReturns, side: int, pair: int) -> str:
    value = number(pairs.returns[side, pair])
    return f"{value} in {counted(pairs.lengths[side, pair], 'step')}" if np.ptp(pairs.lengths) else value


def _histograms(returns: np.ndarray, names: tuple[str, str], unit: str) -> list[Chart]:
    """On the same scales. A bin with a single episode is drawn high enough to be seen."""
    x, edges = bins(unit, returns, 40)
    counts = np.array([np.bincount(bin_of(row, edges), minlength=len(edges) - 1) for row in returns])
    y = Axis("episodes", 0, 1.05 * counts.max(), whole=True)
    charts = []
    gap = 0.06 * (edges[1] - edges[0])
    for name, colour, row in zip(names, (ORANGE, BLUE), counts, strict=True):
        charts.append(Chart(f"{name}: how many episodes had each {unit}", x, y, 110, name, wide=True))
        for place in np.flatnonzero(row):
            sides = (edges[place] + gap, edges[place + 1] - gap)
            height = max(row[place], 0.02 * y.high)
            charts[-1].box(sides, (0, height), colour, counted(row[place], "episode"))
    return charts
