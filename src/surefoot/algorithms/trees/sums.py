"""The sums and differences of an observation's numbers that a tree may use, such as stock plus orders in transit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from surefoot.policies.tree_nodes import Terms, summed
from surefoot.spaces.interface import Interface
from surefoot.spaces.naming import leaf_of_each

MOST_COLUMNS = 128
# Every pair is tried among this many of the columns that say most.
PAIRED_COLUMNS = 8
# Neighbouring columns often hold like things, so runs of up to this many are summed.
LONGEST_RUN = 8
# Splits choose among this many sums.
MOST_FOR_SPLITS = 48
SCREENED_STATES = 2_048


@dataclass(frozen=True)
class Sums:
    terms: list[Terms]  # those that say most about the actions come first
    values: np.ndarray  # (states, sums)

    @classmethod
    def of(cls, interface: Interface, codes: np.ndarray, actions: np.ndarray, seed: int) -> "Sums":
        """`actions` (states, dimensions) are those to be explained. Words are never added up."""
        words = word_columns(interface)
        varying = [column for column in np.flatnonzero(np.ptp(codes, axis=0)).tolist() if column not in words]
        columns = [varying[place] for place in _most_telling(codes[:, varying], actions, PAIRED_COLUMNS, seed)]
        columns = columns[:MOST_COLUMNS]
        found = [((column, 1.0),) for column in columns]
        kept = set(columns)
        groups = [[column for column in group if column in kept] for group in _like_columns(interface, kept)]
        terms = [*found, *(tuple((column, 1.0) for column in group) for group in groups if group)]
        for first, second in combinations(sorted(columns[:PAIRED_COLUMNS]), 2):
            terms += [((first, 1.0), (second, sign)) for sign in (1.0, -1.0)]
        terms = list(dict.fromkeys(terms))
        values = np.array([summed(own, codes) for own in terms]).reshape(len(terms), len(codes)).T
        order = _most_telling(values, actions, MOST_FOR_SPLITS, seed)
        # A plain column is easier to read than a sum that says the same, so the best of them are always offered.
        order = list(dict.fromkeys([*range(min(len(found), PAIRED_COLUMNS)), *order]))
        return cls([terms[place] for place in order], values[:, order])


def word_columns(interface: Interface) -> set[int]:
    leaves = leaf_of_each(interface.observations)
    return {column for column, leaf in enumerate(leaves) if leaf.values}


def plain_number(value: float, precision: float) -> float:
    """The value with no more digits than it takes to stay within about `precision`. Past 1e30 it is cut off."""
    digits = -math.floor(math.log10(max(precision, 1e-20)))
    return round(float(np.clip(value, -1e30, 1e30)), digits) + 0.0


def _like_columns(interface: Interface, columns: set[int]) -> Iterator[list[int]]:
    """Runs of neighbours, each array as a whole, and each line along an array's axes."""
    for first in sorted(columns):
        for length in range(2, LONGEST_RUN + 1):
            if first + length - 1 not in columns or first + length > interface.observations.size:
                break
            yield list(range(first, first + length))
    first = 0
    for leaf in interface.observations.leaves():
        places = first + np.arange(leaf.size).reshape(leaf.shape)
        yield places.ravel().tolist()
        for axis, length in enumerate(leaf.shape):
            yield from np.moveaxis(places, axis, -1).reshape(-1, length).tolist()
        first += leaf.size


def _most_telling(values: np.ndarray, actions: np.ndarray, wanted: int, seed: int) -> list[int]:
    """The columns of `values`, by their importance in a small forest. If at most `wanted`, they keep their order."""
    if values.shape[1] <= wanted:
        return list(range(values.shape[1]))
    from sklearn.ensemble import ExtraTreesRegressor

    rows = np.random.default_rng(seed).permutation(len(values))[:SCREENED_STATES]
    inputs, targets = (_standardised(array[rows]) for array in (values, actions[:, :64]))
    forest = ExtraTreesRegressor(16, max_features=0.3, min_samples_leaf=8, max_depth=8, random_state=seed)
    forest.fit(inputs, targets if targets.shape[1] > 1 else targets[:, 0])
    return list(np.argsort(-forest.feature_importances_, kind="stable").tolist())


def _standardised(values: np.ndarray) -> np.ndarray:
    spreads = values.std(axis=0)
    return np.asarray((values - values.mean(axis=0)) / np.where(spreads > 0, spreads, 1))
