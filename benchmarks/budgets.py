"""Whether `max_seconds` and `max_steps` hold to within 10%, final audit included, on several kinds of simulator.

    python benchmarks/budgets.py [--seconds 2 8] [--rows slow]

Time is taken around the whole call, once native code is compiled. Where the simulator is Python, it counts its own
steps.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from sklearn.linear_model import Ridge

import surefoot
from surefoot.tabular.examples import garnet

TOLERANCE = 1.1
# Kept outside the envs, so that it counts the steps of their copies too, and is not taken for their memory.
_taken = [0]


class Counted(gym.Wrapper):
    def __init__(self, name: str, delay: float = 0.0) -> None:
        super().__init__(gym.make(name))
        self.delay = delay

    def step(self, action: Any) -> tuple:
        _taken[0] += 1
        if self.delay:
            time.sleep(self.delay)
        return super().step(action)


class SlowRegressor(Ridge):
    def fit(self, inputs: np.ndarray, targets: np.ndarray) -> "SlowRegressor":
        time.sleep(0.15)
        return super().fit(inputs, targets)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        time.sleep(0.001)
        return super().predict(inputs)


def random_walk() -> surefoot.BatchedSimulator:
    def step(states: np.ndarray, actions: np.ndarray, noise: Any) -> tuple:
        _taken[0] += len(states)
        following = states + (actions - 1 + noise.normal())[:, None]
        return following, -np.abs(following[:, 0]), False

    return surefoot.BatchedSimulator(
        start=lambda noise: noise.normal(), step=step, actions=3, objective=surefoot.Objective.total(50)
    )


# The problem, its other settings, and a budget in steps that ends the run early.
ROWS: dict[str, tuple[Callable[[], Any], dict[str, Any], int]] = {
    "Gymnasium": (lambda: Counted("CartPole-v1"), {}, 60_000),
    "Gymnasium, long episodes": (lambda: Counted("Acrobot-v1"), {}, 20_000),
    "Gymnasium, slow: 1 ms a step": (lambda: Counted("CartPole-v1", 0.001), {}, 4_000),
    "Gymnasium, slow regressor": (lambda: Counted("CartPole-v1"), {"regressor": SlowRegressor()}, 20_000),
    "batched": (random_walk, {}, 1_000_000),
    "batched, slow regressor": (random_walk, {"regressor": SlowRegressor()}, 300_000),
    "compiled": (lambda: surefoot.problems.LostSales(penalty=9, lead_time=4), {}, 2_000_000),
    "table": (lambda: garnet(2_000, 5, 4, gamma=0.95), {}, 2_000_000),
}


def spend(name: str, limit: str, allowed: float) -> tuple[float, surefoot.Result]:
    """The share of the budget that a run used."""
    make, settings, _ = ROWS[name]
    _taken[0], began = 0, time.monotonic()
    result = surefoot.improve(make, workers=1, **settings, **{limit: allowed})
    spent = time.monotonic() - began if limit == "max_seconds" else max(_taken[0], result.simulator_steps)
    return spent / allowed, result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, nargs="*", default=[2, 8])
    parser.add_argument("--rows", nargs="*", default=[""], help="only the rows whose names contain one of these")
    arguments, worst = parser.parse_args(), 0.0
    print("| simulator | budget | share used | stopped | verdict | audit's pairs |\n|" + " --- |" * 6)
    for name in (name for name in ROWS if any(part in name for part in arguments.rows)):
        # The budget in steps comes first, and so does the compiling.
        for limit, allowed in [("max_steps", ROWS[name][2]), *(("max_seconds", each) for each in arguments.seconds)]:
            used, result = spend(name, limit, allowed)
            worst, audit = max(worst, used), result.certificate
            ending = f"{result.stop_reason} | {audit.verdict} | {audit.episodes:,}"
            print(f"| {name} | {limit}={allowed:,} | {used:.0%} | {ending} |", flush=True)
    print(f"\nThe largest share used is {worst:.0%}.")
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
