"""How a network's outputs stand for a vector action."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefoot.policies import vector_kernels
from surefoot.policies.vector_kernels import BONUS
from surefoot.spaces.vectors import Vectors


@dataclass(frozen=True, eq=False)
class Head:
    """An `ordered` dimension has one output, its value. Any other has a score for each value, and the best one wins.

    Every amount is ordered, and so is a choice whose neighbouring values do nearly the same.
    """

    space: Vectors
    ordered: np.ndarray  # (dimensions,)

    @classmethod
    def first_legal(cls, space: Vectors, masks: np.ndarray) -> np.ndarray:
        """(batch, dimensions) the first legal value of each choice, and of each amount the value nearest to zero."""
        return cls(space, space.counts == 0).decide(np.zeros((len(masks), space.outputs)), masks)

    @cached_property
    def widths(self) -> np.ndarray:
        """(dimensions,) the outputs of each."""
        return np.where(self.ordered, 1, self.space.counts)

    @cached_property
    def firsts(self) -> np.ndarray:
        """(dimensions,) the first output of each."""
        return np.asarray(np.cumsum(self.widths) - self.widths)

    @property
    def outputs(self) -> int:
        return int(self.widths.sum())

    @cached_property
    def values(self) -> np.ndarray:
        """The outputs of the ordered dimensions."""
        return np.asarray(self.firsts[self.ordered])

    @cached_property
    def scores(self) -> np.ndarray:
        """The other outputs."""
        return np.flatnonzero(np.repeat(~self.ordered, self.widths))

    def places(self, actions: np.ndarray) -> np.ndarray:
        """(batch, unordered dimensions) the output that scores each value that was chosen."""
        unordered = ~self.ordered
        return np.asarray(actions[:, unordered] - self.space.lows[unordered] + self.firsts[unordered], np.int64)

    def leaning(self, actions: np.ndarray) -> np.ndarray:
        """(batch, outputs) what the anchor's actions add to the outputs."""
        outputs = np.zeros((len(actions), self.outputs))
        outputs[:, self.values] = actions[:, self.ordered]
        np.put_along_axis(outputs, self.places(actions), BONUS, axis=1)
        return outputs

    def decide(self, outputs: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """(batch, dimensions) the legal actions that these outputs stand for."""
        return vector_kernels.decide(self.space, self.ordered, outputs, masks)

    def legal_scores(self, outputs: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """(batch, scores) −∞ where the mask forbids the value."""
        scores = outputs[:, self.scores]
        if not self.space.mask_width:
            return scores
        return np.where(masks[:, np.repeat(~self.ordered, self.space.counts)], scores, -np.inf)

    def chances(self, outputs: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """(batch, scores) the softmax of each dimension's legal scores."""
        scores = self.legal_scores(outputs, masks)
        weights = np.exp(scores - self.by_choice(np.maximum, scores))
        return np.asarray(weights / self.by_choice(np.add, weights))

    def by_choice(self, reduction: np.ufunc, scores: np.ndarray) -> np.ndarray:
        """(batch, scores) in place of each score, the `reduction` over those of its own dimension."""
        widths = self.widths[~self.ordered]
        return np.repeat(reduction.reduceat(scores, np.cumsum(widths) - widths, axis=1), widths, axis=1)
