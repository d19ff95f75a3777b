"""Thrun's chain from its left end: undirected search takes exponential time, and directed exploration does not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from surefoot.api.improve import improve
from surefoot.experiments import drawing
from surefoot.problems.chain import Chain

# The chooser and the restarts of each method.
METHODS = {
    "undirected": ("scout", "start"),
    "counters": ("counters", "start"),
    "E³": ("e3", "start"),
    "archive": ("scout", "archive"),
}
SOLVED = 0.9


@dataclass(frozen=True)
class Solving:
    sizes: list[int]
    max_steps: int
    steps: dict[str, list[int | None]]  # to the certified step that solves the chain; None if the run ended without one


def compute(sizes: Sequence[int] = (5, 10, 15, 25, 50), max_steps: int = 600_000) -> Solving:
    steps = {method: [_steps_to_solve(size, method, max_steps) for size in sizes] for method in METHODS}
    return Solving(list(sizes), max_steps, steps)


def _steps_to_solve(size: int, method: str, max_steps: int) -> int | None:
    chooser, restarts = METHODS[method]
    result = improve(Chain(size), chooser=chooser, restarts=restarts, target=SOLVED, max_steps=max_steps, workers=1)
    return result.steps[-1].simulator_steps if result.stop_reason == "target_reached" and result.steps else None


def finding(data: Solving) -> str:
    def outcome(method: str) -> str:
        solved = [(size, steps) for size, steps in zip(data.sizes, data.steps[method], strict=True) if steps]
        return f"{method} {solved[-1][0]} states in {solved[-1][1]:,} steps" if solved else f"{method} none"

    return f"The longest chain solved, tests included: {'; '.join(map(outcome, data.steps))}."


def draw(data: Solving) -> Figure:
    figure, (axes,) = drawing.panels(("Solving Thrun's chain", "states in the chain", "steps, tests included"))
    sizes = np.array(data.sizes)
    colours = (drawing.RED, drawing.GREEN, drawing.BLUE, drawing.ORANGE)
    top = 2 * data.max_steps
    for (method, steps), colour in zip(data.steps.items(), colours, strict=True):
        found = np.array(steps, float)
        axes.loglog(sizes, found, "o-", color=colour, label=method)
        if np.isnan(found).any():
            axes.plot(sizes, np.where(np.isnan(found), top, np.nan), "x", color=colour, label=f"{method}: unsolved")
    every = np.arange(sizes.min(), sizes.max() + 1)
    axes.plot(every, 3 * (2.0**every - every - 1), ":", color=drawing.GREY, label="a random walk's first success")
    axes.set_ylim(1_000, 1.5 * top)
    axes.set_xticks(sizes, map(str, sizes))
    axes.set_xticks([], minor=True)
    drawing.legend_below(figure, 2)
    return figure
