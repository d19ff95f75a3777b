"""A stored run of many times the usual number of rounds: memory must stay flat, and the time of a round steady.

    python benchmarks/endurance.py [--rounds 200]

A usual run halts after about 20 rounds. This one is kept going at a fixed effort, and takes a step in every round, so
its mixture, its journal and its folder grow as fast as they can.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np

import surefoot
from surefoot.cpi.line_search import Fixed
from surefoot.records import AnyRecord
from surefoot.tabular.examples import garnet

MOST_MEMORY_GROWTH = 1.1
MOST_SLOWDOWN = 1.5


class Tireless:
    def decide(self, round: surefoot.Round, candidate: surefoot.Policy, advantage: float | None) -> surefoot.Decision:
        return replace(Fixed(0.2).decide(round, candidate, advantage), stalled=False)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def endure(problem: str, rounds: int) -> bool:
    marks, built = [], garnet(500, 4, 3) if problem == "random MDP" else problem

    def mark(record: AnyRecord) -> None:
        if record.kind == "accepted":
            marks.append((time.process_time(), peak_megabytes()))
        if len(marks) == rounds:
            raise KeyboardInterrupt  # the audit is no round, and would only add minutes

    with tempfile.TemporaryDirectory() as out:
        # Replay's rounds grow with the steps played, so it has no fixed effort.
        chooser = "auto" if problem == "random MDP" else "scout"
        surefoot.improve(built, chooser=chooser, step=Tireless(), max_steps=1e12, workers=1, out=out, callback=mark)
    clock, memory = np.array(marks).T
    # The first tenth compiles and warms up, so the second is the yardstick.
    seconds = [np.median(tenth) for tenth in np.array_split(np.diff(clock), 10)]
    peaks = [tenth.max() for tenth in np.array_split(memory, 10)]
    steady = seconds[-1] <= MOST_SLOWDOWN * seconds[1] and peaks[-1] <= MOST_MEMORY_GROWTH * peaks[1]
    print(
        f"| {problem} | {rounds} | {seconds[1]:.3f} | {seconds[-1]:.3f} | {peaks[1]:.0f} | {peaks[-1]:.0f} "
        f"| {'steady' if steady else 'GROWS'} |",
        flush=True,
    )
    return bool(steady)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=200)
    rounds = max(20, parser.parse_args().rounds)
    print(
        "| problem | rounds | CPU s a round, early | late | peak MB, early | late | verdict |\n|" + " --- |" * 7,
        flush=True,
    )
    verdicts = []
    for problem in ("CartPole-v1", "random MDP"):
        # A process for each, since the peak of one would hide the growth of the next.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            verdicts.append(pool.submit(endure, problem, rounds).result())
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
