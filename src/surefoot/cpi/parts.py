"""The protocols of the chooser and the step rule, and what passes between them and the loop.

Returns here are always rewards: higher is better, whatever the user's units.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from surefoot.cpi.schedule import Schedule
from surefoot.estimation.paired import Pairs
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Returns, Runner
from surefoot.seeding import Stream
from surefoot.simulators.episodes import Episodes
from surefoot.simulators.protocol import Restarts

if TYPE_CHECKING:
    from surefoot.cpi.panel import Panel

# What a chooser or an explorer keeps between rounds. It is stored with the run, and must never be changed in place.
Memory = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class HeldReturns:
    """The held policy's side of the pilots so far. Later ones use it too, until that policy moves."""

    policy: Policy
    keys: np.ndarray
    returns: Returns

    def renewed(self, least: int) -> "HeldReturns | None":
        """Without its older half, and at `least` so many. Otherwise one lucky start would mislead every pilot."""
        kept = slice(max(least, len(self.keys) // 2), None)
        return HeldReturns(self.policy, self.keys[kept], self.returns[kept]) if len(self.keys[kept]) else None


@dataclass(frozen=True)
class Leader:
    """The best candidate that is waiting for its test, by the first pairs of its pilot."""

    candidate: Policy
    gain: float
    untested_steps: int  # when it took the lead


@dataclass(frozen=True)
class Search:
    """What a step rule carries from round to round. It is not stored."""

    # These serve under constraints, or on a finite history.
    panel: "Panel | None" = None
    columns: tuple[Policy, ...] = ()  # earlier candidates, which may yet be mixed in
    multipliers: tuple[float, ...] = ()  # one for each constraint
    prices: tuple[float, ...] = ()  # one for each of the constraints' signals; the chooser sees them in its rewards
    learned_at: tuple[float, ...] = ()  # the multipliers when the learner last started afresh
    repriced: bool = False  # they have since moved far
    # These serve the usual pilots.
    held: HeldReturns | None = None
    leader: Leader | None = None
    is_waiting: bool = False  # a candidate that gains is waiting for its test


@dataclass(frozen=True)
class Round:
    """Everything that a part may use in one round. Its stream never certifies anything."""

    runner: Runner
    policy: Policy  # the held policy π
    restarts: Restarts
    stream: Stream
    memory: Memory = field(default_factory=dict)  # what this part gave back last time
    epsilon: float = 0.0
    stalls: int = 0  # rounds without a gain, less those that gains have taken back
    doublings: int = 0  # of this round's data
    accepted: int = 0  # steps so far
    current_return: float | None = None  # the latest estimate of π's return from D
    until: float = 1.0  # the share of the budget by which the chooser should hand in its candidate
    untested_steps: int = 0  # simulator steps since the last test
    schedule: Schedule = Schedule()
    baseline: Policy | None = None  # the policy that the run began with
    rule: Policy | None = None  # the baseline, as far as it has been tuned
    # From (episodes, constraints) slacks, how far inside each limit a policy must be for the audit to prove it.
    margins: Callable[[np.ndarray], np.ndarray] | None = None
    repriced: bool = False  # the prices in the rewards have moved so far that what was learned from them misleads
    is_waiting: bool = False  # see `Search`
    judged: tuple[Episodes, ...] = ()  # of the last pilot and test, if the last proposal asked for them
    # Only a step rule is told these.
    began: float = 0.0  # the share of the budget that was used before its chooser began
    inquiry_share: float = 0.0  # see `Certifier.inquiry_share`
    learning_steps: int = 0  # that this round's chooser took
    reuses_steps: bool = False  # it learns from the pilot's episodes too, and from each step many times
    is_gaining: bool = False  # see `Proposal.progress`
    search: Search = Search()
    settled: bool = False  # see `Proposal`
    starved: bool = False  # the chooser could not have doubled its data, so finding nothing shows little
    pairs_needed: Callable[..., float] | None = None  # see `Certifier.pairs_needed`

    @property
    def effort(self) -> int:
        """How many times the usual data this round should use."""
        return 1 << self.doublings

    @property
    def most_judging_steps(self) -> float:
        """While a learner gains, a longer look at its candidate would take more time than its next round."""
        return self.schedule.judging_multiple * self.learning_steps if self.is_gaining else math.inf

    @property
    def last_chance(self) -> bool:
        """Without a gain, this round ends the run."""
        return self.stalls == self.schedule.patience - 1

    @property
    def second_last_chance(self) -> bool:
        return self.stalls == self.schedule.patience - 2

    @property
    def is_last_call(self) -> bool:
        """Near the end a hint of a gain is enough: a failed test costs only steps and a little of δ."""
        budget = self.runner.budget
        return self.last_chance or self.settled or budget.left < self.schedule.last_call_share * budget.ceiling

    @property
    def explore_now(self) -> bool:
        """Learning has stalled for long enough that broader restarts are worth looking for."""
        return self.last_chance or (self.stalls == self.schedule.patience - 3 and not self.is_waiting)

    @property
    def may_stretch(self) -> bool:
        """The user gave no budget, and the default one is nearly spent. A gain is not given up for that."""
        budget = self.runner.budget
        return budget.elastic and budget.left < self.schedule.stretching_share

    @property
    def overdue(self) -> bool:
        return self.runner.budget.used >= self.until

    def affordable_steps(self) -> float:
        """The steps that the chooser's share of the budget still buys."""
        budget = self.runner.budget
        return self.runner.affordable_steps(max(0.0, self.until - budget.used) / max(budget.left, 1e-12))

    def pairs_to_prove(self, pilot: Pairs, doubt: float = 0.5) -> float:
        """About how many pairs a test would take, if the pilot flatters the gain by `doubt` standard errors."""
        assert self.pairs_needed is not None, "only a step rule is told this"
        return self.pairs_needed(pilot.mean - doubt * pilot.error, pilot.deviation, pilot.low)

    def starts(self, count: int) -> np.ndarray:
        """States from μ."""
        return self.restarts.draw(self.runner.simulator, count, self.stream)


@dataclass(frozen=True)
class Proposal:
    policy: Any  # π′: a Policy, or anything that may be given as a baseline
    advantage: float | None = None  # the estimate of 𝔸, in plain rewards: not normalised by 1−γ
    method: str = "custom"
    memory: Memory = field(default_factory=dict)
    progress: bool = False  # the learner is still gaining, so this round is no stall whatever becomes of π′
    advantage_error: float | None = None  # the standard error of `advantage`, if that comes from fresh states
    settled: bool = False  # more of the same learning would hardly better it, so its test should not wait
    last: bool = False  # if it is refused, the chooser has nothing more to offer
    learns_from_judged: bool = False  # the next round should bring the episodes of its pilot and its test

    def has_advantage(self, schedule: Schedule) -> bool:
        """Whether 𝔸 is clearly positive, so that a small enough step must gain."""
        if self.advantage is None or self.advantage_error is None:
            return False
        return self.advantage > schedule.clear_errors * self.advantage_error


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
    pilot_low: float | None = None  # the least return in the pilot, of either policy
    doubtful: bool = False  # a gain above ε could be neither ruled out nor proved
    lost: bool = False  # the full step clearly loses, so the learner has not yet found its way
    gaining: bool = False  # the candidate waits while learning may yet better the leader, so this is no stall
    stalled: bool = False  # an untested step that seems to gain nothing
    halt: bool = False
    advantage: float | None = None  # the rule's own estimate of 𝔸, which then replaces the chooser's
    candidate: Policy | None = None  # what the rule has made of the chooser's, which it then replaces
    provisional: bool = False  # an untested step, after which only the audit can hand a policy over
    last: bool = False  # the audit needs all that is left of the budget
    search: Search = Search()


@runtime_checkable
class StepRule(Protocol):
    def decide(self, round: Round, candidate: Policy, advantage: float | None) -> Decision: ...


@runtime_checkable
class Explorer(Protocol):
    """A restart distribution that spends simulator steps to widen itself, at the start of a round."""

    def explore(self, round: Round) -> Memory | None:
        """Gives all that it has found, which is stored, and comes back as the next round's `memory`."""
