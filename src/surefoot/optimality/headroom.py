"""An upper confidence bound on OPT, the largest policy advantage, which no learner enters into.

For s∼d_{π,μ} and unbiased Q̂, the mean of max_a Q̂(s,a) − E_{a∼π} Q̂(s,a) is at least OPT, by Jensen's inequality.
Without a discount, d is the state at a uniform step of the horizon, and Q sums the rewards from there to its end.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from surefoot.confidence import betting
from surefoot.errors import OutOfBudget
from surefoot.estimation import visitation
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.simulators.protocol import Restarts

STATES = 4_096
MOST_REPEATS = 256
# The work that is spent if the budget allows, as a multiple of the pace's `work_steps`.
QUANTA = 32
_PILOT_STATES = 32
# A discounted rollout stops where this share of its weight is left.
_TAIL = 1e-4
_MOST_DRAWS = 2**20


@dataclass(frozen=True)
class Headroom:
    upper: float  # in plain rewards
    cap: float  # the most that one state's gain counts for
    range_known: bool  # whether no gain can pass the cap


def headroom(
    runner: Runner, policy: Policy, restarts: Restarts, stream: Stream, risk: float, quanta: float = QUANTA
) -> Headroom | None:
    """A bound that OPT is below with probability 1 − `risk`. None if the budget does not last for one."""
    sampler = _Sampler(runner, policy, restarts, stream)
    parts = list[np.ndarray]()
    with suppress(OutOfBudget):
        # The pilot prices a state and fixes the cap. Its samples are no part of the bound.
        began = runner.budget.steps
        cap, range_known = _cap(runner, sampler.gains(_PILOT_STATES, 1))
        cost = max(1.0, (runner.budget.steps - began) / _PILOT_STATES)
        rollouts = min(quanta * runner.pace(policy).work_steps, runner.affordable_steps(0.8)) / cost
        repeats = int(np.clip(rollouts / STATES, 1, MOST_REPEATS))
        wanted = int(min(STATES, max(rollouts, _PILOT_STATES)))
        actions = policy.interface.actions.count
        batch = max(1, min(wanted // 8, visitation.batch_size(runner, max(sampler.mean_walk, repeats * actions))))
        # A betting bound holds at every prefix, so the budget may end this loop.
        while sum(map(len, parts)) < wanted:
            parts.append(sampler.gains(batch, repeats))
    if not parts or cap == 0:
        return None
    gains = np.concatenate(parts)
    upper = cap / 2 + betting.upper_bound(gains - cap / 2, cap / 2, risk)
    return Headroom(upper + sampler.truncation_bias(), cap, range_known)


def mismatch_bound(runner: Runner, restarts: Restarts, stream: Stream, risk: float) -> float:
    """A bound on max d_{π*,D}/μ with probability 1 − `risk`: one over the least chance that μ gives any state.

    That chance is measured, since a user's sampler need not be uniform. The bound is infinite unless the states are
    the finite observations themselves, with nothing hidden, and μ is seen to give every one of them.
    """
    from scipy.special import betaincinv

    simulator = runner.simulator
    encoding = simulator.interface.observations
    if not 0 < encoding.count <= _MOST_DRAWS // 64 or not simulator.capabilities.lockstep:
        return math.inf
    draws = min(1_024 * encoding.count, _MOST_DRAWS)
    states = restarts.draw(simulator, draws, stream)
    if states.shape[1] != encoding.size or not np.array_equal(states, simulator.view(states).codes):
        return math.inf
    if encoding.invalid(states).any():
        return math.inf
    fewest = int(np.bincount(encoding.indices(states), minlength=encoding.count).min())
    # Clopper and Pearson's bound. The rarest state has at least the fewest draws, so no union over states is needed.
    return 1 / float(betaincinv(fewest, draws - fewest + 1, risk)) if fewest else math.inf


def _cap(runner: Runner, pilot: np.ndarray) -> tuple[float, bool]:
    """A declared return_range does not serve: it speaks of whole episodes from D, not of what follows any state."""
    objective = runner.objective
    if runner.simulator.capabilities.reward_range is not None:
        weight = 1 / (1 - objective.gamma) if objective.kind == "discounted" else objective.steps - objective.warmup
        return _reward_width(runner) * weight, True
    scale = objective.steps - objective.warmup if objective.kind == "average" else 1
    return max(runner.seen.span * scale, 2 * float(pilot.max()), _reward_width(runner)), False


def _reward_width(runner: Runner) -> float:
    """It takes in 0, which an episode earns once it has ended."""
    return max(runner.seen.greatest_reward, 0.0) - min(runner.seen.least_reward, 0.0)


@dataclass(frozen=True)
class _Sampler:
    runner: Runner
    policy: Policy
    restarts: Restarts
    stream: Stream

    @property
    def discounted(self) -> bool:
        return self.runner.objective.kind == "discounted"

    @property
    def horizon(self) -> int:
        gamma = self.runner.objective.gamma
        if not self.discounted:
            return self.runner.objective.steps
        return math.ceil(math.log(_TAIL) / math.log(gamma)) if gamma else 1

    @property
    def mean_walk(self) -> float:
        return 1 / (1 - self.runner.objective.gamma) if self.discounted else self.horizon

    def truncation_bias(self) -> float:
        """Walks that were left out, and rollouts that were stopped, each hide up to γᵀ of the range of values."""
        gamma = self.runner.objective.gamma
        return 2 * gamma**self.horizon * _reward_width(self.runner) / (1 - gamma) if self.discounted else 0.0

    def gains(self, count: int, repeats: int) -> np.ndarray:
        """(count,) independent samples. A walk that has ended has nothing to gain."""
        objective = self.runner.objective
        gains = np.zeros(count)
        if self.discounted:
            times = visitation.discounted_times(objective.gamma, self.horizon, count, self.stream)
        else:
            times = self.stream.generator().integers(objective.warmup, objective.steps, count)
        if not len(times):
            return gains
        visits, _ = visitation.states_at(self.runner, self.policy, self.restarts, times, self.stream)
        if not len(visits):
            return gains
        rows, actions = np.nonzero(visits.masks)
        # Every repeat has fresh noise, which all of a state's actions share.
        keys = self.stream.keys(len(visits) * repeats).reshape(len(visits), repeats)[rows].ravel()
        branches = visits[np.repeat(rows, repeats)]
        limits = self.horizon if self.discounted else branches.time_left
        returns = visitation.action_returns(
            self.runner, self.policy, branches, np.repeat(actions, repeats), limits, keys
        )
        values = np.zeros(visits.masks.shape)
        values[rows, actions] = returns.reshape(len(rows), repeats).mean(axis=1)
        held = (self.policy.distribution(visits.view) * values).sum(axis=1)
        gains[: len(visits)] = np.where(visits.masks, values, -np.inf).max(axis=1) - held
        return gains
