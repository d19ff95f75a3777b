"""What each step rule costs on random (Garnet) MDPs: updates with exact advantages, and samples without them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from surefoot.algorithms.policy_gradient import PolicyGradient
from surefoot.algorithms.regression import Regression
from surefoot.experiments import drawing
from surefoot.experiments.drawing import Curve
from surefoot.experiments.exact_values import learning_curve
from surefoot.tabular.cpi import exact_cpi
from surefoot.tabular.examples import garnet
from surefoot.tabular.mdp import MDP
from surefoot.tabular.solve import solve

# A discount this low lets the theorem's rule finish at all.
GAMMA = 0.5
_EXACT: dict[str, str | float] = {"paper": "paper", "safe": "safe", "line search": "line_search", "α = 1": 1.0}
_CHOOSER = Regression(steps=20_000)
_SAMPLED: dict[str, dict[str, Any]] = {
    "theorem": {"step": "theorem", "chooser": _CHOOSER, "epsilon": 0.2},
    "α = 0.1": {"step": 0.1, "chooser": _CHOOSER},
    "α = 1": {"step": 1.0, "chooser": _CHOOSER},
    "certified": {"step": "certified", "chooser": _CHOOSER},
    "gradient": {"step": 1.0, "chooser": PolicyGradient(updates=1)},
}


@dataclass(frozen=True)
class Costs:
    """For each rule and each MDP, what it took to close `share` of the gap to the optimum; infinite if it never did."""

    share: float
    exact_updates: dict[str, list[float]]
    sampled_updates: dict[str, list[float]]
    simulator_steps: dict[str, list[float]]


def compute(problems: int = 3, share: float = 0.25, theorem_steps: float = 3e7) -> Costs:
    mdps = [garnet(10, 3, 2, gamma=GAMMA, seed=seed) for seed in range(problems)]
    costs = Costs(share, {}, {}, {})
    for name, step in _EXACT.items():
        values = [[each.value for each in exact_cpi(mdp, step=step, max_updates=60).iterates] for mdp in mdps]
        curves = [Curve([0.0] * len(each), each) for each in values]
        costs.exact_updates[name] = [_cost(mdp, curve, share)[0] for mdp, curve in zip(mdps, curves, strict=True)]
    for name, settings in _SAMPLED.items():
        settings = {
            "max_steps": theorem_steps if name == "theorem" else theorem_steps / 10,
            "restarts": "start",
            **settings,
        }
        spent = [_cost(mdp, learning_curve(mdp, **settings), share) for mdp in mdps]
        costs.sampled_updates[name], costs.simulator_steps[name] = map(list, zip(*spent, strict=True))
    return costs


def _cost(mdp: MDP, curve: Curve, share: float) -> tuple[float, float]:
    goal = curve.y[0] + share * (solve(mdp).value - curve.y[0])
    update = next((update for update, value in enumerate(curve.y) if value >= goal), None)
    return (math.inf, math.inf) if update is None else (float(update), curve.x[update])


def finding(data: Costs) -> str:
    def median(name: str) -> str:
        return f"{np.median(data.simulator_steps[name]):,.0f} in {np.median(data.sampled_updates[name]):,.0f}"

    return (
        f"To close {data.share:.0%} of the gap, the median simulator steps and updates are {median('theorem')} for "
        f"the theorem's rule and {median('certified')} for certified steps."
    )


def draw(data: Costs) -> Figure:
    goal = f"to close {data.share:.0%} of the gap"
    figure, row = drawing.panels(
        ("Exact advantages", "step rule (one dot for each MDP)", f"updates {goal}"),
        ("Sampled", "step rule", f"updates {goal}"),
        ("Sampled", "step rule", f"simulator steps {goal}"),
    )
    for axes, costs in zip(row, (data.exact_updates, data.sampled_updates, data.simulator_steps), strict=True):
        for place, spent in enumerate(costs.values()):
            axes.semilogy(place + np.linspace(-0.15, 0.15, len(spent)), spent, "o", color=drawing.BLUE, alpha=0.7)
        missed = [sum(map(math.isinf, spent)) for spent in costs.values()]
        labels = [f"{name}\n({count} never)" if count else name for name, count in zip(costs, missed, strict=True)]
        axes.set_xticks(range(len(costs)), labels)
    return figure
