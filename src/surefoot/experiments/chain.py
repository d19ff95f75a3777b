"""Thrun's chain: from D a gradient's size is cheap to learn and its direction is not; a uniform μ makes it easy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from surefoot.algorithms.policy_gradient import step_weights, table_gradient
from surefoot.algorithms.regression import Regression
from surefoot.api.options import Settings
from surefoot.api.session import session
from surefoot.cpi.parts import Decision, Round
from surefoot.experiments import drawing
from surefoot.experiments.exact_values import learning_curve
from surefoot.policies.adapting import uniform_policy
from surefoot.policies.policy import Policy
from surefoot.rollouts.budget import Budget
from surefoot.seeding import Stream
from surefoot.tabular import exact
from surefoot.tabular.examples import thrun_chain
from surefoot.tabular.policy_gradient import softmax_gradient
from surefoot.tabular.solve import solve

GAMMA = 0.9
HORIZON = 60
TRIALS = 9
SIZE_TOLERANCE = 0.002
LEAST_COSINE = 0.7
UPDATES = 30


@dataclass(frozen=True)
class Chains:
    gradient_sizes: list[int]
    for_magnitude: list[int]  # episodes
    for_direction: list[int]
    cpi_sizes: list[int]
    from_start: list[float]  # the final value from D, as a share of the optimum
    from_uniform: list[float]


@dataclass(frozen=True)
class _HalfSteps:
    """A fixed number of steps of α = ½. A gain on μ shows on D only near the end, so a test on D would refuse them."""

    def decide(self, round: Round, candidate: Policy, advantage: float | None) -> Decision:
        return Decision(0.5, halt=round.accepted >= UPDATES)


def compute(gradient_sizes: Sequence[int] = range(4, 13), cpi_sizes: Sequence[int] = (5, 10, 15, 20, 25)) -> Chains:
    magnitude, direction = map(list, zip(*map(_episodes_needed, gradient_sizes), strict=True))
    start, uniform = ([_share_of_optimum(size, restarts) for size in cpi_sizes] for restarts in ("start", "uniform"))
    return Chains(list(gradient_sizes), magnitude, direction, list(cpi_sizes), start, uniform)


def _episodes_needed(size: int) -> tuple[int, int]:
    """The first count, doubling from 2, at which most trials get the gradient's length right, and its direction."""
    mdp = thrun_chain(size, GAMMA)
    needed = dict[str, int]()
    count = 2
    truth = softmax_gradient(mdp, exact.uniform_policy(mdp)).ravel()
    stream = Stream("chain", size)
    with session(mdp, Settings(workers=1), Budget()) as runner:
        policy = uniform_policy(runner.simulator.interface)
        while len(needed) < 2:
            trials = (runner.play(policy, stream.keys(count), limits=HORIZON, record=True) for _ in range(TRIALS))
            sums = [table_gradient(policy, trial, step_weights(trial, GAMMA)).ravel() for trial in trials]
            estimates = (1 - GAMMA) * np.array(sums) / count
            lengths = np.linalg.norm(estimates, axis=1)
            length = np.linalg.norm(truth)
            if np.mean(np.abs(lengths - length) <= SIZE_TOLERANCE) > 0.5:
                needed.setdefault("magnitude", count)
            if np.mean(estimates @ truth > LEAST_COSINE * lengths * length) > 0.5:
                needed.setdefault("direction", count)
            count *= 2
    return needed["magnitude"], needed["direction"]


def _share_of_optimum(size: int, restarts: str) -> float:
    mdp = thrun_chain(size, GAMMA)
    chooser = Regression(steps=60_000, lookahead=HORIZON)
    curve = learning_curve(mdp, chooser=chooser, step=_HalfSteps(), restarts=restarts, horizon=HORIZON)
    return curve.y[-1] / solve(mdp).value


def finding(data: Chains) -> str:
    return (
        f"With {data.gradient_sizes[-1]} states the gradient's size takes {data.for_magnitude[-1]:,} episodes and its "
        f"direction {data.for_direction[-1]:,}; with {data.cpi_sizes[-1]}, CPI reaches {data.from_start[-1]:.0%} of "
        f"the optimum from the start and {data.from_uniform[-1]:.0%} from uniform restarts."
    )


def draw(data: Chains) -> Figure:
    figure, (left, right) = drawing.panels(
        ("Estimating the gradient from the start", "states in the chain", "episodes needed"),
        (f"CPI after {UPDATES} updates", "states in the chain", "value from D, as a share of the optimum"),
    )
    sizes = data.gradient_sizes
    left.semilogy(sizes, data.for_direction, "o-", color=drawing.RED, label=f"direction, to a cosine of {LEAST_COSINE}")
    left.semilogy(sizes, data.for_magnitude, "s-", color=drawing.GREEN, label=f"size, to ±{SIZE_TOLERANCE}")
    right.plot(data.cpi_sizes, data.from_uniform, "o-", color=drawing.BLUE, label="μ uniform")
    right.plot(data.cpi_sizes, data.from_start, "s--", color=drawing.ORANGE, label="μ = the start")
    right.set_xticks(data.cpi_sizes)
    for axes in (left, right):
        axes.legend(frameon=False)
    return figure
