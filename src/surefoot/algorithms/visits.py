"""The states that a learner labels: those of d_{π,μ}, and those to which its own choices lead."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from surefoot.algorithms import learning
from surefoot.cpi.parts import Round
from surefoot.errors import SurefootError
from surefoot.estimation.advantages import Visits, draw_visits
from surefoot.policies.policy import Policy
from surefoot.simulators.episodes import join
from surefoot.spaces.actions import action_flags

# A long episode soon forgets where it began, so its states would lose what μ is there to cover. This share of the
# states therefore come from walks of this many steps after a restart.
OPENING_SHARE = 1 / 8
OPENING_STEPS = 4
# Neighbours in an episode say much the same, so about this many steps are played for each state that is kept.
STEPS_A_STATE = 3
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
    # A discount already favours early steps.
    early = 0 if runner.objective.kind == "discounted" else int(count * OPENING_SHARE)
    pace = runner.pace(round.policy)
    # A simulator that plays in batches gives more episodes for nearly nothing.
    batch_steps = min(pace.min_batch * runner.mean_length, pace.work_steps / 8)
    steps = max(max(STEPS_A_STATE, spacing) * (count - early), batch_steps)
    steps = min(steps, max(round.affordable_steps() / 4, 1))
    episodes = learning.collect(round, round.policy, steps, length=runner.mean_length, keep_states=True)
    visits = draw_visits(runner, episodes, count - early, round.stream.generator())
    if not early:
        return visits
    limit = min(OPENING_STEPS, runner.objective.steps)
    walks = runner.play(
        round.policy, round.stream.keys(early), starts=round.starts(early), limits=limit, keep_states=True
    )
    joined: Visits = join([visits, draw_visits(runner, walks, early, round.stream.generator())])
    return joined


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


def taken(visits: Visits) -> np.ndarray:
    """(visits, actions) flags for the action that the policy took."""
    return action_flags(visits.actions, visits.masks.shape[1])
