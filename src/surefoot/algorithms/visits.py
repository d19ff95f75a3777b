"""The states that a learner labels: those of d_{π,μ}, and those to which its own choices lead."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from surefoot.algorithms import learning
from surefoot.cpi.parts import Round
from surefoot.errors import SurefootError
from surefoot.estimation.advantages import Visits, draw_visits
from surefoot.policies.policy import Policy
from surefoot.simulators.episodes import join
from surefoot.spaces.actions import action_flags

# An episode of more steps is long.
LONG_EPISODE = 128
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
# This share of the states come from just after a contender's action, within this many steps.
DETOUR_SHARE = 0.2
DETOUR_STEPS = 3

# From visits to (visits, actions) flags for the actions worth trying.
Contenders = Callable[[Visits], np.ndarray]


def require_restoring(round: Round) -> None:
    simulator = round.runner.simulator
    if not simulator.can_restore():
        raise SurefootError(f"Branching must restore states, and no way to do so in {simulator.name} is faithful.")


def visit(round: Round, count: int, spacing: float = 0) -> Visits:
    """`count` states from d_{π,μ}, with more weight on the steps soon after a restart.

    They lie at least `spacing` steps apart, on average.
    """
    runner = round.runner
    table = _openings(round) if count >= 8 else ()
    openings = [(length, int(count * share)) for length, share in table]
    rest = count - sum(states for _, states in openings)
    steps = max(STEPS_A_STATE, spacing) * rest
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


def detour(round: Round, visits: Visits, contenders: Contenders) -> Visits:
    """The visits, with some replaced by states that come soon after a rival of the policy's action.

    An action is judged by what the policy does next. If that is never learned, a good action goes on looking bad.
    """
    generator = round.stream.generator()
    visits = visits[generator.permutation(len(visits))]
    count = int(len(visits) * DETOUR_SHARE)
    if count < DETOUR_STEPS:
        return visits
    origins = visits[: count // 2]
    walks = round.runner.play(
        round.policy,
        round.stream.keys(len(origins)),
        starts=origins.states,
        limits=np.minimum(origins.time_left, 1 + DETOUR_STEPS),
        time_left=origins.time_left,
        first_actions=a_rival(origins, contenders(origins), generator),
        keep_states=True,
    )
    if not walks.times.any():
        return visits
    reached = draw_visits(round.runner, walks, count, generator, origins.time_left, after_first=True)
    detoured: Visits = join([visits[count:], reached])
    return detoured


def a_rival(visits: Visits, contenders: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """(visits,) one of the `contenders` at random, other than the action taken unless there is no other."""
    others = contenders & ~taken(visits)
    return np.where(others.any(axis=1), (generator.random(others.shape) * others).argmax(axis=1), visits.actions)


def _openings(round: Round) -> tuple[tuple[int, Fraction], ...]:
    if round.runner.objective.kind == "discounted":  # the discount already favours early steps
        return ()
    return OPENINGS_IF_ENDINGS_ARE_RARE if ends_rarely(round) else OPENINGS


def ends_rarely(round: Round) -> bool:
    """Whether episodes end by themselves, but only after long."""
    objective = round.runner.objective
    return objective.kind == "total" and LONG_EPISODE < round.runner.mean_length < objective.steps / 4


def taken(visits: Visits) -> np.ndarray:
    """(visits, actions) flags for the action that the policy took."""
    return action_flags(visits.actions, visits.masks.shape[1])
