"""Tetris on a 10×10 board from a random player, beside approximate policy iteration and the reference player DT-10.

    python benchmarks/tetris.py --chart tetris.png

Both methods have the default chooser. Every step's policy is scored afterwards, on games that no run has seen. A
method's scores are kept in the --results folder, so `--methods` can run one and still draw both.
"""

import argparse
import json
from itertools import pairwise
from pathlib import Path

import numpy as np

import surefoot
from surefoot.experiments import drawing
from surefoot.problems import Tetris
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream

METHODS = {
    "surefoot": ("Surefoot", "certified", drawing.BLUE),
    "api": ("approximate policy iteration", 1.0, drawing.RED),
}


def score(problem: Tetris, policy: surefoot.Policy, games: int, workers: int | None) -> dict:
    runner = Runner(problem, problem.objective, Budget(), workers=workers)
    lines = runner.returns(policy, Stream("judge").keys(games)).values
    runner.close()
    return {"lines": lines.mean(), "error": lines.std(ddof=1) / np.sqrt(games)}


def run(problem: Tetris, step: str | float, options: argparse.Namespace) -> list[dict]:
    result = surefoot.improve(
        problem, step=step, max_seconds=options.seconds, seed=options.seed, workers=options.workers, progress=True
    )
    print(result, flush=True)
    points = [{"seconds": 0, "steps": 0} | score(problem, result.baseline, options.games, options.workers)]
    for taken in result.steps:
        games = options.final_games if taken is result.steps[-1] else options.games
        when = {"seconds": taken.seconds, "steps": taken.simulator_steps}
        points.append(when | score(problem, taken.policy, games, options.workers))
    end = {"seconds": result.seconds, "steps": result.simulator_steps}
    return [*points, points[-1 if result.improved else 0] | end]


def describe(name: str, points: list[dict], reference: dict) -> None:
    for point in points[:-1]:
        print("{seconds:6.0f} s {steps:13,} steps {lines:7.0f} ± {error:.0f} lines".format(**point))
    falls = sum(a["lines"] - b["lines"] > 2 * np.hypot(a["error"], b["error"]) for a, b in pairwise(points))
    share = points[-1]["lines"] / reference["lines"]
    print(f"{name}: {share:.0%} of DT-10; {falls} of {len(points) - 2} steps fell by two standard errors or more")


def draw(curves: dict[str, list[dict]], reference: dict, path: Path) -> None:
    figure, (axes,) = drawing.panels(("Tetris, 10×10", "millions of simulator steps", "lines a game"))
    figure.set_figwidth(7)
    for method, points in curves.items():
        label, _, colour = METHODS[method]
        steps, lines, errors = (np.array([point[name] for point in points]) for name in ("steps", "lines", "error"))
        drawing.draw_runs(axes, [drawing.Curve(steps / 1e6, lines)], label, colour)
        axes.errorbar(steps[:-1] / 1e6, lines[:-1], 2 * errors[:-1], fmt="none", color=colour, alpha=0.4)
    drawing.draw_level(axes, reference["lines"], "DT-10")
    drawing.legend_below(figure)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--methods", nargs="*", choices=list(METHODS), default=list(METHODS))
    parser.add_argument("--seconds", type=float, default=1_200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--games", type=int, default=200, help="for each step's policy")
    parser.add_argument("--final-games", type=int, default=1_000, help="for the last policy and for DT-10")
    parser.add_argument("--results", type=Path, default=Path("runs/tetris"))
    parser.add_argument("--chart", type=Path)
    options, problem = parser.parse_args(), Tetris(width=10, height=10)
    options.results.mkdir(parents=True, exist_ok=True)
    files = {method: options.results / f"{method}.json" for method in METHODS}
    for method in options.methods:
        files[method].write_text(json.dumps(run(problem, METHODS[method][1], options)))
    reference = score(problem, problem.dt10(), options.final_games, options.workers)
    print("DT-10: {lines:.0f} ± {error:.0f} lines".format(**reference))
    curves = {method: json.loads(file.read_text()) for method, file in files.items() if file.exists()}
    for method, points in curves.items():
        describe(METHODS[method][0], points, reference)
    if options.chart:
        draw(curves, reference, options.chart)


if __name__ == "__main__":
    main()
