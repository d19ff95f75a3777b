"""What more workers give, and that they change no result.

    python benchmarks/scaling.py [--scale 0.1] [--only speed tasks serial seeds]

Speeds are by the wall clock, so run it on a quiet machine with two free cores.
"""

import argparse
import os
import pickle
import signal
import statistics
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from multiprocessing import get_context
from unittest import mock

import numpy as np
from speed_trial import Trial, gymnasium_problem

import surefoot
from surefoot.api.options import Settings
from surefoot.api.session import session
from surefoot.networks import training
from surefoot.networks.network import SHARED_WORK, Network
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy
from surefoot.problems import LostSales, Tetris
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.runner import Runner
from surefoot.rollouts.workers import Workers
from surefoot.seeding import Stream

TRIALS = 9
# Each problem, with the episodes of a small job and of a large one.
JOBS = {"LostSales": (LostSales, (512, 8_192)), "Acrobot-v1": ("Acrobot-v1", (4, 32))}
# Each problem, with the steps of a run.
RUNS = {
    "LostSales": (LostSales, 1e8),
    "Tetris": (lambda: Tetris(width=6, height=10), 2e6),
    "CartPole, 1 ms": (gymnasium_problem(Trial("slow", "CartPole-v1", "surefoot", 0, 0, 0, 0)), 5e4),
}
SAME_SEED = {
    "LostSales": (LostSales, {"max_steps": 2e7}),
    "CartPole-v1": ("CartPole-v1", {"max_steps": 6e4, "restarts": "archive"}),
}


def network_policy(runner: Runner) -> Policy:
    """An untrained network of the size that a run would use."""
    interface = runner.simulator.interface
    columns, sizes = (interface.observations.lows, interface.observations.categories), (32, 32, interface.actions.count)
    return Policy(interface, [Neural(Network.new(*columns, sizes, np.random.default_rng(0)).frozen())])


def timed(runner: Runner, policy: Policy, episodes: int) -> float:
    began = time.perf_counter()
    runner.returns(policy, Stream(0).keys(episodes))
    return time.perf_counter() - began


@cache
def alone(name: str) -> tuple[ExitStack, Runner, Policy]:
    stack = ExitStack()
    runner = stack.enter_context(session(JOBS[name][0], Settings(workers=1), Budget()))
    return stack, runner, network_policy(runner)


def timed_alone(name: str, episodes: int) -> float:
    return timed(*alone(name)[1:], episodes)


def timed_apart(pools: list[ProcessPoolExecutor], name: str, episodes: int) -> float:
    """Two processes that share nothing, with half of the episodes each: the most that this machine's cores give."""
    return statistics.mean(half.result() for half in [pool.submit(timed_alone, name, episodes // 2) for pool in pools])


def speed(scale: float) -> None:
    print("\nproblem      steps a job   episodes a second: 1 worker   2 workers   ratio   of two separate processes")
    pools = [ProcessPoolExecutor(1, get_context("spawn")) for _ in range(2)]
    for name, (problem, sizes) in JOBS.items():
        with (
            session(problem, Settings(workers=1), Budget()) as one,
            session(problem, Settings(workers=2), Budget()) as two,
        ):
            policy = network_policy(one)
            for size in sizes:
                episodes = max(2, int(size * scale))
                # They take turns, so that a slow spell hits both alike. The first turn starts the workers.
                turns = [
                    (timed(one, policy, episodes), timed(two, policy, episodes), timed_apart(pools, name, episodes))
                    for _ in range(1 + TRIALS)
                ][1:]
                single, shared, apart = (episodes / statistics.median(times) for times in zip(*turns, strict=True))
                rates = f"{single:29,.0f} {shared:11,.0f} {shared / single:7.2f} {apart / single:27.2f}"
                print(f"{name:12} {episodes * one.mean_length:11,.0f} {rates}")
    for pool in pools:
        pool.shutdown()


def tasks(scale: float, client) -> None:
    print("\nproblem      workers     first job: bytes   a task: bytes out, bytes back, ms of work, ms besides")
    for name, label, workers in (("Acrobot-v1", "processes", 2), *((name, "Dask", client) for name in JOBS)):
        problem, (_, size) = JOBS[name]
        episodes = max(2, int(size * scale))
        with session(problem, Settings(workers=workers), Budget()) as runner:
            policy = network_policy(runner)
            with bytes_sent(runner) as first:
                timed(runner, policy, episodes)
            remote = runner.workers.remote
            busy_before = remote.busy_seconds
            with bytes_sent(runner) as later:
                seconds = sum(timed(runner, policy, episodes) for _ in range(TRIALS))
            busy = remote.busy_seconds - busy_before
            if not (count := len(later)):
                print(f"{name:12} {label:10} too short a job to be sent")
                continue
            back = len(pickle.dumps(runner.play(policy, Stream(0).keys(max(1, episodes * TRIALS // count)))))
        sizes = f"{sum(first):17,} {sum(later) // count:19,} {back:11,}"
        print(f"{name:12} {label:10} {sizes} {1e3 * busy / count:11.1f} {1e3 * (2 * seconds - busy) / count:11.1f}")


@contextmanager
def bytes_sent(runner: Runner):
    """The size of each task that is submitted, and of each copy that is stored for the workers."""
    executor, sizes = runner.workers.remote.executor, []

    def measuring(send):
        return lambda first, data: sizes.append(len(data)) or send(first, data)

    with mock.patch.multiple(executor, submit=measuring(executor.submit), store=measuring(executor.store)):
        yield sizes


def whole_run(name: str, scale: float, workers: int) -> float:
    problem, steps = RUNS[name]
    return surefoot.improve(problem, max_steps=steps * scale, workers=workers, seed=100).seconds


def serial(scale: float) -> None:
    columns = ["seconds", "serial share", "2 workers", "two separate runs", "most at 2 workers", "at 8", "at 64"]
    print(f"\n| problem | {' | '.join(columns)} |")
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for name in RUNS:
            # These load the compiled code.
            whole_run(name, scale / 20, 1)
            list(pool.map(whole_run, [name] * 2, [scale / 20] * 2, [1] * 2))
            jobs = []
            with (
                mock.patch.object(Workers, "play", noting(Workers.play, jobs)),
                mock.patch.object(training, "descend", noting_fits(training.descend, jobs)),
            ):
                total = whole_run(name, scale, 1)
            shared = total / whole_run(name, scale, 2)
            apart = 2 * total / statistics.mean(pool.map(whole_run, [name] * 2, [scale] * 2, [1] * 2))
            alone = total - sum(seconds for seconds, _ in jobs)
            most = [
                total / (alone + sum(seconds / min(count, parts) for seconds, parts in jobs)) for count in (2, 8, 64)
            ]
            gains = " | ".join(f"{gain:.2f}" for gain in (shared, apart, *most))
            print(f"| {name} | {total:.1f} | {alone / total:.0%} | {gains} |", flush=True)


def noting(original, jobs: list):
    """`Workers.play`, noting each job that workers could play: its seconds, and the most parts that it could have."""

    def play(workers, orders, allowance, meanwhile):
        simulator, began = workers._simulator, time.perf_counter()
        played = original(workers, orders, allowance, lambda: None)
        seconds = time.perf_counter() - began
        if not any(order.policy.is_local for order in orders):
            by_episode = not isinstance(simulator, surefoot.CompiledSimulator)
            jobs.append((seconds, sum(len(order.job if by_episode else order.plan) for order in orders)))
        meanwhile()
        return played

    return play


def noting_fits(original, jobs: list):
    """`training.descend`, noting each fit that two threads could share."""

    def descend(terms, work, helper):
        _, _, codes, loss, rows, _, weights, _ = terms
        began = time.perf_counter()
        original(terms, work, helper)
        if len(rows) * len(weights) * len(codes) / (len(loss.starts) - 1) >= SHARED_WORK:
            jobs.append((time.perf_counter() - began, 2))

    return descend


def seeds(scale: float, client) -> None:
    print("\nproblem      workers            same as on one worker")
    for name, (problem, settings) in SAME_SEED.items():
        settings = {**settings, "max_steps": settings["max_steps"] * scale}
        expected = outcome(problem, 1, settings)
        for label, workers in (("2", 2), ("Dask", client)):
            print(f"{name:12} {label:18} {outcome(problem, workers, settings) == expected}")
        with killing(client) as killed:
            same = outcome(problem, client, settings) == expected
        print(f"{name:12} {f'Dask, {len(killed)} killed':18} {same}")
        client.wait_for_workers(2)


def outcome(problem, workers, settings: dict) -> tuple:
    result = surefoot.improve(problem, workers=workers, **settings)
    programs = [component.program.tobytes() for component in result.policy.components]
    return result.certificate, result.simulator_steps, result.policy.weights, programs


@contextmanager
def killing(client):
    """Kill the first worker that is seen in the middle of a task."""
    pids, killed, over = client.run(os.getpid), [], threading.Event()

    def watch() -> None:
        while not killed and not over.wait(0.01):
            for address in [address for address, running in client.processing().items() if running][:1]:
                os.kill(pids[address], signal.SIGKILL)
                killed.append(address)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield killed
    finally:
        over.set()
        watcher.join()


def main() -> None:
    from distributed import Client, LocalCluster

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of every job and run")
    parser.add_argument("--only", nargs="+", default=["speed", "serial", "tasks", "seeds"])
    arguments = parser.parse_args()
    for part in (speed, serial):
        if part.__name__ in arguments.only:
            part(arguments.scale)
    if parts := [part for part in (tasks, seeds) if part.__name__ in arguments.only]:
        with (
            LocalCluster(
                processes=True, host="127.0.0.1", dashboard_address=None, n_workers=2, threads_per_worker=1
            ) as cluster,
            Client(cluster) as client,
        ):
            for part in parts:
                part(arguments.scale, client)


if __name__ == "__main__":
    main()
