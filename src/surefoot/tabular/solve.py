"""The optimal values and policy of a finite MDP."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.objective import Objective
from surefoot.sheets import write_sheet
from surefoot.tabular.average import average_policy_iteration
from surefoot.tabular.mdp import MDP
from surefoot.tabular.modified_policy_iteration import modified_policy_iteration
from surefoot.tabular.policy_iteration import policy_iteration
from surefoot.tabular.table import Names

_SMALL = 100
# Nearer to 1, the bounds that stop modified policy iteration magnify rounding too much.
_NEARLY_UNDISCOUNTED = 1 - 1e-6
_LARGEST_VALUE = 1e290


@dataclass(frozen=True, eq=False)
class Solution:
    """An optimal policy and what it is worth, in plain discounted sums or in average reward per step.

    Attributes:
        values: (S,) the optimal value of each state.
        policy: (S,) the index of an optimal action in each state.
        value: the mean of `values` over the start distribution.
        unused_columns: the headers of the table's columns that were left out.
    """

    values: np.ndarray
    policy: np.ndarray
    value: float
    state_names: Names = field(default=None, repr=False)
    action_names: Names = field(default=None, repr=False)
    unused_columns: tuple[str, ...] = ()
    added_ending: bool = field(default=False, repr=False)

    def rows(self) -> list[tuple[str | int, str | int, float]]:
        """(state, action, value) for each state, by name where the MDP has names."""
        states = self.state_names or range(len(self.values))
        actions = [self.action_names[action] if self.action_names else action for action in self.policy.tolist()]
        rows: list[Any] = list(zip(states, actions, self.values.tolist(), strict=True))
        return rows[:-1] if self.added_ending else rows

    @property
    def named_policy(self) -> dict[str | int, str | int]:
        """The action of each state, by name where the MDP has names."""
        return {state: action for state, action, _ in self.rows()}

    def write_csv(self, path: str | Path) -> None:
        """Write the columns state, action and value."""
        write_sheet(path, ("state", "action", "value"), self.rows())


def solve(
    mdp: MDP, *, objective: str | None = None, tolerance: float = 1e-11, max_iterations: int = 100_000
) -> Solution:
    """Solve `mdp` exactly.

    Args:
        objective: "average" for the long-run reward per step. Default: the sum of rewards under the MDP's own γ.
        tolerance: the error allowed in each value, as a share of the largest one, as far as 64-bit floats allow.
        max_iterations: improvements of the policy after which to give up, with an error.
    """
    _require_solvable(mdp, tolerance)
    # This refuses an unknown objective, and a discounted one without a discount.
    if Objective(objective or "total", 1.0 if objective == "average" else mdp.gamma).kind == "average":
        found = average_policy_iteration(mdp, max_iterations)
    elif mdp.states <= _SMALL or mdp.gamma > _NEARLY_UNDISCOUNTED:
        found = policy_iteration(mdp, max_iterations)
    else:
        found = modified_policy_iteration(mdp, tolerance, max_iterations)
    if found is None:
        raise SurefootError(f"The MDP is not solved after {max_iterations:,} iterations. Raise max_iterations.")
    values, policy = found
    values = np.where(mdp.ending, 0.0, values)
    value = float(mdp.start @ values)
    return Solution(
        values, policy, value, mdp.state_names, mdp.action_names, mdp.unused_columns, mdp.labels.added_ending
    )


def _require_solvable(mdp: MDP, tolerance: float) -> None:
    if not isinstance(mdp, MDP):
        raise SurefootError(
            f"solve takes a surefoot.MDP, not a {type(mdp).__name__}. See MDP.from_csv and MDP.from_gymnasium."
        )
    if not 0 <= tolerance < 1:
        raise SurefootError(f"tolerance is a share of the largest value, from 0 to below 1, not {tolerance}.")
    if max(mdp.rewards.max(), -mdp.rewards.min()) > _LARGEST_VALUE:
        raise SurefootError(f"Rewards beyond ±{_LARGEST_VALUE:g} overflow when they are summed. Scale them down.")
