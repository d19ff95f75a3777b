"""Each part of the logs in turn scores the plans of the other parts. That picks the caution, and estimates the gain."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from surefoot.logs.chains import planning_discount
from surefoot.logs.continuous import ContinuousPlans
from surefoot.logs.episodes import step_numbers
from surefoot.logs.finite import FinitePlans, Tallies, pairs_of, pooled_variances
from surefoot.logs.held_out import Scores, score
from surefoot.logs.plans import Plans
from surefoot.models.counts import countable
from surefoot.models.transitions import Transitions
from surefoot.objective import Objective
from surefoot.policies.policy import Policy

# An episode that holds more than one in this many of the steps is cut into stretches, which then count as episodes.
FEWEST_UNITS = 40
# Plans that are dear to make get half the folds.
FOLDS = 8
MOST_CHEAP_STEPS = 400_000
# Plans are ranked by their gains less this many standard errors.
RANKING_ERRORS = 2.0
MOST_COMPARED_STEPS = 50_000


@dataclass(frozen=True)
class Estimate:
    """Of the gain of planning on these logs, choice of caution included."""

    gain: float
    correction: float  # the part of `gain` that mends the model's visits
    error: float  # its standard error
    units: int
    coverage: float  # the share of the plan's decisions that held-out steps stand for

    def interval(self, below: float, above: float) -> tuple[float, float]:
        """With these risks at its ends. The correction leans on the model, so the interval holds with it or without."""
        from scipy.special import stdtrit

        least, most = sorted((self.gain, self.gain - self.correction))
        reaches = -stdtrit(self.units - 1, [below, above]) * self.error
        return float(least - reaches[0]), float(most + reaches[1])


class CrossFit:
    """`plans` are those of all the steps."""

    def __init__(
        self, logs: Transitions, baseline: Policy | None, objective: Objective, generator: np.random.Generator
    ) -> None:
        fit = _fitter(logs, baseline, planning_discount(objective), generator)
        self._units = np.cumsum(step_numbers(logs.first) % math.ceil(len(logs) / FEWEST_UNITS) == 0) - 1
        folds = FOLDS if countable(logs.interface) and len(logs) <= MOST_CHEAP_STEPS else FOLDS // 2
        self._folds = generator.permutation(self._units[-1] + 1) % folds
        held_out = [self._folds[self._units] == fold for fold in range(folds)]
        parts = [score(fit(logs[~rows]), logs, np.flatnonzero(rows), objective, baseline is None) for rows in held_out]
        order = np.argsort(np.concatenate([np.flatnonzero(rows) for rows in held_out]))
        joined = (np.hstack([getattr(part, field.name) for part in parts])[..., order] for field in fields(Scores))
        self.scores = Scores(*joined)
        self.plans = fit(logs)

        self._gains = self._by_unit(self.scores.gains)
        residuals, expected = _noise(logs, self.scores)
        noise = self._by_unit(residuals + self.scores.corrections)
        noise -= noise.sum(axis=1, keepdims=True) * np.bincount(self._units) / len(logs)
        # (2, plans, units) the variance as the episodes show it, and as the noise of all pairs together suggests.
        self._variances = np.array([noise**2, self._by_unit(expected + self.scores.corrections**2)])
        self._variances *= 1 + self._instability(logs, folds, generator)[:, None]

    def best_plan(self, without: int = -1) -> int:
        """The plan that does best on all folds but that one. Ties go to more caution."""
        kept = self._folds != without
        errors = np.sqrt(self._variances[..., kept].sum(axis=2).max(axis=0))
        merits = self._gains[:, kept].sum(axis=1) - RANKING_ERRORS * errors
        return len(merits) - 1 - int(merits[::-1].argmax())

    def estimate(self) -> Estimate:
        """Each fold scores the plan that the other folds pick, since picking on the same sample is biased upward."""
        choices = np.array([self.best_plan(fold) for fold in range(self._folds.max() + 1)])[self._folds]
        units = (choices, np.arange(len(choices)))
        steps = (choices[self._units], np.arange(len(self._units)))
        scores = self.scores
        correction = float(scores.corrections[steps].sum())
        covered = scores.weights[1:][steps] @ scores.familiar / max(scores.visits[steps].sum(), 1e-300)
        return Estimate(
            gain=float(self._gains[units].sum()) + correction,
            correction=correction,
            error=math.sqrt(max(variances[units].sum() for variances in self._variances)),
            units=len(choices),
            coverage=min(1.0, float(covered)),
        )

    def _instability(self, logs: Transitions, folds: int, generator: np.random.Generator) -> np.ndarray:
        """(plans,) the share of each plan that is owed to chance, from how far one more fold moves it.

        Each fold shapes the plans that the others score, so their errors go together. That can double the variance.
        """
        rows = generator.permutation(len(logs))[:MOST_COMPARED_STEPS]
        scores = self.scores
        chances, logged = self.plans.chances(logs[rows])
        moved = ((chances[1:] - scores.chances[1:, rows]) * scores.visits[:, rows] / logged) ** 2
        departed = (scores.weights[1:, rows] - scores.weights[0, rows]) ** 2
        return np.asarray(np.minimum(1, folds * moved.sum(axis=1) / (departed.sum(axis=1) + 1e-300)))

    def _by_unit(self, amounts: np.ndarray) -> np.ndarray:
        return np.add.reduceat(amounts, np.flatnonzero(np.diff(self._units, prepend=-1)), axis=1)


def _fitter(
    logs: Transitions, baseline: Policy | None, gamma: float, generator: np.random.Generator
) -> Callable[[Transitions], Plans]:
    if countable(logs.interface):
        return partial(FinitePlans, gamma=gamma, tallies=Tallies.of(logs, baseline))
    return partial(ContinuousPlans, gamma=gamma, baseline=baseline, generator=generator)


def _noise(logs: Transitions, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Two of (plans, steps): each score's noise as it fell, and the variance that is to be expected of it."""
    if not countable(logs.interface):
        return scores.gains, np.zeros_like(scores.gains)
    # Finite logs are weighted by their own frequencies, so which actions were drawn adds no noise.
    _, pairs, tries = np.unique(pairs_of(logs), return_inverse=True, return_counts=True)
    means = (np.bincount(pairs, scores.advantages) / tries)[pairs]
    variances = pooled_variances(np.bincount(pairs, (scores.advantages - means) ** 2), tries)[pairs]
    weights = scores.weights[1:] - scores.weights[0]
    repeats = tries[pairs]
    residuals = (scores.gains - weights * means * (repeats > 1)) * np.sqrt(repeats / np.maximum(1, repeats - 1))
    return residuals, weights**2 * variances
