"""The learner for simulators that can branch: try the actions in contention from each state, on the same noise.

One network, kept from round to round, both ranks the actions and is offered greedy. A round is a few halving stages:
each labels fresh states and refits the network, whose ranking picks the next stage's contenders. So actions are dropped
as in sequential halving, but on the evidence of all states, and no label is biased by its own luck. The network is
trained to raise the policy advantage itself, so its effort goes to the close calls rather than to how bad the bad
actions are.
"""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.labels import Labels, branched_advantage, by_branching, find_lookahead, most_states
from surefoot.cpi.parts import Proposal, Round
from surefoot.errors import SurefootError
from surefoot.estimation.advantages import Visits
from surefoot.networks.losses import policy_advantage
from surefoot.networks.network import Network
from surefoot.simulators.episodes import join


@dataclass(frozen=True)
class Stage:
    """The labels of one halving stage."""

    labels: Labels
    accepted: int  # the run's accepted steps by then, which says whose advantages these are; 0 is the baseline


@dataclass(frozen=True)
class BranchingState:
    stages: tuple[Stage, ...] = ()
    scorer: Network | None = None
    doublings: int = 0  # of the last round's data
    accepted: int = 0  # the run's accepted steps, as of the last round


@dataclass(frozen=True)
class Branching:
    favourites: int = 3  # the network's best actions, which are tried from every state
    outsider_share: float = 0.25  # of the states, which also try one other action
    narrowing: int = 3  # each stage keeps one in this many of the last one's contenders
    most_repeats: int = 8  # of one branch
    # Noise hides a small late effect from the search for a lookahead, but not from a round of labels.
    least_noisy_lookahead: int = 16
    round_work: float = 4.0  # times the pace's `work_steps`
    most_doublings: int = 5
    steps_per_estimate: int = 20  # steps of labelling for each one spent on estimating 𝔸
    # The entropy bonus, as a share of a typical advantage. With much less, a wrong favourite cannot be unlearned.
    temperature: float = 0.3
    # One function of each action's features has no such favourites, and too few weights to fit more than close calls.
    per_action_temperature: float = 0.05
    learning_rate: float = 0.005
    per_action_learning_rate: float = 0.01
    most_updates: int = 1_000  # of one fit, before any doubling

    state_type = BranchingState

    def init(self, round: Round) -> BranchingState:
        return BranchingState()

    def update(self, state: BranchingState, round: Round) -> tuple[BranchingState, Proposal]:
        runner = round.runner
        if not runner.simulator.can_restore():
            raise SurefootError(
                f"Branching must restore states, and no way to do so in {runner.simulator.name} is faithful."
            )
        if state.scorer is None:
            scorer = learning.new_scorer(round, narrow=True)
            doublings = round.stalls
            stage_sizes = self._stage_sizes(round.policy.interface.action_space.outputs)
        else:
            scorer = deepcopy(state.scorer)
            # Each gain is harder to see than the last, so the data double after a round without one, and never shrink.
            doublings = state.doublings + (state.accepted == round.accepted)
            stage_sizes = self._stage_sizes(self.favourites)
        round = replace(round, doublings=min(doublings, self.most_doublings))
        horizon, noisy = find_lookahead(round, partial(self._contenders, round, scorer, self.favourites))
        if noisy:
            horizon = max(horizon, self.least_noisy_lookahead)
        steps = self.round_work * runner.pace(round.policy).work_steps * round.effort

        stages = state.stages
        for done, size in enumerate(stage_sizes):
            left = len(stage_sizes) - done
            stage_steps = min(steps / 2, round.affordable_steps() / left)
            repeats = stage_steps / (horizon * size * most_states(round) / 2) if noisy else 1
            repeats = int(np.clip(repeats, 1, self.most_repeats))
            labels = by_branching(round, stage_steps, horizon, repeats, partial(self._contenders, round, scorer, size))
            stages = _worth_keeping((*stages, Stage(labels, round.accepted)), round.accepted)
            self._fit(round, scorer, join([stage.labels for stage in stages]), last=left == 1)

        candidate = learning.as_neural(round, scorer) if scorer.updates else round.policy
        advantage = branched_advantage(round, candidate, horizon, steps / self.steps_per_estimate)
        state = BranchingState(stages, scorer, round.doublings, round.accepted)
        return state, Proposal(candidate, advantage, "branching")

    def timeless(self, state: BranchingState) -> BranchingState:
        """The labels, which stay nearly true."""
        return BranchingState(state.stages)

    def _stage_sizes(self, contenders: int) -> list[int]:
        """How many actions stay in each stage of a round. The last two stages have only the favourites."""
        if contenders <= self.favourites:
            return [self.favourites] * 2
        return [contenders, *self._stage_sizes(contenders // self.narrowing)]

    def _contenders(self, round: Round, scorer: Network, count: int, visits: Visits) -> np.ndarray:
        """(visits, actions) flags for the scorer's `count` best, and now and then an outsider."""
        if not scorer.updates:
            return visits.masks
        space = round.policy.interface.action_space
        outputs = scorer.outputs(visits.codes)
        return space.contenders(outputs, visits.masks, count, self.outsider_share, round.stream.generator())

    def _fit(self, round: Round, scorer: Network, labels: Labels, last: bool) -> None:
        telling = labels.advantages.any(axis=1)
        if not telling.any():
            return
        codes = labels.codes[telling]
        advantages = labels.advantages[telling]
        typical = np.median(np.abs(advantages[advantages != 0]))
        temperature = self.per_action_temperature if round.policy.interface.per_action else self.temperature
        loss = policy_advantage(advantages / typical, labels.known[telling], temperature)
        updates = min(len(codes) / 4, self.most_updates * round.effort**0.5)
        scorer.standardise(codes)
        learning.train(round, scorer, codes, loss, learning.annealed(self._rate(round, last), len(codes), updates))

    def _rate(self, round: Round, last: bool) -> float:
        if round.policy.interface.per_action:
            return self.per_action_learning_rate
        if last:  # no stage follows to catch an action that this fit raises by mistake
            return self.learning_rate / 4
        return self.learning_rate / 2 if round.accepted else self.learning_rate


def _worth_keeping(stages: tuple[Stage, ...], accepted: int) -> tuple[Stage, ...]:
    """The latest stages that fit in memory. An earlier policy's labels stay nearly true, unless it was the baseline."""
    kept = [stage for stage in stages if stage.accepted or not accepted]
    sizes = [stage.labels.known.size + stage.labels.codes.size for stage in kept]
    oldest = 0
    while oldest < len(kept) - 1 and sum(sizes[oldest:]) > 2 * learning.MOST_NUMBERS:
        oldest += 1
    return tuple(kept[oldest:])
