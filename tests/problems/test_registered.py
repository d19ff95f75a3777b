import copy
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import surefoot
from surefoot.problems import BUNDLED, LostSales, SimulatorEnv, Tetris, exact_cost
from surefoot.simulators.gym.simulator import Environment


def play(env, choose, seed, steps):
    """Each step's (observation, reward, ended, cut, info), until the episode is over."""
    (observation, info), outcomes = env.reset(seed=seed), []
    while len(outcomes) < steps and not (outcomes and any(outcomes[-1][2:4])):
        outcomes.append(env.step(choose(observation, info.get("action_mask"))))
        observation, *_, info = outcomes[-1]
    return outcomes


@pytest.mark.parametrize("name", BUNDLED)
def test_gymnasiums_checker_has_no_complaint(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        # Its advice on the bounds of a Box does not suit orders and stocks.
        warnings.filterwarnings("ignore", ".*(symmetric and normalized|value is -?infinity)")
        check_env(gym.make(f"surefoot.problems:surefoot/{name}-v0", render_mode=None).unwrapped)


@pytest.mark.parametrize(("name", "arguments", "limit"), [("Chain", {"n": 5}, 20), ("LostSales", {}, 600)])
def test_episodes_are_cut_where_the_bundled_problems_are(name, arguments, limit):
    outcomes = play(gym.make(f"surefoot/{name}-v0", **arguments), lambda *_: 0, 0, 1_000)
    assert (len(outcomes), *outcomes[-1][2:4]) == (limit, False, True)


@pytest.mark.parametrize("lead_time", [1, 3])
def test_the_lost_sales_env_has_the_exact_cost_and_reports_true_demand(lead_time):
    problem, steps = LostSales(penalty=2.5, lead_time=lead_time), 2_500
    env = gym.make("surefoot/LostSales-v0", penalty=2.5, lead_time=lead_time, max_episode_steps=steps)
    outcomes = play(env, lambda stock, _: int(problem.base_stock_level - stock.sum()), 0, steps)
    stocks, rewards, *_, infos = zip(*outcomes, strict=True)
    assert all(stock in env.observation_space for stock in stocks)
    # A period's cost has a deviation of about 3, and neighbouring periods are a little alike.
    assert -np.mean(rewards) == pytest.approx(exact_cost(problem), abs=4 * 4 / steps**0.5)
    demand, sales, lost = (np.array([info[key] for info in infos[1:]]) for key in ("demand", "sales", "lost"))
    assert np.array_equal(sales, np.minimum(demand, np.array(stocks)[:-1, 0]))
    assert np.array_equal(lost, demand - sales)
    assert demand.mean() == pytest.approx(5, abs=4 * (5 / steps) ** 0.5)
    orders_nothing = play(env, lambda *_: 0, 0, 100)
    assert [info["lost"] for *_, info in orders_nothing[1:]] == demand[:99].tolist()


def test_a_policy_of_the_bundled_tetris_plays_the_env():
    env = gym.make("surefoot/Tetris-v0", width=6, height=12)
    outcomes = play(env, Tetris(6, 12).dt10(), 0, 60)
    assert all(observation in env.observation_space for observation, *_ in outcomes)
    assert not any(info["action_replaced"] for *_, info in outcomes)
    cells_left = sum(int(column).bit_count() for column in env.unwrapped.state[:-1])
    assert 6 * sum(reward for _, reward, *_ in outcomes) + cells_left == 4 * 60


def test_a_masked_action_is_replaced_and_one_outside_the_space_is_refused():
    env = gym.make("surefoot/Tetris-v0").unwrapped
    seed = next(seed for seed in range(100) if not env.reset(seed=seed)[1]["action_mask"][-1])
    assert not env.action_masks()[-1]
    masked, first = (play(env, lambda *_, action=action: action, seed, 1)[0] for action in (33, 0))
    assert np.array_equal(masked[0], first[0])
    assert (masked[-1]["action_replaced"], first[-1]["action_replaced"]) == (True, False)
    with pytest.raises(surefoot.SurefootError, match="34, which is not one of the actions"):
        env.step(34)


def test_a_restored_env_meets_fresh_noise_and_a_copy_the_same():
    env = gym.make("surefoot/LostSales-v0")
    restorable = Environment(env).restoring.env
    assert restorable.method == "attributes"
    restorable.reset(seed=0)
    saved, demands = restorable.save(), []
    for seed in (1, 1, 2):
        restorable.restore(saved, seed)
        demands.append([restorable.step(5)[-1]["demand"] for _ in range(10)])
    assert demands[0] == demands[1] != demands[2]
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    assert [env.step(5)[1] for _ in range(10)] == [twin.step(5)[1] for _ in range(10)]


def test_a_policy_learned_on_the_bundled_problem_is_better_in_the_env_too():
    result = surefoot.improve(LostSales(), baseline="uniform", horizon=20, warmup=0, max_steps=50_000)
    found = surefoot.compare("surefoot/LostSales-v0", "uniform", result.policy, horizon=20, episodes=60)
    assert found.lower > 0


def test_a_run_on_an_id_is_stored_under_that_id(tmp_path):
    arguments = {"env_kwargs": {"lead_time": 1}, "horizon": 5, "max_steps": 6_000}
    assert surefoot.improve("surefoot/LostSales-v0", out=tmp_path / "run", **arguments).certificate.lower > 0
    assert surefoot.resume(tmp_path / "run").certificate.lower > 0


@pytest.mark.parametrize(
    "space",
    [
        gym.spaces.Discrete(3, start=1),
        gym.spaces.MultiDiscrete([3], start=[1]),
        gym.spaces.Box(-np.inf, np.inf, (1,), np.float32),
    ],
)
def test_any_array_simulator_becomes_an_env_with_its_own_space(space):
    walk = surefoot.BatchedSimulator(
        start=lambda noise: np.ones((len(noise), 1)),
        step=lambda states, actions, noise: (states + actions[:, None], actions, states[:, 0] + actions == 3),
        actions=2,
        observation_space=space,
    )
    env = SimulatorEnv(walk)
    assert env.observation_space == space
    seen = [(np.asarray(observation).item(), *rest) for observation, *rest in play(env, lambda *_: 1, 0, 9)]
    assert seen == [(2, 1, False, False, {}), (3, 1, True, False, {})]
