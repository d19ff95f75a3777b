"""An oven under a PID controller, which is a rule with memory.

Run it with `python examples/oven.py`, or with `surefoot improve examples/oven.py:Oven --baseline examples/oven.py:PID`.
"""

import gymnasium as gym
import numpy as np

import surefoot


class Oven(gym.Env):
    """Shows the error of its temperature, and the cold load that is on its way in. Its leak is not shown."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Box(0.0, 4.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.leak = self.np_random.uniform(0.5, 1.5)
        self.error = self.np_random.normal(0, 0.5)
        self.load = 0.0
        self.minute = 0
        return np.float32([self.error, self.load]), {}

    def step(self, power):
        self.error += 0.5 * (self.leak + self.load - float(power[0])) + self.np_random.normal(0, 0.05)
        self.load = 0.5 * self.load + 1.0 * (self.np_random.random() < 0.2)
        self.minute += 1
        return np.float32([self.error, self.load]), -(self.error**2), False, self.minute == 40, {}


class PID:
    def __init__(self, kp=1.5, ki=0.4, kd=0.1):
        self.kp = kp
        self.ki = ki
        self.kd = kd

    def reset(self):
        self.integral = 0.0
        self.previous = None

    def __call__(self, observation):
        error = float(observation[0])
        change = 0.0 if self.previous is None else error - self.previous
        self.integral += error
        self.previous = error
        power = 1.0 + self.kp * error + self.ki * self.integral + self.kd * change
        return [min(max(power, 0.0), 4.0)]


def main(max_steps=None):
    result = surefoot.improve(Oven, baseline=PID, max_steps=max_steps)
    print(result)
    return result


if __name__ == "__main__":
    main()
