"""Scheduling one machine among three kinds of job, as a Gymnasium env with action masks.

Each hour the machine finishes one job of the kind that it is set up for, or spends the hour changing over to another
kind. Waiting jobs and changeovers cost money, and so does a job that finds its queue full and is turned away.

    python examples/workshop.py
    surefoot improve examples/workshop.py:Workshop --baseline examples/workshop.py:costliest_queue
"""

import gymnasium as gym
import numpy as np

import surefoot

ARRIVAL_CHANCES = np.array([0.2, 0.25, 0.3])
WAITING_COSTS = np.array([2.0, 1.5, 1.0])
CHANGEOVER_COST, TURNING_AWAY_COST = 5.0, 20.0
QUEUE_ROOM = 8
SHIFT_HOURS = 24


class Workshop(gym.Env):
    """The observation is the three queues' lengths and the kind that is set up. The action is the kind to work on."""

    def __init__(self):
        self.observation_space = gym.spaces.MultiDiscrete([QUEUE_ROOM + 1] * 3 + [3])
        self.action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.queues, self.set_up, self.hour = self.np_random.integers(0, 4, 3), 0, 0
        return np.append(self.queues, self.set_up), {"action_mask": self.legal_kinds()}

    def step(self, kind):
        changeover = kind != self.set_up
        finished = int(not changeover and self.queues[kind] > 0)
        self.queues[kind] -= finished
        self.set_up, self.hour = int(kind), self.hour + 1
        wanting_room = self.queues + (self.np_random.random(3) < ARRIVAL_CHANCES)
        self.queues = np.minimum(wanting_room, QUEUE_ROOM)
        turned_away = int((wanting_room - self.queues).sum())
        cost = float(WAITING_COSTS @ self.queues + CHANGEOVER_COST * changeover + TURNING_AWAY_COST * turned_away)
        info = {"action_mask": self.legal_kinds(), "finished": finished, "turned_away": turned_away}
        return np.append(self.queues, self.set_up), -cost, self.hour == SHIFT_HOURS, False, info

    def legal_kinds(self):
        """Any kind that has a job waiting. With none waiting, the machine stays as it is."""
        return self.queues > 0 if self.queues.any() else np.arange(3) == self.set_up


def costliest_queue(observation, mask):
    """Today's rule: work on the queue that costs the most each hour."""
    return int(np.argmax(np.where(mask, WAITING_COSTS * observation[:3], -1)))


def main(max_steps=300_000):
    objective = surefoot.Objective.total(SHIFT_HOURS, costs=True)
    result = surefoot.improve(Workshop, baseline=costliest_queue, objective=objective, max_steps=max_steps)
    print(result)
    return result


if __name__ == "__main__":
    main()
