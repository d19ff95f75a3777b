"""E³, Explicit Explore or Exploit (Kearns and Singh).

A state is known once each of its actions has been tried often enough. In other states the agent takes its least tried
action. In known ones it follows a plan made on the known states alone: to leave them, if that is likely to succeed, and
else to earn the most among them. The paper's "often enough" is astronomical, so here it starts small, and grows each
time that nothing is left to explore.
"""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms.counts.gathering import Gathering, round_steps
from surefoot.algorithms.counts.planning import MOST_GREEDY_STEPS, Planner
from surefoot.algorithms.offsets import counts_less_offset
from surefoot.cpi.parts import Proposal, Round
from surefoot.models.counts import Counts
from surefoot.policies.components import Component, View
from surefoot.policies.policy import Policy
from surefoot.spaces.actions import one_hot
from surefoot.spaces.interface import Interface


@dataclass(frozen=True)
class E3State:
    counts: Counts
    enough: int  # the tries of each action that make a state known


@dataclass(frozen=True)
class E3:
    first_tries: int = 4
    growth: int = 8  # of the tries that are enough, each time that nothing is left to explore
    least_escape: float = 0.001  # exploring pays while a plan can spend this share of an episode in unknown states
    # Exploiting goes on for this share of a round, because a start that was never drawn is in no plan.
    exploiting_share: float = 1 / 16

    state_type = E3State

    def init(self, round: Round) -> E3State:
        return E3State(Counts.empty(round.policy.interface), self.first_tries)

    def update(self, state: E3State, round: Round) -> tuple[E3State, Proposal]:
        interface = round.policy.interface
        enough = state.enough
        gathering = Gathering(round, state.counts, round_steps(round))
        exploring = True
        while gathering.unfinished:
            plan, exploring = _explore_or_exploit(_known_model(round, gathering.counts, enough), self.least_escape)
            exploited = gathering.spent > self.exploiting_share * gathering.steps
            if not exploring and not gathering.just_discovered and exploited:
                break
            gathering.play(Policy(interface, [_Agent(interface, gathering.counts.tries.copy(), plan)]))

        counts = gathering.counts
        candidate, advantage = _known_model(round, counts, enough).offer(round.policy, MOST_GREEDY_STEPS)
        widened = _known_states(counts, enough).sum() > _known_states(state.counts, enough).sum()
        progress = gathering.discovered or (widened and enough == self.first_tries)
        state = E3State(counts, enough if exploring else min(self.growth * enough, 2**40))
        return state, Proposal(candidate, advantage, "e3", progress=bool(progress))

    def timeless(self, state: E3State) -> E3State:
        return state


def _known_states(counts: Counts, enough: int) -> np.ndarray:
    """An action that is rarely legal needs fewer tries, or its state might never become known."""
    return np.asarray((counts.tries >= enough * counts.availability).all(axis=1) & counts.tries.any(axis=1))


def _known_model(round: Round, counts: Counts, enough: int) -> Planner:
    return Planner(
        counts_less_offset(round, counts),
        round.runner.objective,
        _known_states(counts, enough)[:, None] & (counts.tries > 0),
    )


def _explore_or_exploit(model: Planner, least_escape: float) -> tuple[np.ndarray, bool]:
    """(states, actions) scores to act by in known states, and whether they are for exploring."""
    counts = model.counts
    gamma = 1 - 1 / (model.horizon + 1)
    escapes = model.best_values(np.zeros_like(counts.rewards), 1.0, gamma)
    shares = np.where(model.allowed.any(axis=1), escapes.max(axis=1) / model.horizon, 1.0)
    if counts.starts @ shares >= least_escape * counts.starts.sum():
        return escapes, True
    return model.best_values(counts.rewards, counts.idle_reward, min(gamma, model.objective.gamma)), False


@dataclass(frozen=True, eq=False)
class _Agent(Component):
    """A policy component that counts its own tries within an episode. It only gathers data, and is never offered."""

    interface: Interface
    tries: np.ndarray  # (states, actions)
    plan: np.ndarray  # (states, actions) scores, −∞ outside the known states

    is_local = True

    def probabilities(self, view: View) -> np.ndarray:
        actions = np.empty(len(view), np.int64)
        for row, state in enumerate(self.interface.observations.indices(view.codes)):
            scores = np.where(view.masks[row], self.plan[state], -np.inf)
            if scores.max() == -np.inf:
                scores = np.where(view.masks[row], -self.tries[state], -np.inf)  # balanced wandering
            actions[row] = scores.argmax()
            self.tries[state, actions[row]] += 1
        return one_hot(actions, view.masks.shape[1])
