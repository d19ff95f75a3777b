"""The sequential test of one step."""

import math

import numpy as np

from surefoot.certify.evidence import Evidence
from surefoot.confidence import betting
from surefoot.records import StepTest

PAIRS_BEFORE_GIVING_UP = 64


def certify_step(evidence: Evidence, stake: float, cap: float, most_pairs: int) -> tuple[StepTest, float]:
    """Bet on fresh pairs, in order, until the wealth reaches 1/stake or there is no hope of that.

    Also gives the new policy's mean return over those pairs.
    """
    if cap <= 0:  # every return so far was the same, so there is no scale to bet on
        return StepTest(False, stake, cap, 0, 0.0, 0.0), 0.0
    fortunes = np.zeros(len(betting.BETS))
    goal = -math.log(stake)
    gains = _Moments()
    returns = _Moments()
    while True:
        pairs = evidence.draw(min(evidence.block(gains.count), most_pairs - gains.count))
        differences = pairs.least(evidence.seen)
        fortunes += betting.log_growth(differences, cap).sum(axis=0)
        gains.add(differences)
        returns.add(pairs.new.values)
        # Only the wealth at the end of the block counts. That is a little stricter than the best moment inside it,
        # and it means that a crash which has been seen is never overlooked.
        wealth = float(betting.pooled(fortunes))
        exact = gains.count == len(pairs) and wealth < goal and evidence.is_exact(pairs)
        passed = differences[0] > 1e-9 * cap if exact else wealth >= goal
        if passed or exact or gains.count >= most_pairs or _is_hopeless(gains, wealth, stake, cap, most_pairs):
            error = returns.deviation / math.sqrt(max(1, returns.count - 1))
            return StepTest(bool(passed), stake, cap, gains.count, max(wealth, -1e300), gains.mean, error), returns.mean


class _Moments:
    count = 0
    mean = 0.0
    _squares = 0.0  # of the distances from the mean

    def add(self, values: np.ndarray) -> None:
        shift = float(values.mean()) - self.mean
        count = self.count + len(values)
        self._squares += float(values.var()) * len(values) + shift**2 * self.count * len(values) / count
        self.mean += shift * len(values) / count
        self.count = count

    @property
    def deviation(self) -> float:
        return math.sqrt(self._squares / self.count)


def _is_hopeless(gains: _Moments, wealth: float, stake: float, cap: float, most_pairs: int) -> bool:
    if gains.count < PAIRS_BEFORE_GIVING_UP:
        return wealth == -math.inf
    # Pairs that all agree so far show no spread, but the next may differ by as much as the cap.
    hope = gains.mean + 2 * max(gains.deviation / math.sqrt(gains.count), cap / gains.count)
    return wealth == -math.inf or betting.samples_needed(hope, gains.deviation, cap, stake) > most_pairs
