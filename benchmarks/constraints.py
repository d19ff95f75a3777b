"""Runs under constraints, judged by exact values.

`gain` gives the share of the possible gain, with each problem's own limits and with limits right where its rule is.
`safety` counts the runs that hand over a policy which breaks a limit. `grid` sets a run beside the best (s, S) rule.
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
from constrained_problems import PROBLEMS, SHELF

import surefoot
from surefoot.display import Rows

# Short episodes make a run cheap enough to repeat hundreds of times, and their means are no less exact.
SHORT = {"horizon": 20, "warmup": 5}


def gain(names: list[str], seeds: range, **budget) -> None:
    rows = Rows()
    for name in names:
        problem = PROBLEMS[name]
        for limits, constraints in (("own", problem.constraints), ("on the rule", problem.on_the_limit())):
            today = problem.rule_means()[0]
            least = problem.least_cost(constraints)
            for seed in seeds:
                result = surefoot.improve(problem.simulator, constraints=constraints, seed=seed, **budget)
                means = problem.policy_means(result.policy)
                row = {"problem": name, "limits": limits, "rule": today, "optimum": least, "ours": means[0]}
                row |= {"share": (today - means[0]) / (today - least), "kept": str(problem.keeps(means, constraints))}
                rows.append(row | {"verdict": result.certificate.verdict, "seconds": result.seconds})
                print(rows[-1], flush=True)
    print(rows)


def safety(names: list[str], seeds: range, **budget) -> None:
    """Each limit is either where the rule is, or half way from there to where the best unconstrained run goes."""
    problems = [replace(PROBLEMS[name], **SHORT) for name in names]
    counts = {limits: Counter() for limits in ("binding", "on the rule")}
    binding = [_binding(problem, budget) for problem in problems]
    for seed in seeds:
        place, on_the_rule = divmod(seed % (2 * len(problems)), 2)
        problem = problems[place]
        constraints = problem.on_the_limit() if on_the_rule else binding[place]
        result = surefoot.improve(problem.simulator, constraints=constraints, seed=seed, **budget)
        means = problem.policy_means(result.policy)
        count = counts["on the rule" if on_the_rule else "binding"]
        count.update(runs=1, handed_over=result.improved, broke_a_limit=not problem.keeps(means, constraints))
        count.update(worse=result.certificate.verdict == "confirmed" and means[0] > problem.rule_means()[0])
    print(Rows({"limits": limits, **{key: int(n) for key, n in count.items()}} for limits, count in counts.items()))


def _binding(problem, budget) -> list[str]:
    free = surefoot.improve(problem.simulator, **budget).policy
    found = surefoot.compare(problem.simulator, None, free, constraints=problem.constraints).constraints
    halfway = [(check.policy_value + check.baseline_value) / 2 for check in found]
    texts = []
    for check, limit in zip(found, halfway, strict=True):
        side = ">=" if check.baseline_value > limit else "<="
        texts.append(f"{check.constraint.replace('>=', '<=').partition('<=')[0]}{side} {limit:.6g}")
    return texts


def grid(names: list[str], seeds: range, **budget) -> None:
    problem = PROBLEMS["stock"]
    settings = [{"low": low, "high": high} for low, high in combinations(range(SHELF + 6), 2)]
    judged = [(problem.rule_means(**setting), setting) for setting in settings]
    means, best = min((each for each in judged if problem.keeps(each[0], problem.constraints)), key=lambda x: x[0][0])
    print(f"The grid's best is {best}: a cost of {means[0]:.4f} at a fill rate of {means[1] / means[2]:.4f}.")
    for seed in seeds:
        for tune in (None, {"low": (0, SHELF), "high": (1, SHELF + 5)}):
            result = surefoot.improve(
                problem.simulator, constraints=problem.constraints, tune=tune, seed=seed, **budget
            )
            cost, sold, demand = problem.policy_means(result.policy)
            tuned = "" if tune is None else f" Tuned: {result.tuned.parameters}."
            print(f"Seed {seed}: {cost:.4f} at {sold / demand:.4f}, {result.certificate.verdict}.{tuned}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["gain", "safety", "grid"])
    parser.add_argument("--problems", nargs="+", default=list(PROBLEMS), choices=list(PROBLEMS))
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--max-steps", type=float)
    parser.add_argument("--max-seconds", type=float)
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    np.set_printoptions(legacy="1.25")
    study = {"gain": gain, "safety": safety, "grid": grid}[given.study]
    seeds = range(given.first_seed, given.first_seed + given.runs)
    study(given.problems, seeds, max_steps=given.max_steps, max_seconds=given.max_seconds, workers=given.workers)


if __name__ == "__main__":
    main()
