"""The test bed: how much of the possible gain over a sensible rule do the default settings find?

    python benchmarks/suite.py                 the families that are open to tuning, compiled, 60 s a run
    python benchmarks/suite.py --gymnasium     those that are also plain envs, on the default budget
    python benchmarks/suite.py --held-out      the held-out families; report these, and never tune on them
    python benchmarks/suite.py --recompute     write suite.csv, which holds each rule's value and each optimum

A run's share of the gain is (policy − rule) / (optimum − rule), all three evaluated exactly. A policy that leaves the
enumerated region is simulated instead, and its line says so.
"""

import argparse
import csv
import multiprocessing
import statistics
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import suite_exact
from suite_families import FAMILIES, model_of
from suite_model import plain_env, plain_rule

import surefoot

REFERENCES = Path(__file__).with_suffix(".csv")
DEFAULT_SECONDS = 60
FAR_FROM_OPTIMAL = 0.01


@dataclass(frozen=True)
class Reference:
    rule: float
    optimum: float

    @property
    def gap(self) -> float:
        return abs(self.rule / self.optimum - 1)

    def share(self, value: float) -> float:
        return (value - self.rule) / (self.optimum - self.rule)


@dataclass(frozen=True)
class Run:
    instance: str
    seed: int
    share: float
    margin: float  # of the share, which is 0 unless it was simulated
    verdict: str
    stop_reason: str
    seconds: float
    steps: int

    def __str__(self) -> str:
        return (
            f"{self.instance:<28} seed {self.seed}  rule's gap {references()[self.instance].gap:6.2%}  "
            f"share {self.share:z7.1%}  {self.verdict:<12} {self.stop_reason:<13} {self.seconds:5.1f} s "
            f"{self.steps:>13,} steps{f'  (simulated, ±{self.margin:.1%})' if self.margin else ''}"
        )


@cache
def references() -> dict[str, Reference]:
    rows = csv.DictReader(REFERENCES.read_text().splitlines())
    return {row["instance"]: Reference(float(row["rule"]), float(row["optimum"])) for row in rows}


def compute_reference(instance: str) -> Reference:
    model = model_of(instance)
    return Reference(suite_exact.rule_value(model), suite_exact.optimal_value(model))


def recompute(instances: list[str]) -> None:
    known = dict(references()) if REFERENCES.exists() else {}
    for instance in instances:
        found = known[instance] = compute_reference(instance)
        print(f"{instance:<28} rule {found.rule:.4f}, optimum {found.optimum:.4f}, gap {found.gap:.2%}", flush=True)
    kept = [instance for family in FAMILIES.values() for instance in family.instances if instance in known]
    lines = [f"{instance},{known[instance].rule:.6f},{known[instance].optimum:.6f}\n" for instance in kept]
    REFERENCES.write_text("instance,rule,optimum\n" + "".join(lines))
    references.cache_clear()


def problem_arguments(instance: str, gymnasium: bool = False) -> dict:
    """The arguments of `surefoot.improve` that pose the instance."""
    model = model_of(instance)
    if gymnasium:
        return {"problem": plain_env(model), "baseline": plain_rule(model), "objective": model.objective}
    return {"problem": model.simulator}


@cache
def warm_up(gymnasium: bool) -> None:
    """A short run that compiles or loads the library's native code, so that no timed run pays for it."""
    steps = 100_000 if gymnasium else 5_000_000
    surefoot.improve(**problem_arguments("dual_sourcing/3/20", gymnasium), max_steps=steps, workers=1)


def run(instance: str, seed: int = 0, gymnasium: bool = False, **settings) -> Run:
    """Improve the instance's rule, and score the result. `settings` go to `surefoot.improve`."""
    warm_up(gymnasium)
    model = model_of(instance)
    if not gymnasium:
        # This compiles the family's own functions before the clock starts.
        surefoot.evaluate(model.simulator, episodes=2, workers=1)
    result = surefoot.improve(**problem_arguments(instance, gymnasium), seed=seed, **settings)
    found = suite_exact.value(model, result.policy)
    reference = references()[instance]
    return Run(
        instance=instance,
        seed=seed,
        share=reference.share(found.mean),
        margin=found.margin / abs(reference.optimum - reference.rule),
        verdict=result.certificate.verdict,
        stop_reason=result.stop_reason,
        seconds=result.seconds,
        steps=result.simulator_steps,
    )


def summary(runs: list[Run]) -> str:
    """An instance's share is its mean over the seeds."""
    instances = dict.fromkeys(run.instance for run in runs)
    shares = {name: statistics.mean(run.share for run in runs if run.instance == name) for name in instances}
    lines = [f"Mean share of the possible gain: {statistics.mean(shares.values()):z.1%}, over {len(shares)} instances."]
    if far := [name for name in shares if references()[name].gap > FAR_FROM_OPTIMAL]:
        worst = min(far, key=shares.get)
        lines.append(
            f"Least share where the rule is over {FAR_FROM_OPTIMAL:.0%} from optimal: {shares[worst]:z.1%}, on {worst}."
        )
    if simulated := sum(run.margin > 0 for run in runs):
        lines.append(f"Scored by simulation: {simulated} of {len(runs)} runs.")
    return "\n".join(lines)


def chosen_instances(options: argparse.Namespace) -> list[str]:
    offered = [
        instance
        for family in FAMILIES.values()
        if options.recompute or (family.held_out == options.held_out and (family.gymnasium or not options.gymnasium))
        for instance in family.instances
    ]
    chosen = []
    for name in options.families or ():
        matches = [instance for instance in offered if name in (instance, instance.partition("/")[0])]
        if not matches:
            raise SystemExit(f"With these options there is no {name}. The instances are {', '.join(offered)}.")
        chosen += matches
    return chosen or offered


def run_all(instances: list[str], options: argparse.Namespace) -> Iterator[Run]:
    timed = not options.gymnasium and options.max_steps is None
    one_run = partial(
        run,
        gymnasium=options.gymnasium,
        max_seconds=options.seconds or (DEFAULT_SECONDS if timed else None),
        max_steps=options.max_steps,
        workers=options.workers or (1 if options.jobs > 1 else None),
    )
    names = [instance for instance in instances for _ in options.seeds]
    seeds = options.seeds * len(instances)
    if options.jobs == 1:
        yield from map(one_run, names, seeds)
        return
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(one_run, names, seeds)


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--families", nargs="+", help="families, or instances such as dual_sourcing/4/10")
    parser.add_argument("--seconds", type=float, help="for each run: 60, or no limit with --gymnasium or --max-steps")
    parser.add_argument("--max-steps", type=float, help="for each run")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="such as 0 1 2")
    parser.add_argument("--workers", type=int, help="for each run; the default is Surefoot's, or 1 with --jobs")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--gymnasium", action="store_true", help="as plain envs with Python rules")
    parser.add_argument("--held-out", action="store_true", help="the held-out families, in place of the others")
    parser.add_argument("--recompute", action="store_true", help="solve the instances exactly, and run nothing")
    return parser.parse_args(arguments)


def main() -> None:
    options = parse()
    instances = chosen_instances(options)
    if options.recompute:
        recompute(instances)
        return
    runs = []
    for finished in run_all(instances, options):
        print(finished, flush=True)
        runs.append(finished)
    print(summary(runs))


if __name__ == "__main__":
    main()
