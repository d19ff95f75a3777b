"""The wall time of each verb, from Python and as a command, on a small problem and on a large one.

    python benchmarks/verbs.py

A command's time includes starting Python and loading the compiled code. In Python those have been paid for.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import surefoot

# Each with its arguments, and the steps of a run.
PROBLEMS = {
    "CartPole-v1": ({}, 40_000),
    "Acrobot-v1": ({}, 200_000),
    "LostSales": ({"penalty": 19, "lead_time": 12}, 50_000_000),
}


def verbs(problem: str, arguments: dict, steps: int, folder: Path) -> Iterator[tuple[str, Callable, list]]:
    """Each verb's name, its call and its command. Later ones use the run that `improve` stores."""
    run = folder / "run"
    posed = {"problem": problem, "env_kwargs": arguments}
    named = [problem, "--env-kwargs", json.dumps(arguments)]
    yield "check", lambda: surefoot.check(**posed), ["check", *named]
    yield (
        "improve",
        lambda: surefoot.improve(**posed, max_steps=steps, seed=100, out=run),
        ["improve", *named, "--max-steps", steps, "--seed", 100, "--out", folder / "again"],
    )
    policy = surefoot.load(run).policy
    yield "report", lambda: surefoot.report(run), ["report", run]
    yield (
        "evaluate",
        lambda: surefoot.evaluate(policy=policy, episodes=200, **posed),
        ["evaluate", problem, run, *named[1:], "--episodes", 200],
    )
    yield (
        "compare",
        lambda: surefoot.compare(baseline=None, candidate=policy, episodes=200, **posed),
        ["compare", problem, run, *named[1:], "--episodes", 200],
    )
    yield (
        "export a tree",
        lambda: surefoot.export(surefoot.distill(run, leaves=8), folder / "rule.py"),
        ["export", folder / "again", "--leaves", 8, "--out", folder / "again.py"],
    )


def seconds(work: Callable[[], object]) -> str:
    began = time.perf_counter()
    try:
        work()
    except (surefoot.SurefootError, subprocess.CalledProcessError):
        return f"{time.perf_counter() - began:.1f}, refused"
    return f"{time.perf_counter() - began:.1f}"


def as_command(words: list) -> None:
    subprocess.run([sys.executable, "-m", "surefoot", *map(str, words)], capture_output=True, check=True)


def main() -> None:
    print("| problem | verb | seconds in Python | as a command |\n| --- | --- | --- | --- |")
    for problem, (arguments, steps) in PROBLEMS.items():
        surefoot.improve(problem, env_kwargs=arguments, max_steps=steps // 4)
        with tempfile.TemporaryDirectory() as folder:
            for name, call, words in verbs(problem, arguments, steps, Path(folder)):
                times = seconds(call), seconds(lambda words=words: as_command(words))
                print(f"| {problem} | {name} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
