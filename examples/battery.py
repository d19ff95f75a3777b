"""Improve a battery's rule on a year of daily prices, and test it on later days: `python examples/battery.py`."""

import gymnasium as gym
import numpy as np

import surefoot

HOURS = 24
CAPACITY = 4


def days():
    """A made-up year, oldest first. Yours would be read from a file, with an entry for each day."""
    generator = np.random.default_rng(0)
    usual = 50 + 20 * np.sin((np.arange(HOURS) - 10) * 2 * np.pi / HOURS)
    return list(usual + generator.normal(0, 8, (365, 1)) + generator.normal(0, 6, (365, HOURS)))


class Battery(gym.Env):
    """Each hour, see the hour, the price and the charge, and wait (0), buy a unit (1) or sell one (2)."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.prices = options["scenario"]
        self.hour = 0
        self.charge = 0
        return self.observe(), {}

    def step(self, action):
        bought = int(action == 1 and self.charge < CAPACITY) - int(action == 2 and self.charge > 0)
        reward = -bought * self.prices[self.hour]
        self.charge += bought
        self.hour += 1
        return self.observe(), float(reward), self.hour == HOURS, False, {}

    def observe(self):
        return np.array([self.hour, self.prices[self.hour % HOURS], self.charge], float)


def trade(observation, buy_below=25.0, sell_above=55.0):
    price = observation[1]
    return 1 if price < buy_below else 2 if price > sell_above else 0


def main(max_steps=None):
    result = surefoot.improve(Battery, baseline=trade, scenarios=days(), max_steps=max_steps)
    print(result)
    return result


if __name__ == "__main__":
    main()
