"""What is fitted to one part of the logs: a plan at each caution, and the means to score them on another part."""

from typing import Protocol

import numpy as np

from surefoot.logs.chains import Chains, Forecast
from surefoot.models.transitions import Transitions
from surefoot.policies.policy import Policy


class Plans(Protocol):
    """Its policies are the reference, which is the baseline or else the logged behaviour, and then the plans.

    The last cell stands for observations that the plans know nothing of.
    """

    chains: Chains
    rewards: np.ndarray  # (policies, cells) the mean reward of a step

    def cells(self, codes: np.ndarray) -> np.ndarray:
        """(batch,) the cell of each observation."""

    def chances(self, steps: Transitions) -> tuple[np.ndarray, np.ndarray]:
        """The chance of each logged action: (policies, steps), and (steps,) under the rule that wrote the logs."""

    def values(self, forecast: Forecast, codes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(batch,) what the reference earns from each observation, met at that step of an episode."""

    def value_sums(self, forecast: Forecast, cells: np.ndarray, codes: np.ndarray, ahead: int) -> np.ndarray:
        """(policies, batch) the sum over t of the cell's visits at t, times the observation's value at t + ahead."""

    def behaviour(self) -> Policy:
        """The policy that the logs show."""

    def policy(self, plan: int) -> Policy:
        """The plan at that place in `CAUTIONS`."""
