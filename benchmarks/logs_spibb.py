"""Improving from logs against SPIBB, on Wet Chicken and random MDPs. Gains are exact shares of the possible gain.

Both know the rule that wrote the logs with --known, and otherwise both have only its logged frequencies. SPIBB gets the
one threshold that gives it the best mean over all sizes of a problem's logs.
"""

import argparse

import numpy as np
from logged_problems import Counted, random_mdp, wet_chicken

import surefoot

THRESHOLDS = (2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100)
SIZES = {
    "Wet Chicken, steps": (100, 500, 2_000, 10_000, 50_000),
    "random MDPs, episodes": (10, 20, 50, 200, 500, 2_000),
}


def trial(problem, logs, known):
    """The gain of the policy handed over, of the plan, whether those are one, and SPIBB's gain at each threshold."""
    result = surefoot.improve(logs, gamma=problem.gamma, baseline=problem.behaviour if known else None)
    model = Counted(logs, problem.gamma)
    rivals = (model.spibb(threshold, problem.behaviour if known else model.frequencies) for threshold in THRESHOLDS)
    gains = [problem.gain(policy) / problem.room for policy in (result.policy, result.steps[0].policy, *rivals)]
    return [*gains[:2], result.improved, *gains[2:]]


def summary(gains):
    return f"{gains.mean():.2f} | {np.sort(gains)[: max(1, len(gains) // 100)].mean():.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--known", action="store_true")
    arguments = parser.parse_args()
    print(
        "| logs | size | handed over | mean | worst 1% | SPIBB's mean | its worst 1% | the plan's mean | its worst 1% |"
    )
    print("| --- " * 9 + "|")
    for name, sizes in SIZES.items():
        rows = []
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.runs):
            generator = np.random.default_rng(seed)
            river = name.startswith("Wet")
            problem = wet_chicken() if river else random_mdp(generator, (0.1, 0.3, 0.5, 0.7, 0.9)[seed % 5])
            logs = (problem.logs(1, size, generator) if river else problem.logs(size, 50, generator) for size in sizes)
            rows.append([trial(problem, one, arguments.known) for one in logs])
        table = np.array(rows)
        best = 3 + table[..., 3:].mean(axis=(0, 1)).argmax()
        for size, runs in zip(sizes, table.transpose(1, 2, 0), strict=True):
            figures = " | ".join(summary(runs[column]) for column in (0, best, 1))
            print(f"| {name} | {size:,} | {runs[2].mean():.0%} | {figures} |")
        print(f"SPIBB's threshold: {THRESHOLDS[best - 3]}", flush=True)


if __name__ == "__main__":
    main()
