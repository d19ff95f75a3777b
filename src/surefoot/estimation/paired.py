"""Two policies on the same starts and noise, and the sequential test of one step."""

import math
from dataclasses import dataclass

import numpy as np

from surefoot.confidence import betting
from surefoot.policies.policy import Policy
from surefoot.records import StepTest
from surefoot.rollouts.runner import Returns, Runner, Seen
from surefoot.seeding import Stream

PAIRS_BEFORE_GIVING_UP = 64


@dataclass(frozen=True)
class Pairs:
    new: Returns
    old: Returns

    @classmethod
    def play(cls, runner: Runner, new: Policy, old: Policy, keys: np.ndarray) -> "Pairs":
        # Both always play to the end: an env that ignores its seed makes any shortcut a bias.
        return cls(runner.returns(new, keys), runner.returns(old, keys))

    def __len__(self) -> int:
        return len(self.new)

    @property
    def differences(self) -> np.ndarray:
        return np.asarray(self.new.values - self.old.values)

    def least(self, seen: Seen) -> np.ndarray:
        """The differences, less the most that discounted rewards after a cut-off could take away."""
        return np.asarray(self.differences + self.new.tails * seen.least_reward - self.old.tails * seen.greatest_reward)

    def greatest(self, seen: Seen) -> np.ndarray:
        return -Pairs(self.old, self.new).least(seen)

    @property
    def mean(self) -> float:
        return float(self.differences.mean())

    @property
    def deviation(self) -> float:
        return float(self.differences.std(ddof=1)) if len(self) > 1 else abs(self.mean)

    @property
    def error(self) -> float:
        return self.deviation / math.sqrt(len(self))

    @property
    def cost(self) -> tuple[float, float]:
        """The steps and the seconds of one pair."""
        return float((self.new.lengths + self.old.lengths).mean()), float((self.new.seconds + self.old.seconds).mean())


def next_block(runner: Runner, played: int, *policies: Policy) -> int:
    """How many pairs to play before looking again: few at first, and never a large share of the budget."""
    wanted = max(4, runner.pace(*policies).grain, played // 8)
    return int(max(1, min(wanted, runner.affordable_steps(0.25) / (2 * runner.mean_length))))


def certify_step(
    runner: Runner, new: Policy, old: Policy, stream: Stream, stake: float, cap: float, most_pairs: int
) -> tuple[StepTest, float]:
    """Bet on fresh pairs, in order, until the wealth reaches 1/stake or there is no hope of that.

    Also gives the new policy's mean return over those pairs.
    """
    if cap <= 0:  # every return so far was the same, so there is no scale to bet on
        return StepTest(False, stake, cap, 0, 0.0, 0.0), 0.0
    fortunes, goal = np.zeros(len(betting.BETS)), -math.log(stake)
    played, total, squares, new_total, new_squares = 0, 0.0, 0.0, 0.0, 0.0
    while True:
        count = min(next_block(runner, played, new, old), most_pairs - played)
        pairs = Pairs.play(runner, new, old, stream.keys(count))
        differences = pairs.least(runner.seen)
        fortunes, played = fortunes + betting.log_growth(differences, cap).sum(axis=0), played + count
        total, squares = total + differences.sum(), squares + differences @ differences
        new_total, new_squares = new_total + pairs.new.values.sum(), new_squares + pairs.new.values @ pairs.new.values
        mean = float(total / played)
        deviation = math.sqrt(max(0.0, squares / played - mean**2))
        # Only the wealth at the end of the block counts. That is a little stricter than the best moment inside it,
        # and it means that a crash which has been seen is never overlooked.
        wealth = float(betting.pooled(fortunes))
        hopeless = wealth == -math.inf or (
            played >= PAIRS_BEFORE_GIVING_UP
            # Pairs that all agree so far show no spread, but the next may differ by as much as the cap.
            and betting.samples_needed(mean + 2 * max(deviation / played**0.5, cap / played), deviation, cap, stake)
            > most_pairs
        )
        if wealth >= goal or hopeless or played >= most_pairs:
            new_mean = float(new_total / played)
            error = math.sqrt(max(0.0, new_squares / played - new_mean**2) / max(1, played - 1))
            return StepTest(wealth >= goal, stake, cap, played, max(wealth, -1e300), mean, error), new_mean
