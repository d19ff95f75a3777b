"""The default chooser for finite observations: greedy on the held policy's advantages, as counts estimate them.

Every step ever seen is counted, whichever policy took it, so no data goes stale when the policy moves. The candidate is
a few greedy steps from the held policy. Only while candidates are refused does it run further ahead.
"""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.counts.counters import Walker
from surefoot.algorithms.counts.gathering import Gathering, round_steps
from surefoot.algorithms.counts.planning import Planner
from surefoot.algorithms.offsets import counts_less_offset
from surefoot.cpi.parts import Proposal, Round
from surefoot.models.counts import Counts
from surefoot.policies.policy import Policy

SOFTENING = 0.2
# Finding new pairs is progress only while fewer than this share of the steps were at a pair tried just once. That share
# estimates the chance that the next step is new (Good and Turing), and where it stays high, counts cannot help.
MOST_NOVELTY = 0.1


@dataclass(frozen=True)
class Counting:
    timeless = True

    def propose(self, round: Round) -> Proposal:
        refusals = refusals_so_far(round)
        counts = Counts.recall(round.policy.interface, round.memory)
        walker = Walker(round)
        guide = offer(round, counts, refusals - 1)[0] if refusals else round.policy
        gathering = Gathering(round, counts, round_steps(round))
        softened = learning.soften(guide, SOFTENING)
        while gathering.unfinished:
            gathering.play(walker.policy(gathering.counts))
            if gathering.unfinished and not gathering.just_discovered:
                gathering.play(softened)
        counts = gathering.counts
        progress = gathering.discovered and np.count_nonzero(counts.tries == 1) < MOST_NOVELTY * counts.steps
        memory = {**walker.memory(counts), "offers": np.array([round.accepted, refusals + 1])}
        return Proposal(*offer(round, counts, refusals), "counts", memory, bool(progress))


def refusals_so_far(round: Round) -> int:
    """The candidates offered since the held policy last moved."""
    accepted, offers = round.memory.get("offers", (0, 0))
    return int(offers) if accepted == round.accepted else 0


def offer(round: Round, counts: Counts, refusals: int) -> tuple[Policy, float]:
    planner = Planner(counts_less_offset(round, counts), round.runner.objective, counts.tries > 0)
    return planner.offer(round.policy, 8 ** (refusals + 1))
