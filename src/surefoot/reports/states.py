"""Where the new policy departs from the baseline, and what the restarts covered."""

from collections import Counter

import numpy as np

from surefoot.display import counted, number
from surefoot.reports.charts import BLUE, ORANGE, RED, Bar, Chart, Section, Table, percent
from surefoot.reports.maps import action_name, column_names, departure_maps, restart_map
from surefoot.reports.vectors import vector_blocks
from surefoot.runs.attachments import StateSample
from surefoot.spaces.naming import Naming

MOST_ROWS = 8


def departures(naming: Naming, sample: StateSample | None, new_name: str, lacking: str) -> Section:
    heading = f"Where the {new_name.lower()} departs from the baseline"
    if sample is None or not len(sample.codes):
        return Section("departures", heading, [_missing("decisions", sample, lacking)])
    cut = f", each followed for at most {counted(sample.cut_at, 'step')}" if sample.cut_at else ""
    source = f"{counted(len(sample.codes), 'decision')} sampled from {counted(sample.episodes, 'episode')}{cut}"
    if sample.changed:
        words = (
            f"The {new_name.lower()} acts differently in {percent(sample.departures.mean())} of the situations that it "
            f"meets. That is from {source}."
        )
        if not naming.interface.vectors:
            words += (
                " Where a policy draws its action at random, only the chance that has moved to other actions counts as "
                "different."
            )
    else:
        heading = "What the baseline does"
        words = f"The policy is the baseline, so it never departs. Here are {source}."
    blocks: list[str | Table | list[Chart]] = [words]
    if naming.interface.vectors:
        blocks += vector_blocks(naming, sample, new_name, _projection(naming, sample))
        return Section("departures", heading, blocks)
    if maps := departure_maps(naming, sample, new_name):
        blocks += [maps, f"White cells were not met in the sample.{_projection(naming, sample)}"]
    if naming.interface.per_action:
        tables = [_preferences(naming, sample, new_name)]
    else:
        tables = [_changes(naming, sample, new_name), _shares(naming, sample, new_name)]
    return Section("departures", heading, [*blocks, *(table for table in tables if table.rows)])


def coverage(naming: Naming, sample: StateSample | None, lacking: str) -> Section:
    heading = "What the restarts covered"
    purpose = "A policy learns only about situations that its training reaches, so training may restart from many."
    if sample is None:
        return Section("restarts", heading, [f"{purpose} {_missing('restarts', sample, lacking)}"])
    words = (
        f"{purpose} At the end of this run, the restarts were: {sample.restarts_in_words}. Tests and the audit always "
        "begin from the usual start."
    )
    if not len(sample.restarts) or not len(sample.codes):
        return Section("restarts", heading, [words, _missing("restarts", sample, lacking)])
    drawn = "The map and the table show a small sample of the restarts."
    if naming.interface.observations.count and len(sample.columns) == naming.interface.observations.size:
        distinct = len(np.unique(sample.restarts, axis=0))
        drawn += f" It holds {distinct:,} of the {number(naming.interface.observations.count)} possible observations."
    drawn += _projection(naming, sample)
    return Section("restarts", heading, [words, [restart_map(naming, sample)], drawn, _ranges(naming, sample)])


def _missing(what: str, sample: StateSample | None, lacking: str) -> str:
    if sample is None:
        return f"No sample of {what} is in this run's folder. {lacking}"
    return f"There is no sample of {what}, as {sample.obstacle or 'the budget was spent'}."


def _projection(naming: Naming, sample: StateSample) -> str:
    if naming.interface.per_action:
        return " Each action has features of its own; a situation is placed by their mean over its legal actions."
    if naming.interface.observations.size <= 2:
        return ""
    return (
        f" An observation has {naming.interface.observations.size:,} numbers. The axes are the two that say most "
        "about the policy's actions, so one cell holds unlike situations."
    )


def _changes(naming: Naming, sample: StateSample, new_name: str) -> Table:
    """By whole situations where those recur, and else by the pair of actions."""
    whole = len(sample.columns) == naming.interface.observations.size <= 4
    by_state = whole and len(np.unique(sample.codes, axis=0)) <= len(sample.codes) / 4
    totals: Counter[tuple[tuple[float, ...], int, int]] = Counter()
    states = sample.codes[:, np.argsort(sample.columns) if by_state else []]
    for state, old, new, departure in zip(states.tolist(), *sample.actions.tolist(), sample.departures, strict=True):
        totals[tuple(state), old, new] += departure / len(states)
    common = [(change, share) for change, share in totals.most_common(MOST_ROWS) if share > 1e-9]
    rows: list[list[str | Bar]] = [
        [
            *([_written(naming, state)] if by_state else []),
            action_name(naming, old),
            action_name(naming, new),
            Bar(percent(share), share),
        ]
        for (state, old, new), share in common
    ]
    named = naming.names.observations and not naming.interface.per_action
    head = [*([", ".join(naming.features) if named else "State"] if by_state else []), "Baseline", new_name, "Share"]
    return Table("The commonest departures, as a share of all decisions", head, rows)


def _written(naming: Naming, state: tuple[float, ...]) -> str:
    if naming.state_labels:
        return naming.observed(0, state[0])
    cells = naming.interface.observations.cells(np.array(state))
    return ", ".join(number(value) if isinstance(value, float) else str(value) for value in cells)


def _shares(naming: Naming, sample: StateSample, new_name: str) -> Table:
    shares = sample.shares[: 1 + sample.changed]
    names = ["Baseline", new_name][: 1 + sample.changed]
    used = [action for action in np.argsort(-shares.max(axis=0), kind="stable") if shares[:, action].any()]
    rows: list[list[str | Bar]] = [
        [
            action_name(naming, action),
            *(Bar(percent(x), x, hue) for x, hue in zip(shares[:, action], (ORANGE, BLUE), strict=False)),
        ]
        for action in sorted(used[:MOST_ROWS])
    ]
    which = "each action is" if len(used) <= MOST_ROWS else f"the {MOST_ROWS} commonest actions are"
    return Table(f"How often {which} taken in these situations", ["", *names], rows)


def _preferences(naming: Naming, sample: StateSample, new_name: str) -> Table:
    names = column_names(naming, sample.columns)
    sides = 1 + sample.changed
    rows = [[names[place], *map(number, sample.preferences[:sides, place])] for place in np.argsort(sample.columns)]
    return Table(
        "The mean features of the actions that each policy takes", ["", "Baseline", new_name][: 1 + sides], rows
    )


def _ranges(naming: Naming, sample: StateSample) -> Table:
    names = column_names(naming, sample.columns)
    rows = list[list[str | Bar]]()
    for place in np.argsort(sample.columns):
        parts = (sample.restarts[:, place], sample.codes[:, place])
        low = min(map(np.min, parts))
        width = np.ptp(np.concatenate(parts)) or 1.0
        bars = [
            Bar(f"{number(x.min(), 3)} to {number(x.max(), 3)}", (x.max() - low) / width, hue, (x.min() - low) / width)
            for x, hue in zip(parts, (RED, BLUE), strict=True)
        ]
        rows.append([names[place], *bars])
    return Table("The range of each number", ["", "In the restarts", "Met by the policy"], rows)
