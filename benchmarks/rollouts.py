"""Compiled rollouts against a plain batched NumPy loop: lost sales under the same network, one core each.

    python benchmarks/rollouts.py

The NumPy loop gets float32 arithmetic and the best of several batch sizes.
"""

import resource
import time
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import surefoot
from surefoot.problems import LostSales
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream

EPISODES, BATCHES, TRIALS = 4_096, (256, 1_024, 4_096), 5


def numpy_cost(problem: LostSales, network, batch: int) -> float:
    generator, (*hidden, (last, last_bias)) = np.random.default_rng(0), network.layers()
    objective, total = problem.objective, 0.0
    for _ in range(EPISODES // batch):
        states = np.zeros((batch, 2), np.float32)
        for period in range(objective.steps):
            values = (states - network.centre) * network.scale
            for matrix, bias in hidden:
                values = np.maximum(values @ matrix + bias, 0)
            orders = (values @ last + last_bias).argmax(axis=1)
            surplus = states[:, 0] - generator.poisson(5, batch)
            left = np.maximum(surplus, 0)
            if period >= objective.warmup:
                total += (left + problem.penalty * (left - surplus)).sum()
            states[:, 0], states[:, 1] = left + states[:, 1], orders
    return total / EPISODES / objective.horizon


def fastest(works: list) -> list[tuple[float, float]]:
    """For each piece of work, its best CPU time and its result. They take turns, so a slow spell hits all alike."""
    trials = []
    for work in works * TRIALS:
        began = time.process_time()
        result = work()
        trials.append((time.process_time() - began, result))
    return [min(trials[place :: len(works)]) for place in range(len(works))]


def main() -> None:
    problem = LostSales()
    policy = surefoot.improve(problem, max_steps=10**7).steps[0].candidate
    network, runner = policy.components[0].network, Runner(problem, problem.objective, Budget(), workers=1)
    steps = EPISODES * problem.objective.steps
    with threadpool_limits(1):
        compiled = [lambda: -runner.returns(policy, Stream(0).keys(EPISODES)).values.mean()]
        (ours, cost), *others = fastest(compiled + [partial(numpy_cost, problem, network, size) for size in BATCHES])
    theirs, their_cost = min(others)
    print(f"network {network.sizes.tolist()}; mean cost {cost:.3f} compiled, {their_cost:.3f} in NumPy")
    print(f"million steps a second: {steps / ours / 1e6:.1f} against {steps / theirs / 1e6:.1f}, {theirs / ours:.2f}x")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
