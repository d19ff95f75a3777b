"""Theorem mode to its own halt on a small MDP, with η_μ computed exactly after every update."""

import time

import numpy as np

import surefoot
from surefoot.cpi.theorem import theorem_plan
from surefoot.tabular import exact
from surefoot.tabular.examples import garnet

GAMMA, EPSILON = 0.5, 0.2


def main() -> None:
    mdp, began = garnet(10, 3, 2, gamma=GAMMA), time.process_time()
    print(theorem_plan(epsilon=EPSILON, gamma=GAMMA, reward_range=exact.reward_range(mdp)))
    result = surefoot.improve(mdp, step="theorem", epsilon=EPSILON, restarts="uniform", workers=1)
    values = [exact.performance(mdp, policy) for policy in (result.baseline, *(step.policy for step in result.steps))]
    gains = np.diff(values)
    print(result)
    print(
        f"η_μ went from {values[0]:.4f} to {values[-1]:.4f}, and rose at {(gains > 0).sum()} of {len(gains)} updates."
    )
    print(f"OPT is {result.optimality.headroom:.3f}; 2ε is {2 * EPSILON}. {time.process_time() - began:.0f} s of CPU.")


if __name__ == "__main__":
    main()
