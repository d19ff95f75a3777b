"""What an experiment's module provides, and how one is run."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

import msgspec
from matplotlib.figure import Figure

from surefoot.errors import SurefootError
from surefoot.experiments import EXPERIMENTS


class Experiment(Protocol):
    """A module with these three functions. Seeds count up from 0, and runs have one worker and no `max_seconds`."""

    def compute(self) -> Any:
        """The measurements, as dataclasses, lists, dicts and Python numbers. Tests pass smaller sizes by keyword."""

    def finding(self, data: Any) -> str:
        """One sentence on what the measurements show, with its figures taken from them."""

    def draw(self, data: Any) -> Figure:
        """The chart, begun with `drawing.panels`."""


@dataclass(frozen=True)
class Reproduced:
    name: str
    finding: str
    figure: str  # the PNG file; the measurements lie beside it, as JSON
    cpu_seconds: float
    data: Any

    def __str__(self) -> str:
        return f"{self.name}: {self.finding} ({self.figure}, {self.cpu_seconds:.1f} s of CPU)"


def chosen(names: Sequence[str]) -> list[str]:
    """The names, checked, or all of them if there are none."""
    for name in names:
        if name not in EXPERIMENTS:
            raise SurefootError(f"There is no experiment named {name!r}. Choose from: {', '.join(EXPERIMENTS)}.")
    return list(dict.fromkeys(names or EXPERIMENTS))


def reproduce(name: str, folder: Path) -> Reproduced:
    experiment = cast(Experiment, import_module(f"surefoot.experiments.{EXPERIMENTS[name]}"))
    began = time.process_time()
    figure = folder / f"{name}.png"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        data = experiment.compute()
        experiment.draw(data).savefig(figure)
        figure.with_suffix(".json").write_bytes(msgspec.json.encode(data))
    except OSError as error:
        raise SurefootError(f"Cannot write to {folder}: {error.strerror}.") from None
    return Reproduced(name, experiment.finding(data), str(figure), time.process_time() - began, data)
