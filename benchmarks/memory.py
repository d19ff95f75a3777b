"""What a run gains on a PID controller, scored on fresh episodes of the deployed policy.

python benchmarks/memory.py
"""

import sys
import time
from pathlib import Path

import numpy as np

import surefoot

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from oven import PID, Oven

EPISODES = 300


def squared_error(policy):
    env = Oven()
    totals = np.zeros(EPISODES)
    for episode in range(EPISODES):
        observation, _ = env.reset(seed=episode)
        policy.reset()
        over = False
        while not over:
            observation, reward, _, over, _ = env.step(policy(observation))
            totals[episode] -= reward
    return totals.mean()


if __name__ == "__main__":
    print(f"PID: {squared_error(PID()):.3f}")
    for seed in range(3):
        began = time.process_time()
        result = surefoot.improve(Oven, baseline=PID, seed=seed, max_steps=400_000)
        seconds = time.process_time() - began
        print(f"seed {seed}: {result.certificate.verdict}, {squared_error(result.policy):.3f}, {seconds:.0f} s of CPU")
