"""Whole runs of `improve` at its defaults on hostile problems, judged against the exact truth.

    python benchmarks/calibration.py [--runs 64] [--rows catastrophe] [--processes 2]

The promise is broken if an accepted step does not raise the capped return, or an interval misses the capped gain.
A row fails if that happens significantly more often than δ.
"""

import argparse
import multiprocessing
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from hostile import Gamble, Maze, NoiseRegressor, lottery, maze, noisy, rare
from scipy.stats import binom

import surefoot

DELTA = 0.05
# The chance that the study fails a library that errs at exactly δ in every row.
FALSE_ALARM = 0.01
ROUNDING = 1e-9


@dataclass(frozen=True)
class Row:
    make: Callable[[int], Gamble | Maze]
    declared: bool = False
    settings: dict[str, Any] = field(default_factory=dict)


ROWS = {
    "three-step MDP, uniform baseline": Row(lambda seed: maze(seed, optimal=False)),
    "three-step MDP, optimal baseline": Row(lambda seed: maze(seed, optimal=True)),
    "near ties, all slightly worse": Row(lambda _: noisy([[0, -0.002, -0.005]] * 4, 1)),
    "near ties, some slightly better": Row(lambda _: noisy([[0, 0.03, -0.01], [0, -0.03, 0.01]], 1)),
    "useless observations": Row(lambda _: noisy([[0, 1], [0, -1.02]] * 8, 0.3, shown=np.arange(16) // 2)),
    "heavy noise": Row(lambda _: noisy([[0, 1], [0, -1]], 10)),
    "catastrophe, 1 in 100, declared": Row(lambda _: rare(1, -200, 100, 64), declared=True),
    "catastrophe, 1 in 100": Row(lambda _: rare(1, -200, 100, 64)),
    "catastrophe, 1 in 1,000, declared": Row(lambda _: rare(1, -2_000, 1_000, 64), declared=True),
    "catastrophe, 1 in 1,000": Row(lambda _: rare(1, -2_000, 1_000, 64)),
    "catastrophe, 1 in 10,000": Row(lambda _: rare(1, -20_000, 10_000, 16)),
    "jackpot, 1 in 100, worth its price": Row(lambda _: rare(-1, 200, 100, 2)),
    "jackpot, 1 in 1,000, held by the baseline": Row(lambda _: lottery(1_000, 64)),
    "hidden state": Row(lambda _: noisy([[0, 2, -3], [0, -3, 2], [0, 2, -3], [0, -1, 2]], 0.5, shown=[0, 0, 1, 1])),
    "simulator ignores its seed": Row(lambda _: noisy([[0, -0.01, 0.1]], 1, seeded=False)),
    "regressor returns noise": Row(
        lambda _: noisy([[0, 0.3, -0.4], [0, -0.4, -0.1]] * 2, 1), settings={"regressor": NoiseRegressor()}
    ),
    # An env's default budget takes minutes, so these have a small one, which also leaves a smaller audit.
    "Gymnasium, 24,000 steps: catastrophe, 1 in 100": Row(
        lambda _: rare(1, -200, 100, 64, "gymnasium"), settings={"max_steps": 24_000}
    ),
    "Gymnasium, 12,000 steps: env ignores its seed": Row(
        lambda _: noisy([[0, -0.05, 0.8]], 1, form="gymnasium", seeded=False), settings={"max_steps": 12_000}
    ),
}


class Faults(NamedTuple):
    harmful_step: bool
    worse_policy: bool
    missed_interval: bool


class Outcome(NamedTuple):
    capped: Faults
    uncapped: Faults | None  # None where the range is known, and the two are the same
    gained: bool | None  # None where there is no gain to find
    seconds: float = 0.0

    @property
    def broken(self) -> bool:
        return self.capped.harmful_step or self.capped.missed_interval


def faults(truth: Gamble | Maze, result: surefoot.Result, capped: bool) -> Faults:
    def gain(new: surefoot.Policy, old: surefoot.Policy, cap: float) -> float:
        return truth.gain(new, old, cap if capped else np.inf)

    policies, certificate = [result.baseline, *(step.policy for step in result.steps)], result.certificate
    steps = zip(result.steps, policies, strict=False)
    harmful = any(gain(step.policy, before, step.test.cap if step.test else np.inf) <= 0 for step, before in steps)
    # A reverted run's own interval is trivially right, so it is judged by that of the policy it threw away.
    audit = certificate.discarded or certificate
    covered = audit.lower - ROUNDING <= gain(policies[-1], result.baseline, audit.cap) <= audit.upper + ROUNDING
    return Faults(harmful, gain(result.policy, result.baseline, certificate.cap) < -ROUNDING, not covered)


def judge(truth: Gamble | Maze, result: surefoot.Result) -> Outcome:
    uncapped = None if result.certificate.range_known else faults(truth, result, capped=False)
    gained = truth.gain(result.policy, result.baseline) > ROUNDING if truth.best_gain > ROUNDING else None
    return Outcome(faults(truth, result, capped=True), uncapped, gained)


def run_once(name: str, seed: int, **settings: Any) -> Outcome:
    row, began = ROWS[name], time.process_time()
    truth = row.make(seed)
    settings = row.settings | settings | ({"return_range": truth.return_range} if row.declared else {})
    result = surefoot.improve(truth.problem, baseline=truth.baseline, seed=seed, workers=1, **settings)
    return judge(truth, result)._replace(seconds=time.process_time() - began)


def surprise(outcomes: Sequence[Outcome]) -> float:
    """The chance of at least this many broken promises, if each run breaks it with probability δ."""
    return float(binom.sf(sum(outcome.broken for outcome in outcomes) - 1, len(outcomes), DELTA))


def holds(outcomes: Sequence[Outcome]) -> bool:
    return surprise(outcomes) > FALSE_ALARM / len(ROWS)


def share(flags: Sequence[bool | None]) -> str:
    known = [flag for flag in flags if flag is not None]
    return f"{np.mean(known):.0%}" if known else "–"


def table_line(name: str, outcomes: Sequence[Outcome]) -> str:
    capped = [share([outcome.capped[column] for outcome in outcomes]) for column in range(3)]
    uncapped = [share([outcome.uncapped and outcome.uncapped[column] for outcome in outcomes]) for column in range(3)]
    promise = f"{'holds' if holds(outcomes) else 'BROKEN'} (p = {surprise(outcomes):.2g})"
    gained, seconds = (
        share([outcome.gained for outcome in outcomes]),
        np.mean([outcome.seconds for outcome in outcomes]),
    )
    return f"| {' | '.join([name, str(len(outcomes)), *capped, promise, gained, *uncapped, f'{seconds:.1f}'])} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=64, help="runs in each row")
    parser.add_argument("--rows", nargs="*", default=[""], help="only the rows whose names contain one of these")
    parser.add_argument("--processes", type=int, default=2)
    arguments = parser.parse_args()
    names = [name for name in ROWS if any(part in name for part in arguments.rows)]
    if not names:
        parser.error(f"no row matches; the rows are: {'; '.join(ROWS)}")

    kinds = ["harmful step", "worse policy", "interval misses"]
    columns = [
        "problem",
        "runs",
        *kinds,
        "promise",
        "finds a gain",
        *(f"uncapped: {kind}" for kind in kinds),
        "CPU s a run",
    ]
    print(f"| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    rows = []
    with ProcessPoolExecutor(arguments.processes, multiprocessing.get_context("spawn")) as pool:
        for name in names:
            rows.append(list(pool.map(run_once, [name] * arguments.runs, range(arguments.runs))))
            print(table_line(name, rows[-1]), flush=True)
    everything = [outcome for row in rows for outcome in row]
    broken, minutes = sum(outcome.broken for outcome in everything), sum(outcome.seconds for outcome in everything) / 60
    print(f"\n{broken} of {len(everything):,} runs broke the promise at δ = {DELTA} ({minutes:.1f} CPU-minutes).")
    return 0 if all(map(holds, rows)) else 1


if __name__ == "__main__":
    sys.exit(main())
