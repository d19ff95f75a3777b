"""Probes of a simulator's noise, by which the default learner is picked."""

import numpy as np

from surefoot.checks.noiseless import steps_may_draw
from surefoot.cpi.parts import Round
from surefoot.estimation.advantages import Visits, draw_visits
from surefoot.restarts.distributions import Start
from surefoot.simulators.episodes import Episodes

# Noise counts as strong if it moves some number this share as far as another action does.
STRONG_SHARE = 0.7


def steps_are_noisy(round: Round, steps: int = 1) -> bool:
    """Whether one action from one state can have two outcomes, within this many `steps` of the held policy.

    If so, branching should open, since shared noise cancels between its branches. If not, a critic learns more from
    each step.
    """
    visits = _some_visits(round, 64)
    first, second = (
        _onward(round, visits, visits.actions, round.stream.keys(len(visits.actions)), steps) for _ in range(2)
    )
    going = ~(first.ended | second.ended)
    same_states = np.array_equal(first.recorded.final_codes[going], second.recorded.final_codes[going])
    same_rewards = np.array_equal(first.totals, second.totals)
    return not (same_states and same_rewards and np.array_equal(first.ended, second.ended))


def noise_is_strong(round: Round) -> bool:
    """Whether noise rivals the action in moving the reward or some observed number, as demand does in moving stock.

    It then drowns the differences between an action's values, which Q-learning needs. The scout cancels it, by playing
    groups of episodes on one seed. Where states cannot or may not be restored to find out, it is taken to be strong.
    """
    if not steps_may_draw(round.runner):
        return False
    if isinstance(round.restarts, Start) or not round.runner.simulator.can_restore():
        return True
    visits = _some_visits(round, 32)
    count = len(visits.actions)
    keys, other_keys = round.stream.keys(count), round.stream.keys(count)
    masks = visits.masks
    other_actions = round.policy.interface.action_space.sample(
        masks / masks.sum(axis=1, keepdims=True), round.stream.generator().random(count)
    )
    plays = ((visits.actions, keys), (visits.actions, other_keys), (other_actions, keys))
    outcomes = [_onward(round, visits, actions, own_keys, 1) for actions, own_keys in plays]
    going = ~np.any([episodes.ended for episodes in outcomes], axis=0)
    usual, *others = (np.column_stack([each.totals, going[:, None] * each.recorded.final_codes]) for each in outcomes)
    by_noise, by_action = (np.abs(other - usual) for other in others)
    is_common = np.count_nonzero(by_noise, axis=0) > count / 10
    return bool((is_common & (by_noise.mean(axis=0) > STRONG_SHARE * by_action.mean(axis=0))).any())


def _some_visits(round: Round, most: int) -> Visits:
    """States from the first steps of the held policy."""
    runner = round.runner
    count = int(np.clip(round.affordable_steps() / 50, 2, most))
    limit = min(runner.objective.steps, count)
    episodes = runner.play(round.policy, round.stream.keys(2), limits=limit, keep_states=True)
    return draw_visits(runner, episodes, count, round.stream.generator())


def _onward(round: Round, visits: Visits, actions: np.ndarray, keys: np.ndarray, steps: int) -> Episodes:
    limits = np.minimum(steps, visits.time_left)
    return round.runner.play(
        round.policy, keys, starts=visits.states, limits=limits, first_actions=actions, record=True
    )
