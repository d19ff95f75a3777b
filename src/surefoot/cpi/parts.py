"""The protocols of the chooser and the step rule, and what passes between them and the loop.

Returns here are always rewards: higher is better, whatever the user's units.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np

from surefoot.certify.certifier import Certifier
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.simulators.protocol import Restarts

# What a chooser keeps between rounds. It is stored with the run, and a chooser never changes it in place.
Memory = Mapping[str, np.ndarray]

# The run halts at this many stalls. A round without a gain adds one, and each doubles the data of the next round.
PATIENCE = 5


@dataclass(frozen=True)
class Round:
    """Everything that a part may use in one round. Its stream never certifies anything."""

    runner: Runner
    policy: Policy  # the held policy π
    restarts: Restarts
    stream: Stream
    memory: Memory
    epsilon: float
    stalls: int
    accepted: int  # steps so far
    current_return: float | None  # the latest estimate of π's return from D
    pairs_needed: Callable[[float, float], float]  # to prove a gain whose pairs have this mean and deviation
    untested_steps: int  # simulator steps since the last test
    until: float  # the share of the budget by which the chooser should hand in its candidate
    starved: bool = False  # the chooser could not have doubled its data, so finding nothing shows little

    @property
    def effort(self) -> int:
        return 1 << self.stalls

    @property
    def overdue(self) -> bool:
        return self.runner.budget.used >= self.until

    def affordable_steps(self) -> float:
        """The steps that the chooser's share of the budget still buys."""
        budget = self.runner.budget
        return self.runner.affordable_steps(max(0.0, self.until - budget.used) / max(budget.left, 1e-12))

    def starts(self, count: int) -> np.ndarray:
        """States from μ."""
        return self.restarts.draw(self.runner.simulator, count, self.stream)


@dataclass(frozen=True)
class Proposal:
    policy: Any  # π′: a Policy, or anything that may be given as a baseline
    advantage: float | None = None  # the estimate of 𝔸, in plain rewards: not normalised by 1−γ
    method: str = "custom"
    memory: Memory = field(default_factory=dict)
    progress: bool = False  # a scout is still gaining, so this round is no stall whatever becomes of π′


@runtime_checkable
class Chooser(Protocol):
    def propose(self, round: Round) -> Proposal: ...


@dataclass(frozen=True)
class Decision:
    alpha: float | None  # None refuses the candidate
    reason: str = ""
    test_pairs: int = 0  # the most pairs that the step's test may play; with 0 the step is taken untested
    gain: float | None = None  # the pilot's estimate
    current_return: float | None = None  # the held policy's, or the new one's if the step is taken untested
    doubtful: bool = False  # a gain above ε could be neither ruled out nor proved
    stalled: bool = False  # an untested step that seems to gain nothing
    halt: bool = False
    advantage: float | None = None  # the rule's own estimate of 𝔸, which then replaces the chooser's


@runtime_checkable
class StepRule(Protocol):
    def decide(self, round: Round, candidate: Policy, advantage: float | None) -> Decision: ...


@runtime_checkable
class Explorer(Protocol):
    """A restart distribution that spends simulator steps to widen itself, at the start of a round."""

    def explore(self, round: Round) -> None: ...


@dataclass(frozen=True)
class Parts:
    chooser: Chooser
    step_rule: StepRule
    restarts: Restarts
    explorers: tuple[Explorer, ...]
    seed: tuple[Any, ...]  # the address of the run's random streams
    certifier: Certifier
    epsilon: float | None  # None for a share of the span of the returns seen
    target: float | None
