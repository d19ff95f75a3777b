"""Small problems with vector actions, whose best actions are known."""

from functools import cache

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import surefoot
from surefoot.problems import ManyItems, SixClassNetwork

SQUARE = spaces.Box(-1, 1, (2,), np.float32)
MIXED = spaces.Dict(
    {
        "amount": spaces.Box(0, np.inf, (2,), np.float32),
        "count": spaces.Box(-3, 3, (1,), np.int32),
        "mode": surefoot.Choices(["off", "low", "high"]),
        "switches": spaces.MultiBinary(2),
    }
)


def best(seen):
    """Where a step of `Aim` earns most."""
    return np.asarray(seen)[..., :1] * [0.5, -0.5] + 0.3


def hold_still(seen):
    return np.zeros(2)


class Aim(gym.Env):
    """Each step shows a number, and costs the squared distance of the action from `best`."""

    observation_space = spaces.Box(-1, 1, (1,), np.float32)
    action_space = SQUARE

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 4
        return self.look()

    def look(self):
        self.seen = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.seen.copy(), {}

    def reward(self, action):
        assert action.dtype == np.float32
        assert max(map(abs, action.tolist())) <= 1
        return -float(((action - best(self.seen)) ** 2).sum())

    def step(self, action):
        reward = self.reward(action)
        self.left -= 1
        seen, info = self.look()
        return seen, reward, self.left == 0, False, info


class Panel(Aim):
    """Every kind of dimension. The mode "high" pays most, and the mask forbids it where the number is negative."""

    action_space = MIXED

    def look(self):
        seen, _ = super().look()
        return seen, {"action_mask": {"mode": [1, 1, seen[0] >= 0], "switches": np.ones((2, 2))}}

    def reward(self, action):
        assert action["amount"].min() >= 0
        assert abs(action["count"][0]) <= 3
        assert action["mode"] != "high" or self.seen[0] >= 0
        distance = ((action["amount"] - 1) ** 2).sum() + abs(action["count"][0] + 2)
        return float(2 * (action["mode"] == "high") + action["switches"] @ [1, -1] - distance)


def batched_aim(action_space=SQUARE, reward=None, **parts):
    def step(states, actions, noise):
        earned = -((actions - best(states)) ** 2).sum(axis=1) if reward is None else reward(states, actions)
        return noise.uniform(-1, 1)[:, None], earned, False

    return surefoot.BatchedSimulator(
        start=lambda noise: noise.uniform(-1, 1)[:, None],
        step=step,
        action_space=action_space,
        objective=surefoot.Objective.total(4),
        **parts,
    )


def miss(policy):
    """The policy's greatest distance from the best action of `Aim`."""
    return max(np.abs(policy(np.float32([seen])) - best([seen])).max() for seen in np.linspace(-0.9, 0.9, 7))


@cache
def four_items():
    """One for all tests, since fitting its functions to whole numbers takes compiling."""
    return ManyItems(4)


@cache
def twelve_classes():
    return SixClassNetwork(4, per_station=True)
