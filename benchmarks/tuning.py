"""`chooser="tune"` beside SciPy's Nelder–Mead and Optuna's default sampler, which get twice its simulator steps.

A peer meets the same noise at every point. It is run with several numbers of points, and its best result counts. All
results are then judged on the same fresh episodes. It needs `pip install optuna`.
"""

import argparse
import time
from contextlib import contextmanager

import gymnasium as gym
import numba
import numpy as np
import optuna
from scipy import optimize

import surefoot
from surefoot.algorithms.tuning import Ranges
from surefoot.api.options import Settings
from surefoot.api.session import session
from surefoot.policies.adapting import as_policy
from surefoot.policies.policy import Policy
from surefoot.rollouts.budget import Budget
from surefoot.seeding import Stream

PEER_POINTS = (60, 250)


def restock(state, order, noise):
    """Backlogged demand with a lead time of two. An order costs 40, holding 1 and a backlog 9."""
    state[0] += state[1] - noise.poisson(8.0)
    state[1] = state[2]
    state[2] = order
    return -(40.0 * (order > 0) + max(state[0], -9 * state[0])), False


def reorder(observation, low=40, high=50):
    position = observation.sum()
    return min(max(high - position, 0), 99) if position <= low else 0


def stocked(state, noise):
    state[0] = 30


def flow(state, orders, noise):
    """Three stages in series. A state is each one's stock, from the store upwards, and what is on its way there."""
    for stage in range(3):
        state[stage] += state[3 + stage]
    for stage in range(3):
        state[3 + stage] = orders[stage] if stage == 2 else min(orders[stage], state[stage + 1])
        if stage < 2:
            state[stage + 1] -= state[3 + stage]
    state[0] -= max(0.0, noise.normal(10.0, 4.0))
    return -(max(3 * state[0], -19 * state[0]) + 1.5 * state[1] + 0.5 * state[2]), False


def echelons(observation, orders, store=45.0, depot=50.0, plant=90.0):
    position = 0.0
    for stage, level in enumerate((store, depot, plant)):
        position += observation[stage] + observation[3 + stage]
        orders[stage] = max(level - position, 0.0)


class Tank(gym.Env):
    """A heater with a lag holds a temperature against a drifting load, and reads it with noise."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Box(-5.0, 5.0, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.error, self.load = self.np_random.normal(size=2)
        self.heat = 0.0
        return np.array([self.error]), {}

    def step(self, action):
        drift, reading = self.np_random.normal(size=2)
        self.load += 0.05 * drift
        self.heat += 0.25 * (action[0] - self.heat)
        self.error += 0.3 * (self.load - self.heat) - 0.02 * self.error
        return np.array([self.error + 0.05 * reading]), -float(self.error**2 + 0.02 * action[0] ** 2), False, False, {}


class PID:
    def __init__(self, proportional=0.5, integral=0.01, derivative=0.0):
        self.gains = proportional, integral, derivative
        self.reset()

    def reset(self):
        self.total = 0.0
        self.last = None

    def __call__(self, observation):
        error = float(observation[0])
        change = 0.0 if self.last is None else error - self.last
        self.total += error
        self.last = error
        action = self.gains[0] * error + self.gains[1] * self.total + self.gains[2] * change
        return np.array([min(max(action, -5.0), 5.0)])


def cases() -> dict[str, dict]:
    shared = {"start": numba.njit(stocked), "objective": surefoot.Objective.average(300, 50, costs=True)}
    orders = gym.spaces.Box(0, np.inf, (3,), np.float64)
    return {
        "(s, S)": {
            "problem": surefoot.CompiledSimulator(step=restock, heuristic=reorder, state_size=3, actions=100, **shared),
            "tune": {"low": (0, 80), "high": (10, 120)},
        },
        "echelon": {
            "problem": surefoot.CompiledSimulator(
                step=flow, heuristic=echelons, state_size=6, action_space=orders, **shared
            ),
            "tune": dict.fromkeys(("store", "depot", "plant"), (0.0, 120.0)),
        },
        "PID": {
            "problem": Tank,
            "baseline": PID,
            "objective": surefoot.Objective.total(60, costs=True),
            "tune": {"proportional": (0.0, 10.0), "integral": (0.0, 1.0), "derivative": (0.0, 20.0)},
        },
    }


@contextmanager
def costs_of(case: dict):
    """Gives a function from a policy, or the rule's keywords, to the cost of each of some episodes."""
    with session(case["problem"], Settings(objective=case.get("objective"), workers=1), Budget()) as runner:
        rule = as_policy(case.get("baseline"), runner.simulator)

        def costs(policy, keys):
            policy = policy if isinstance(policy, Policy) else Policy(rule.interface, [rule.anchor.tuned(policy)])
            return -runner.returns(policy, keys).values

        yield costs, rule.anchor.defaults(), runner.objective.steps


def nelder_mead(cost, ranges: Ranges, today: dict, points: int, seed: int) -> dict:
    start = ranges.point(today)
    simplex = [start, *(start + np.diag(np.where(start < 0.5, 0.25, -0.25)))]
    options = {"maxfev": points, "initial_simplex": simplex, "xatol": 0, "fatol": 0}
    bounds = [(0, 1)] * len(start)
    found = optimize.minimize(
        lambda x: cost(ranges.keywords(x)), start, method="Nelder-Mead", bounds=bounds, options=options
    )
    return ranges.keywords(found.x)


def tree_parzen(cost, ranges: Ranges, today: dict, points: int, seed: int) -> dict:
    def objective(trial):
        kinds = {int: trial.suggest_int, float: trial.suggest_float}
        return cost({name: kinds[type(low)](name, low, high) for name, (low, high) in ranges.bounds.items()})

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial({name: today[name] for name in ranges.bounds})
    study.optimize(objective, n_trials=points)
    return study.best_params


def measure(name: str, case: dict, seed: int, default_run: bool) -> dict:
    ours = surefoot.improve(**case, chooser="tune", seed=seed, workers=1)
    row = {"rule": name, "seed": seed, "steps": ours.simulator_steps, "seconds": ours.seconds}
    with costs_of(case) as (costs, today, length):
        judging = Stream("judging").keys(20_000 if name != "PID" else 2_000)
        our_costs = costs(ours.tuned.parameters, judging)
        row |= {"today": costs(today, judging).mean(), "tuned": our_costs.mean()}
        for peer in (nelder_mead, tree_parzen):
            results = []
            began = time.perf_counter()
            for points in PEER_POINTS:
                keys = Stream("peers", seed).keys(max(1, 2 * ours.simulator_steps // (points * length)))
                found = peer(
                    lambda setting, keys=keys: costs(setting, keys).mean(), Ranges(case["tune"]), today, points, seed
                )
                results.append(costs(found, judging))
            row[peer.__name__] = min(map(np.mean, results))
            row[f"{peer.__name__} seconds"] = (time.perf_counter() - began) / len(PEER_POINTS)
        if default_run:
            row["default run"] = costs(surefoot.improve(**case, seed=seed, workers=1).policy, judging).mean()
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rules", nargs="+", default=list(cases()))
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    parser.add_argument("--default-run", action="store_true", help="Also tune and then learn, on the default budget.")
    given = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for name in given.rules:
        case = cases()[name]
        for seed in given.seeds:
            row = measure(name, case, seed, given.default_run)
            print({key: round(float(x), 4) if isinstance(x, float) else x for key, x in row.items()}, flush=True)


if __name__ == "__main__":
    main()
