"""Telling two groups of noisy runs apart, where the noise cannot be fixed by a seed."""

import numpy as np

RUNS = 16
_RELABELLINGS = 20_000


def groups_differ(first: np.ndarray, second: np.ndarray) -> bool:
    """A permutation test on two (RUNS, features) arrays. Runs that are alike fail it once in 20,000 times."""
    runs = np.nan_to_num(np.concatenate([first, second]), posinf=0.0, neginf=0.0)
    runs = runs[:, np.ptp(runs, axis=0) > 0]
    runs = (runs - runs.mean(axis=0)) / runs.std(axis=0)
    likeness = runs @ runs.T
    labels = np.repeat([1.0, -1.0], RUNS)
    shuffled = np.random.default_rng(0).permuted(np.tile(labels, (_RELABELLINGS, 1)), axis=1)
    by_chance = ((shuffled @ likeness) * shuffled).sum(axis=1).max()
    return bool(labels @ likeness @ labels > by_chance + 1e-6)
