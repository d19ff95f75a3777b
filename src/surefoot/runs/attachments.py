"""What a run keeps for its report. The files are optional: loading and resuming never need them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from surefoot.policies.tabulating import Grid
from surefoot.runs import components
from surefoot.runs.files import replace_file
from surefoot.runs.writing import Committed


@dataclass(frozen=True)
class AuditReturns:
    """The pairs behind the audit's interval. Here and below, the baseline comes first and the new policy second."""

    file: ClassVar[str] = "audit.npz"

    returns: np.ndarray  # (2, pairs) in the objective's units
    lengths: np.ndarray  # (2, pairs)


@dataclass(frozen=True)
class StateSample:
    """Some states that the new policy met, with what both policies do there, and some that training started from."""

    file: ClassVar[str] = "states.npz"

    columns: np.ndarray  # (columns,) which numbers of an observation are kept, the most telling first
    codes: np.ndarray  # (states, columns); with features per action, their mean over the legal actions
    actions: np.ndarray  # (2, states) the action taken more often than not, or −1 if there is none
    departures: np.ndarray  # (states,) the total variation between the two policies' probabilities
    shares: np.ndarray  # (2, actions) each action's mean probability
    preferences: np.ndarray  # (2, columns) with features per action, the mean features of the actions taken
    restarts: np.ndarray  # (draws, columns)
    restarts_in_words: str
    changed: bool  # False if the policy is the baseline
    episodes: int
    cut_at: int  # the step at which the sample cut episodes short, or 0 if it did not
    obstacle: str  # why a part is missing
    # Of vector actions: the dimensions that are kept, the most changed first. `actions` then has an axis for them.
    dimensions: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    # Where a Box holds whole numbers: the lows and highs (2, size) of their `Grid`, and whether the space declares it.
    grid_ends: np.ndarray = field(default_factory=lambda: np.zeros((2, 0), np.int64))
    grid_declared: bool = False

    @property
    def grid(self) -> Grid | None:
        lows, highs = map(tuple, self.grid_ends.tolist())
        return Grid(lows, highs, self.grid_declared) if lows else None

    def with_grid(self, grid: Grid | None) -> "StateSample":
        if grid is None:
            return self
        return replace(self, grid_ends=np.array([grid.lows, grid.highs]), grid_declared=grid.declared)


@dataclass(frozen=True)
class LatestTree:
    """The last tree that was distilled from the run, and certified."""

    file: ClassVar[str] = "latest-tree.npz"

    distilled: np.ndarray  # the bytes of its own file


Attachment = TypeVar("Attachment", AuditReturns, StateSample, LatestTree)


def write_attachment(folder: Path, committed: Committed, attachment: AuditReturns | StateSample | LatestTree) -> None:
    replace_file(folder / attachment.file, components.pack({"about": _about(committed), **vars(attachment)}))


def read_attachment(folder: Path, committed: Committed, kind: type[Attachment]) -> Attachment | None:
    """None if the file is missing or damaged, or is about a policy that the run has since moved on from."""
    try:
        arrays = components.unpack((folder / kind.file).read_bytes())
        if arrays.pop("about").tolist() != _about(committed):
            return None
        fields: dict[str, Any] = {name: array if array.ndim else array.item() for name, array in arrays.items()}
        return kind(**fields)
    except Exception:  # damage shows as whatever the zip reader happens to raise
        return None


def _about(committed: Committed) -> list[int]:
    return [committed.manifest_checksum, committed.steps]
