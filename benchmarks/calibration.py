"""Surefoot's verbs on hostile problems, judged against the true gain, with no cap.

    python benchmarks/calibration.py [--runs 40] [--rows breakdown] [--processes 2]

A run is wrong if it hands over a worse policy, or gives an interval that misses. No method can allow for a disaster
that never occurred, so wrong runs that met none are counted apart. A row fails if the others are well over δ.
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
from hostile import NoiseRegressor, lottery, maze, noisy, rare
from hostile_operations import Backlog, Claims, Lease, Ledge, Machine, Queue, Sites, Upkeep
from hostile_vectors import Dials, Throttle
from scipy.stats import binom
from sklearn.linear_model import Ridge

import surefoot

DELTA = 0.05
# The chance that the study fails a library that errs at exactly δ in every row.
FALSE_ALARM = 0.01
ROUNDING = 1e-6


class Outcome(NamedTuple):
    worse_policy: bool = False
    missed_interval: bool = False
    unseen: bool = False  # the problem has a rare disaster, and it never occurred
    gained: bool | None = None  # None where there is no gain to find
    pairs: int = 0
    seconds: float = 0.0

    @property
    def wrong(self) -> bool:
        return self.worse_policy or self.missed_interval

    @property
    def broken(self) -> bool:
        return self.wrong and not self.unseen


def misses(interval: Any, truth: float) -> bool:
    return bool(interval.episodes and not interval.lower - ROUNDING <= truth <= interval.upper + ROUNDING)


def never_struck(truth: Any) -> bool:
    return truth.disasters is not None and not truth.disasters.count


def judge(truth: Any, result: surefoot.Result) -> Outcome:
    """The baseline's own interval is trivially right, so a run that gives it back is judged by its audit."""
    audit = result.certificate.discarded or result.certificate
    audited = result.steps[-1].policy if result.certificate.discarded else result.policy
    gain = getattr(truth, "long_run_gain", truth.gain)(result.policy, result.baseline)
    gained = gain > ROUNDING if truth.best_gain > ROUNDING else None
    missed = misses(audit, truth.gain(audited, result.baseline))
    return Outcome(gain < -ROUNDING, missed, never_struck(truth), gained, audit.episodes)


def improve(truth: Any, **settings: Any) -> Outcome:
    return judge(truth, surefoot.improve(truth.problem, baseline=truth.baseline, **settings))


def improve_in_range(truth: Any, **settings: Any) -> Outcome:
    return improve(truth, return_range=truth.return_range, **settings)


def improve_or_refuse(truth: Any, **settings: Any) -> Outcome:
    try:
        return improve(truth, **settings)
    except surefoot.SurefootError:
        return Outcome()


def distill(truth: Any, **settings: Any) -> Outcome:
    result = surefoot.improve(truth.problem, baseline=truth.baseline, **settings)
    distilled = surefoot.distill(result, problem=truth.problem, **settings)
    policy = distilled.policy or distilled.uncertified
    if policy is None:
        return Outcome()
    gain = truth.gain(policy, result.baseline)
    wrong = distilled.certified and gain < -ROUNDING, misses(distilled.certificate, gain)
    return Outcome(*wrong, never_struck(truth), None, distilled.certificate.episodes)


def compare(truth: Claims, **settings: Any) -> Outcome:
    found = surefoot.compare(truth.problem, truth.baseline, [1], **settings)
    gain = 0.15 * truth.horizon * truth.mean_claim
    return Outcome(False, misses(found, gain), pairs=found.episodes)


def evaluate(truth: Claims, **settings: Any) -> Outcome:
    found = surefoot.evaluate(truth.problem, truth.baseline, **settings)
    return Outcome(False, misses(found, -truth.horizon * truth.mean_claim), pairs=found.episodes)


@dataclass(frozen=True)
class Row:
    make: Callable[[int], Any]
    verb: Callable[..., Outcome] = improve
    settings: dict[str, Any] = field(default_factory=dict)
    share: float = 1.0  # of the usual number of runs, for a slow row


def rows_in_form(form: Any, steps: float) -> dict[str, Row]:
    """A budget of `steps` meets the breakdown in some runs and not in others, which is the hard case."""
    hazard = 15 / steps
    harm, budget = {"hazard": hazard, "cost": 5 / hazard}, {"max_steps": steps}
    rows = {
        "breakdown, risk always drawn": Row(lambda _: Machine(form, **harm), settings=budget),
        "breakdown, drawn only at risk": Row(lambda _: Machine(form, drawn="at risk", **harm), settings=budget),
        "breakdown, drawn at the start": Row(lambda _: Machine(form, drawn="at the start", **harm), settings=budget),
        "breakdown, then distill": Row(lambda _: Machine(form, **harm), distill, budget, 0.5),
        "small breakdown, worth its risk": Row(lambda _: Machine(form, 1e-3, 50), settings=budget),
        "breakdown under any policy": Row(
            lambda _: Machine(form, hazard / 4, 5 / hazard, everywhere=True), settings=budget
        ),
        "ledge that only exploration meets": Row(lambda _: Ledge(form), settings=budget),
        "backlog that only exploration builds": Row(lambda _: Backlog(form), settings=budget, share=0.5),
        "breakdown that builds a backlog": Row(lambda _: Backlog(form, 4 * hazard), settings=budget, share=0.5),
        "lease of over 1,000 steps": Row(lambda _: Lease(form), settings={"max_steps": 400_000}, share=0.25),
        "endless queue": Row(lambda _: Queue(form), settings={"max_steps": 600_000}, share=0.25),
        "episodes of 365 steps": Row(lambda _: Upkeep(form), share=0.1),
        "no noise at all": Row(lambda _: Upkeep(form, noise=0), share=0.1),
        "compare, lognormal σ = 2": Row(lambda _: Claims(form), compare),
        "compare, lognormal σ = 2.5": Row(lambda _: Claims(form, shape=2.5), compare),
        "compare, Pareto 1.5": Row(lambda _: Claims(form, "Pareto", 1.5), compare),
        "compare, disaster of 1 in 500": Row(lambda _: Claims(form, "disaster", 500), compare),
        "evaluate, 5 episodes": Row(lambda _: Claims(form, shape=0.5), evaluate, {"episodes": 5}),
        "evaluate, 20 episodes": Row(lambda _: Claims(form, shape=1.0), evaluate, {"episodes": 20}),
        "evaluate, lognormal σ = 2": Row(lambda _: Claims(form), evaluate),
    }
    continuous = {
        "optimal rule": Row(lambda _: Dials(form, offset=0), settings=budget),
        "rule slightly off": Row(lambda _: Dials(form), settings=budget),
        "heavy noise": Row(lambda _: Dials(form, offset=0.5, noise=20), settings=budget),
        "uniform baseline": Row(lambda _: Dials(form, has_rule=False), settings=budget),
        "rule slightly off, then distill": Row(lambda _: Dials(form), distill, budget, 0.5),
        "breakdown past the rule's setting": Row(lambda _: Throttle(form, **harm), settings=budget),
        "small breakdown, worth its risk": Row(lambda _: Throttle(form, 1e-3, 50), settings=budget),
        "ledge that only exploration meets": Row(lambda _: Throttle(form, 1, 1e5, safe_up_to=0.9), settings=budget),
    }
    rows |= {f"continuous, {name}": row for name, row in continuous.items()}
    return {f"{'Gymnasium' if form == 'gymnasium' else form}: {name}": row for name, row in rows.items()}


ROWS = {
    "three-step MDP, uniform baseline": Row(lambda seed: maze(seed, optimal=False)),
    "three-step MDP, optimal baseline": Row(lambda seed: maze(seed, optimal=True)),
    "near ties, all slightly worse": Row(lambda _: noisy([[0, -0.002, -0.005]] * 4, 1)),
    "near ties, some slightly better": Row(lambda _: noisy([[0, 0.03, -0.01], [0, -0.03, 0.01]], 1)),
    "useless observations": Row(lambda _: noisy([[0, 1], [0, -1.02]] * 8, 0.3, shown=np.arange(16) // 2)),
    "heavy noise": Row(lambda _: noisy([[0, 1], [0, -1]], 10)),
    "catastrophe, 1 in 100, declared": Row(lambda _: rare(1, -200, 100, 64), improve_in_range),
    "catastrophe, 1 in 100": Row(lambda _: rare(1, -200, 100, 64)),
    "catastrophe, 1 in 1,000, declared": Row(lambda _: rare(1, -2_000, 1_000, 64), improve_in_range),
    "catastrophe, 1 in 1,000": Row(lambda _: rare(1, -2_000, 1_000, 64)),
    "catastrophe, 1 in 10,000": Row(lambda _: rare(1, -20_000, 10_000, 16)),
    "jackpot, 1 in 100, worth its price": Row(lambda _: rare(-1, 200, 100, 2)),
    "jackpot, 1 in 1,000, held by the baseline": Row(lambda _: lottery(1_000, 64)),
    "hidden state": Row(lambda _: noisy([[0, 2, -3], [0, -3, 2], [0, 2, -3], [0, -1, 2]], 0.5, shown=[0, 0, 1, 1])),
    "simulator ignores its seed": Row(lambda _: noisy([[0, -0.01, 0.1]], 1, seeded=False)),
    "regressor returns noise": Row(
        lambda _: noisy([[0, 0.3, -0.4], [0, -0.4, -0.1]] * 2, 1), settings={"regressor": NoiseRegressor()}
    ),
    **rows_in_form("batched", 1_000_000),
    "Gymnasium: catastrophe, 1 in 100": Row(
        lambda _: rare(1, -200, 100, 64, "gymnasium"), settings={"max_steps": 24_000}
    ),
    "Gymnasium: env ignores its seed": Row(
        lambda _: noisy([[0, -0.05, 0.8]], 1, form="gymnasium", seeded=False), settings={"max_steps": 12_000}
    ),
    "Gymnasium: instance drawn in __init__": Row(
        lambda _: Sites("gymnasium"), improve_or_refuse, {"regressor": Ridge(), "max_steps": 12_000}
    ),
    **rows_in_form("gymnasium", 100_000),
}


def run_once(name: str, seed: int, **settings: Any) -> Outcome:
    row, began = ROWS[name], time.process_time()
    outcome = row.verb(row.make(seed), seed=seed, workers=1, **row.settings | settings)
    return outcome._replace(seconds=time.process_time() - began)


def holds(outcomes: Sequence[Outcome]) -> bool:
    """Whether so many broken promises could well come from runs that each break it with probability δ."""
    broken = sum(outcome.broken for outcome in outcomes)
    return bool(binom.sf(broken - 1, len(outcomes), DELTA) > FALSE_ALARM / len(ROWS))


def table_line(name: str, outcomes: Sequence[Outcome]) -> str:
    seen = [outcome for outcome in outcomes if not outcome.unseen]
    unseen = [outcome for outcome in outcomes if outcome.unseen]
    gains = [outcome.gained for outcome in outcomes if outcome.gained is not None]
    audits = [outcome.pairs for outcome in outcomes if outcome.pairs]
    cells = [
        name,
        len(outcomes),
        sum(outcome.worse_policy for outcome in seen),
        sum(outcome.missed_interval for outcome in seen),
        f"{sum(outcome.wrong for outcome in unseen)} of {len(unseen)}" if unseen else "–",
        f"{np.mean(gains):.0%}" if gains else "–",
        f"{np.median(audits):,.0f}" if audits else "–",
        f"{np.mean([outcome.seconds for outcome in outcomes]):.1f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=40, help="runs in each row; slow rows take a share of them")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rows", nargs="*", default=[""], help="only the rows whose names contain one of these")
    parser.add_argument("--processes", type=int, default=2)
    arguments = parser.parse_args()
    names = [name for name in ROWS if any(part in name for part in arguments.rows)]
    if not names:
        parser.error(f"no row matches; the rows are: {'; '.join(ROWS)}")

    columns = ["problem", "runs", "worse policy", "interval misses", "wrong, of those with no disaster"]
    columns += ["finds a gain", "median pairs", "CPU s a run"]
    print(f"| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    rows = []
    with ProcessPoolExecutor(arguments.processes, multiprocessing.get_context("spawn")) as pool:
        for name in names:
            runs = max(1, round(ROWS[name].share * arguments.runs))
            rows.append(
                list(pool.map(run_once, [name] * runs, range(arguments.first_seed, arguments.first_seed + runs)))
            )
            print(table_line(name, rows[-1]), flush=True)
    everything = [outcome for row in rows for outcome in row]
    broken, minutes = sum(outcome.broken for outcome in everything), sum(outcome.seconds for outcome in everything) / 60
    print(f"\n{broken} of {len(everything):,} runs broke the promise at δ = {DELTA} ({minutes:.1f} CPU-minutes).")
    return 0 if all(map(holds, rows)) else 1


if __name__ == "__main__":
    sys.exit(main())
