"""Maps over the one or two most telling numbers of an observation."""

from collections.abc import Iterator

import numpy as np

from surefoot.reports import charts
from surefoot.reports.charts import Axis, Chart, bin_of, bins, percent, ramp
from surefoot.runs.attachments import StateSample
from surefoot.spaces.naming import Naming

_FEW = (charts.BLUE, charts.ORANGE, charts.GREEN, charts.PINK, charts.SKY, charts.YELLOW, charts.RED)
MANY = ("#f3e55b", "#3fb68b", "#2a6f97", "#3b1a66")
HEAT = ("#e9ecef", "#f4a259", "#a4161a")
_UNSURE = "#c5cbd3"
_PALE = "#a9d3ec"


def column_names(naming: Naming, columns: np.ndarray) -> list[str]:
    return [naming.heading(naming.features[column]) for column in columns]


def action_name(naming: Naming, index: int) -> str:
    """−1 stands for no usual action."""
    return "varies" if index < 0 else naming.action(index)


class Grid:
    """Cells that span `codes` (states, columns). With one column they are a strip."""

    def __init__(self, naming: Naming, sample: StateSample, codes: np.ndarray) -> None:
        self.places = np.argsort(sample.columns[:2])
        names = column_names(naming, sample.columns[self.places])
        self.flat = len(names) == 1
        self.x, self.x_edges = bins(names[0], codes[:, self.places[0]], 100 if self.flat else 24)
        self.y = Axis("", 0, 1)
        self.y_edges = np.array([0.0, 1.0])
        if not self.flat:
            self.y, self.y_edges = bins(names[1], codes[:, self.places[1]], 24)

    def chart(self, title: str) -> Chart:
        return Chart(title, self.x, self.y, 44 if self.flat else 210, title, wide=self.flat)

    def cells(self, codes: np.ndarray) -> Iterator[tuple[tuple[list[float], list[float]], np.ndarray]]:
        """The sides of each cell that holds any of `codes`, and which of them it holds."""
        across = bin_of(codes[:, self.places[0]], self.x_edges)
        up = bin_of(codes[:, self.places[-1]], self.y_edges)
        for x, y in np.unique([across, up], axis=1).T:
            yield (self.x_edges[x : x + 2].tolist(), self.y_edges[y : y + 2].tolist()), (across == x) & (up == y)


def departure_maps(naming: Naming, sample: StateSample, new_name: str) -> list[Chart]:
    """Each policy's commonest action in each cell, and how often they differ there."""
    grid = Grid(naming, sample, sample.codes)
    maps = []
    cells = list(grid.cells(sample.codes))
    sides = ("Baseline", new_name)[: 1 + sample.changed]
    usual = [[int(np.bincount(actions[held] + 1).argmax()) - 1 for _, held in cells] for actions in sample.actions]
    colours = colours_of(sorted({*usual[0], *usual[1]} - {-1}))
    # With features per action, an action's number means little apart from its features.
    for name, actions in () if naming.interface.per_action else zip(sides, usual, strict=False):
        maps.append(grid.chart(f"{name}: usual action"))
        for (box, _), action in zip(cells, actions, strict=True):
            maps[-1].box(*box, colours[action], action_name(naming, action))
        used = sorted(set(actions))
        for place in np.unique(np.linspace(0, len(used) - 1, len(_FEW) + 1).round().astype(int)):
            maps[-1].legend[action_name(naming, used[place])] = ("box", colours[used[place]])
    if sample.changed:
        maps.append(grid.chart("How often they differ"))
        for box, held in cells:
            share = float(sample.departures[held].mean())
            maps[-1].box(*box, ramp(share, HEAT), f"{percent(share)} of {held.sum():,} decisions")
        maps[-1].legend.update({percent(share): ("box", ramp(share, HEAT)) for share in (0, 0.5, 1)})
    return maps


def restart_map(naming: Naming, sample: StateSample) -> Chart:
    grid = Grid(naming, sample, np.concatenate([sample.codes, sample.restarts]))
    chart = grid.chart("Where training started, and where the policy goes")
    for box, _ in grid.cells(sample.codes):
        chart.box(*box, _PALE)
    for point in np.unique(sample.restarts[:, grid.places], axis=0):
        chart.dot(point[0], 0.5 if grid.flat else point[1], charts.RED, 2.5)
    chart.legend.update({"met by the policy": ("box", _PALE), "a restart": ("dot", charts.RED)})
    return chart


def colours_of(actions: list[int]) -> dict[int, str]:
    """Many actions are shaded in their order."""
    if len(actions) <= len(_FEW):
        return dict(zip(actions, _FEW, strict=False)) | {-1: _UNSURE}
    return {action: ramp((action - actions[0]) / (actions[-1] - actions[0]), MANY) for action in actions} | {
        -1: _UNSURE
    }
