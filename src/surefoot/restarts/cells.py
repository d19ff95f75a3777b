"""Cells of observation space that need no hand-made grid: they are fitted to the observations themselves."""

from dataclasses import dataclass

import numpy as np

from surefoot.networks.network import is_varying, spread

# A grid over more directions than this has so many cells that every observation is new.
MOST_DIRECTIONS = 6


@dataclass(frozen=True)
class Grid:
    centre: np.ndarray  # (columns,)
    projection: np.ndarray  # (columns, directions), scaled so that a cell is 1 wide

    def cells(self, codes: np.ndarray) -> np.ndarray:
        return np.asarray(np.floor((codes - self.centre) @ self.projection + 0.5) + 0.0)


def fit_grid(codes: np.ndarray, changes: np.ndarray, cells: int) -> Grid:
    """The finest grid on which `codes` fill at most `cells` cells. `changes` are differences over single steps."""
    centre, deviation = spread(codes)
    varies = is_varying(centre, deviation)
    if varies.sum() <= MOST_DIRECTIONS:
        projection = np.zeros((len(centre), max(1, varies.sum())))
        projection[np.flatnonzero(varies), np.arange(varies.sum())] = 1 / deviation[varies]
    else:
        projection = _slow_directions(codes - centre, changes, deviation, varies)
    fine = -12.0
    coarse = 4.0
    for _ in range(10):
        middle = (fine + coarse) / 2
        if len(np.unique(Grid(centre, projection / 2**middle).cells(codes), axis=0)) > cells:
            fine = middle
        else:
            coarse = middle
    return Grid(centre, projection / 2**coarse)


def _slow_directions(centred: np.ndarray, changes: np.ndarray, deviation: np.ndarray, varies: np.ndarray) -> np.ndarray:
    """The directions that change least in a step for how far they range (Wiskott and Sejnowski's slow features).

    They are where the state keeps its progress. Noise, which is new at every step, is the fastest of all.
    """
    slowest = np.argsort(np.divide(changes.std(axis=0), deviation, out=np.full(len(varies), np.inf), where=varies))
    kept = slowest[: min(varies.sum(), 64)]
    _, strengths, axes = np.linalg.svd(centred[:, kept] / deviation[kept] / len(centred) ** 0.5, full_matrices=False)
    real = strengths > 1e-3 * strengths[0]
    whitening = axes[real].T / strengths[real] / deviation[kept, None]
    steps = changes[:, kept] @ whitening
    speeds, directions = np.linalg.eigh(steps.T @ steps / len(steps))
    # White noise of unit variance has a squared change of 2 a step.
    count = int(np.clip((speeds < 1).sum(), 1, MOST_DIRECTIONS))
    projection = np.zeros((len(varies), count))
    projection[kept] = whitening @ directions[:, :count]
    return projection
