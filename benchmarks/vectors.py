"""Continuous and many-dimensional actions, with default settings.

    python benchmarks/vectors.py [PROBLEM ...] [--seeds 100 101] [--seconds 30] [--priorities]

A PROBLEM is a name or the start of one: serial, items, queues, Pendulum, and so on. Each has its own limit in seconds,
unless --seconds gives another. The policy that a run hands over is judged on episodes that no run uses. --priorities
also searches the queueing networks' plain priorities. The last problem needs `pip install gym-invmgmt`.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import permutations
from typing import Any

import control
import gymnasium as gym
import numba
import numpy as np

import surefoot
from surefoot.api.options import Settings
from surefoot.api.session import session
from surefoot.policies.adapting import as_policy
from surefoot.problems import ManyItems, SerialChain, SixClassNetwork
from surefoot.rollouts.budget import Budget
from surefoot.seeding import Stream

# By penalty and lead time: the optimal cost, computed by Clark and Scarf's method, and its echelon levels.
SERIAL_OPTIMA = {
    (9, 4): (10.734, [32.4, 49.0, 72.8, 83.2]),
    (4, 1): (6.899, [13.6, 30.7, 54.3, 64.4]),
    (39, 4): (13.910, [35.0, 52.7, 77.4, 88.3]),
}
# The exact costs of one item, from lost_sales.csv.
ITEM_OPTIMUM = 4.3953
ITEM_BASE_STOCK = 4.6386
# By stations: the cost of Dai and Gluzman's PPO.
QUEUE_TARGETS = {4: 32.2, 7: 55.1}
QUEUE_EPISODES = 400
INVENTORY_ENV = "gym_invmgmt:GymInvMgmt/MultiEchelon-v0"


@dataclass(frozen=True)
class Case:
    make: Callable[[], Any]
    seconds: float
    judge: Callable[[Any, surefoot.Policy], str]
    baseline: Callable[[], Any] = lambda: None


def returns(problem: Any, policy: Any, episodes: int, purpose: str = "judging") -> np.ndarray:
    """One purpose always gives the same noise, so that differences are paired."""
    with session(problem, Settings(), Budget()) as runner:
        return runner.returns(as_policy(policy, runner.simulator), Stream("vectors", purpose).keys(episodes)).values


def with_error(samples: np.ndarray, digits: int = 2) -> str:
    return f"{samples.mean():.{digits}f} ± {samples.std(ddof=1) / len(samples) ** 0.5:.{digits}f}"


def against(samples: np.ndarray, most: float, unit: str = "") -> str:
    return f"{with_error(samples)}{unit}, {'within' if samples.mean() <= most else 'MISSED'} {most:g}"


def judge_serial(penalty: int, lead_time: int, problem: Any, policy: surefoot.Policy) -> str:
    optimum, levels = SERIAL_OPTIMA[penalty, lead_time]
    extra = returns(SerialChain(penalty, lead_time, levels), None, 8_000) - returns(problem, policy, 8_000)
    return against(100 * extra / optimum, 0.5, "% above optimal")


def judge_items(items: int, most: float, problem: Any, policy: surefoot.Policy) -> str:
    saved = returns(problem, policy, 20_000 // items) - returns(problem, None, 20_000 // items)
    return against(100 * ((ITEM_BASE_STOCK - saved / items) / ITEM_OPTIMUM - 1), most, "% above optimal")


def judge_queues(stations: int, problem: Any, policy: surefoot.Policy) -> str:
    new, old = (-returns(problem, played, QUEUE_EPISODES) for played in (policy, None))
    return f"{against(new, QUEUE_TARGETS[stations], ' jobs')}; change from the baseline {with_error(new - old)}"


def judge_control(threshold: float, name: str, policy: surefoot.Policy) -> str:
    mean = control.judge(name, policy)
    return f"{mean:.1f}, {'reached' if mean >= threshold else 'MISSED'} {threshold:g}"


def judge_inventory(name: str, policy: surefoot.Policy) -> str:
    new, old = (returns(name, played, 200) for played in (policy, base_stock()))
    return f"a profit of {new.mean():.1f} against the rule's {old.mean():.1f}, a gain of {with_error(new - old, 1)}"


def base_stock() -> Callable[[np.ndarray], np.ndarray]:
    """Each node orders up to the mean demand over its lead time and one period, split evenly among its suppliers.

    The nodes of one tier share the demand. The store also keeps two deviations of safety stock.
    """
    network = gym.make(INVENTORY_ENV).unwrapped.network
    links = network.reorder_links
    nodes = list(network.main_nodes)
    buyers = np.array([nodes.index(buyer) for _, buyer in links])
    leads = np.array([network.lead_times[link] for link in links])
    suppliers = np.bincount(buyers)
    demands = 20 / np.array([1, 2, 2, 3, 3, 3])
    levels = demands * (1 + np.bincount(buyers, leads) / suppliers)
    levels[0] += 2 * levels[0] ** 0.5

    def order_up_to(observation: np.ndarray) -> np.ndarray:
        on_hand, in_transit = np.split(observation[2 : 2 + len(nodes) + leads.sum()], [len(nodes)])
        positions = on_hand + np.bincount(np.repeat(buyers, leads), in_transit, len(nodes))
        positions[0] -= observation[1]
        return (np.maximum(0, levels - positions) / suppliers)[buyers]

    return order_up_to


def with_priorities(stations: int, orders: list[tuple[int, ...]]) -> surefoot.CompiledSimulator:
    """The network, with a baseline that serves each station's classes in its own order."""
    network = SixClassNetwork(stations, per_station=True)
    table = np.array(orders)

    @numba.njit(nogil=True)
    def by_priority(observation: np.ndarray, choices: np.ndarray, parameters: np.ndarray) -> None:
        for station in range(len(choices)):
            for place in table[station, ::-1]:
                if observation[3 * station + place] > 0:
                    choices[station] = place

    network._sources["heuristic"] = by_priority
    return network


def best_priority(stations: int) -> str:
    """One pass over the stations, each trying its six orders. The winner is then measured on other episodes."""
    orders = [(2, 1, 0)] * stations
    for station in range(stations):
        tried = [[*orders[:station], order, *orders[station + 1 :]] for order in permutations(range(3))]
        orders = max(tried, key=lambda own: returns(with_priorities(stations, own), None, 48, "search").mean())
    costs = -returns(with_priorities(stations, orders), None, QUEUE_EPISODES)
    return f"{with_error(costs)} jobs, by the orders {' '.join(''.join(str(x + 1) for x in own) for own in orders)}"


CASES = {
    **{
        f"serial-{penalty}-{lead}": Case(partial(SerialChain, penalty, lead), 120, partial(judge_serial, penalty, lead))
        for penalty, lead in SERIAL_OPTIMA
    },
    "items-10": Case(partial(ManyItems, 10), 60, partial(judge_items, 10, 0.3)),
    "items-50": Case(partial(ManyItems, 50), 300, partial(judge_items, 50, 1.0)),
    **{
        f"queues-{3 * count}": Case(partial(SixClassNetwork, count, True), 900, partial(judge_queues, count))
        for count in QUEUE_TARGETS
    },
    **{
        name: Case(partial(str, name), seconds, partial(judge_control, threshold))
        for name, seconds, threshold in (
            ("Pendulum-v1", 30, -200),
            ("MountainCarContinuous-v0", 30, 90),
            ("LunarLanderContinuous-v3", 120, 200),
            ("BipedalWalker-v3", 600, 300),
        )
    },
    "gym-invmgmt": Case(lambda: INVENTORY_ENV, 120, judge_inventory, base_stock),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("problems", nargs="*", default=[""])
    parser.add_argument("--seeds", type=int, nargs="*", default=[100])
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--workers", type=int, help="for each run; the default is Surefoot's")
    parser.add_argument("--priorities", action="store_true")
    parser.add_argument("--progress", action="store_true")
    arguments = parser.parse_args()
    names = [name for name in CASES if name.startswith(tuple(arguments.problems))]
    if not names:
        parser.error(f"no problem matches; they are: {', '.join(CASES)}")
    for name in names:
        case = CASES[name]
        if name == "gym-invmgmt" and find_spec("gym_invmgmt") is None:
            print(f"{name}: not installed")
            continue
        problem = case.make()
        for seed in arguments.seeds:
            began = time.process_time()
            seconds = arguments.seconds or case.seconds
            options = {"baseline": case.baseline(), "progress": arguments.progress}
            result = surefoot.improve(problem, max_seconds=seconds, seed=seed, workers=arguments.workers, **options)
            spent = f"{result.seconds:.0f} s, {time.process_time() - began:.0f} CPU s, {result.simulator_steps:,} steps"
            ending = f"{result.certificate.verdict}, {result.stop_reason}"
            print(f"{name}, seed {seed}: {case.judge(problem, result.policy)}; {spent}; {ending}", flush=True)
        if arguments.priorities and name.startswith("queues"):
            print(f"{name}, the best plain priority found: {best_priority(problem.stations)}", flush=True)


if __name__ == "__main__":
    main()
