"""How far twins are followed."""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms.vector.nudges import Twinned
from surefoot.cpi.parts import Round
from surefoot.estimation.branches import is_lingering

LADDER = (1, 2, 3, 4, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128)
# A lookahead may leave out this share of all that twins come to differ by.
NEGLIGIBLE_SHARE = 0.08
# Twins that never stop differing are followed this far, unless their gap keeps growing: the rest is mostly noise.
LONGEST_USUAL = 48
# Where it does, as in a busy queue, they are followed in these legs. After each, those that have met again are dropped.
LINGERING_STOPS = (1, 16, 64, 512)
LEAST_TELLING_SHARE = 1 / 32


@dataclass(frozen=True)
class Lookahead:
    steps: int
    lingers: bool = False
    telling_share: float = 1.0  # of the pairs, which are followed to the end

    @property
    def cost(self) -> float:
        """The steps of a pair."""
        return 2 * self.steps * self.telling_share

    @property
    def stride(self) -> int:
        """How far a walk goes on between the states that it gives, so that walking costs little beside the twins."""
        return max(2, int(self.cost / 8))

    def gains(self, round: Round, twins: Twinned) -> np.ndarray:
        """(pairs,) what each first twin earns more than the second."""
        earlier = [stop for stop in LINGERING_STOPS if self.lingers and stop < self.steps]
        *_, last = twins.legs(round, [*earlier, self.steps])
        return last.gains


def find_lookahead(round: Round, twins: Twinned, has_lingered: bool = False) -> Lookahead:
    """The steps by which twins have nearly stopped earning differently."""
    runner = round.runner
    longest = min(runner.objective.steps, LADDER[-1])
    stops = [*(stop for stop in LADDER if stop < longest), longest]
    gains = {leg.stop: leg.gains for leg in twins.legs(round, stops)}
    if not gains[longest].any():
        return Lookahead(min(longest, LONGEST_USUAL))
    can_go_on = runner.simulator.capabilities.lockstep and longest < runner.objective.steps
    if can_go_on and (has_lingered or is_lingering(*(gains[longest // n] for n in (4, 2, 1)))):
        telling_share = max(float(np.mean(gains[longest] != 0)), LEAST_TELLING_SHARE)
        return Lookahead(min(runner.objective.steps, LINGERING_STOPS[-1]), True, telling_share)
    tolerance = NEGLIGIBLE_SHARE * np.abs(gains[longest]).mean()
    enough = next(stop for stop in stops if np.abs(gains[longest] - gains[stop]).mean() <= tolerance)
    # Where the ladder reaches the end of the episode, nothing is left out at all.
    return Lookahead(enough if longest == runner.objective.steps else min(enough, LONGEST_USUAL))
