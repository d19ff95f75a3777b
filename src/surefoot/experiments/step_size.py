"""The gain of one step against α, from policy gradient (α → 0) to policy iteration (α = 1), beside Theorem 4.1."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from surefoot import theory
from surefoot.experiments import drawing
from surefoot.tabular import exact
from surefoot.tabular.examples import Example, garnet, ruinous_step


@dataclass(frozen=True)
class Line:
    """From π to π′, in the paper's normalised values."""

    name: str
    advantage: float
    alphas: list[float]
    gains: list[float]
    bounds: list[float]
    paper_alpha: float
    paper_gain: float


def compute(points: int = 120) -> list[Line]:
    mdp = garnet(20, 4, 3, gamma=0.9)
    uniform = exact.uniform_policy(mdp)
    typical = Example(mdp, uniform, exact.greedy_policy(mdp, uniform), mdp.start)
    return [_line("A random MDP", typical, points), _line("The worst case", ruinous_step(), points)]


def _line(name: str, example: Example, points: int) -> Line:
    mdp = example.mdp
    policy = example.policy
    candidate = example.candidate
    restarts = example.restarts
    before = exact.performance(mdp, policy, restarts, normalised=True)

    def gain(alpha: float) -> float:
        return exact.performance(mdp, exact.mixture(mdp, policy, candidate, alpha), restarts, normalised=True) - before

    advantage = exact.policy_advantage(mdp, policy, candidate, restarts, normalised=True)
    largest = float(np.abs(exact.candidate_advantages(mdp, policy, candidate, normalised=True)).max())
    alphas = np.geomspace(1e-4, 1, points).tolist()
    bounds = [theory.progress_bound(alpha, advantage, largest, mdp.gamma) for alpha in alphas]
    paper = theory.conservative_step(advantage, exact.reward_range(mdp), mdp.gamma)
    return Line(name, advantage, alphas, list(map(gain, alphas)), bounds, paper, gain(paper))


def finding(data: list[Line]) -> str:
    typical, worst = data
    return (
        f"On a random MDP the paper's step takes {typical.paper_gain / max(typical.gains):.2%} of the best gain; in "
        f"the worst case the advantage is {worst.advantage:.2g}, yet a full step loses {-worst.gains[-1]:.2g}."
    )


def draw(data: list[Line]) -> Figure:
    across = "α  (left: policy gradient; right: policy iteration)"
    figure, row = drawing.panels(*((line.name, across, "gain in normalised value") for line in data))
    for axes, line in zip(row, data, strict=True):
        axes.plot(line.alphas, line.gains, color=drawing.BLUE, linewidth=2.5, label="true gain")
        axes.plot(line.alphas, line.bounds, "--", color=drawing.ORANGE, label="progress bound (Theorem 4.1)")
        axes.plot(line.paper_alpha, line.paper_gain, "o", color=drawing.RED, label="the paper's step")
        axes.axhline(0, color=drawing.GREY, linewidth=0.8)
        axes.set_xscale("log")
        axes.set_yscale("symlog", linthresh=1e-5)
        axes.set_yticks([-1, -1e-2, -1e-4, 0, 1e-4, 1e-2, 1])
    drawing.legend_below(figure)
    return figure
