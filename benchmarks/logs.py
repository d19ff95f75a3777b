"""How long a log of a million rows takes to load and to improve from, and in how much memory, in a fresh process."""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

ACTIONS = {"small codes": [0, 1, 2], "large codes": [499, 999, 9_999], "words": ["hold", "order", "discount"]}
LOGS = (
    ("small codes", "log.csv"),
    ("large codes", "log.csv"),
    ("5,000 codes", "log.csv"),
    ("words", "log.csv"),
    ("words", "quoted.csv"),
    ("large codes", "log.parquet"),
    ("four floats", "log.csv"),
    ("700 states, 25 actions", "log.parquet"),
    ("small codes, propensities", "log.csv"),
    ("four floats, propensities", "log.csv"),
    ("four floats, propensities, one step", "log.csv"),
)


def write(kind: str, path: Path, rows: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    generator = np.random.default_rng(0)
    actions = 7_919 * np.arange(5_000) if kind == "5,000 codes" else ACTIONS.get(kind, [0, 1])
    actions = np.arange(25) if "25 actions" in kind else actions
    length = 1 if "one step" in kind else 100
    floats = "four floats" in kind
    columns = {
        "episode": np.arange(rows) // length,
        "action": generator.choice(actions, rows),
        "reward": generator.normal(size=rows).round(4),
        "done": np.arange(rows) % length == length - 1,
    }
    for name in "wxyz" if floats else ["stock"]:
        states = 700 if "700 states" in kind else 100
        values = generator.normal(size=rows + 1) if floats else generator.integers(states, size=rows + 1)
        columns |= {name: values[:-1], f"next_{name}": values[1:]}
    columns["reward"] += (columns["action"] == actions[0]) & (values[:-1] > np.median(values))
    if "propensities" in kind:
        columns["propensity"] = np.full(rows, 1 / len(actions))
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pa.table(columns), path)
        return
    quoting = "all_valid" if path.stem == "quoted" else "none"
    with path.open("wb") as file:
        file.write(",".join(columns).encode() + b"\n")
        pyarrow.csv.write_csv(
            pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
        )


def load(path: Path) -> str:
    """The clocks include the imports."""
    wall = time.perf_counter()
    processor = time.process_time()
    import surefoot

    steps = surefoot.Transitions.from_csv(path)
    loading = time.process_time() - processor
    surefoot.improve(steps)
    seconds = f"{loading:.1f} | {time.process_time() - processor:.1f} | {time.perf_counter() - wall:.1f}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1_024)
    return f"{steps.interface.actions.count:,} | {seconds} | {peak / 1e9:.2f}"


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", default="", help="words in the names of the logs to run")
    arguments = parser.parse_args()
    rows = arguments.rows
    print("| log | file | MB | actions | CPU seconds to load | CPU seconds in all | seconds in all | peak GB |")
    print("| --- " * 8 + "|")
    with TemporaryDirectory() as folder:
        for kind, name in (log for log in LOGS if arguments.only in log[0]):
            path = Path(folder, name)
            in_fresh_process(write, kind, path, rows)
            print(f"| {kind} | {name} | {path.stat().st_size / 1e6:.0f} | {in_fresh_process(load, path)} |", flush=True)


if __name__ == "__main__":
    main()
