"""The audit on logged episodes: the same bet as on pairs, with a weighted logged return in place of each of the two."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from surefoot.confidence import betting
from surefoot.logs.chances import KnownChances, require_mean_of_one
from surefoot.logs.episodes import LoggedEpisodes
from surefoot.logs.weighting import LARGEST_LOG, Weights, Worst
from surefoot.policies.policy import Policy
from surefoot.records import Certificate, FromLogs, Verdict

# How far the control variate may take a sample past its floor, in spans of the returns. A pilot picks one.
ALLOWANCES = (0.0, 1.0, 4.0, 16.0)
MOST_CONTROLLED_STEPS = 200


@dataclass(frozen=True)
class Ranges:
    """What no episode can leave. A range of rewards may be infinite."""

    returns: tuple[float, float]
    rewards: tuple[float, float]
    declared: bool  # by the user; otherwise they are the extremes in the logs

    @property
    def span(self) -> float:
        return self.returns[1] - self.returns[0]


class LoggedPairs:
    """Some episodes as evidence on two policies. Weights of None are those of the rule that wrote the logs."""

    def __init__(self, episodes: LoggedEpisodes, ranges: Ranges, guesses: np.ndarray) -> None:
        self.episodes = episodes
        self.ranges = ranges
        self._guesses = guesses
        self._worst = Worst.of(episodes, 1, ranges.returns[0], ranges.rewards[0], guesses)
        self._best = Worst.of(episodes, -1, -ranges.returns[1], -ranges.rewards[1], guesses)

    def least(self, new: Weights | None, old: Weights | None, allowance: float) -> np.ndarray:
        """(episodes,) samples with a mean of at most the gain, none below minus the span and the allowance."""
        returns = self.episodes.returns
        each = allowance if new is None or old is None else allowance / 2
        after = returns if new is None else new.at_least(self._worst, each)
        return np.asarray(after - (returns if old is None else -old.at_least(self._best, each)))

    def mean(self, weights: Weights | None) -> float:
        """A policy's value. Only the bounds need to be wary: here the guesses stand in for what the logs lack."""
        episodes = self.episodes
        if weights is None:
            return float(episodes.returns.mean())
        following = np.roll(self._guesses * ~episodes.steps.first, -1)
        surprises = weights.products @ (episodes.earned + following - self._guesses)
        return float(np.clip(self._guesses[episodes.firsts].mean() + surprises / len(episodes), *self.ranges.returns))

    def designs(self, new: Weights | None, old: Weights | None, can_control: bool, risk: float) -> list["Design"]:
        """The audits that this pilot could lead to."""
        can_control &= self.episodes.objective.steps <= MOST_CONTROLLED_STEPS
        missed = sum(self._missed_squares(side) for side in (new, old) if side is not None)
        designs = []
        for allowance in self.ranges.span * np.array(ALLOWANCES if can_control else ALLOWANCES[:1]):
            spread = self.episodes.returns.var() + (not allowance) * self._worst.hopes[self.episodes.firsts].mean() ** 2
            variance = self.least(new, old, allowance).var() + missed * spread
            designs.append(Design(risk, self.ranges.span, float(allowance), math.sqrt(variance)))
        return designs

    def _missed_squares(self, weights: Weights) -> float:
        """A pilot misses the largest weights of long episodes, but its single steps foretell their mean square."""
        squares = (weights.ratios**2).mean() / max(weights.ratios.mean() ** 2, 1e-300)
        foretold = np.exp(np.minimum(self.episodes.lengths * math.log(max(squares, 1.0)), LARGEST_LOG))
        # Rare long episodes rule that mean, and their weights seldom matter to a bet that is bounded below.
        return float(max(0.0, np.median(foretold) - (weights.whole**2).mean()))


@dataclass(frozen=True)
class Design:
    """All that is fixed before the audit looks at its episodes."""

    risk: float  # half of it on each side
    span: float
    allowance: float
    deviation: float  # of the samples, as a pilot found it

    @property
    def floor(self) -> float:
        return self.span + self.allowance

    def episodes_needed(self, gain: float) -> float:
        """About how many audited episodes would confirm a gain of this size."""
        if gain <= 0:
            return math.inf
        return betting.samples_needed(
            gain, self.deviation, max(self.floor, self.deviation**2 / gain / 8), self.risk / 2
        )

    def width(self, episodes: int) -> float:
        """Roughly in proportion to that of the interval."""
        return math.hypot(self.deviation, 2 * self.floor / math.sqrt(episodes))

    def lower_bound(self, samples: np.ndarray) -> float:
        # Any cap from the floor up will do. Noisy samples call for smaller bets, and a larger cap makes them so.
        cap = max(self.floor, self.deviation * math.sqrt(len(samples) / math.log(2 / self.risk)) / 16)
        return max(-self.span, betting.lower_bound(samples, cap, self.risk / 2, ceiling=math.inf))


@dataclass(frozen=True)
class LoggedAudit:
    """Of `new` against `old`, where None is the rule that wrote the logs."""

    new: Policy | None
    old: Policy | None
    known: KnownChances | None
    ranges: Ranges
    guess: Callable[[LoggedEpisodes], np.ndarray]  # (steps,) what is still to be earned, told before the action

    def design(self, pilot: LoggedEpisodes, episodes: int, risk: float) -> Design:
        """The one that promises the narrowest interval from that many episodes."""
        pairs = LoggedPairs(pilot, self.ranges, self.guess(pilot))
        new, old = self._weights(pilot)
        return min(pairs.designs(new, old, self.known is not None, risk), key=lambda design: design.width(episodes))

    def certificate(self, design: Design, episodes: LoggedEpisodes) -> Certificate:
        objective = episodes.objective
        pairs = LoggedPairs(episodes, self.ranges, self.guess(episodes))
        new, old = self._weights(episodes)
        for side in filter(None, (new, old)):
            require_mean_of_one(side.ratios)
        gains = pairs.least(new, old, design.allowance)
        ends = (design.lower_bound(gains), 0.0 - design.lower_bound(pairs.least(old, new, design.allowance)))
        lower, upper = sorted(ends)
        before = pairs.mean(old)
        estimate = float(np.clip(pairs.mean(new) - before, lower, upper))
        verdict: Verdict = "worse" if upper < 0 else "confirmed" if lower > 0 else "inconclusive"
        found = FromLogs(certified=True, coverage=1.0, returns=objective.shown_range(*self.ranges.returns))
        return Certificate(
            verdict=verdict,
            lower=lower,
            estimate=estimate,
            upper=upper,
            delta=design.risk,
            episodes=len(episodes),
            objective=objective,
            cap=design.floor,
            range_known=self.ranges.declared,
            worst=float(gains.min()),
            baseline_mean=objective.shown(before),
            policy_mean=objective.shown(before + estimate),
            logs=found if new is None else replace(found, coverage=min(1.0, float(new.whole.mean()))),
        )

    def _weights(self, episodes: LoggedEpisodes) -> list[Weights | None]:
        return [None if one is None else Weights.of(one, episodes, self.known) for one in (self.new, self.old)]
