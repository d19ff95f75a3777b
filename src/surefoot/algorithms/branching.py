"""The learner for simulators that can branch: try the actions in contention from each state, on the same noise.

One network, kept from round to round, both ranks the actions and is offered greedy. A round is a few halving stages:
each labels fresh states and refits the network, whose ranking picks the next stage's contenders. So actions are dropped
as in sequential halving, but on the evidence of all states, and no label is biased by its own luck. The network is
trained to raise the policy advantage itself, so its effort goes to the close calls rather than to how bad the bad
actions are.

The network starts as the user's rule, to which it can defer. Where an action's effect lingers, a critic closes the
branches.

A round ends with a trial of the candidate. One that does no worse becomes the lead, whose advantages the next round
labels, so gains too small to prove can add up. After one that does no better the lookahead is checked, and after one
that does worse the next round also labels the states that it strays into.

A long lookahead is truer, but its noise can drown what it adds. So long branches are also read at the shortest one, and
after a candidate that does worse, a network is fitted to that reading too. If it clearly wins, branches stay short.
Where an effect lingers and there can be no critic, every lookahead falls short, so it grows only as it misleads.

What a network learned under a poor policy can trap it. So it races a new one, until a new one clearly loses.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.deferring import as_candidate, new_deferring_scorer, rule_of
from surefoot.algorithms.labels import (
    LONGEST_LOOKAHEAD,
    Labelling,
    Labels,
    by_branching,
    find_lookahead,
    fit_critic,
    most_states,
)
from surefoot.algorithms.pair_critic import MOST_INPUTS, PairCritic
from surefoot.algorithms.trials import Trial, branched_advantage, is_short_sighted, offer
from surefoot.algorithms.visits import require_restoring
from surefoot.cpi.parts import Proposal, Round
from surefoot.estimation.advantages import Visits
from surefoot.estimation.branches import Lookahead, can_pause
from surefoot.networks.losses import policy_advantage
from surefoot.networks.network import Network
from surefoot.simulators.episodes import join


@dataclass(frozen=True)
class Stage:
    """The labels of one halving stage."""

    labels: Labels
    accepted: int  # the steps that led to the policy whose advantages these are; 0 is the baseline
    outgrown: bool = False  # its lookahead has misled, so it counts only if a longer one does worse still


@dataclass(frozen=True)
class BranchingState:
    stages: tuple[Stage, ...] = ()
    scorer: Network | None = None
    doublings: int = 0  # of the last round's data
    accepted: int = 0  # the run's accepted steps, as of the last round
    lead: Network | None = None  # the latest candidate to do no worse than the one before, since the last step
    least_lookahead: int = 0  # a shorter one has misled it
    open_ended: bool = False  # an action's effect has been seen to linger, and no critic can value the rest
    stays_short: bool = False  # a longer lookahead than the shortest has done clearly worse
    strays: bool = False  # whether the last candidate clearly did worse
    proven: bool = False  # a new network has clearly done worse than the scorer
    critic: PairCritic | None = None
    critic_failed: bool = False  # it added more noise than it was worth


class Entry(NamedTuple):
    """One way to end a round."""

    state: BranchingState
    offered: Network
    gain: Trial | None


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
    steps_per_trial: int = 10  # the same, for trying the candidate
    critic_share: float = 0.4  # of a round's steps, where it has a critic to fit
    lengthening: int = 4  # of a lookahead that has misled it
    # The entropy bonus, as a share of a typical advantage.
    temperature: float = 0.3
    barrier: float = 0.05  # the weight of the log barrier, by which a wrong favourite can be unlearned
    learning_rate: float = 0.005
    most_updates: int = 1_000  # of one fit, before any doubling

    state_type = BranchingState

    def init(self, round: Round) -> BranchingState:
        return BranchingState()

    def update(self, state: BranchingState, round: Round) -> tuple[BranchingState, Proposal]:
        runner = round.runner
        require_restoring(round)
        # Each gain is harder to see than the last, so the data double after a round without one, and never shrink.
        doublings = round.stalls if state.scorer is None else state.doublings + (state.accepted == round.accepted)
        round = replace(round, doublings=min(doublings, self.most_doublings))
        lead = state.lead if state.accepted == round.accepted else None
        state = replace(state, lead=lead, doublings=round.doublings, accepted=round.accepted)
        led = round
        if lead is not None:
            led = replace(round, policy=as_candidate(round, lead), accepted=round.accepted + 1)
        steps = self.round_work * runner.pace(led.policy).work_steps * round.effort

        earlier = state.scorer
        state, labelling = self._learn(state, led, steps)
        assert state.scorer is not None
        candidate = round.policy
        progress = False
        if state.scorer.updates:
            entry = self._enter(state, led, steps)
            if earlier is not None:
                entry = self._renewed(self._shortened(entry, led, earlier, steps), led, steps)
            state, offered, gain = entry
            if state.stays_short:
                labelling = replace(labelling, horizon=self.least_noisy_lookahead)
            # The audit would refuse a policy that can run away, and every earlier gain would be lost with it.
            if gain is None or not gain.runs_away or (round.stalls and not round.accepted):
                candidate = as_candidate(round, offered)
            if gain is not None:
                state = self._after_trial(state, led, offered, gain, labelling, steps)
                progress = gain.is_gain_of(round.epsilon)
        advantage = branched_advantage(round, candidate, labelling, steps / self.steps_per_estimate)
        return state, Proposal(
            candidate, advantage.mean, "branching", progress=progress, advantage_error=advantage.error
        )

    def timeless(self, state: BranchingState) -> BranchingState:
        """The labels, which stay nearly true, and what is known of the lookahead."""
        return BranchingState(
            state.stages,
            least_lookahead=state.least_lookahead,
            open_ended=state.open_ended,
            stays_short=state.stays_short,
        )

    def _learn(self, state: BranchingState, round: Round, steps: float) -> tuple[BranchingState, Labelling]:
        """The halving stages of one round, and how the last one labelled its states."""
        actions = round.policy.interface.action_space.outputs
        scorer = _new_scorer(round) if state.scorer is None else state.scorer.copy()
        stage_sizes = self._stage_sizes(actions if state.scorer is None else self.favourites)
        favourites = partial(self._contenders, round, scorer, self.favourites)
        shortest = self.least_noisy_lookahead
        found = Lookahead(shortest) if state.stays_short or state.open_ended else find_lookahead(round, favourites)
        if found.lingers and found.noisy and not _can_have_a_critic(round):
            found = Lookahead(shortest)
            state = replace(state, open_ended=True)
        horizon = max(found.horizon, state.least_lookahead, shortest if found.noisy else 0)
        critic = None
        if found.lingers and not state.critic_failed and _can_have_a_critic(round):
            critic = fit_critic(round, state.critic, favourites, horizon, self.critic_share * steps)
            state = replace(state, critic_failed=critic is None)
            steps -= self.critic_share * steps

        outputs = scorer.output_count
        stages = tuple(stage for stage in state.stages if stage.labels.known.shape[1] == outputs)
        if horizon == shortest:
            stages = _by_the_shortest(stages)
        for done, size in enumerate(stage_sizes):
            left = len(stage_sizes) - done
            stage_steps = min(steps / 2, round.affordable_steps() / left)
            repeats = stage_steps / (horizon * size * most_states(round) / 2) if found.noisy else 1
            labelling = Labelling(
                horizon,
                repeats=int(np.clip(repeats, 1, self.most_repeats)),
                contenders=partial(self._contenders, round, scorer, size),
                rule=rule_of(round) if outputs > actions else None,
                guide=as_candidate(round, scorer) if state.strays else None,
                critic=critic,
                early_stop=shortest if found.noisy and critic is None and horizon > shortest else None,
            )
            labels = by_branching(round, stage_steps, labelling, only_telling=True)
            stages = _worth_keeping((*stages, Stage(labels, round.accepted)), round.accepted)
            self._fit(round, scorer, stages, last=left == 1)
        return replace(state, scorer=scorer, stages=stages, critic=critic), labelling

    def _enter(self, state: BranchingState, round: Round, steps: float) -> Entry:
        assert state.scorer is not None
        return Entry(state, *offer(round, state.scorer, steps / self.steps_per_trial))

    def _refitted(self, state: BranchingState, round: Round, scorer: Network, steps: float) -> Entry:
        """Another scorer for the same labels. It is trained as far as its rival, or it could win by changing less."""
        for last in (False, True):
            self._fit(round, scorer, state.stages, last)
        return self._enter(replace(state, scorer=scorer), round, steps)

    def _shortened(self, entry: Entry, round: Round, earlier: Network, steps: float) -> Entry:
        """After a loss on long branches, the `earlier` round's scorer is fitted to their shortest reading instead."""
        state, _, gain = entry
        is_long = state.critic is None and any(stage.labels.early is not None for stage in state.stages)
        if gain is None or not is_long or gain.mean >= -gain.error or gain.runs_away:
            return entry
        state = replace(state, stages=_by_the_shortest(state.stages), least_lookahead=0, stays_short=True)
        short = self._refitted(state, round, earlier.copy(), steps)
        wins = short.gain is not None and short.gain.clear_sign >= 0 and short.gain.is_clearly_above(gain)
        return short if wins else entry

    def _renewed(self, entry: Entry, round: Round, steps: float) -> Entry:
        """The better of this entry and that of a new network, which is spared the oldest labels."""
        if entry.gain is None or entry.state.proven:
            return entry
        stages = _without_the_oldest(entry.state.stages)
        scorer = _new_scorer(round)
        if scorer.output_count > stages[-1].labels.known.shape[1]:  # a run of format 1 has no labels for deferring
            scorer = scorer.with_outputs(slice(-1))
        new = self._refitted(replace(entry.state, stages=stages), round, scorer, steps)
        if new.gain is None or new.gain.runs_away or entry.gain.is_clearly_above(new.gain):
            return entry._replace(state=replace(entry.state, proven=True))
        return new if new.gain.mean > entry.gain.mean else entry

    def _after_trial(
        self, state: BranchingState, round: Round, offered: Network, gain: Trial, labelling: Labelling, steps: float
    ) -> BranchingState:
        """Settle how the next round goes on."""
        state = replace(
            state,
            lead=offered if gain.mean >= -gain.error and not gain.runs_away else state.lead,
            strays=gain.clear_sign < 0 or gain.runs_away,
        )
        # With more data a longer lookahead may yet win, so it gets one more try before a halt.
        if gain.clear_sign > 0 or (state.stays_short and not round.second_last_chance):
            return state
        longer = min(self.lengthening * labelling.horizon, round.runner.objective.steps, LONGEST_LOOKAHEAD)
        if longer > labelling.horizon and is_short_sighted(round, offered, labelling, longer, steps / 2):
            stages = tuple(replace(stage, outgrown=True) for stage in state.stages if labelling.critic is None)
            return replace(state, least_lookahead=longer, stays_short=False, stages=stages)
        return state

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
        outputs = scorer.outputs(visits.codes)[:, : space.outputs]
        return space.contenders(outputs, visits.masks, count, self.outsider_share, round.stream.generator())

    def _fit(self, round: Round, scorer: Network, stages: tuple[Stage, ...], last: bool) -> None:
        current = [stage.labels.by_one_lookahead(shorter=False) for stage in stages if not stage.outgrown]
        labels: Labels = join(current).telling()
        if not len(labels):
            return
        advantages = labels.advantages
        typical = np.median(np.abs(advantages[advantages != 0]))
        loss = policy_advantage(advantages / typical, labels.known, self.temperature)
        loss = learning.with_log_barrier(loss, self.barrier)
        updates = min(len(labels) / 4, self.most_updates * round.effort**0.5)
        scorer.standardise(labels.codes)
        rates = learning.annealed(self._rate(round, scorer, last), len(labels), updates)
        learning.train(round, scorer, labels.codes, loss, rates)

    def _rate(self, round: Round, scorer: Network, last: bool) -> float:
        if last:  # no stage follows to catch an action that this fit raises by mistake
            return self.learning_rate / 4
        return self.learning_rate / 2 if round.accepted and scorer.updates else self.learning_rate


def _new_scorer(round: Round) -> Network:
    """One that starts as the rule."""
    # A restored env has only its codes to show, and a rule may need more than those.
    if round.runner.simulator.capabilities.lockstep:
        return new_deferring_scorer(round, narrow=True)
    return learning.new_scorer(round, narrow=True)


def _by_the_shortest(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    return tuple(Stage(stage.labels.by_one_lookahead(shorter=True), stage.accepted) for stage in stages)


def _can_have_a_critic(round: Round) -> bool:
    """It needs branches that can pause, and an observation that describes the state and not each action."""
    interface = round.policy.interface
    return can_pause(round.runner, round.policy) and not interface.per_action and interface.width <= MOST_INPUTS


def _without_the_oldest(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    """Those of the last two policies always stay."""
    policies = sorted({stage.accepted for stage in stages})
    return tuple(stage for stage in stages if len(policies) <= 2 or stage.accepted != policies[0])


def _worth_keeping(stages: tuple[Stage, ...], accepted: int) -> tuple[Stage, ...]:
    """The latest stages that fit in memory. An earlier policy's labels stay nearly true, unless it was the baseline."""
    kept = [stage for stage in stages if stage.accepted or not accepted]
    sizes = [stage.labels.known.size + stage.labels.codes.size for stage in kept]
    oldest = 0
    while oldest < len(kept) - 1 and sum(sizes[oldest:]) > 2 * learning.MOST_NUMBERS:
        oldest += 1
    return tuple(kept[oldest:])
