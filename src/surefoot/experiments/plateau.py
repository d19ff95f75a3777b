"""The paper's two states: the exact gradient sits on a plateau that exact CPI from a uniform μ never meets."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from surefoot.experiments import drawing
from surefoot.experiments.drawing import Curve
from surefoot.tabular.average import average_reward
from surefoot.tabular.cpi import Direction, exact_cpi, line_search, safe_step
from surefoot.tabular.cpi import StepRule as ExactRule
from surefoot.tabular.examples import plateau
from surefoot.tabular.policy_gradient import gradient_flow

NEARLY_BEST = 1.9


@dataclass(frozen=True)
class Plateau:
    """Average rewards: against time for the flow, and against updates for CPI."""

    flow: Curve
    safe: Curve
    line_search: Curve


def compute(points: int = 200) -> Plateau:
    example = plateau()
    times = np.geomspace(0.1, 1e8, points)
    flow = gradient_flow(example.mdp, example.policy, times=times, average=True)
    return Plateau(Curve(times.tolist(), [step.value for step in flow.iterates]), _cpi(safe_step), _cpi(line_search))


def _cpi(rule: ExactRule) -> Curve:
    example = plateau()
    rewards = []

    def noting(direction: Direction) -> float:
        rewards.append(average_reward(example.mdp, direction.policy))
        return rule(direction)

    last = exact_cpi(example.mdp, example.policy, example.restarts, step=noting, epsilon=1e-4, max_updates=5_000).policy
    rewards.append(average_reward(example.mdp, last))
    return Curve(list(map(float, range(len(rewards)))), rewards)


def escape(curve: Curve) -> float:
    return next((x for x, y in zip(curve.x, curve.y, strict=True) if y > NEARLY_BEST), np.inf)


def finding(data: Plateau) -> str:
    return (
        f"The gradient flow passes an average reward of {NEARLY_BEST} at time {escape(data.flow):.1e}; CPI does after "
        f"{escape(data.line_search):,.0f} updates with a line search and {escape(data.safe):,.0f} with the safe step."
    )


def draw(data: Plateau) -> Figure:
    figure, (left, right) = drawing.panels(
        ("Exact policy gradient", "time of the gradient flow", "average reward"),
        ("Exact CPI from a uniform μ", "updates", "average reward"),
    )
    left.semilogx(data.flow.x, data.flow.y, color=drawing.RED, label="gradient flow")
    right.plot(data.line_search.x, data.line_search.y, "o-", color=drawing.BLUE, label="CPI, line search")
    right.plot(data.safe.x, data.safe.y, color=drawing.GREEN, label="CPI, safe step")
    right.set_xscale("symlog", linthresh=1)
    for axes in (left, right):
        drawing.draw_level(axes, 2, "the optimum")
        axes.set_ylim(0.5, 2.1)
    drawing.legend_below(figure)
    return figure
