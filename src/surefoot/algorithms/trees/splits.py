"""The test that best parts some states between two of several options."""

import numpy as np

from surefoot.algorithms.trees.histograms import best_cuts, histogram
from surefoot.algorithms.trees.regrets import Sample
from surefoot.algorithms.trees.sums import MOST_FOR_SPLITS, Sums, plain_number
from surefoot.policies.tree_nodes import Among, AtMost, Test
from surefoot.spaces.interface import Interface
from surefoot.spaces.naming import leaf_of_each

BINS = 64
# A longer list of values is a table in disguise.
MOST_LISTED = 6
MOST_LISTING_COLUMNS = 16


def length_of(test: Test) -> int:
    """How much more there is to read than one column against a threshold."""
    return len(test.terms) - 1 if isinstance(test, AtMost) else len(test.values) - 1


class Splitter:
    def __init__(self, interface: Interface, sample: Sample, sums: Sums) -> None:
        self.terms = sums.terms[:MOST_FOR_SPLITS]
        self.edges = [_edges(values, sample.weights) for values in sums.values.T[:MOST_FOR_SPLITS]]
        bins = [np.searchsorted(edges, values) for edges, values in zip(self.edges, sums.values.T, strict=False)]
        self.bins = np.array(bins, np.uint8).reshape(len(bins), len(sample))
        self.lengths = np.array([len(terms) - 1 for terms in self.terms])
        # The values of a finite column may be mere labels, so they can be listed too.
        leaves = leaf_of_each(interface.observations)
        counts = interface.observations.categories
        listing = [column for column, leaf in enumerate(leaves) if leaf.values or counts[column] > 2]
        self.labels = {
            column: np.unique(sample.codes[:, column], return_inverse=True) for column in listing[:MOST_LISTING_COLUMNS]
        }

    def best(self, rows: np.ndarray, costs: np.ndarray, charges: np.ndarray, charge: float) -> Test | None:
        """Given the `costs` (states, options), the `charges` for using each option, and the `charge` for a term."""
        found = [self._best_list(column, rows, costs, charges, charge) for column in self.labels]
        if self.terms:
            least, cuts = best_cuts(self.bins, rows, costs, charges, BINS)
            least += charge * self.lengths
            place = int(least.argmin())
            if np.isfinite(least[place]):
                found.insert(0, (least[place], AtMost(self.terms[place], float(self.edges[place][cuts[place]]))))
        return min(found, key=lambda pair: pair[0], default=(np.inf, None))[1]

    def _best_list(
        self, column: int, rows: np.ndarray, costs: np.ndarray, charges: np.ndarray, charge: float
    ) -> tuple[float, Test | None]:
        """The values for which one option does best beside the option that is best for all."""
        values, places = self.labels[column]
        totals = histogram(places, rows, costs, len(values))
        common = int((totals.sum(axis=0) + charges).argmin())
        savings = np.maximum(totals[:, common, None] - totals - charge, 0)
        listed = np.argsort(-savings, axis=0, kind="stable")[:MOST_LISTED]
        gains = np.take_along_axis(savings, listed, axis=0).sum(axis=0) - charges
        other = int(gains.argmax())
        chosen = np.sort([place for place in listed[:, other] if savings[place, other] > 0])
        if not len(chosen):
            return np.inf, None
        least = totals[:, common].sum() + charges[common] - gains[other] - charge
        return least, Among(column, tuple(values[chosen].tolist()))


def _edges(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Fewer than `BINS` thresholds, with few digits. Half follow the common states, and half the distinct ones."""
    distinct = np.unique(values)
    places = np.arange(len(distinct) - 1)
    if len(distinct) > BINS:
        shares = np.linspace(0, 1, BINS // 2 + 1)[1:-1]
        common = np.quantile(values, shares, weights=weights, method="inverted_cdf")
        places = np.union1d(np.searchsorted(distinct, common), (shares * len(distinct)).astype(np.int64))
        places = places[places < len(distinct) - 1]
    if (distinct == np.round(distinct)).all():
        return np.asarray(distinct[places].clip(-1e30, 1e30))
    middles = (distinct[places] + distinct[places + 1]) / 2
    gaps = np.diff(distinct) if len(distinct) <= BINS else np.diff(middles, prepend=distinct[0])
    return np.unique([plain_number(middle, gap / 2) for middle, gap in zip(middles, gaps, strict=True)])
