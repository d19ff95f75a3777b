"""Lost sales (Poisson demand, penalty 4, lead time 2) from base-stock in 30 s, judged by exact evaluation.

python benchmarks/lost_sales.py [--seeds 0 1 2 3 4] [--cold]
"""

import argparse

import command

from surefoot.problems import LostSales, exact_cost

# Computed exactly; the optimum matches Zipkin, Operations Research 56(5), 2008, to his two decimals.
OPTIMUM, CAPPED_BASE_STOCK = 4.3953, 4.4057


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--cold", action="store_true", help="compile afresh, as on the first run after installing")
    arguments = parser.parse_args()
    problem = LostSales(penalty=4, lead_time=2)
    print(f"base-stock {exact_cost(problem):.4f}, capped base-stock {CAPPED_BASE_STOCK}, optimum {OPTIMUM}")
    for seed in arguments.seeds:
        run = command.improve("LostSales", "--max-seconds", 30, "--seed", seed, cold=arguments.cold)
        cost = exact_cost(problem, run.policy)
        print(
            f"seed {seed}: {cost:.4f}, {cost / OPTIMUM - 1:.3%} above the optimum; {run.seconds:.1f} s, "
            f"{run.megabytes:.0f} MB; {run.report['certificate']['verdict']}, {run.report['stop_reason']}",
            flush=True,
        )


if __name__ == "__main__":
    main()
