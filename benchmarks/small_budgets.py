"""How few simulator steps still buy a confirmed gain, with default settings.

    python benchmarks/small_budgets.py [--seeds 100 101 102 103 104]

Gymnasium's envs start from random actions. The others are instances of the test bed, as plain envs with Python rules.
"""

import argparse
import statistics

import suite

import surefoot

BUDGETS = {
    "CartPole-v1": (10_000, 15_000, 30_000),
    "Acrobot-v1": (15_000, 20_000, 30_000),
    "Pendulum-v1": (15_000, 20_000, 30_000),
    "lost_sales/poisson/4/4": (100_000, 300_000),
    "dual_sourcing/3/20": (100_000, 300_000),
    "booking/50/10/0": (100_000, 300_000),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(100, 105))
    seeds = parser.parse_args().seeds
    print("| problem | steps | confirmed | median gain of those |\n| --- | --- | --- | --- |")
    for name, budgets in BUDGETS.items():
        for steps in budgets:
            posed = suite.problem_arguments(name, gymnasium=True) if "/" in name else {"problem": name}
            results = [surefoot.improve(**posed, max_steps=steps, seed=seed, workers=1) for seed in seeds]
            gains = [result.certificate.estimate for result in results if result.improved]
            gain = f"{statistics.median(gains):.4g}" if gains else "–"
            print(f"| {name} | {steps:,} | {len(gains)} of {len(results)} | {gain} |", flush=True)


if __name__ == "__main__":
    main()
