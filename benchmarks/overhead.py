"""What Surefoot itself costs: beside an env's step, beside a matrix multiply, beside a NumPy loop, and at start-up.

    python benchmarks/overhead.py

Every figure is CPU time on one thread, the best of several trials.
"""

import math
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import gymnasium as gym
import numpy as np
from threadpoolctl import threadpool_limits

from surefoot import CompiledSimulator, Policy, improve
from surefoot.networks.network import Network
from surefoot.policies.neural import Neural
from surefoot.problems import LostSales
from surefoot.seeding import Stream, reset_seed
from surefoot.simulators.compiled import loop as native
from surefoot.simulators.episodes import Allowance, Job
from surefoot.simulators.gym import loop as environment
from surefoot.simulators.gym.simulator import Environment

TRIALS = 7
# It prints what Numba compiled, and which of the slow libraries were imported. Numba itself imports scipy.linalg.
WATCHED_RUN = """
import sys
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    import surefoot
    surefoot.improve({problem}, max_steps={steps}, seed=0, workers=1)
print(*sorted({{seen.data["dispatcher"].py_func.__qualname__ for _, seen in recorder.buffer}}))
print(*sorted({{"sklearn", "scipy.stats", "scipy.optimize", "skops", "matplotlib", "rich"}} & set(sys.modules)))
"""


# It prints the seconds that Numba spent compiling, with nothing in its cache.
FIRST_RUN = """
import os, tempfile
with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
    from numba.core import event
    import surefoot
    with event.install_timer("numba:compile", print):
        surefoot.improve({problem}, max_steps={steps}, seed=0, workers=1)
"""


def fastest(*works: Callable[[], object]) -> list[float]:
    """Each piece of work's best time. They take turns, so a slow spell hits all alike."""
    times = []
    for work in works * TRIALS:
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return [min(times[place :: len(works)]) for place in range(len(works))]


def networks(simulator, hidden: tuple[int, ...], count: int = 1) -> Policy:
    """An even mixture of greedy networks with random weights."""
    interface, generator, components = simulator.interface, np.random.default_rng(0), []
    repeats = interface.actions.count if interface.per_action else 1
    plain = np.zeros(interface.width // repeats, np.int64)
    for _ in range(count):
        network = Network.new(plain, plain, (*hidden, interface.actions.count // repeats), generator, repeats)
        network.weights[:], network.scale[:] = generator.normal(0, 0.3, len(network.weights)), 1
        components.append(Neural(network))
    return Policy(interface, components, [1 / count] * count)


def player(engine, simulator, policy: Policy, episodes: int, steps: int, record: bool = False) -> Callable:
    limits = np.full(episodes, steps)
    job = Job(Stream(0).keys(episodes), limits, limits, np.full(episodes, -1), None, 1.0, 0, record)
    return partial(engine.play, simulator, policy, job, Allowance(math.inf, math.inf))


def balancing(policy: Policy) -> Policy:
    """Make each network push the cart under the pole, so that episodes last as they do late in a run."""
    for component in policy.components:
        (first, first_bias), (second, second_bias), (last, last_bias) = component.network.layers()
        first[:, 0], first_bias[0], second[:, 0], second_bias[0] = (0.1, 0.5, 10, 2), 100, np.eye(64)[0], 0
        last[:], last_bias[:] = 0, (100, 0)
        last[0, 1] = 1
    return policy


def replay(env: gym.Env, episodes: list[list[int]]) -> None:
    for key, actions in zip(Stream(0).keys(len(episodes)).tolist(), episodes, strict=True):
        env.reset(seed=reset_seed(key))
        for action in actions:
            env.step(action)


def beside_cartpole() -> None:
    """Our rollout, less a bare loop that takes the same actions from the same seeds."""
    simulator = Environment(gym.make("CartPole-v1"))
    for name, policy, count in (
        ("a 64x64 network", balancing(networks(simulator, (64, 64))), 8),
        ("a mixture of four", balancing(networks(simulator, (64, 64), 4)), 8),
        ("a poor network", networks(simulator, (64, 64)), 200),
    ):
        plain, recording = (player(environment, simulator, policy, count, 500, record) for record in (False, True))
        played = recording()
        actions = [part.tolist() for part in np.split(played.trace.actions, played.lengths.cumsum()[:-1])]
        works = plain, recording, partial(replay, simulator.env, actions), partial(replay, simulator.env, [[]] * count)
        ours, recorded, bare, resets = np.array(fastest(*works)) * 1e6 / played.steps
        print(
            f"CartPole, {name}, episodes of {played.lengths.mean():.0f}: step {bare - resets:.1f} µs, ours "
            f"{ours - bare:.2f} µs ({(ours - bare) / (bare - resets):.0%}), recording {recorded - bare:.2f} µs"
        )


def drift(state, action, noise, parameters):
    state[action % len(state)] = noise.random()
    return 0.0, False


def scatter(state, noise, parameters):
    for column in range(len(state)):
        state[column] = noise.random()


def multiply(sizes: list[int], rows: int, times: int) -> Callable:
    shapes = [((rows, inputs), (inputs, outputs), (rows, outputs)) for inputs, outputs in pairwise(sizes)]
    operands = [[np.ones(shape, np.float32) for shape in three] for three in shapes] * times
    return lambda: [np.matmul(*three) for three in operands]


def beside_matrix_multiply() -> None:
    """The whole rollout of a simulator that does next to nothing, whose observations never repeat."""
    for sizes, count in (([4, 64, 64, 2], 1), ([4, 64, 64, 2], 4), ([4, 32, 32, 34], 1), ([10, 32, 32, 70], 1)):
        simulator = CompiledSimulator(step=drift, start=scatter, state_size=sizes[0], actions=sizes[-1])
        rollout = player(native, simulator, networks(simulator, tuple(sizes[1:-1]), count), 256, 512)
        ours, *others = fastest(rollout, *(multiply(sizes, rows, 2**17 // rows) for rows in (256, 1_024, 4_096)))
        work = 2 * 2**17 * sum(inputs * outputs for inputs, outputs in pairwise(sizes)) / 1e9
        print(
            f"compiled rollout, {count} of {sizes}: {work / ours:.0f} GFLOP/s against {work / min(others):.0f} for "
            f"the multiplies alone ({min(others) / ours:.0%})"
        )


def numpy_lost_sales(problem: LostSales, network: Network, episodes: int, batch: int) -> None:
    generator, (*hidden, (last, last_bias)) = np.random.default_rng(0), network.layers()
    centre = network.centre.astype(np.float32)
    for _ in range(episodes // batch):
        states, costs = np.zeros((batch, problem.lead_time), np.float32), np.zeros(batch)
        for _ in range(problem.objective.steps):
            values = (states - centre) * network.scale
            for matrix, bias in hidden:
                values = np.maximum(values @ matrix + bias, 0)
            orders = (values @ last + last_bias).argmax(axis=1)
            surplus = states[:, 0] - generator.poisson(5, batch)
            left = np.maximum(surplus, 0)
            costs += left + problem.penalty * (left - surplus)
            states[:, :-1], states[:, -1] = states[:, 1:], orders
            states[:, 0] += left


def ordering(problem: LostSales) -> Policy:
    """A network that orders up to the base-stock level, so that it meets the states that a good policy does."""
    policy, orders = networks(problem, (32, 32)), np.arange(problem.max_order + 1)
    (first, first_bias), (second, second_bias), (last, last_bias) = policy.components[0].network.layers()
    first[:, 0], first_bias[0], second[:, 0], second_bias[0] = -1, problem.base_stock_level, np.eye(32)[0], 0
    last[:], last_bias[:] = 0, -(orders**2) / 2
    last[0] = orders
    return policy


def beside_numpy() -> None:
    """The NumPy loop gets float32 arithmetic and the better of two batch sizes."""
    for lead_time in (2, 4, 10):
        problem = LostSales(lead_time=lead_time)
        policy, steps = ordering(problem), problem.objective.steps
        loops = [partial(numpy_lost_sales, problem, policy.components[0].network, 1_024, size) for size in (256, 1_024)]
        ours, *others = fastest(player(native, problem, policy, 1_024, steps), *loops)
        print(
            f"lost sales, lead time {lead_time}: {1_024 * steps / ours / 1e6:.1f} million steps a second against "
            f"{1_024 * steps / min(others) / 1e6:.1f} in NumPy"
        )
    print(f"entering a compiled rollout: {fastest(player(native, problem, policy, 1, 1))[0] * 1e6:.0f} µs")


def padded(width: int) -> gym.Env:
    """CartPole, with columns of zeros up to this width."""
    space = gym.spaces.Box(-np.inf, np.inf, (width,))
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda seen: np.pad(seen, (0, width - 4)), space)


def by_width() -> None:
    for width in (4, 100, 10_000):
        began = time.process_time()
        result = improve(partial(padded, width), max_steps=30_000, seed=100)
        seconds = time.process_time() - began
        seen, _ = padded(width).reset(seed=0)
        [call] = fastest(lambda policy=result.policy, seen=seen: [policy(seen) for _ in range(200)])
        print(
            f"{width:,} observed numbers: a run of 30,000 steps takes {seconds:.1f} s and gains "
            f"{result.certificate.estimate:.0f}; policy(observation) takes {call / 200 * 1e6:.0f} µs"
        )


def in_new_process(*arguments: str) -> tuple[float, str]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def watched_run(problem: str, steps: int) -> tuple[float, list[str], list[str]]:
    """A short run in a new process: its time, what it compiled, and the slow libraries that it imported."""
    seconds, output = in_new_process("-c", WATCHED_RUN.format(problem=problem, steps=steps))
    compiled, imported = output.splitlines()
    return seconds, compiled.split(), imported.split()


def start_up() -> None:
    print(f"surefoot --help: {min(in_new_process('-m', 'surefoot', '--help')[0] for _ in range(3)):.2f} s")
    for problem, steps in (
        ("'CartPole-v1'", 20_000),
        ("'Pendulum-v1'", 20_000),
        ("surefoot.problems.LostSales()", 10**6),
    ):
        compiling = float(in_new_process("-c", FIRST_RUN.format(problem=problem, steps=steps))[1])
        print(f"first run of {problem}: {compiling:.1f} s of compiling")
        watched_run(problem, steps)
        seconds, compiled, imported = watched_run(problem, steps)
        print(f"second run of {problem}: {seconds:.1f} s, compiled {compiled}, slow imports {imported}")


if __name__ == "__main__":
    with threadpool_limits(1):
        beside_cartpole()
        beside_matrix_multiply()
        beside_numpy()
        by_width()
    start_up()
