"""One look for every figure. Nothing here goes through pyplot, so no window opens and no global state changes."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, RED, GREEN, ORANGE, GREY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#666666"


@dataclass(frozen=True)
class Curve:
    x: list[float]
    y: list[float]


def panels(*labels: tuple[str, str, str]) -> tuple[Figure, list[Axes]]:
    """Panels side by side, one for each (title, x label, y label)."""
    figure = Figure(figsize=(5 * len(labels), 3.9), dpi=90, layout="constrained")
    FigureCanvasAgg(figure)
    row = list(figure.subplots(1, len(labels), squeeze=False)[0])
    for axes, (title, across, up) in zip(row, labels, strict=True):
        axes.set_title(title, loc="left", fontsize=11)
        axes.set(xlabel=across, ylabel=up)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure, row


def draw_runs(axes: Axes, runs: Sequence[Curve], label: str, colour: str) -> None:
    """Every run of one method, under one label. A value holds until the next, and a dot marks the run's end."""
    for number, run in enumerate(runs):
        axes.step(run.x, run.y, where="post", color=colour, alpha=0.8, linewidth=1.3, label=None if number else label)
        axes.plot(run.x[-1], run.y[-1], "o", color=colour, markersize=3.5)


def draw_level(axes: Axes, level: float, label: str) -> None:
    axes.axhline(level, color=GREY, linestyle=":", linewidth=1.2, label=label)


def legend_below(figure: Figure, columns: int = 4) -> None:
    """One legend for all panels, where it covers no data."""
    handles = {}
    for axes in figure.axes:
        handles.update({label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)})
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
