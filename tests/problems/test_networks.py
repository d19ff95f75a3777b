import itertools

import gymnasium as gym
import numpy as np
import pytest
import suite_exact
from suite_families.bundled import criss_cross

import surefoot
from surefoot.problems import CrissCross, SixClassNetwork


def test_the_criss_cross_optimum_is_the_published_one():
    # Dai and Gluzman, "Queueing Network Controls via Deep Reinforcement Learning", the manuscript of 2020.
    assert suite_exact.optimal_value(criss_cross(0.6, 1.5)) == pytest.approx(2.084, abs=0.001)


@pytest.mark.parametrize(("arrival", "service", "episodes", "error"), [(0.6, 1.5, 1_000, 0.015), (0.9, 1, 200, 0.4)])
def test_criss_cross_episodes_estimate_the_long_run(arrival, service, episodes, error):
    """With class 1 first, each server holds as many jobs as an M/M/1 queue, by Burke's theorem."""
    jobs = sum(load / (1 - load) for load in (arrival, arrival / service))
    found = surefoot.evaluate(CrissCross(arrival, service), episodes=episodes)
    assert found.mean == pytest.approx(jobs, abs=4 * error)


def test_the_six_class_rule_has_its_known_cost():
    """An independent simulation of 10⁸ events gave about 14.4. An episode's mean has a deviation of about 4."""
    assert surefoot.evaluate(SixClassNetwork(), episodes=200).mean == pytest.approx(14.4, abs=4 * 4 / 200**0.5)


def test_each_station_moves_its_chosen_class_at_the_published_rate():
    network = SixClassNetwork(3)
    rows = 100_000
    keys = np.random.default_rng(0).integers(2**63, size=rows).astype(np.uint64)
    all_events = 2 * 9 / 140 + 1 / 2 + 1 + 1 / 2
    rates = [1 / 8, 1 / 2, 1 / 4, 1 / 6, 1 / 7, 1, 1 / 8, 1 / 2, 1 / 4]
    # The last row stands for leaving the network.
    job = np.eye(10, 9)
    following = [3, 4, 5, 6, 7, 8, 1, 9, 9]
    for choices in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        action = choices[0] + 3 * choices[1] + 9 * choices[2]
        changes = network.step(np.ones((rows, 9)), np.full(rows, action), keys, 0)[0] - 1
        served = [3 * station + choice for station, choice in enumerate(choices)]
        moves = [(job[0], 9 / 140), (job[2], 9 / 140), *((job[following[k]] - job[k], rates[k]) for k in served)]
        counts = [(changes == move).all(axis=1).sum() for move, _ in moves]
        assert sum(counts) == changes.any(axis=1).sum()
        for count, (_, rate) in zip(counts, moves, strict=True):
            assert count == pytest.approx(rows * rate / all_events, abs=4 * count**0.5)


def test_a_station_must_serve_a_waiting_class_and_the_rule_serves_the_highest():
    network = SixClassNetwork(3)
    states = np.array(list(itertools.product([0.0, 2.0], repeat=9)))
    masks = network.observe(states)[1]
    chosen = network.heuristic_policy().probabilities(states, masks).argmax(axis=1)
    for state, mask, action in zip(states, masks, chosen, strict=True):
        options = [np.flatnonzero(queues).tolist() or [0] for queues in state.reshape(3, 3)]
        legal = sorted(first + 3 * second + 9 * third for first, second, third in itertools.product(*options))
        assert np.flatnonzero(mask).tolist() == legal
        assert action == legal[-1]


def test_a_networks_env_is_cut_where_its_objective_ends():
    env = gym.make("surefoot/CrissCross-v0", arrival=0.1)
    steps = CrissCross(arrival=0.1).objective.steps
    for _ in range(2):
        env.reset(seed=0)
        assert [env.step(0)[3] for _ in range(steps)] == [False] * (steps - 1) + [True]


@pytest.mark.parametrize(
    ("problem", "arguments", "words"),
    [
        (CrissCross, {"arrival": 1}, "load"),
        (CrissCross, {"service": 0.5}, "load"),
        (CrissCross, {"service": "fast"}, "service"),
        (SixClassNetwork, {"stations": 9}, "from 2 to 8"),
    ],
)
def test_bad_arguments_are_refused(problem, arguments, words):
    with pytest.raises(surefoot.SurefootError, match=words):
        problem(**arguments)
