"""Real steps to one target with a learned model and with the model-free scout, with default budgets.

python benchmarks/models.py [--seeds 5] [ENV ...]
"""

import argparse
import time

from surefoot.experiments.models import CHOOSERS, TARGETS, measure, median


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=list(TARGETS), help=f"of {', '.join(TARGETS)}")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for name in arguments.envs:
        costs = {chooser: [] for chooser in CHOOSERS}
        for seed in range(arguments.seeds):
            for chooser, found in costs.items():
                began = time.process_time()
                cost = measure(name, TARGETS[name], chooser, seed, None, 300)
                found.append(cost)
                print(
                    f"{name}, seed {seed}, {chooser}: {cost.learning:,} steps learning, {cost.certifying:,} "
                    f"certifying; return {cost.final_return:.4g}{'' if cost.reached else ', target not confirmed'}; "
                    f"{time.process_time() - began:.1f} s of CPU",
                    flush=True,
                )
        ratio = median(costs["scout"], "learning") / median(costs["model"], "learning")
        print(f"{name}: the model cuts the median steps spent on learning {ratio:.1f}-fold")


if __name__ == "__main__":
    main()
