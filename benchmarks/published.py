"""Dual sourcing and two queueing networks, from their plain rules, beside the published results. Default settings.

    python benchmarks/published.py dual_sourcing    nine instances, 60 s each, evaluated exactly
    python benchmarks/published.py criss_cross      a load of 0.9 at both servers, five minutes, evaluated by simulation
    python benchmarks/published.py six_class        the same

The dual-sourcing networks are those of Böttcher, Asikis and Fragkos (INFORMS Journal on Computing, repository
2022.0136), whose figures are means of sampled runs. The queues' figures are from Dai and Gluzman, "Queueing Network
Controls via Deep Reinforcement Learning", 2020.
"""

import argparse
import statistics
from functools import partial

import suite
import suite_exact
from suite_families import bundled

import surefoot
from surefoot.problems import CrissCross, SixClassNetwork

# By lead time and premium: the optimum, from `suite_exact.optimal_value`, and the published network's cost.
DUAL_SOURCING = {
    (2, 5): (16.7698, 16.82),
    (2, 10): (19.733, 19.76),
    (2, 20): (23.071, 23.13),
    (3, 5): (16.877, 16.87),
    (3, 10): (20.341, 20.43),
    (3, 20): (24.3356, 24.36),
    (4, 5): (16.893, 16.90),
    (4, 10): (20.6122, 20.66),
    (4, 20): (25.040, 25.08),
}
QUEUES = {
    "criss_cross": (partial(CrissCross, 0.9, 1), "the optimum is 15.228, and the published PPO has 16.513"),
    "six_class": (SixClassNetwork, "the published PPO has 14.13 ± 0.21"),
}
# The queues take tens of thousands of steps to settle, so they are judged on far longer episodes than they learn from.
LONG_RUN = surefoot.Objective.average(950_000, warmup=50_000, costs=True)


def improve(problem: surefoot.CompiledSimulator, seconds: float, seed: int, options: argparse.Namespace):
    surefoot.evaluate(problem, episodes=2, workers=1)  # this compiles the problem before the clock starts
    return surefoot.improve(problem, max_seconds=options.seconds or seconds, seed=seed, workers=options.workers)


def dual_sourcing(options: argparse.Namespace) -> None:
    gaps = []
    for (lead_time, premium), (optimum, _) in DUAL_SOURCING.items():
        model = bundled.dual_sourcing(lead_time, premium)
        for seed in options.seeds:
            result = improve(model.simulator, 60, seed, options)
            cost = suite_exact.value(model, result.policy).mean
            gaps.append(cost / optimum - 1)
            verdict = result.certificate.verdict
            print(f"lead time {lead_time}, premium {premium}, seed {seed}: {cost:.3f}, {gaps[-1]:z.3%}, {verdict}")
    theirs = [published / optimum - 1 for optimum, published in DUAL_SOURCING.values()]
    for name, own in (("Surefoot", gaps), ("The published network", theirs)):
        print(f"{name}: {statistics.mean(own):z.3%} above the optimum on average, and {max(own):z.3%} at worst.")


def queues(options: argparse.Namespace) -> None:
    make, published = QUEUES[options.problem]
    problem = make()
    judging = {"objective": LONG_RUN, "workers": options.workers}
    rule = surefoot.evaluate(problem, episodes=options.episodes, **judging)
    print(f"{problem.name}: the rule has {rule.mean:.2f} ({rule.lower:.2f} to {rule.upper:.2f}); {published}.")
    for seed in options.seeds:
        result = improve(problem, 300, seed, options)
        # Pairs share their noise, so few of them tell a saving more closely than many episodes tell a cost.
        saving = surefoot.compare(problem, None, result.policy, episodes=options.episodes // 10, **judging).estimate
        certificate = result.certificate
        print(
            f"Seed {seed}: {rule.mean - saving:.2f}, a saving of {saving:.2f}. On the run's own episodes, "
            f"{certificate.estimate:.2f} was {certificate.verdict} after {result.seconds:.0f} s."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("problem", choices=["dual_sourcing", *QUEUES])
    parser.add_argument("--seconds", type=float, help="for each run")
    parser.add_argument("--seeds", type=int, nargs="+", default=[100], help="such as 100 101 102")
    parser.add_argument("--workers", type=int, help="for each run; the default is Surefoot's")
    parser.add_argument("--episodes", type=int, default=1_000, help="of a million steps, for judging a queue's rule")
    options = parser.parse_args()
    suite.warm_up(gymnasium=False)
    (queues if options.problem in QUEUES else dual_sourcing)(options)


if __name__ == "__main__":
    main()
