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
    goal = -math.log(stake)
    wealth = 0.0
    differences = np.zeros(0)
    returns = np.zeros(0)
    while True:
        block = evidence.block(len(returns), fewest=betting.fewest_samples(goal - wealth))
        pairs = evidence.draw(min(block, most_pairs - len(returns)))
        differences = np.append(differences, pairs.least(evidence.seen))
        returns = np.append(returns, pairs.new.values)
        # Only the wealth at the end of the block counts. That is a little stricter than the best moment inside it,
        # and it means that a crash which has been seen is never overlooked.
        wealth = betting.log_wealth(differences, cap, betting.growth_bets(differences, cap))
        exact = len(returns) == len(pairs) and wealth < goal and evidence.is_exact(pairs)
        passed = differences[0] > 1e-9 * cap if exact else wealth >= goal
        if passed or exact or len(returns) >= most_pairs or _is_hopeless(differences, wealth, stake, cap, most_pairs):
            error = float(returns.std()) / math.sqrt(max(1, len(returns) - 1))
            test = StepTest(
                bool(passed), stake, cap, len(returns), max(wealth, -1e300), float(differences.mean()), error
            )
            return test, float(returns.mean())


def _is_hopeless(differences: np.ndarray, wealth: float, stake: float, cap: float, most_pairs: int) -> bool:
    count = len(differences)
    if count < PAIRS_BEFORE_GIVING_UP:
        return wealth == -math.inf
    deviation = float(differences.std())
    # Pairs that all agree so far show no spread, but the next may differ by as much as the cap.
    hope = float(differences.mean()) + 2 * max(deviation / math.sqrt(count), cap / count)
    return wealth == -math.inf or betting.samples_needed(hope, deviation, cap, stake) > most_pairs
