"""An archive comes back from its memory, though no snapshot is stored."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from rounds import a_round

import surefoot
from surefoot.restarts.archive import Archive, Exploration
from surefoot.runs.components import pack, unpack
from surefoot.seeding import Stream

BRIEF = Exploration(expedition_steps=1_500, most_cells=64)


class Drift(gym.Env):
    """Every step is noisy, so only the same keys and the same actions lead to the same place."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, wind=0.0):
        self.wind = wind

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.normal()
        return np.array([self.place]), {}

    def step(self, action):
        self.place += 2 * action - 1 + self.np_random.normal() + self.wind
        return np.array([self.place]), 0.0, False, False, {}


def drifting_rows():
    def step(states, actions, noise):
        return states + (2 * actions - 1 + noise.normal())[:, None], np.zeros(len(states)), False

    return surefoot.BatchedSimulator(start=lambda noise: noise.normal(), step=step, actions=2)


def resumed(first, second, max_steps=None):
    """The places that an archive draws, before and after it is stored, and the steps that coming back took."""

    def places(archive, round):
        simulator = round.runner.simulator
        return set(simulator.view(archive.draw(simulator, 2_000, Stream("draw"))).codes[:, 0])

    with a_round(first, horizon=50) as round:
        archive = Archive(BRIEF)
        memory = unpack(pack(archive.explore(round)))
        before = places(archive, round)
    with a_round(second, horizon=50, seed=1) as round:
        budget = round.runner.budget
        round.runner.simulator.can_restore()
        if max_steps is not None:
            budget.carry_on(max_steps, None, -budget.steps, 0.0)
        began = budget.steps
        archive = Archive(BRIEF)
        memory = archive.explore(replace(round, memory=memory))
        steps = budget.steps - began
        archive.explore(replace(round, memory=memory))
        assert budget.steps - began == steps, "only the first round retraces"
        return before, places(archive, round), steps, memory


@pytest.mark.parametrize(("problem", "most_steps"), [(lambda: Drift, 1_500), (drifting_rows, 0)], ids=["env", "rows"])
def test_the_same_states_come_back(problem, most_steps):
    before, after, steps, _ = resumed(problem(), problem())
    assert len(before) > 10
    assert after == before
    assert steps <= most_steps


def test_a_small_budget_brings_back_some_and_forgets_none():
    before, after, steps, memory = resumed(Drift, Drift, max_steps=160)
    assert after < before
    assert 0 < steps <= 80
    assert set(memory["cells.codes"][:, 0]) == before


def test_a_cell_that_its_path_no_longer_reaches_is_dropped():
    before, after, _, memory = resumed(Drift, lambda: Drift(wind=0.5))
    assert before - after
    assert set(memory["cells.codes"][:, 0]) == after


def test_a_resumed_mountain_car_run_still_has_its_archive(tmp_path):
    class Looks:
        def propose(self, round):
            if not round.stalls:
                return surefoot.Proposal(round.policy)
            simulator = round.runner.simulator
            starts = round.restarts.draw(simulator, 2_000, Stream("look"))
            seen.append({tuple(start.observation) for start in starts if start is not None})
            if len(seen) > 1:
                raise KeyboardInterrupt
            return surefoot.Proposal(round.policy, progress=True)

    seen = []
    surefoot.improve("MountainCar-v0", chooser=Looks(), out=tmp_path, max_steps=400_000, workers=1)
    surefoot.resume(tmp_path, chooser=Looks(), workers=1)
    assert len(seen[0]) > 100
    assert seen[-1] == seen[0]
    assert len(seen) == 3
