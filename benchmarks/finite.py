"""Gymnasium's finite problems as black boxes, with default settings, against their exact optima.

python benchmarks/finite.py [--seeds 5] [--chooser auto] [ENV ...]
"""

import argparse
import time

import gymnasium as gym
import numpy as np

import surefoot
from surefoot.objective import DEFAULT_HORIZON
from surefoot.tabular.finite_horizon import finite_horizon_optimum, finite_horizon_value

ENVS = ("Taxi-v4", "FrozenLake8x8-v1", "CliffWalking-v1", "Blackjack-v1")


def exact(name: str, policy: surefoot.Policy) -> tuple[float, float]:
    """The policy's expected return and the optimum, both under the env's time limit."""
    env = gym.make(name)
    mdp, horizon = surefoot.MDP.from_gymnasium(env, gamma=1.0), env.spec.max_episode_steps or DEFAULT_HORIZON
    states = list(range(env.observation_space.n))
    masks = [env.unwrapped.action_mask(state) for state in states] if policy.interface.masked else None
    table = policy.probabilities(states, masks)
    with_ending = np.vstack([table, table[:1]])
    return finite_horizon_value(mdp, with_ending, horizon), finite_horizon_optimum(mdp, horizon)


def score(name: str, policy: surefoot.Policy) -> str:
    if not hasattr(gym.make(name).unwrapped, "P"):
        found = surefoot.evaluate(name, policy, episodes=100_000, workers=1)
        return f"{found.estimate:.4f} by sampling ({found.lower:.4f} to {found.upper:.4f})"
    value, optimum = exact(name, policy)
    return f"{value:.4f} of {optimum:.4f} ({(optimum - value) / abs(optimum):.1%} short)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=ENVS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--chooser", default="auto")
    arguments = parser.parse_args()
    for name in arguments.envs:
        for seed in range(arguments.seeds):
            began = time.process_time()
            result = surefoot.improve(name, chooser=arguments.chooser, seed=seed, workers=1)
            cost = f"{time.process_time() - began:.1f} s of CPU, {result.simulator_steps:,} steps"
            outcome = f"{result.certificate.verdict}, {result.stop_reason}"
            print(f"{name}, seed {seed}: {score(name, result.policy)}; {cost}; {outcome}", flush=True)


if __name__ == "__main__":
    main()
