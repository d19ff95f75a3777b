"""The real steps that learning takes with a model and without one, and the steps that certifying takes beside them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from surefoot.algorithms.learner import LearnerChooser
from surefoot.algorithms.model_based import ModelBased
from surefoot.algorithms.scout import Scout
from surefoot.api.improve import improve
from surefoot.api.measure import evaluate
from surefoot.cpi.parts import Chooser, Proposal, Round
from surefoot.experiments import drawing

# Each problem's target: Gymnasium's own threshold of reward.
TARGETS = {"FrozenLake-v1": 0.7, "CartPole-v1": 475.0}
CHOOSERS = {"model": ModelBased, "scout": Scout}


@dataclass(frozen=True)
class Cost:
    learning: int  # the chooser's real steps
    certifying: int  # all the others: checks, pilots, tests and the audit
    final_return: float  # on fresh episodes, which are counted in neither
    reached: bool


Costs = dict[str, dict[str, list[Cost]]]  # by problem, chooser and seed


@dataclass
class _Metered:
    chooser: Chooser
    steps: int = 0

    def propose(self, round: Round) -> Proposal:
        before = round.runner.budget.steps
        try:
            return self.chooser.propose(round)
        finally:
            self.steps += round.runner.budget.steps - before


def measure(problem: Any, target: float, chooser: str, seed: int, max_steps: int | None, episodes: int) -> Cost:
    """One run from real starts alone, until it reaches the target."""
    metered = _Metered(LearnerChooser(CHOOSERS[chooser]()))
    result = improve(
        problem, chooser=metered, restarts="start", target=target, max_steps=max_steps, seed=seed, workers=1
    )
    final = evaluate(problem, result.policy, episodes=episodes, seed=seed, workers=1).estimate
    return Cost(metered.steps, result.simulator_steps - metered.steps, final, result.stop_reason == "target_reached")


def compute(
    targets: Mapping[str, float] = TARGETS, seeds: int = 1, max_steps: int = 400_000, episodes: int = 200
) -> Costs:
    return {
        problem: {
            name: [measure(problem, target, name, seed, max_steps, episodes) for seed in range(seeds)]
            for name in CHOOSERS
        }
        for problem, target in targets.items()
    }


def median(costs: list[Cost], name: str) -> float:
    return float(np.median([getattr(cost, name) for cost in costs]))


def finding(data: Costs) -> str:
    def summary(costs: list[Cost]) -> str:
        return f"{median(costs, 'learning'):,.0f} (return {median(costs, 'final_return'):.3g})"

    parts = [f"{summary(runs['model'])} against {summary(runs['scout'])} on {name}" for name, runs in data.items()]
    return f"Real steps spent on learning, with a model against without: {'; '.join(parts)}."


def draw(data: Costs) -> Figure:
    figure, row = drawing.panels(*((problem, "", "real steps") for problem in data))
    for axes, runs in zip(row, data.values(), strict=True):
        places = np.arange(len(runs))
        for shift, name, colour in ((-0.2, "learning", drawing.BLUE), (0.2, "certifying", drawing.ORANGE)):
            bars = axes.bar(
                places + shift, [median(costs, name) for costs in runs.values()], 0.38, color=colour, label=name
            )
            axes.bar_label(bars, fmt="{:,.0f}", fontsize=9)
        axes.set_xticks(
            places, [f"{name}\nfinal return {median(costs, 'final_return'):.3g}" for name, costs in runs.items()]
        )
        axes.margins(y=0.1)
    drawing.legend_below(figure)
    return figure
