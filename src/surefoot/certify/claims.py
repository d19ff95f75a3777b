"""The audit's claims about constraints, from the same pairs of episodes as its claim about the gain.

A ratio of means E[a] / E[b] equals r + E[a − r·b] / E[b] for any r. With r from a pilot, the residual a − r·b has a
mean near 0, so the denominator's own uncertainty hardly widens the interval.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from surefoot.confidence import betting
from surefoot.confidence.ladder import lowest_rung
from surefoot.confidence.scale import Scale
from surefoot.constraints.constraint import Constraint, Constraints, linearised, value_of
from surefoot.records import ConstraintCheck

# Of a claim's risk, where its denominator needs an interval too.
DENOMINATOR_SHARE = 0.2


def claim_risk(audit_risk: float, constraints: int) -> float:
    """The gain keeps half. Each constraint has two claims: one about the new policy, and one about the baseline."""
    return audit_risk / (4 * constraints)


def spread_of(parts: np.ndarray) -> float:
    """How far an episode has been seen to pull a constraint's value from where most episodes put it."""
    pulls = linearised(parts)
    return float(np.abs(pulls - np.median(pulls)).max())


@dataclass(frozen=True)
class ClaimScales:
    """Fixed before the audit's first pair."""

    ratio: float
    residual: Scale
    denominator: Scale

    @classmethod
    def of(cls, constraint: Constraint, samples: np.ndarray, spread: float) -> "ClaimScales":
        """From a pilot's samples, and the `spread_of` all that the run has played."""
        ratio = (value_of(samples) if len(samples) else None) or 0.0
        below = samples[:, 1] if len(samples) else np.ones(1)
        denominator = Scale(float(below.mean()), float(np.abs(below).max()) or 1.0)
        if constraint.event is not None:
            low, high = min(0.0, -constraint.factor), max(1.0, 1 - constraint.factor)
            return cls(ratio, Scale((low + high) / 2 - ratio, (high - low) / 2, known=True), denominator)
        seen = np.abs(samples[:, 0] - ratio * samples[:, 1]).max(initial=0.0)
        base = max(float(seen), spread * abs(denominator.centre) * max(1.0, abs(constraint.factor)))
        # A measure that has never varied is most often a count of something rare.
        return cls(ratio, Scale(0.0, base or abs(denominator.centre) or 1.0), denominator)


@dataclass(frozen=True)
class Claim:
    """What the pairs say of one constraint under one policy."""

    constraint: Constraint
    scales: ClaimScales
    own: np.ndarray  # the policy's parts
    baseline: np.ndarray
    risk: float
    exact: bool  # no noise is drawn

    def check(self) -> ConstraintCheck:
        constraint = self.constraint
        lower, upper = self._interval()
        slacks = [constraint.sign * (end - constraint.limit) for end in (lower, upper)]
        value = value_of(self.own)
        before = value_of(self.baseline)
        estimate = None if value is None else value - constraint.factor * (before or 0.0)
        return ConstraintCheck(
            constraint=constraint.text,
            confirmed=bool(min(slacks) >= 0),
            broken=bool(max(slacks) < 0),
            lower=lower if math.isfinite(lower) else None,
            estimate=None if estimate is None else float(np.clip(estimate, lower, upper)),
            upper=upper if math.isfinite(upper) else None,
            limit=constraint.limit,
            policy_value=value,
            baseline_value=before,
            relative=bool(constraint.factor),
        )

    def missing_pairs(self, side: int, errors: float) -> float:
        """About how many more pairs would show that it is kept (side 1) or broken (−1), with `errors` of luck."""
        check = self.check()
        if check.confirmed if side > 0 else check.broken:
            return 0.0
        samples = self._samples
        if self.exact or (check.confirmed or check.broken) or value_of(samples) is None:
            return math.inf
        pairs = len(self.own)
        slacks = side * self.constraint.sign * (linearised(samples) - self.constraint.limit)
        cap, share = self.scales.residual.rung(self._residuals(samples))
        hope = slacks.mean() + errors * slacks.std() / math.sqrt(len(slacks))
        needed = betting.samples_needed(hope, slacks.std(), cap / samples[:, 1].mean(), self.risk * share / 2)
        return max(pairs / 4, needed * pairs / len(slacks) - pairs)

    @property
    def _samples(self) -> np.ndarray:
        return self.constraint.samples(self.own, self.baseline)

    def _residuals(self, samples: np.ndarray) -> np.ndarray:
        return np.asarray(samples[:, 0] - self.scales.ratio * samples[:, 1])

    def _interval(self) -> tuple[float, float]:
        samples = self._samples
        scales = self.scales
        value = value_of(samples) if len(samples) else None
        if value is None:
            return -math.inf, math.inf
        if self.exact:
            return value, value
        if self.own is self.baseline and self.constraint.factor == 1:  # a policy is as good as itself
            return 0.0, 0.0
        share = 0.0 if self.constraint.always_counts else DENOMINATOR_SHARE
        residuals = scales.residual.interval(self._residuals(samples), (1 - share) * self.risk)
        denominators = scales.denominator.interval(samples[:, 1], share * self.risk) if share else (1.0,)
        if min(denominators) <= 0:
            return -math.inf, math.inf
        corners = scales.ratio + np.divide.outer(residuals, denominators)
        return float(corners.min()), float(corners.max())


def scales_for(
    constraints: Constraints, new: np.ndarray, old: np.ndarray, spreads: tuple[float, ...]
) -> tuple[ClaimScales, ...]:
    """Two for each constraint, from a pilot's parts: the new policy's, and then the baseline's."""
    return tuple(
        ClaimScales.of(constraint, constraint.samples(side[:, place], old[:, place]), spread)
        for place, (constraint, spread) in enumerate(zip(constraints, spreads, strict=True))
        for side in (new, old)
    )


class Claims:
    """All of an audit's. They hold together, with half of its risk."""

    def __init__(
        self,
        constraints: Constraints,
        scales: tuple[ClaimScales, ...],
        parts: tuple[np.ndarray, np.ndarray],
        audit_risk: float,
        exact: bool,
    ) -> None:
        risk = claim_risk(audit_risk, len(constraints))
        self._of_policy = []
        self._of_baseline = []
        for place, constraint in enumerate(constraints):
            new, old = (side[:, place] for side in parts)
            self._of_policy.append(Claim(constraint, scales[2 * place], new, old, risk, exact))
            self._of_baseline.append(Claim(constraint, scales[2 * place + 1], old, old, risk, exact))

    def checks(self) -> tuple[ConstraintCheck, ...]:
        both = zip(self._of_policy, self._of_baseline, strict=True)
        return tuple(replace(ours.check(), of_baseline=theirs.check()) for ours, theirs in both)

    def missing_pairs(self, for_the_gain: float, errors: float) -> float:
        """The policy must keep every limit. It must also gain, unless the baseline breaks one."""
        to_keep = max(claim.missing_pairs(1, errors) for claim in self._of_policy)
        if not for_the_gain:
            return to_keep
        return max(to_keep, min(for_the_gain, *(claim.missing_pairs(-1, errors) for claim in self._of_baseline)))


def provable_margin(slacks: np.ndarray, spread: float, pairs: float, risk: float) -> float:
    """About how far inside a limit a policy must be, for an audit of so many pairs to be all but sure to show it."""
    nats = math.log(len(betting.BETS) / (risk * lowest_rung(1.0, 2.0).share))  # the cap may double
    cap = 2 * max(spread, float(np.abs(slacks - slacks.mean()).max()))
    deviation = float(slacks.std())
    return float((math.sqrt(2 * nats) + 1) * deviation / math.sqrt(pairs) + nats * cap / betting.BETS[0] / pairs)
