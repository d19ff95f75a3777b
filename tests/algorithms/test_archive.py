import gymnasium as gym
import numpy as np
import pytest
from rounds import a_round

import surefoot
from surefoot.problems import Chain
from surefoot.restarts.archive import Archive
from surefoot.restarts.cells import fit_grid

LENGTH = 30


def corridor(distractions):
    """Thrun's chain with a blurred position, among columns of pure noise."""

    def step(states, actions, noise):
        place = np.maximum(np.round(states[:, 0]) + np.where(actions == 2, 1, -1), 0)
        noises = [noise.normal() for _ in range(distractions)]
        return np.column_stack([place + noise.uniform(-0.1, 0.1), *noises]), 1.0 * (place == LENGTH), place == LENGTH

    return surefoot.BatchedSimulator(
        start=lambda noise: np.zeros((len(noise), 1 + distractions)),
        step=step,
        actions=3,
        objective=surefoot.Objective.total(4 * LENGTH),
    )


@pytest.mark.parametrize("distractions", [0, 50])
def test_the_archive_reaches_what_undirected_search_cannot_in_bounded_memory(distractions):
    archive = Archive()
    with a_round(corridor(distractions)) as round:
        archive.explore(round)
        spent = round.runner.budget.steps
        undirected = round.runner.play(round.policy, round.stream.keys(spent // (4 * LENGTH)))
    assert archive.state.greatest_reward == 1
    assert not undirected.totals.any()
    assert len(archive.state.cells) <= archive.settings.most_cells
    assert set(np.round(archive.state.cells.codes[:, 0])) >= set(range(1, LENGTH - 1, 4))


def test_cells_follow_the_slow_direction_however_it_is_hidden():
    generator = np.random.default_rng(0)
    progress = np.cumsum(generator.normal(size=2_000))
    codes = np.column_stack([progress, 30 * generator.normal(size=(2_000, 19))]) @ generator.normal(size=(20, 20))
    cells = fit_grid(codes, np.diff(codes, axis=0), 64).cells(codes)
    assert 32 <= len(np.unique(cells, axis=0)) <= 64
    assert abs(np.corrcoef(cells[:, 0], progress)[0, 1]) > 0.99


@pytest.mark.parametrize(("restarts", "solved"), [("auto", True), ("start", False)])
def test_restarts_decide_the_chain(restarts, solved):
    result = surefoot.improve(Chain(25), chooser="scout", restarts=restarts, target=1, max_steps=120_000)
    assert result.improved == solved
    assert (result.stop_reason == "target_reached") == solved


@pytest.mark.parametrize(("name", "helps"), [("MountainCar-v0", True), ("CartPole-v1", False)])
def test_the_default_uses_the_archive_only_where_it_finds_something_good(name, helps):
    with a_round(name, restarts="auto", stalls=2) as round:
        round.restarts.explore(round)
        restored = [start is not None for start in round.starts(10)]
        assert sum(restored) == (5 if helps else 0)
        assert helps or round.runner.budget.steps < 12_000


class Unseeded(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset()


def test_without_a_way_to_restore_the_default_goes_on_and_says_so():
    def make():
        return Unseeded(gym.make("MountainCar-v0"))

    assert "no way of restoring" in str(surefoot.improve(make, chooser="scout", max_steps=10_000))
    with pytest.raises(surefoot.SurefootError, match="archive must restore"):
        surefoot.improve(make, restarts="archive", max_steps=10_000)
