"""How much of a run's gain does a small tree keep?

    python benchmarks/trees.py RUNS                  the test bed's families that are open to tuning
    python benchmarks/trees.py RUNS --held-out       its held-out families; report these, and never tune on them
    python benchmarks/trees.py RUNS --constrained    the problems with constraints

RUNS is a folder. A run that it lacks is made and stored there first, so later calls only distil. A tree keeps
(tree − rule) / (run − rule), each evaluated as in suite.py. A tree that is not certified keeps nothing.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import suite
import suite_exact
from constrained_problems import PROBLEMS
from suite_families import FAMILIES, model_of

import surefoot

RUN_STEPS = 100_000_000


@dataclass(frozen=True)
class Case:
    name: str
    given: dict  # the problem, and any baseline
    settings: dict  # the other arguments of the run
    rule_value: float
    value: Callable[[surefoot.Policy], float]
    keeps_limits: Callable[[surefoot.Policy], bool] = lambda policy: True


def from_suite(held_out: bool, gymnasium: bool) -> Iterator[Case]:
    for family in FAMILIES.values():
        for name in family.instances if family.held_out == held_out and (family.gymnasium or not gymnasium) else ():
            given = suite.problem_arguments(name, gymnasium)
            settings = {"objective": given.pop("objective")} if gymnasium else {"max_steps": RUN_STEPS}

            def value(policy: surefoot.Policy, name: str = name) -> float:
                return suite_exact.value(model_of(name), policy).mean

            yield Case(f"{'env/' * gymnasium}{name}", given, settings, suite.references()[name].rule, value)


def constrained() -> Iterator[Case]:
    for name, problem in PROBLEMS.items():
        yield Case(
            f"constrained/{name}",
            {"problem": problem.simulator},
            {"constraints": list(problem.constraints), "max_steps": RUN_STEPS},
            problem.rule_means()[0],
            lambda policy, problem=problem: problem.policy_means(policy)[0],
            lambda policy, problem=problem: problem.keeps(problem.policy_means(policy), problem.constraints),
        )


def kept(case: Case, runs: Path, leaves: int, seed: int) -> float | None:
    """None if the run has no gain to keep."""
    folder = runs / case.name.replace("/", "_")
    if not folder.exists():
        surefoot.improve(**case.given, **case.settings, workers=1, out=folder)
    run = surefoot.load(folder, **case.given)
    if not run.improved:
        print(f"{case.name:<32} the run kept its baseline", flush=True)
        return None
    began = time.process_time()
    tree = surefoot.distill(run, **case.given, leaves=leaves, seed=seed, workers=1)
    seconds = time.process_time() - began
    if not tree.certified:
        print(f"{case.name:<32} not certified  {seconds:5.1f} s", flush=True)
        return 0.0
    share = (case.value(tree.policy) - case.rule_value) / (case.value(run.policy) - case.rule_value)
    remarks = ["  builds on the rule"] * tree.policy.defers + ["  BREAKS A LIMIT"] * (
        not case.keeps_limits(tree.policy)
    )
    print(
        f"{case.name:<32} keeps {share:6.1%} with {tree.leaves:2} leaves  {seconds:5.1f} s{''.join(remarks)}",
        flush=True,
    )
    return share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--leaves", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0, help="of distilling")
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--gymnasium", action="store_true", help="as plain envs with Python rules")
    parser.add_argument("--constrained", action="store_true")
    parser.add_argument("--only", nargs="+", default=[""], help="cases whose names hold one of these")
    options = parser.parse_args()
    cases = constrained() if options.constrained else from_suite(options.held_out, options.gymnasium)
    chosen = (case for case in cases if any(part in case.name for part in options.only))
    found = (kept(case, options.runs, options.leaves, options.seed) for case in chosen)
    shares = [share for share in found if share is not None]
    print(f"Of {len(shares)} cases: median {statistics.median(shares):.1%}, least {min(shares):.1%}.")


if __name__ == "__main__":
    main()
