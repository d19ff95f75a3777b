"""How far twins are followed, and the critic that closes them where their difference lingers."""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms.pair_critic import MOST_INPUTS, PairCritic
from surefoot.algorithms.vector.nudges import Twinned
from surefoot.cpi.parts import Round
from surefoot.estimation.branches import is_lingering

LADDER = (1, 2, 3, 4, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128)
# A lookahead may leave out this share of all that twins come to differ by.
NEGLIGIBLE_SHARE = 0.08
# Twins that never stop differing are followed this far, unless a critic closes them: the rest is mostly noise.
LONGEST_UNCLOSED = 48
CLOSED_STEPS = 16
# The critic learns from twins that are followed for so many legs of so many steps.
CRITIC_LEGS = 32
CRITIC_LEG_STEPS = 128
# The weight of what the critic learned in earlier rounds, under other policies.
CRITIC_MEMORY = 0.5


@dataclass(frozen=True)
class Lookahead:
    steps: int
    lingers: bool = False  # so that a critic is wanted
    critic: PairCritic | None = None

    def gains(self, round: Round, twins: Twinned) -> np.ndarray:
        """(pairs,) what each first twin earns more than the second."""
        # Where effects linger, most first actions still make no difference to the next state.
        *_, last = twins.legs(round, sorted({1, self.steps}) if self.lingers else [self.steps])
        return last.gains if self.critic is None else self.critic.closed(round.runner, last)


LINGERING = Lookahead(CLOSED_STEPS, lingers=True)


def find_lookahead(round: Round, twins: Twinned) -> Lookahead:
    """The steps by which twins have nearly stopped earning differently."""
    runner = round.runner
    longest = min(runner.objective.steps, LADDER[-1])
    stops = [*(stop for stop in LADDER if stop < longest), longest]
    gains = {leg.stop: leg.gains for leg in twins.legs(round, stops)}
    can_close = runner.simulator.capabilities.lockstep and runner.simulator.interface.width <= MOST_INPUTS
    if can_close and longest < runner.objective.steps and is_lingering(*(gains[longest // n] for n in (4, 2, 1))):
        return LINGERING
    if not gains[longest].any():
        return Lookahead(min(longest, LONGEST_UNCLOSED))
    tolerance = NEGLIGIBLE_SHARE * np.abs(gains[longest]).mean()
    enough = next(stop for stop in stops if np.abs(gains[longest] - gains[stop]).mean() <= tolerance)
    # Where the ladder reaches the end of the episode, nothing is left out at all.
    return Lookahead(enough if longest == runner.objective.steps else min(enough, LONGEST_UNCLOSED))


def critic_stops(round: Round) -> range:
    return range(1, min(round.runner.objective.steps, CRITIC_LEGS * CRITIC_LEG_STEPS) + 2, CRITIC_LEG_STEPS)
