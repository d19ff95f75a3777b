"""A SimPy model of routing: how much of the exact possible gain a default run takes, and what a decision costs.

python benchmarks/callback.py gain [--seeds 0 1 2] [--no-total]
python benchmarks/callback.py overhead
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse

import surefoot
from surefoot.api.options import Settings
from surefoot.api.session import session
from surefoot.policies.adapting import as_policy
from surefoot.rollouts.budget import Budget
from surefoot.seeding import Stream

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import routing as example

ROOM = 30  # for each queue, in the exact solution; a decent policy never gets near it
TICK = 0.02  # of the Euler steps


def exact_cost(policy=None):
    """The expected total of a shift, from the backward equations of its Markov chain.

    A job that joins n others at a server of rate μ spends (n + 1) / μ there on average, whatever comes later. Without a
    policy this is the least cost, that of a router who also knows the time.
    """
    rates = np.array(example.SERVICE_RATES)
    shape = (ROOM + 1,) * len(rates)
    states = np.indices(shape).reshape(len(rates), -1).T
    steps = np.eye(len(rates), dtype=int)
    up, down = (
        np.column_stack([np.ravel_multi_index((states + sign * step).T, shape, mode="clip") for step in steps])
        for sign in (1, -1)
    )
    count = len(states)
    services = sparse.csr_array(
        (np.tile(rates, count), (np.repeat(np.arange(count), len(rates)), down.ravel())), (count, count)
    )
    waits = (states + 1) / rates
    chances = None if policy is None else policy(states.astype(np.float32))

    def slope(values):
        options = waits + values[up]
        routed = options.min(axis=1) if chances is None else (options * chances).sum(axis=1)
        return example.ARRIVAL_RATE * (routed - values) + services @ values - rates.sum() * values

    values = np.zeros(count)
    for _ in range(round(example.SHIFT / TICK)):
        values += TICK * slope(values)
    return values[0]


def without_total(decide, seed):
    return example.model(lambda queues, total: decide(queues), seed)


def gain(seeds, no_total, seconds):
    problem = example.routing
    if no_total:
        problem = surefoot.CallbackSimulator(without_total, problem.observation_space, 3, costs=True)
    today = exact_cost(lambda states: np.eye(3)[states.argmin(axis=1)])
    best = exact_cost()
    print(f"shortest queue {today:.2f}, optimum {best:.2f}")
    for seed in seeds:
        began = time.monotonic(), time.process_time()
        result = surefoot.improve(problem, baseline=example.shortest_queue, seed=seed, max_seconds=seconds)
        wall, cpu = time.monotonic() - began[0], time.process_time() - began[1]
        cost = exact_cost(result.policy.probabilities)
        print(
            f"seed {seed}: {result.certificate.verdict}, cost {cost:.2f}, {(today - cost) / (today - best):.1%} of the "
            f"possible gain, {result.simulator_steps:,} decisions, {wall:.0f} s ({cpu:.0f} s of CPU)",
            flush=True,
        )


def overhead(episodes=10, repeats=200):
    """CPU time a decision, of the model calling its rule directly and of the same episodes played by Surefoot."""
    keys = Stream("overhead").keys(episodes)

    def directly():
        for key in keys:
            example.model(lambda queues, total: example.shortest_queue(queues), int(key) >> 33)

    with session(example.routing, Settings(workers=1), Budget(None, None)) as runner:
        policy = as_policy(example.shortest_queue, runner.simulator)
        decisions = runner.play(policy, keys).steps
        times = np.array([[_cpu(directly), _cpu(lambda: runner.play(policy, keys))] for _ in range(repeats)])
    # The least, since other work on the machine can only add to a time.
    alone, hosted = 1e6 * times.min(axis=0) / decisions
    print(f"the model alone {alone:.1f} µs a decision, in Surefoot {hosted:.1f} µs: {hosted - alone:.1f} µs added")


def _cpu(work):
    began = time.process_time()
    work()
    return time.process_time() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=["gain", "overhead"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--no-total", action="store_true", help="the model gives its total only at the end")
    parser.add_argument("--seconds", type=float, help="in place of the default budget")
    arguments = parser.parse_args()
    gain(arguments.seeds, arguments.no_total, arguments.seconds) if arguments.figure == "gain" else overhead()
