"""Conservative policy iteration with exact advantages and the greedy chooser."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import optimize

from surefoot import theory
from surefoot.errors import SurefootError
from surefoot.tabular import exact
from surefoot.tabular.chains import policy_table
from surefoot.tabular.history import History, Iterate
from surefoot.tabular.mdp import MDP
from surefoot.tabular.policy_iteration import look_ahead

_HALVINGS = 12


@dataclass(frozen=True, eq=False)
class Direction:
    """The line from π to π′, with what a step rule may know about it, in plain discounted sums."""

    mdp: MDP
    restarts: np.ndarray  # (S,) μ
    policy: np.ndarray  # (S, A) π
    candidate: np.ndarray  # (S, A) π′
    visitation: np.ndarray  # (S,) d_{π,μ}
    gains: np.ndarray  # (S,) Ā

    @property
    def advantage(self) -> float:
        return float(self.visitation @ self.gains)

    def at(self, alpha: float) -> np.ndarray:
        return alpha * self.candidate + (1 - alpha) * self.policy


StepRule = Callable[[Direction], float]


def exact_cpi(
    mdp: MDP,
    policy: Any = None,
    restarts: Any = None,
    *,
    step: str | float | StepRule = "line_search",
    epsilon: float = 1e-6,
    max_updates: int = 1_000,
) -> History:
    """Mix in the greedy policy until its advantage on `restarts` is at most `epsilon`, in plain discounted sums.

    `step` is "paper", "safe", "line_search", a fixed α (1.0 is policy iteration), or a function of a `Direction`.
    The first policy is uniform unless given.
    """
    rule = _step_rule(step)
    restarts = mdp.distribution(restarts)
    policy = exact.uniform_policy(mdp) if policy is None else policy_table(mdp, policy)
    iterates: list[Iterate] = []
    alpha = None
    while True:
        values = exact.state_values(mdp, policy)
        direction = _greedy_direction(mdp, policy, restarts, values)
        value = float(mdp.start @ values)
        restart_value = float(restarts @ values)
        iterates.append(Iterate(len(iterates), value, restart_value, direction.advantage, alpha))
        if direction.advantage <= epsilon:
            return History(tuple(iterates), policy, "small_advantage")
        if len(iterates) > max_updates:
            return History(tuple(iterates), policy, "max_updates")
        alpha = rule(direction)
        policy = direction.at(alpha)


def paper_step(direction: Direction) -> float:
    mdp = direction.mdp
    return theory.conservative_step((1 - mdp.gamma) * direction.advantage, exact.reward_range(mdp), mdp.gamma)


def safe_step(direction: Direction) -> float:
    distance = direction.visitation @ np.abs(direction.candidate - direction.policy).sum(axis=1) / 2
    return theory.safe_step(direction.advantage, float(np.ptp(direction.gains)), float(distance), direction.mdp.gamma)


def line_search(direction: Direction) -> float:
    """The α with the highest η_μ. That need not have one peak, so a grid comes before the local search."""

    def loss(alpha: float) -> float:
        return -exact.performance(direction.mdp, direction.at(alpha), direction.restarts)

    best = min([*(0.5**halvings for halvings in range(_HALVINGS)), safe_step(direction)], key=loss)
    refined = optimize.minimize_scalar(loss, bounds=(best / 2, min(1.0, 2 * best)), method="bounded").x
    return float(min(best, refined, key=loss))


_STEP_RULES: dict[str, StepRule] = {"paper": paper_step, "safe": safe_step, "line_search": line_search}


def _step_rule(step: str | float | StepRule) -> StepRule:
    if callable(step):
        return step
    if isinstance(step, str) and step in _STEP_RULES:
        return _STEP_RULES[step]
    if isinstance(step, Real) and 0 < float(step) <= 1:
        return lambda _: float(step)
    raise SurefootError(f"step must be one of {', '.join(_STEP_RULES)}, or a number above 0 and up to 1, not {step!r}.")


def _greedy_direction(mdp: MDP, policy: np.ndarray, restarts: np.ndarray, values: np.ndarray) -> Direction:
    action_values = look_ahead(mdp, values, mdp.gamma)
    candidate = policy_table(mdp, action_values.argmax(axis=1))
    visitation = exact.visitation(mdp, policy, restarts)
    return Direction(mdp, restarts, policy, candidate, visitation, action_values.max(axis=1) - values)
