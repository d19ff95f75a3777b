"""Theorem 4.4 with exact advantages, as μ moves from D to uniform: its updates and its gap, beside their bounds."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from surefoot import theory
from surefoot.experiments import drawing
from surefoot.tabular import exact
from surefoot.tabular.cpi import Direction, exact_cpi
from surefoot.tabular.examples import combination_lock
from surefoot.tabular.optimality import optimality_gap

GAMMA = 0.8


@dataclass(frozen=True)
class Halt:
    uniform_share: float
    updates: int
    most_updates: int
    gap: float
    bound: float
    restart_bound: float


def compute(
    shares: Sequence[float] = (0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 1.0), epsilon: float = 0.012, states: int = 6
) -> list[Halt]:
    """`epsilon` is the paper's, normalised."""
    return [_halt(share, epsilon, states) for share in shares]


def _halt(share: float, epsilon: float, states: int) -> Halt:
    mdp = combination_lock(states, GAMMA)
    restarts = (1 - share) * mdp.start + share / states
    reward_range = exact.reward_range(mdp)

    def step(direction: Direction) -> float:
        return theory.theorem_step((1 - GAMMA) * direction.advantage, epsilon, reward_range, GAMMA)

    most = theory.halting_bound(epsilon, reward_range)
    history = exact_cpi(mdp, None, restarts, step=step, epsilon=2 * epsilon / 3 / (1 - GAMMA), max_updates=most)
    found = optimality_gap(mdp, history.policy, restarts)
    return Halt(share, history.updates, most, found.gap, found.bound, found.restart_bound)


def finding(data: list[Halt]) -> str:
    first = data[0]
    last = data[-1]
    return (
        f"No run uses more than {max(halt.updates for halt in data):,} of the {last.most_updates:,} updates allowed; "
        f"as μ goes to uniform the gap falls from {first.gap:.2g} to {last.gap:.2g}, and its tighter bound from "
        f"{first.bound:.3g} to {last.bound:.2g}."
    )


def draw(data: list[Halt]) -> Figure:
    across = "share of μ that is uniform (the rest is D)"
    shares = [halt.uniform_share for halt in data]
    figure, (left, right) = drawing.panels(
        ("Updates until the halt", across, "updates"), ("Distance from optimal at the halt", across, "value from D")
    )
    left.semilogx(shares, [halt.most_updates for halt in data], "--", color=drawing.ORANGE, label="bound 72R²/ε²")
    left.semilogx(shares, [halt.updates for halt in data], "o-", color=drawing.BLUE, label="used")
    left.set_yscale("symlog", linthresh=1)
    right.loglog(
        shares, [halt.restart_bound for halt in data], "--", color=drawing.ORANGE, label="bound through μ (4.5)"
    )
    right.loglog(shares, [halt.bound for halt in data], "-.", color=drawing.GREEN, label="bound through d (6.2)")
    right.loglog(shares, [halt.gap for halt in data], "o-", color=drawing.BLUE, label="true gap")
    for axes in (left, right):
        axes.legend(frameon=False)
    return figure
