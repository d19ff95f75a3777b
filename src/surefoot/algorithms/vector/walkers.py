"""States from d_{π,μ} for a policy that changes a little with every batch."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from surefoot.algorithms.visits import visit
from surefoot.cpi.parts import Round
from surefoot.estimation.advantages import Visits
from surefoot.policies.policy import Policy

# A state is dropped once it lies this many times the range of the round's first states outside that range.
FAR_RANGES = 2.0
# Where states cannot be carried on, one draw of them serves this many batches, and each state about two.
BATCHES_A_DRAW = 8


class Source(Protocol):
    def draw(self, policy: Policy, count: int, stride: int) -> Visits:
        """Up to `count` states of the policy. Where walks carry on, they are about `stride` steps past the last."""


class _Fence:
    """A network that sends a stock or a queue out of bounds can be mended only where that begins.

    Far-off states would swamp those, so they are left out.
    """

    def __init__(self, codes: np.ndarray) -> None:
        reach = FAR_RANGES * np.ptp(codes, axis=0)
        reach[reach == 0] = np.inf
        self._lows = codes.min(axis=0) - reach
        self._highs = codes.max(axis=0) + reach

    def holds(self, codes: np.ndarray) -> np.ndarray:
        return np.asarray(((codes >= self._lows) & (codes <= self._highs)).all(axis=1))


class Walkers:
    """Episodes in lockstep that each go on a little between batches, and restart from μ when they end."""

    def __init__(self, round: Round, visits: Visits) -> None:
        self._round = round
        self._generator = round.stream.generator()
        self._fence = _Fence(visits.codes)
        self._states = visits.states
        self._time_left = visits.time_left

    def draw(self, policy: Policy, count: int, stride: int) -> Visits:
        round = self._round
        objective = round.runner.objective
        rows = np.resize(np.arange(len(self._states)), count)
        left = self._time_left[rows]
        limits = np.minimum(left, self._generator.integers(1, 2 * stride, count))
        walks = round.runner.play(
            policy,
            round.stream.keys(count),
            starts=self._states[rows],
            limits=limits,
            time_left=left,
            keep_final_states=True,
        )
        assert walks.final_states is not None
        self._states = walks.final_states
        self._time_left = left - walks.lengths * (objective.kind == "total")
        lasting = {"total": 1.0, "discounted": objective.gamma, "average": 1 - 1 / objective.steps}[objective.kind]
        self._restart(walks.ended | (self._time_left == 0) | (self._generator.random(count) > lasting**walks.lengths))
        visits = self._visits()
        return self._visits() if self._restart(~self._fence.holds(visits.codes)) else visits

    def _restart(self, flags: np.ndarray) -> bool:
        if flags.any():
            self._states[flags] = self._round.starts(int(flags.sum()))
            self._time_left[flags] = self._round.runner.objective.steps
        return bool(flags.any())

    def _visits(self) -> Visits:
        simulator = self._round.runner.simulator
        view = simulator.view(self._states)
        codes = np.column_stack([view.codes, self._time_left]) if simulator.interface.timed else view.codes
        unknown = simulator.interface.action_space.unforced(len(codes))
        return Visits(self._states, codes, view.masks, unknown, self._time_left)


class Draws:
    """Fresh episodes now and then, for a simulator whose episodes cannot be paused."""

    def __init__(self, round: Round, visits: Visits) -> None:
        self._round = round
        self._generator = round.stream.generator()
        self._fence = _Fence(visits.codes)
        self._visits = visits
        self._uses = 2 * len(visits)

    def draw(self, policy: Policy, count: int, stride: int) -> Visits:
        if self._uses < count:
            visits = visit(replace(self._round, policy=policy), count * BATCHES_A_DRAW // 2)
            near = self._fence.holds(visits.codes)
            self._visits = visits[near] if near.any() else self._visits
            self._uses = count * BATCHES_A_DRAW
        self._uses -= count
        return self._visits[self._generator.integers(len(self._visits), size=count)]


def source_of(round: Round, visits: Visits) -> Source:
    """It starts from these `visits`."""
    return Walkers(round, visits) if round.runner.simulator.capabilities.lockstep else Draws(round, visits)
