"""A finite problem's policy, asked about every state. That frees it of any code that it leaned on."""

from dataclasses import dataclass

import numpy as np
from gymnasium import Space, spaces
from msgspec.structs import replace

from surefoot.policies.components import View
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.interface import Interface
from surefoot.spaces.vectors import bounds_of

# A spreadsheet opens about a million rows.
MOST_STATES = 1_000_000
MOST_PAIRS = 5_000_000


@dataclass(frozen=True)
class Grid:
    """The range of each number of an observation whose Box holds whole numbers, such as a stock level."""

    lows: tuple[int, ...]
    highs: tuple[int, ...]
    declared: bool  # the space allows nothing outside it; otherwise it only spans what was seen

    @classmethod
    def of(cls, interface: Interface, space: Space | None, codes: np.ndarray) -> "Grid | None":
        """None unless all the `codes` that were seen are whole, and few enough lie between them for a table."""
        encoding = interface.observations
        codes = codes[:, : encoding.size]
        if not may_have_grid(interface) or not len(codes) or (codes != np.round(codes)).any():
            return None
        finite = encoding.categories > 0
        seen = np.array([codes.min(axis=0), codes.max(axis=0)])
        seen[:, finite] = encoding.lows[finite], (encoding.lows + encoding.categories - 1)[finite]
        offers = [(seen, False)]
        if isinstance(space, spaces.Space) and Encoding.of(space) == encoding:
            lows, highs = np.array(list(bounds_of(space))).T
            offers.insert(0, (np.array([np.minimum(np.ceil(lows), seen[0]), np.maximum(highs // 1, seen[1])]), True))
        for ends, declared in offers:
            if np.abs(ends).max() < 2**53:
                grid = cls(tuple(map(int, ends[0])), tuple(map(int, ends[1])), declared)
                if not table_obstacle(grid.finite(interface)):
                    return grid
        return None

    def finite(self, interface: Interface) -> Interface:
        """The interface as if its observations were only those of the grid. Their codes stay the same."""
        ranges = zip(self.lows, self.highs, strict=True)

        def bounded(encoding: Encoding) -> Encoding:
            if encoding.parts:
                return replace(encoding, parts=tuple(map(bounded, encoding.parts)))
            own = [next(ranges) for _ in range(encoding.size)]
            return replace(encoding, starts=tuple(low for low, _ in own), counts=tuple(b - a + 1 for a, b in own))

        return replace(interface, observations=bounded(interface.observations))


def may_have_grid(interface: Interface) -> bool:
    """Whether only a Box among the observations keeps its policies from a table."""
    return not (interface.observations.count or interface.vectors or interface.timed)


def table_obstacle(interface: Interface) -> str | None:
    """Why a look-up table cannot hold this problem's policies, if it cannot."""
    states = interface.observations.count
    actions = interface.actions.count
    if interface.vectors:
        return "the actions are continuous, or too many to list"
    if not states:
        return "the observations are continuous"
    if interface.timed:
        return "the policy also reads the time left"
    if states > MOST_STATES or states * actions > MOST_PAIRS:
        return f"the problem is past the limit of {MOST_STATES:,} states and {MOST_PAIRS:,} pairs of state and action"
    return None


def all_states(interface: Interface, masks: np.ndarray | None = None) -> View:
    """Without `masks`, every action is legal."""
    encoding = interface.observations
    legal = interface.action_space.all_legal(encoding.count) if masks is None else masks
    return View(encoding.codes_at(np.arange(encoding.count)), legal)
