"""Labelled data for a supervised learner: states, each with estimates of its actions' advantages."""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.pair_critic import PairCritic
from surefoot.algorithms.visits import Contenders, a_rival, detour, follow, taken, visit
from surefoot.cpi.parts import Round
from surefoot.estimation.advantages import Visits
from surefoot.estimation.branches import Branches, Leg, Lookahead, lookahead, stops_for
from surefoot.policies.policy import Policy
from surefoot.simulators.episodes import join
from surefoot.spaces.actions import action_flags

# A branch never looks further ahead than this.
LONGEST_LOOKAHEAD = 1_024
# Where episodes are endless, it stops here until the data have doubled twice.
FIRST_ENDLESS_LOOKAHEAD = 128
# Labelling takes this share of the round's budget, and leaves the rest for fitting.
LABELLING_SHARE = 0.7
# The first batch of states is small, because it measures what a state costs.
FIRST_STATES = 512
# The most states of a round before any doubling: in all, and for each observation of a finite problem.
STATES_A_ROUND = 8_192
STATES_AN_OBSERVATION = 256
# Where labels are dear, this share of their cost goes on the episodes from which their states are drawn.
VISITING_SHARE = 0.02
# However few of the states tell actions apart, each counts for this much towards the most states of a round.
LEAST_TELLING_SHARE = 1 / 16

# The critic learns from pairs of branches that go on for this many lookaheads.
CRITIC_LEGS = 32
# It is used if it makes labels at most this many times as spread, or if this share of their square is not noise.
MOST_CRITIC_SPREAD = 10
LEAST_SIGNAL_SHARE = 0.1


@dataclass(frozen=True)
class Labels:
    codes: np.ndarray  # (states, width)
    known: np.ndarray  # (states, actions) which actions have an estimate
    advantages: np.ndarray  # (states, actions) float32; 0 where not known
    early: np.ndarray | None = None  # the same by a shorter lookahead, if the branches went on past that

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> "Labels":
        # `take` is several times quicker than indexing by an array.
        codes, known, advantages = (array.take(rows, axis=0) for array in (self.codes, self.known, self.advantages))
        return Labels(codes, known, advantages, None if self.early is None else self.early.take(rows, axis=0))

    def telling(self) -> "Labels":
        """Without the states where every action tried earned the same."""
        differ = self.advantages != 0 if self.early is None else (self.advantages != 0) | (self.early != 0)
        rows = np.flatnonzero(differ.any(axis=1))
        return self if len(rows) == len(self) else self[rows]

    def by_one_lookahead(self, shorter: bool) -> "Labels":
        return Labels(self.codes, self.known, self.early if shorter and self.early is not None else self.advantages)


@dataclass(frozen=True)
class Labelling:
    """How states are labelled. By default every legal action is tried."""

    horizon: int
    repeats: int = 1
    contenders: Contenders | None = None
    rule: Policy | None = None  # its action is tried too, and labels a further output, for deferring to it
    guide: Policy | None = None  # some of the states come from its walks
    critic: PairCritic | None = None  # it values what is left of a branch at the horizon
    early_stop: int | None = None  # a shorter lookahead, by which the same branches give `Labels.early`

    def advantages(self, round: Round, visits: Visits, tried: np.ndarray) -> np.ndarray:
        """(visits, actions) against the action that the round's policy took; 0 where not `tried`."""
        return self.advantages_at(round, visits, tried, [self.horizon])[0]

    def advantages_at(self, round: Round, visits: Visits, tried: np.ndarray, horizons: list[int]) -> list[np.ndarray]:
        """The `advantages` by each of these rising lookaheads, all from the same branches."""
        branches = Branches(round.runner, round.policy, visits, tried, self.repeats)
        legs = branches.legs(sorted({*stops_for(horizons[-1]), *horizons}), round.stream)
        return [branches.by_action(self.closed(round, leg)).mean(axis=2) for leg in legs if leg.stop in horizons]

    def closed(self, round: Round, leg: Leg) -> np.ndarray:
        """(pairs,) the gains of branches that end with this leg."""
        return leg.gains if self.critic is None else self.critic.closed(round.runner, leg)

    def labels(self, round: Round, visits: Visits) -> Labels:
        if self.contenders is not None:
            visits = detour(round, visits, self.contenders)
        if self.guide is not None:
            visits = follow(round, visits, self.guide)
        tried = visits.masks if self.contenders is None else self.contenders(visits) | taken(visits)
        usual = None
        if self.rule is not None:
            usual = self.rule.choose(visits.view, *round.stream.generator().random((2, len(visits))))
            tried = tried | action_flags(usual, tried.shape[1])
        # A lone action has nothing to be compared with.
        tried = tried & (tried.sum(axis=1, keepdims=True) > 1)
        horizons = [self.horizon] if self.early_stop is None else [self.early_stop, self.horizon]
        tables = [table.astype(np.float32) for table in reversed(self.advantages_at(round, visits, tried, horizons))]
        if usual is not None:
            rows = np.arange(len(visits))
            tried, *tables = (np.column_stack([table, table[rows, usual]]) for table in (tried, *tables))
        return Labels(visits.codes, tried, *tables)


def by_branching(round: Round, steps: float, labelling: Labelling, only_telling: bool = False) -> Labels:
    """About `steps` of branches. For `only_telling`, see `Labels.telling`."""
    runner = round.runner
    interface = round.policy.interface
    most = most_states(round)
    last_step = runner.budget.steps + min(steps, round.affordable_steps() * LABELLING_SHARE)
    # In steps for each state; a guess, until measured.
    cost = float(labelling.horizon * labelling.repeats * interface.action_space.outputs)
    parts = list[Labels]()
    states = 0.0
    # A batch is bounded in its episodes and in its memory.
    at_once = max(1, min(2**16 / labelling.repeats, learning.MOST_NUMBERS / 8 / interface.step_width))
    until = runner.budget.used + LABELLING_SHARE * (round.until - runner.budget.used)
    while not parts or (last_step - runner.budget.steps > cost and states < most and runner.budget.used < until):
        began = runner.budget.steps
        room = min(last_step - began, max(runner.affordable_steps(0.05), cost))
        count = int(np.clip(room / cost, 1, min(max(most - states, most / 8), at_once) if parts else FIRST_STATES))
        labels = labelling.labels(round, visit(round, count, VISITING_SHARE * cost * bool(parts)))
        parts.append(labels.telling() if only_telling else labels)
        cost = (runner.budget.steps - began) / count
        states += max(len(parts[-1]), LEAST_TELLING_SHARE * count)
    joined: Labels = join(parts)
    return joined


def find_lookahead(round: Round, contenders: Contenders | None = None) -> Lookahead:
    """How far branches must look under this policy."""
    runner = round.runner
    steps = min(runner.pace(round.policy).work_steps * round.effort**0.5 / 2, round.affordable_steps() / 4)
    longest = min(runner.objective.steps, LONGEST_LOOKAHEAD)
    if runner.objective.kind != "total":
        longest = min(longest, FIRST_ENDLESS_LOOKAHEAD << round.doublings // 2)
    count = int(min(steps / (16 * min(longest, runner.mean_length)), 1_024))
    if count < 8:
        return Lookahead(longest)
    visits = visit(round, count)
    rival = a_rival(visits, visits.masks if contenders is None else contenders(visits), round.stream.generator())
    tried = action_flags(rival, visits.masks.shape[1])
    return lookahead(runner, round.policy, visits, tried, longest, round.stream.child("lookahead"))


def fit_critic(
    round: Round, critic: PairCritic | None, contenders: Contenders, leg: int, steps: float
) -> PairCritic | None:
    """Follow pairs of branches for about `steps` in all, in legs of this length, and fit the critic to them.

    Gives None if what the critic adds is large and nearly all noise. An advantage is then a small remainder of large
    values, which the critic's errors would drown.
    """
    runner = round.runner
    generator = round.stream.generator()
    stops = range(1, min(runner.objective.steps, CRITIC_LEGS * leg) + 2, leg)
    last_step = runner.budget.steps + min(steps, round.affordable_steps() / 2)
    cost = 2.0 * stops[-1]
    memory = 0.5  # the weight of what it learned under earlier policies
    while memory < 1 or last_step - runner.budget.steps > FIRST_STATES * cost:
        began = runner.budget.steps
        count = int(np.clip((last_step - began) / cost, 8, 2**15))
        visits = visit(round, count, VISITING_SHARE * cost * (memory == 1))
        critic = critic or PairCritic.new(runner, visits.states, visits.time_left, generator)
        tried = action_flags(a_rival(visits, contenders(visits), generator), visits.masks.shape[1])
        legs = list(Branches(runner, round.policy, visits, tried, repeats=2).legs(stops, round.stream))
        critic = critic.fitted(runner, legs, memory)
        cost = (runner.budget.steps - began) / count
        memory = 1.0
    assert critic is not None
    closed = critic.closed(runner, legs[1])
    first, second = closed.reshape(-1, 2).T
    has_signal = 2 * first @ second >= LEAST_SIGNAL_SHARE * closed @ closed
    return critic if has_signal or closed.std() <= MOST_CRITIC_SPREAD * legs[1].gains.std() else None


def most_states(round: Round) -> int:
    """Short branches would otherwise make more labels than a learner needs, or has time for."""
    interface = round.policy.interface
    wanted = min(STATES_A_ROUND, STATES_AN_OBSERVATION * interface.observations.count or STATES_A_ROUND)
    return min(wanted * round.effort, learning.MOST_NUMBERS // interface.step_width)
