"""Kill stored runs at random moments. Each must load, keep every step that it announced, and resume to its end.

    python benchmarks/crashes.py [--kills 50] [--ctrl-c]

Needs a system that can fork, so that each victim starts with its native code already compiled.
"""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

import surefoot
from surefoot.confidence.stakes import audit_stake, step_stake
from surefoot.records import AnyRecord

JOBS = [
    {"problem": "CartPole-v1", "horizon": 50, "max_steps": 50_000},
    {"problem": "LostSales", "env_kwargs": {"penalty": 4, "lead_time": 2}, "max_seconds": 2},
]


def victim(job: dict, out: Path, pipe: Connection) -> None:
    surefoot.improve(**job, workers=1, out=out, callback=pipe.send)


def kill_once(job: dict, out: Path, delay: float, blow: signal.Signals) -> tuple[list[AnyRecord], int | None]:
    """The records that the run announced before it was struck, `delay` seconds after its first, and its exit code."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=victim, args=(job, out, writer))
    process.start()
    writer.close()
    announced = [reader.recv()]
    time.sleep(delay)
    os.kill(process.pid, blow)
    try:
        while True:
            announced.append(reader.recv())
    except (EOFError, OSError):
        process.join()
    return announced, process.exitcode


def accounts_are_sound(records: tuple[AnyRecord, ...]) -> bool:
    failed = audits = 0
    for record in records:
        if record.kind == "staked":
            is_audit = record.purpose == "audit"
            if record.stake != (audit_stake(0.05, audits + 1) if is_audit else step_stake(0.05, failed)):
                return False
            failed, audits = failed + (not is_audit), audits + is_audit
        failed -= record.kind == "accepted"
    return True


def faults(out: Path, announced: list[AnyRecord]) -> list[str]:
    try:
        loaded, resumed = surefoot.load(out), surefoot.resume(out, workers=1)
    except surefoot.SurefootError as error:
        return [str(error)]
    checks = {
        "an announced record was lost": loaded.records[: len(announced)] == tuple(announced),
        "resuming changed the past": resumed.records[: len(loaded.records)] == loaded.records,
        "the resumed run did not finish": resumed.records[-1].kind == "finished",
        "a stake does not follow from the journal": accounts_are_sound(resumed.records),
    }
    return [fault for fault, passed in checks.items() if not passed]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--ctrl-c", action="store_true", help="interrupt in place of kill -9; the run must return")
    arguments = parser.parse_args()
    blow, generator = signal.SIGINT if arguments.ctrl_c else signal.SIGKILL, np.random.default_rng(0)
    # The first run of each job compiles it, and the second times it.
    timings = [[surefoot.improve(**job, workers=1).records for _ in range(2)][1] for job in JOBS]
    durations = [records[-1].seconds - records[0].seconds for records in timings]
    failures = cut_short = steps = 0
    for kill in range(arguments.kills):
        job, delay = JOBS[kill % len(JOBS)] | {"seed": kill}, generator.uniform(0, durations[kill % len(JOBS)])
        with tempfile.TemporaryDirectory() as folder:
            announced, code = kill_once(job, Path(folder, "run"), delay, blow)
            found, last = faults(Path(folder, "run"), announced), announced[-1].kind
        if arguments.ctrl_c and code and last != "finished":
            found.append(f"the run ended with status {code} and no result")
        failures, cut_short = failures + bool(found), cut_short + (last != "finished")
        steps += sum(record.kind == "accepted" for record in announced)
        print(
            f"{kill + 1:3} {job['problem']:12} at {delay:4.2f} s, after {last:9} {'; '.join(found) or 'sound'}",
            flush=True,
        )
    print(f"{arguments.kills} kills, {cut_short} before the run's end, {steps} announced steps: {failures} failed.")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
