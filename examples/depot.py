"""Tune an (s, S) rule under a promised fill rate, and then learn on top of it: `python examples/depot.py`."""

import gymnasium as gym
import numpy as np

import surefoot

FILL_RATE = "sold:sum / demand:sum >= 0.95"
RANGES = {"low": (0, 25), "high": (5, 40)}
NAMES = {"observations": ["stock", "arriving"], "total": "cost", "unit": "EUR"}


class Depot(gym.Env):
    """Each day for 60 days, order up to 30 units for tomorrow. An order costs 30, and a unit costs 1 a night."""

    observation_space = gym.spaces.Box(0, np.inf, (2,), np.float64)
    action_space = gym.spaces.Discrete(31)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = 15
        self.arriving = 0
        self.day = 0
        return np.array([self.stock, self.arriving], float), {}

    def step(self, order):
        demand = self.np_random.poisson(4)
        sold = min(self.stock, demand)
        cost = 30.0 * (order > 0) + self.stock - sold
        self.stock += self.arriving - sold
        self.arriving = order
        self.day += 1
        info = {"sold": sold, "demand": demand}
        return np.array([self.stock, self.arriving], float), -cost, self.day == 60, False, info


def reorder(observation, low=16, high=22):
    """Today's rule. The defaults are today's values."""
    position = observation[0] + observation[1]
    return int(min(max(high - position, 0), 30)) if position <= low else 0


def main(max_steps=None):
    result = surefoot.improve(
        Depot,
        baseline=reorder,
        tune=RANGES,
        constraints=[FILL_RATE],
        objective=surefoot.Objective.total(60, costs=True),
        names=NAMES,
        max_steps=max_steps,
    )
    print(result)
    return result


if __name__ == "__main__":
    main()
