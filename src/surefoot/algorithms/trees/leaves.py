"""The leaf that loses least in some states: for each dimension of the action a constant, or a short linear formula."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surefoot.algorithms.trees.regrets import Regrets, Sample
from surefoot.algorithms.trees.sums import Sums, plain_number
from surefoot.policies.tree_nodes import Formula, Leaf, Terms, summed
from surefoot.seeding import spread_picks
from surefoot.spaces.interface import Interface

FITTED_STATES = 256
# Formulas are tried on this many of the sums that best explain the teacher's values.
TRIED_SUMS = 6
# A formula may give this many columns a factor each.
MOST_FACTORS = 3
MOST_CONSTANTS = 16
# Where the constant of a formula is tried: at these quantiles of what its terms leave unexplained.
QUANTILES = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)


@dataclass(frozen=True)
class Dimensions:
    """Of an action, whether it is listed or a vector."""

    lows: np.ndarray
    highs: np.ndarray
    whole: np.ndarray
    ordered: np.ndarray  # only these take formulas with terms
    from_rule: bool  # whether a formula can start from the rule's value

    @classmethod
    def of(cls, interface: Interface, ordered: np.ndarray) -> "Dimensions":
        if (space := interface.vectors) is not None:
            return cls(space.lows, space.highs, space.whole, ordered, from_rule=True)
        actions = interface.actions
        highs = actions.lows + actions.categories - 1
        return cls(actions.lows, highs, np.ones(actions.size, bool), ordered, from_rule=False)

    def settled(self, dimension: int, values: np.ndarray) -> np.ndarray:
        values = np.clip(values, self.lows[dimension], self.highs[dimension])
        return np.floor(values + 0.5) if self.whole[dimension] else values


def length_of(formula: Formula) -> float:
    """How much more there is to read than a constant. A factor other than ±1 counts as one more term."""
    return len(formula.terms) + len({abs(factor) for _, factor in formula.terms} - {1.0}) + 0.5 * formula.from_rule


@dataclass(frozen=True)
class LeafFitter:
    sample: Sample
    regrets: Regrets
    sums: Sums
    dimensions: Dimensions
    generator: np.random.Generator

    def actions(self, leaf: Leaf) -> np.ndarray:
        """(states, dimensions) what the leaf does in every state of the sample, before any mask."""
        sample = self.sample
        if not leaf.formulas:
            assert sample.usual is not None
            return sample.usual
        columns = []
        for dimension, formula in enumerate(leaf.formulas):
            values = formula.constant + summed(formula.terms, sample.codes)
            if formula.from_rule and sample.usual is not None:
                values += sample.usual[:, dimension]
            columns.append(self.dimensions.settled(dimension, values))
        return np.column_stack(columns)

    def fit(self, rows: np.ndarray, charge: float, defers: bool) -> Leaf:
        """Each dimension in turn, with the teacher's values in those still to come. A term costs `charge` in regret."""
        weights = self.sample.weights[rows]
        if len(rows) > FITTED_STATES:
            picks, counts = np.unique(spread_picks(weights, FITTED_STATES, self.generator), return_counts=True)
            rows = rows[picks]
            weights = counts * weights.sum() / FITTED_STATES
        actions = self.sample.taught[rows]
        formulas = []
        for dimension in range(actions.shape[1]):
            offers = list(self._offers(rows, weights, dimension, defers))
            values = np.hstack([base[:, None] + constants for _, base, constants in offers])
            values = self.dimensions.settled(dimension, values)
            counts = np.array([len(constants) for *_, constants in offers])
            charges = charge * np.repeat([length_of(shape) for shape, *_ in offers], counts)
            best = int((weights @ self.regrets.varied(rows, actions, dimension, values) + charges).argmin())
            shape = offers[np.repeat(np.arange(len(offers)), counts)[best]][0]
            constant = np.concatenate([constants for *_, constants in offers])[best]
            formulas.append(Formula(float(constant) + 0.0, shape.terms, shape.from_rule))
            actions[:, dimension] = values[:, best]
        return Leaf(tuple(formulas))

    def _offers(
        self, rows: np.ndarray, weights: np.ndarray, dimension: int, defers: bool
    ) -> Iterator[tuple[Formula, np.ndarray, np.ndarray]]:
        """Formulas without their constants, each with its values in the `rows`, and the constants worth trying."""
        space = self.dimensions
        taught = self.sample.taught[rows, dimension]
        usual = self.sample.usual[rows, dimension] if defers and self.sample.usual is not None else None
        starts = [np.zeros(len(rows)), *([usual] if usual is not None and space.from_rule else [])]
        if space.whole[dimension]:
            yield Formula(0.0), starts[0], _commonest(taught, weights)
        if not space.ordered[dimension]:
            yield from ((Formula(0.0, from_rule=True), start, np.zeros(1)) for start in starts[1:])
            return
        # A value at a bound may have been clipped, and then says little about the slope.
        inside = (space.lows[dimension] < taught) & (taught < space.highs[dimension])
        telling = weights * np.where(inside, 1, 0.02)
        precision = 0.02 * max(np.ptp(self.sample.taught[:, dimension]), 1e-9)
        precision = 0.1 if space.whole[dimension] else precision
        for from_rule, start in enumerate(starts):
            for terms in dict.fromkeys([(), *self._term_lists(rows, telling, taught - start)]):
                base = start + summed(terms, self.sample.codes[rows])
                whole = space.whole[dimension] and bool((base == np.round(base)).all())
                constants = _constants(taught - base, telling, 1 if whole else precision)
                if not terms:
                    ends = [plain_number(end, precision / 10) for end in (taught.min(), taught.max())]
                    constants = np.union1d(constants, [0.0] if from_rule else ends)
                yield Formula(0.0, terms, bool(from_rule)), base, constants

    def _term_lists(self, rows: np.ndarray, weights: np.ndarray, targets: np.ndarray) -> Iterator[Terms]:
        """A multiple of one sum, or a few columns with factors of their own, by weighted least squares."""
        terms = self.sums.terms
        roots = np.sqrt(weights / weights.sum())
        inputs = (self.sums.values[rows] - roots**2 @ self.sums.values[rows]) * roots[:, None]
        targets = (targets - roots**2 @ targets) * roots
        if np.abs(targets).max() < 1e-12 or not terms:
            return
        squares = np.maximum((inputs**2).sum(axis=0), 1e-18)
        slopes = targets @ inputs / squares
        for place in np.argsort(-(slopes**2) * squares, kind="stable")[:TRIED_SUMS]:
            slope = slopes[place]
            for factor in (float(np.sign(slope)), _two_digits(slope)) if squares[place] > 1e-18 and slope else ():
                yield tuple((column, sign * factor) for column, sign in terms[place])
        plain = np.array([len(own) == 1 for own in terms]) & (squares > 1e-18)
        chosen = list[int]()
        left = targets
        while len(chosen) < min(MOST_FACTORS, plain.sum()):
            explained = np.where(plain, (left @ inputs) ** 2 / squares, -1)
            explained[chosen] = -1
            chosen.append(int(explained.argmax()))
            factors = np.linalg.lstsq(inputs[:, chosen], targets)[0]
            left = targets - inputs[:, chosen] @ factors
            found = [(terms[place][0][0], _two_digits(factor)) for place, factor in zip(chosen, factors, strict=True)]
            yield tuple(sorted(term for term in found if term[1]))


def _two_digits(factor: float) -> float:
    return plain_number(factor, abs(factor) / 10)


def _commonest(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    found, places = np.unique(values, return_inverse=True)
    return np.asarray(found[np.argsort(-np.bincount(places, weights), kind="stable")[:MOST_CONSTANTS]])


def _constants(residuals: np.ndarray, weights: np.ndarray, precision: float) -> np.ndarray:
    order = np.argsort(residuals)
    shares = np.cumsum(weights[order]) / weights.sum()
    picked = [*residuals[order[np.searchsorted(shares, QUANTILES)]].tolist(), weights @ residuals / weights.sum()]
    return np.array(sorted({plain_number(value, precision) for value in picked}))
