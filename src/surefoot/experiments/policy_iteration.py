"""Approximate policy iteration against CPI, with one regressor that is too weak for the problem and one budget."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.dummy import DummyRegressor
from sklearn.tree import DecisionTreeRegressor

from surefoot.algorithms.regression import Regression
from surefoot.experiments import drawing
from surefoot.experiments.drawing import Curve
from surefoot.experiments.exact_values import learning_curve
from surefoot.tabular.examples import garnet, switched_corridor
from surefoot.tabular.mdp import MDP

_METHODS = {"policy iteration (step=1.0)": (1.0, drawing.RED), "CPI (certified steps)": ("certified", drawing.BLUE)}


@dataclass(frozen=True)
class Contest:
    name: str
    policy_iteration: list[Curve]
    conservative: list[Curve]


def compute(seeds: int = 2, max_steps: int = 1_500_000, problems: int = 2) -> list[Contest]:
    mostly_left = np.tile([0.85, 0.15], (4, 1))
    cases = [
        ("A corridor whose cells look alike", switched_corridor(), DummyRegressor(), mostly_left),
        (
            "A random MDP, and trees with one split",
            garnet(12, 3, 1, gamma=0.8),
            DecisionTreeRegressor(max_depth=1),
            None,
        ),
    ]
    return [_contest(*case, seeds, max_steps) for case in cases[:problems]]


def _contest(name: str, mdp: MDP, regressor: Any, baseline: Any, seeds: int, max_steps: int) -> Contest:
    shared = {"chooser": Regression(regressor, steps=30_000), "restarts": "start", "max_steps": max_steps}
    runs = [
        [learning_curve(mdp, baseline=baseline, step=step, seed=seed, **shared) for seed in range(seeds)]
        for step, _ in _METHODS.values()
    ]
    return Contest(name, *runs)


def changes(runs: list[Curve]) -> np.ndarray:
    """What each step of these runs truly gained."""
    return np.concatenate([np.diff(run.y) for run in runs])


def finding(data: list[Contest]) -> str:
    greedy = changes([run for contest in data for run in contest.policy_iteration])
    careful = changes([run for contest in data for run in contest.conservative])
    return (
        f"{(greedy < -1e-9).sum()} of policy iteration's {len(greedy)} steps lost value, and "
        f"{(careful < -1e-9).sum()} of CPI's {len(careful)}."
    )


def draw(data: list[Contest]) -> Figure:
    figure, row = drawing.panels(*((contest.name, "millions of simulator steps", "true value") for contest in data))
    for axes, contest in zip(row, data, strict=True):
        both = (contest.policy_iteration, contest.conservative)
        end = 1.05 * max(run.x[-1] for runs in both for run in runs)
        for runs, (label, (_, colour)) in zip(both, _METHODS.items(), strict=True):
            # A run's last policy holds from then on.
            held = [Curve([x / 1e6 for x in (*run.x, end)], [*run.y, run.y[-1]]) for run in runs]
            drawing.draw_runs(axes, held, label, colour)
        drawing.draw_level(axes, contest.conservative[0].y[0], "the first policy")
    drawing.legend_below(figure)
    return figure
