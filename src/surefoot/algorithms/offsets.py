"""The constant part of the rewards, which learners take off before they learn.

Where every episode has the same length, a constant in every reward changes no policy's rank. Left in, it makes returns
differ by the time left far more than by the actions, and a learner fits only that. Where lengths differ, the constant
is a reward for lasting, so it stays.
"""

import math
from dataclasses import replace

import numpy as np

from surefoot.cpi.parts import Round
from surefoot.estimation.advantages import offset_of
from surefoot.models.counts import Counts
from surefoot.models.transitions import Transitions
from surefoot.objective import Objective
from surefoot.simulators.episodes import Episodes


def common_length(objective: Objective, episodes: Episodes) -> float | None:
    """The step at which the rewards of all these episodes stop: infinite if none do, and None if they differ."""
    # Outside a total, a cut-off does not stop the rewards: a value stands for what would have followed.
    stopped = episodes.ended | (objective.kind == "total")
    if not stopped.any():
        return math.inf
    longest = episodes.lengths.max()
    return float(longest) if (episodes.lengths[stopped] == longest).all() else None


def shifted(episodes: Episodes, offset: float) -> Episodes:
    """The episodes with `offset` taken off each recorded reward. Their totals stay as they were."""
    trace = episodes.recorded
    return replace(episodes, trace=replace(trace, rewards=trace.rewards - offset))


def episodes_less_offset(objective: Objective, episodes: Episodes) -> Episodes:
    length = common_length(objective, episodes)
    # One episode that stopped before the horizon does not show that others would last as long.
    if length is None or (len(episodes) == 1 and length < objective.steps):
        return episodes
    return shifted(episodes, offset_of(episodes.recorded.rewards))


def counts_less_offset(round: Round, counts: Counts) -> Counts:
    if not counts.steps:
        return counts
    endings = counts.visits[counts.successors == counts.states].sum()
    offset = _model_offset(round, counts.paid / counts.visits, counts.visits, endings)
    return replace(counts, paid=counts.paid - offset * counts.visits) if offset else counts


def transitions_less_offset(round: Round, steps: Transitions) -> Transitions:
    offset = _model_offset(round, steps.rewards, np.ones(len(steps)), steps.ended.sum())
    return replace(steps, rewards=steps.rewards - offset)


def _model_offset(round: Round, rewards: np.ndarray, visits: np.ndarray, endings: float) -> float:
    """What to take off the rewards that a model is made from. Each was met `visits` times."""
    offset = offset_of(rewards)
    if not offset or not endings:
        return offset
    if visits.sum() != endings * round.runner.mean_length:
        return 0.0
    # A model that cannot see the time takes these endings for chance. At a mean reward of zero, errors in that chance
    # neither attract a plan nor repel it.
    return float(np.average(rewards, weights=visits))
