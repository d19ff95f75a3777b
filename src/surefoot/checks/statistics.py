"""Telling noisy runs apart, where the noise cannot be fixed by a seed."""

import numpy as np

RUNS = 16
_RELABELLINGS = 20_000


def groups_differ(first: np.ndarray, second: np.ndarray) -> bool:
    """A permutation test on two (RUNS, features) arrays. Runs that are alike fail it once in 20,000 times."""
    runs = np.nan_to_num(np.concatenate([first, second]), posinf=0.0, neginf=0.0)
    runs = runs[:, np.ptp(runs, axis=0) > 0]
    runs = (runs - runs.mean(axis=0)) / runs.std(axis=0)
    similarity = runs @ runs.T
    labels = np.repeat([1.0, -1.0], RUNS)
    shuffled = np.random.default_rng(0).permuted(np.tile(labels, (_RELABELLINGS, 1)), axis=1)
    by_chance = ((shuffled @ similarity) * shuffled).sum(axis=1).max()
    return bool(labels @ similarity @ labels > by_chance + 1e-6)


def move_together(runs: np.ndarray) -> bool:
    """Friedman's test on each feature of (runs, rows, features). Independent rows fail it once in a million times."""
    from scipy.special import chdtrc

    # Each row's runs in order of size, as ranks about zero. Ties share a rank.
    ranks = np.sign(runs[:, None] - runs[None]).sum(axis=1)
    spread = np.maximum((ranks**2).sum(axis=(0, 1)), 1)
    statistics = (len(runs) - 1) * (ranks.sum(axis=1) ** 2).sum(axis=0) / spread
    return bool(chdtrc(len(runs) - 1, statistics.max()) < 1e-6 / len(statistics))
