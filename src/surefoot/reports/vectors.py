"""How two policies' vector actions differ: maps of the dimension that changed most, and a table of several."""

import numpy as np

from surefoot.display import number
from surefoot.reports.charts import Bar, Chart, Table, percent, ramp
from surefoot.reports.maps import HEAT, MANY, Grid, colours_of
from surefoot.runs.attachments import StateSample
from surefoot.spaces.naming import Naming

_FALL_AND_RISE = ("#2166ac", "#f1f1f1", "#b2182b")


def vector_blocks(
    naming: Naming, sample: StateSample, new_name: str, about_axes: str
) -> list[str | Table | list[Chart]]:
    size = naming.interface.actions.size
    names = [naming.heading(naming.dimensions[dimension]) for dimension in sample.dimensions]
    which = "the one that changed most" if sample.changed else "the first"
    about = f" An action has {size:,} numbers, and the maps show {which}." if size > 1 else ""
    about += " Actions are shown as they are before your projection." if naming.interface.projected else ""
    return [
        _maps(naming, sample, names[0], new_name),
        f"White cells were not met in the sample.{about}{about_axes}",
        _table(naming, sample, names, new_name),
    ]


def _maps(naming: Naming, sample: StateSample, name: str, new_name: str) -> list[Chart]:
    grid = Grid(naming, sample, sample.codes)
    cells = list(grid.cells(sample.codes))
    values = sample.actions[:, :, 0]
    dimension = int(sample.dimensions[0])
    sides = ("Baseline", new_name)[: 1 + sample.changed]

    def shaded(title: str, shown: np.ndarray, ends: tuple[float, float], hues: tuple[str, ...]) -> Chart:
        chart = grid.chart(title)
        low, high = ends
        for (box, _), value in zip(cells, shown, strict=True):
            chart.box(*box, ramp((value - low) / (high - low or 1), hues), number(value, 3))
        for share in (0, 0.25, 0.5, 0.75, 1):
            chart.legend.setdefault(number(low + share * (high - low), 3), ("box", ramp(share, hues)))
        return chart

    def means(numbers: np.ndarray) -> np.ndarray:
        return np.array([numbers[held].mean() for _, held in cells])

    if naming.interface.actions.categories[dimension]:
        usual = [[_commonest(own[held]) for _, held in cells] for own in values]
        used = sorted({*usual[0], *usual[1]})
        colours = colours_of(list(range(len(used))))
        maps = []
        for side, own in zip(sides, usual, strict=False):
            maps.append(grid.chart(f"{side}: usual {name}"))
            for (box, _), value in zip(cells, own, strict=True):
                maps[-1].box(*box, colours[used.index(value)], naming.chosen(dimension, value))
            for place in np.unique(np.linspace(0, len(used) - 1, 8).round().astype(int)):
                maps[-1].legend[naming.chosen(dimension, used[place])] = ("box", colours[place])
        differing = shaded("The share in which they differ", means(values[0] != values[1]), (0, 1), HEAT)
        return [*maps, differing] if sample.changed else maps
    old, new = map(means, values)
    ends = min(old.min(), new.min()), max(old.max(), new.max())
    maps = [shaded(f"{side}: mean {name}", own, ends, MANY) for side, own in zip(sides, (old, new), strict=False)]
    most = np.abs(new - old).max()
    return [*maps, shaded("The mean change", new - old, (-most, most), _FALL_AND_RISE)] if sample.changed else maps


def _table(naming: Naming, sample: StateSample, names: list[str], new_name: str) -> Table:
    rows = list[list[str | Bar]]()
    for place in np.argsort(sample.dimensions):
        dimension = int(sample.dimensions[place])
        old, new = sample.actions[:, :, place]
        if naming.interface.actions.categories[dimension]:
            usual = [f"mostly {naming.chosen(dimension, _commonest(own))}" for own in (old, new)]
            change = ""
        else:
            usual = [number(own.mean(), 3) for own in (old, new)]
            change = number(np.abs(new - old).mean(), 3)
        share = float((old != new).mean())
        cells: list[str | Bar] = [names[place], *usual, change, Bar(percent(share), share)]
        rows.append(cells if sample.changed else cells[:2])
    head = ["", "Baseline", new_name, "Mean size of the change", "How often it differs"]
    some = f"the {len(rows)} numbers that changed most" if sample.changed else f"the first {len(rows)} numbers"
    title = f"The mean of {'each number of the action' if len(rows) == naming.interface.actions.size else some}"
    return Table(title, head if sample.changed else head[:2], rows)


def _commonest(values: np.ndarray) -> int:
    found, counts = np.unique(values, return_counts=True)
    return int(found[counts.argmax()])
