"""How long a log of a million rows takes to load, and in how much memory. Each is read in a fresh process."""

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
)


def write(kind: str, path: Path, rows: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    generator = np.random.default_rng(0)
    actions = 7_919 * np.arange(5_000) if kind == "5,000 codes" else ACTIONS.get(kind, [0, 1])
    columns = {
        "episode": np.arange(rows) // 100,
        "action": generator.choice(actions, rows),
        "reward": generator.normal(size=rows).round(4),
        "done": np.arange(rows) % 100 == 99,
    }
    for name in "wxyz" if kind == "four floats" else ["stock"]:
        values = generator.normal(size=rows + 1) if kind == "four floats" else generator.integers(100, size=rows + 1)
        columns |= {name: values[:-1], f"next_{name}": values[1:]}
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
    seconds = f"{time.perf_counter() - wall:.1f} | {time.process_time() - processor:.1f}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1_024)
    return f"{steps.interface.actions.count:,} | {seconds} | {peak / 1e9:.2f}"


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    print("| log | file | MB | actions | seconds | CPU seconds | peak GB |")
    print("| --- " * 7 + "|")
    with TemporaryDirectory() as folder:
        for kind, name in LOGS:
            path = Path(folder, name)
            in_fresh_process(write, kind, path, rows)
            print(f"| {kind} | {name} | {path.stat().st_size / 1e6:.0f} | {in_fresh_process(load, path)} |", flush=True)


if __name__ == "__main__":
    main()
