"""Lost sales beside DynaPlex's Deep Controlled Learning: does Surefoot reach its cost in a tenth of its time?

    pip install dynaplex torch
    python benchmarks/speed_dynaplex.py [--seed 100] [--generations 1]

Both use every core that they are allowed, and are timed by the wall clock, from after the imports. DynaPlex has its
default sample sizes, and the best of its generations counts. Every cost is exact.
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import dynaplex
import numpy as np
import torch  # noqa: F401  DynaPlex would import it on the clock
from dynaplex.modelling import DiscreteDist
from dynaplex.models.lost_sales import BaseStockPolicy, LostSalesFeaturizer, LostSalesMDP

import surefoot
from surefoot.problems import LostSales, exact_cost

# The penalty and the lead time. Demand is Poisson, with a mean of 5.
INSTANCES = ((4, 2), (9, 3), (19, 3), (4, 4))
# With its default length, the first generation on the first instance takes over two minutes on two cores.
ROLLOUT_PERIODS = 40


def as_rule(agent, mdp: LostSalesMDP):
    """DynaPlex's model forbids orders past a bound on the inventory position."""

    def order(observation) -> int:
        allowed = np.arange(mdp.num_actions) <= max(0, mdp.max_system_inv - observation.sum())
        return int(agent.act({"v": observation[None].astype(np.float32)}, allowed[None])[0])

    return order


def by_dynaplex(problem: LostSales, seed: int, generations: int) -> tuple[float, list[float]]:
    """Its seconds, and the cost of each generation."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        mdp = LostSalesMDP(float(problem.penalty), 1.0, problem.lead_time, DiscreteDist.poisson(5.0))
        learner = dynaplex.DCL(
            mdp,
            BaseStockPolicy(mdp, problem.base_stock_level),
            features=LostSalesFeaturizer,
            h=ROLLOUT_PERIODS,
            seed=seed,
            root=folder,
            machine="laptop",
            verbose=False,
        )
        agents = learner.run(generations=generations)
        seconds = time.perf_counter() - began
        return seconds, [exact_cost(problem, as_rule(agent, mdp)) for agent in agents]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--generations", type=int, default=1, help="each later one takes many minutes")
    options = parser.parse_args()
    rows = csv.DictReader(Path(__file__).with_name("lost_sales.csv").read_text().splitlines())
    optima = {(row["demand"], int(row["penalty"]), int(row["lead_time"])): float(row["optimal_cost"]) for row in rows}
    surefoot.improve(LostSales(), max_steps=5e6)  # loads the compiled code
    print("| penalty | lead time | DynaPlex, seconds | its gap, by generation | Surefoot, seconds | its gap |")
    print("| --- " * 6 + "|")
    for penalty, lead_time in INSTANCES:
        problem = LostSales(penalty, lead_time)
        optimum = optima["poisson", penalty, lead_time]
        seconds, costs = by_dynaplex(problem, options.seed, options.generations)
        result = surefoot.improve(problem, max_seconds=seconds / 10, seed=options.seed)
        gaps = ", ".join(f"{cost / optimum - 1:z.3%}" for cost in costs)
        own = exact_cost(problem, result.policy) / optimum - 1
        print(f"| {penalty} | {lead_time} | {seconds:.0f} | {gaps} | {result.seconds:.1f} | {own:z.3%} |", flush=True)


if __name__ == "__main__":
    main()
