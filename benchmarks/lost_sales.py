"""Zipkin's lost-sales test bed, from base-stock, with default settings.

    python benchmarks/lost_sales.py small    32 instances, 60 s each, evaluated exactly
    python benchmarks/lost_sales.py long     lead times 6, 8 and 10, five minutes each, evaluated by simulation

`lost_sales.csv` holds exact long-run costs. Its optima match Tables 3 and 4 of P. Zipkin, "Old and New Methods for
Lost-Sales Inventory Systems", Operations Research 56(5), 2008, to their two decimals.
"""

import argparse
import csv
import json
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import command

import surefoot
from surefoot.problems import LostSales, exact_cost

# Poisson demand and penalty 4, by lead time: Deep Controlled Learning (Temizöz et al., 2025), from its authors' log.
DEEP_CONTROLLED_LEARNING = {6: 4.880, 8: 4.961, 10: 5.019}


def improve(instance: dict, seconds: float, options: argparse.Namespace) -> command.Finished:
    workers = ("--workers", options.workers or 1) if options.workers or options.jobs > 1 else ()
    settings = ("--env-kwargs", json.dumps(instance), "--max-seconds", options.seconds or seconds, *workers)
    return command.improve("LostSales", *settings, "--seed", options.seed, cold=options.cold)


def in_words(run: command.Finished) -> str:
    verdict, steps = run.report["certificate"]["verdict"], len(run.report["steps"])
    return f"{steps} steps, {verdict}, {run.report['stop_reason']}, {run.seconds:.0f} s, {run.megabytes:.0f} MB"


def small(options: argparse.Namespace, row: dict) -> dict[str, float]:
    instance = {"demand": row["demand"], "penalty": int(row["penalty"]), "lead_time": int(row["lead_time"])}
    run = improve(instance, 60, options)
    costs = {"base-stock": row["base_stock_cost"], "capped": row["capped_cost"]}
    costs["Surefoot"] = exact_cost(LostSales(**instance), run.policy)
    gaps = {name: float(cost) / float(row["optimal_cost"]) - 1 for name, cost in costs.items()}
    print(*instance.values(), f"{costs['Surefoot']:.4f}, gap {gaps['Surefoot']:.3%}; {in_words(run)}", flush=True)
    return gaps


def long(options: argparse.Namespace, lead_time: int) -> None:
    run, problem = improve({"penalty": 4, "lead_time": lead_time}, 300, options), LostSales(4, lead_time)
    before, after = (
        surefoot.evaluate(problem, policy, horizon=20_000, warmup=500, episodes=2_000, seed=1, workers=1)
        for policy in (None, run.policy)
    )
    print(
        f"lead time {lead_time}: base-stock {before.mean:.4f}, Surefoot {after.mean:.4f} ({after.lower:.4f} to "
        f"{after.upper:.4f}), {after.mean / DEEP_CONTROLLED_LEARNING[lead_time] - 1:+.2%} against Deep Controlled "
        f"Learning; {in_words(run)}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=["small", "long"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, help="another limit for each run")
    parser.add_argument("--only", nargs="+", help="such as poisson,4,2 for a small instance, or a long lead time")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time; above 1, each gets one core")
    parser.add_argument("--workers", type=int, help="for each run; the default is Surefoot's, or 1 with --jobs")
    parser.add_argument("--cold", action="store_true", help="compile afresh, as on the first run after installing")
    options = parser.parse_args()
    with ThreadPoolExecutor(options.jobs) as pool:
        if options.suite == "long":
            list(pool.map(partial(long, options), map(int, options.only or DEEP_CONTROLLED_LEARNING)))
            return
        rows = csv.DictReader(Path(__file__).with_suffix(".csv").read_text().splitlines())
        chosen = [row for row in rows if not options.only or ",".join(list(row.values())[:3]) in options.only]
        gaps = list(pool.map(partial(small, options), chosen))
    for name in gaps[0]:
        column = [gap[name] for gap in gaps]
        print(f"{name}: mean gap {statistics.mean(column):.3%}, worst {max(column):.3%}")


if __name__ == "__main__":
    main()
