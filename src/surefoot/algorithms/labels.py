"""Labelled data for a supervised learner: states from d_{π,μ}, each with estimates of its actions' advantages."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from surefoot.algorithms import learning
from surefoot.cpi.parts import Round
from surefoot.estimation.advantages import Visits, branch_returns, draw_visits, lookahead
from surefoot.policies.policy import Policy
from surefoot.simulators.episodes import join
from surefoot.spaces.actions import action_flags

# Branching and regression share the numbers below.

# A branch never looks further ahead than this.
LONGEST_LOOKAHEAD = 1_024
# An episode of more steps is long. Where episodes are long or endless, branches stop here until the data have doubled.
LONG_EPISODE = 128
# Labelling takes this share of the round's budget, and leaves the rest for fitting.
LABELLING_SHARE = 0.7
# The first batch of states is small, because it measures what a state costs.
FIRST_STATES = 512
# The most states of a round before any doubling: in all, and for each observation of a finite problem.
STATES_A_ROUND = 8_192
STATES_AN_OBSERVATION = 256

# A long episode soon forgets where it began, so its states would lose what μ is there to cover. Some states therefore
# come from short walks after a restart. Each row is the length of such walks, and their share of the states.
OPENINGS = ((4, Fraction(1, 8)),)
# Where episodes end only after long, what ends them shows almost only soon after a restart.
OPENINGS_IF_ENDINGS_ARE_RARE = ((8, Fraction(7, 24)), (32, Fraction(7, 24)), (128, Fraction(7, 24)))
# Neighbours in an episode say much the same, so about this many steps are played for each state that is kept.
STEPS_A_STATE = 3
OPENING_STEPS_A_STATE = 4
# This share of the states come from walks of a candidate, which last this many steps.
FOLLOWED_SHARE = 0.5
FOLLOWED_STEPS = 32

# From visits to (visits, actions) flags for the actions worth trying.
Contenders = Callable[[Visits], np.ndarray]


@dataclass(frozen=True)
class Labels:
    codes: np.ndarray  # (states, width)
    known: np.ndarray  # (states, actions) which actions have an estimate
    advantages: np.ndarray  # (states, actions) float32; 0 where not known

    def __len__(self) -> int:
        return len(self.codes)


def visit(round: Round, count: int) -> Visits:
    """`count` states from d_{π,μ}, with more weight on the steps soon after a restart."""
    runner = round.runner
    table = _openings(round) if count >= 8 else ()
    openings = [(length, int(count * share)) for length, share in table]
    rest = count - sum(states for _, states in openings)
    steps: float = STEPS_A_STATE * rest
    if table != OPENINGS_IF_ENDINGS_ARE_RARE:
        # A simulator that plays in batches gives more episodes for nearly nothing.
        pace = runner.pace(round.policy)
        steps = max(steps, min(pace.min_batch * runner.mean_length, pace.work_steps / 8))
    steps = min(steps, max(round.affordable_steps() / 4, 1))
    episodes = learning.collect(round, round.policy, steps, length=runner.mean_length, keep_states=True)
    parts = [draw_visits(runner, episodes, rest, round.stream.generator())]
    for length, states in openings:
        walks = math.ceil(OPENING_STEPS_A_STATE * states / length)
        keys = round.stream.keys(walks)
        starts = round.starts(walks)
        limit = min(length, runner.objective.steps)
        episodes = runner.play(round.policy, keys, starts=starts, limits=limit, keep_states=True)
        parts.append(draw_visits(runner, episodes, states, round.stream.generator()))
    visits: Visits = join(parts)
    return visits


def follow(round: Round, visits: Visits, guide: Policy) -> Visits:
    """The visits, with some replaced by states that `guide` goes on to reach from them.

    A candidate that has learned only from the held policy's states is right on those, and may be wild on its own.
    """
    count = int(len(visits) * FOLLOWED_SHARE)
    if not count:
        return visits
    runner = round.runner
    generator = round.stream.generator()
    visits = visits[generator.permutation(len(visits))]
    origins = visits[: math.ceil(STEPS_A_STATE * count / FOLLOWED_STEPS)]
    walks = runner.play(
        guide,
        round.stream.keys(len(origins)),
        starts=origins.states,
        limits=np.minimum(origins.time_left, FOLLOWED_STEPS),
        time_left=origins.time_left,
        keep_states=True,
    )
    reached = draw_visits(runner, walks, count, generator, origins.time_left)
    # An advantage is measured against the held policy's action, whoever led to the state.
    held_actions = round.policy.choose(reached.view, *generator.random((2, count)))
    followed: Visits = join([visits[count:], replace(reached, actions=held_actions)])
    return followed


def _openings(round: Round) -> tuple[tuple[int, Fraction], ...]:
    if round.runner.objective.kind == "discounted":  # the discount already favours early steps
        return ()
    return OPENINGS_IF_ENDINGS_ARE_RARE if _ends_rarely(round) else OPENINGS


def _ends_rarely(round: Round) -> bool:
    """Whether episodes end by themselves, but only after long."""
    objective = round.runner.objective
    return objective.kind == "total" and LONG_EPISODE < round.runner.mean_length < objective.steps / 4


def find_lookahead(round: Round, contenders: Contenders | None = None) -> tuple[int, bool]:
    """How far branches must look under this policy, and whether repeating one gives another return."""
    runner = round.runner
    steps = min(runner.pace(round.policy).work_steps * round.effort**0.5 / 2, round.affordable_steps() / 4)
    longest = min(runner.objective.steps, LONGEST_LOOKAHEAD)
    if runner.objective.kind != "total" or _ends_rarely(round):
        longest = min(longest, LONG_EPISODE << round.doublings // 2)
    count = int(min(steps / (16 * min(longest, runner.mean_length)), 1_024))
    if count < 8:
        return longest, True
    visits = visit(round, count)
    # Against one other contender, drawn at random.
    others = (visits.masks if contenders is None else contenders(visits)) & ~_taken(visits)
    other = (round.stream.generator().random(others.shape) * others).argmax(axis=1)
    tried = _taken(visits) | (others & action_flags(other, others.shape[1]))
    return lookahead(runner, round.policy, visits, tried, longest, round.stream.child("lookahead"))


def most_states(round: Round) -> int:
    """Short branches would otherwise make more labels than a learner needs, or has time for."""
    interface = round.policy.interface
    wanted = min(STATES_A_ROUND, STATES_AN_OBSERVATION * interface.observations.count or STATES_A_ROUND)
    return min(wanted * round.effort, learning.MOST_NUMBERS // interface.step_width)


def by_branching(
    round: Round,
    steps: float,
    horizon: int,
    repeats: int,
    contenders: Contenders | None = None,
    guide: Policy | None = None,
) -> Labels:
    """About `steps` of rollouts, each action of `contenders` (by default every legal one) on the same noise."""
    runner = round.runner
    interface = round.policy.interface
    most = most_states(round)
    last_step = runner.budget.steps + min(steps, round.affordable_steps() * LABELLING_SHARE)
    cost = float(horizon * repeats * interface.action_space.outputs)  # in steps for each state; a guess, until measured
    parts = list[Labels]()
    states = 0
    # A batch is bounded in its episodes and in its memory.
    at_once = max(1, min(2**16 / repeats, learning.MOST_NUMBERS / 8 / interface.step_width))
    until = runner.budget.used + LABELLING_SHARE * (round.until - runner.budget.used)
    while not parts or (last_step - runner.budget.steps > cost and states < most and runner.budget.used < until):
        began = runner.budget.steps
        room = min(last_step - began, max(runner.affordable_steps(0.05), cost))
        visits = visit(round, int(np.clip(room / cost, 1, min(most - states, at_once) if parts else FIRST_STATES)))
        if guide is not None:
            visits = follow(round, visits, guide)
        tried = visits.masks if contenders is None else contenders(visits) | _taken(visits)
        # A lone action has nothing to be compared with.
        tried = tried & (tried.sum(axis=1, keepdims=True) > 1)
        returns = branch_returns(runner, round.policy, visits, tried, repeats, horizon, round.stream).mean(axis=2)
        advantages = (returns - returns[_taken(visits)][:, None]) * tried
        parts.append(Labels(visits.codes, tried, advantages.astype(np.float32)))
        cost = (runner.budget.steps - began) / len(visits)
        states += len(visits)
    labels: Labels = join(parts)
    return labels


def branched_advantage(round: Round, candidate: Policy, horizon: int, steps: float) -> float:
    """𝔸 from fresh states, so that fitting has not flattered it. Only the lookahead biases it."""
    steps = min(steps, round.runner.affordable_steps(0.03))
    visits = visit(round, int(np.clip(steps / (2 * horizon), 1, 4_096)))
    theirs = candidate.choose(visits.view, *round.stream.generator().random((2, len(visits))))
    tried = _taken(visits) | action_flags(theirs, visits.masks.shape[1])
    tried &= (theirs != visits.actions)[:, None]
    returns = branch_returns(round.runner, round.policy, visits, tried, 1, horizon, round.stream)[:, :, 0]
    return float((returns[np.arange(len(visits)), theirs] - returns[_taken(visits)]).mean())


def _taken(visits: Visits) -> np.ndarray:
    return action_flags(visits.actions, visits.masks.shape[1])
