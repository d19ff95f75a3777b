"""What every learned model has, whatever its dynamics."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from surefoot.models.transitions import Transitions
from surefoot.objective import Objective
from surefoot.policies.policy import Policy
from surefoot.simulators.batched.noise import Noise
from surefoot.simulators.batched.simulator import BatchedSimulator, unbounded
from surefoot.simulators.protocol import Capabilities
from surefoot.spaces.interface import Interface

# Next codes, rewards and endings.
Outcome = tuple[np.ndarray, np.ndarray, np.ndarray]


class Model(BatchedSimulator):
    """A simulator whose state is the observation, on the interface of the real system.

    Nothing is known of an action where the data never tried it. It acts there as the usual action does, less a penalty,
    so planning has no reason to stray.

    Attributes:
        behaviour: the policy that the data shows, and the default baseline.
        errors: on held-out steps, by name.
        model_notes: what a result from this model must say.
        unused_columns: the headers of the log's columns that were left out.
        logs: the user's steps that it was learned from.
    """

    kind: ClassVar[Literal["counted", "fitted"]]
    behaviour: Policy
    errors: dict[str, float]
    model_notes: tuple[str, ...]
    unused_columns: tuple[str, ...] = ()
    logs: Transitions | None = None

    def __init__(self, interface: Interface, starts: np.ndarray, seen: np.ndarray, objective: Objective) -> None:
        """`starts` and `seen` are codes: to begin episodes from, and for uniform restarts."""
        self._starts = starts
        self._seen = seen
        super().__init__(
            start=self._draw_start,
            step=self.advance,
            sample_states=self._draw_seen,
            actions=interface.actions.count,
            observation_space=unbounded(interface.observations.size),
            objective=objective,
            name="a learned model",
        )
        self.interface = interface

    @property
    def capabilities(self) -> Capabilities:
        return replace(super().capabilities, model=self.kind, notes=self.model_notes)

    def default_policy(self) -> Policy:
        return self.behaviour

    @abstractmethod
    def advance(self, codes: np.ndarray, actions: np.ndarray, noise: Noise) -> Outcome:
        """One step from each of `codes` (batch, observation size)."""

    @abstractmethod
    def confine(self, candidate: Policy) -> Policy:
        """The candidate, changed so that it takes no action that the data never tried."""

    def _draw_start(self, noise: Noise) -> np.ndarray:
        return np.asarray(self._starts[noise.integers(len(self._starts))])

    def _draw_seen(self, noise: Noise) -> np.ndarray:
        return np.asarray(self._seen[noise.integers(len(self._seen))])


def stray_penalty(rewards: np.ndarray) -> float:
    return float(np.ptp(rewards) or np.abs(rewards).max() or 1.0)


def provenance(steps: Transitions) -> tuple[str, ...]:
    return (
        f"the model was learned from {len(steps):,} steps in {steps.first.sum():,} episodes. It takes the observation "
        "for the whole state; if the logged actions also depended on something else, it can be wrong however small "
        "its held-out error.",
        *steps.notes,
    )
