"""Charts as plain data, which the template draws as SVG.

Places are percentages of the plot, so a chart takes the width of any screen while its text keeps its size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
PINK = "#cc79a7"
SKY = "#56b4e9"
YELLOW = "#f0e442"
GREY, INK = "#9aa3ad", "#1c2530"


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    whole: bool = False  # ticks fall only on whole numbers

    @classmethod
    def around(cls, label: str, values: Any) -> "Axis":
        low = float(np.min(values))
        high = float(np.max(values))
        margin = 0.06 * (high - low) if _apart(low, high) else max(1.0, 0.1 * abs(high))
        return cls(label, low - margin, high + margin)

    def share(self, value: float) -> float:
        return float(100 * (value - self.low) / (self.high - self.low))

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The places and texts of up to six round values."""
        rough = max((self.high - self.low) / 5.5, float(self.whole))
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        values = [step * count for count in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        decimals = max(0, -math.floor(math.log10(step) + 1e-9))
        texts = [f"{value:,.{decimals}f}" if decimals < 7 and step < 1e6 else f"{value:.12g}" for value in values]
        return [(round(self.share(value), 2), text) for value, text in zip(values, texts, strict=True) if self.label]


@dataclass
class Chart:
    description: str  # for a reader who cannot see it
    x: Axis
    y: Axis
    height: int = 240
    title: str = ""
    wide: bool = False  # it has a row to itself
    marks: list[tuple[str, dict[str, Any], str]] = field(default_factory=list)  # an element, its attributes, a tooltip
    legend: dict[str, tuple[str, str]] = field(default_factory=dict)  # a shape and a colour for each label

    def line(self, start: Sequence[float], end: Sequence[float], colour: str, width: float = 2, tip: str = "") -> None:
        places = self._at(start[0], start[1], names=("x1", "y1")) | self._at(end[0], end[1], names=("x2", "y2"))
        self.marks.append(("line", places | {"stroke": colour, "stroke-width": width}, tip))

    def dot(self, x: float, y: float, colour: str, radius: float, hollow: bool = False, tip: str = "") -> None:
        paint = {"fill": "#fff", "stroke": colour, "stroke-width": 2} if hollow else {"fill": colour}
        self.marks.append(("circle", self._at(x, y, names=("cx", "cy")) | {"r": radius} | paint, tip))

    def box(self, xs: Sequence[float], ys: Sequence[float], colour: str, tip: str = "") -> None:
        width = self.x.share(xs[1]) - self.x.share(xs[0])
        height = self.y.share(ys[1]) - self.y.share(ys[0])
        size = {"width": f"{width:.2f}%", "height": f"{height:.2f}%", "fill": colour}
        self.marks.append(("rect", self._at(xs[0], ys[1], names=("x", "y")) | size, tip))

    def _at(self, x: float, y: float, names: tuple[str, str]) -> dict[str, Any]:
        return {names[0]: f"{self.x.share(x):.2f}%", names[1]: f"{100 - self.y.share(y):.2f}%"}


def bins(label: str, values: np.ndarray, most: int) -> tuple[Axis, np.ndarray]:
    """An axis and the edges of up to `most` bins. Whole numbers get bins of whole width, centred on them."""
    low = float(values.min())
    high = float(values.max())
    whole = bool((values == np.round(values)).all()) and max(abs(low), abs(high)) < 1e12
    if whole:
        width = math.ceil((high - low + 1) / most)
        edges = low - 0.5 + width * np.arange(math.ceil((high - low + 1) / width) + 1)
    elif _apart(low, high):
        edges = np.linspace(low, high, most + 1)
    else:
        edges = low + max(1.0, 0.1 * abs(low)) * np.array([-0.5, 0.5])
    return Axis(label, float(edges[0]), float(edges[-1]), whole), edges


def _apart(low: float, high: float) -> bool:
    """By more than rounding."""
    return high - low > max(1e-9 * abs(high), 1e-100)


def bin_of(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.searchsorted(edges[1:-1], values, side="right")


def ramp(share: float, stops: Sequence[str]) -> str:
    """The colour that lies `share` of the way along evenly spaced `stops`."""
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    return "#" + bytes(round(np.interp(share, np.linspace(0, 1, len(stops)), row)) for row in channels).hex()


def percent(share: float) -> str:
    """Never rounded to all or nothing."""
    return "<1%" if 1e-9 < share < 0.01 else ">99%" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


@dataclass(frozen=True)
class Bar:
    """A table's cell: text, and a bar from `start` to `end`, as shares of the cell's width."""

    text: str
    end: float
    colour: str = BLUE
    start: float = 0.0


@dataclass(frozen=True)
class Table:
    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[str | Bar]]


@dataclass(frozen=True)
class Section:
    """A text is a paragraph, and a list of charts stands side by side where there is room."""

    name: str
    heading: str
    blocks: Sequence[str | Table | list[Chart]]
