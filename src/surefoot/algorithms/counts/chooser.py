"""The default learner for finite observations: greedy on the held policy's advantages, as counts estimate them.

Every step ever seen is counted, whichever policy took it, so no data goes stale when the policy moves. The candidate is
a few greedy steps from the held policy. Only while candidates are refused does it run further ahead.
"""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.counts.counters import Tallies, Walker
from surefoot.algorithms.counts.gathering import Gathering, round_steps
from surefoot.algorithms.counts.planning import Planner
from surefoot.algorithms.offsets import counts_less_offset
from surefoot.cpi.parts import Proposal, Round
from surefoot.models.counts import Counts
from surefoot.policies.policy import Policy


@dataclass(frozen=True)
class CountingState:
    tallies: Tallies
    accepted: int = 0  # the run's accepted steps, as of the last round
    offers: int = 0  # the candidates offered since the held policy last moved


@dataclass(frozen=True)
class Counting:
    softening: float = 0.2  # the share of random actions in the episodes that follow a policy
    greedy_steps: int = 8  # from the held policy to the candidate; each refusal multiplies them by as much again
    # Finding new pairs is progress only while fewer than this share of the steps were at a pair tried just once. That
    # share estimates the chance that the next step is new (Good and Turing). Where it stays high, counts cannot help.
    most_novelty: float = 0.1

    state_type = CountingState

    def init(self, round: Round) -> CountingState:
        return CountingState(Tallies.empty(round.policy.interface))

    def update(self, state: CountingState, round: Round) -> tuple[CountingState, Proposal]:
        refusals = state.offers if state.accepted == round.accepted else 0
        counts = state.tallies.counts
        walker = Walker(round, state.tallies.counters)
        # After a refusal, data is gathered where the refused candidate leads.
        guide = self._offer(round, counts, refusals - 1)[0] if refusals else round.policy
        softened = learning.soften(guide, self.softening)
        gathering = Gathering(round, counts, round_steps(round))
        while gathering.unfinished:
            gathering.play(walker.policy(gathering.counts))
            if gathering.unfinished and not gathering.just_discovered:
                gathering.play(softened)

        counts = gathering.counts
        candidate, advantage = self._offer(round, counts, refusals)
        progress = gathering.discovered and np.count_nonzero(counts.tries == 1) < self.most_novelty * counts.steps
        state = CountingState(Tallies(counts, walker.counters), round.accepted, refusals + 1)
        return state, Proposal(candidate, advantage, "counts", progress=bool(progress))

    def timeless(self, state: CountingState) -> CountingState:
        return state

    def _offer(self, round: Round, counts: Counts, refusals: int) -> tuple[Policy, float]:
        planner = Planner(counts_less_offset(round, counts), round.runner.objective, counts.tries > 0)
        return planner.offer(round.policy, self.greedy_steps ** (refusals + 1))
