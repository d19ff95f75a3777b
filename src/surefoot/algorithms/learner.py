"""What a learner is, and the adapter that makes one a `Chooser`.

A learner is a frozen dataclass of settings. All that it learns is in its state, a frozen dataclass of plain data (see
`cpi.memory`), which it never changes in place. So one state advanced twice gives one result, and a stored run resumes
with everything that its learner knew.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar, runtime_checkable

from surefoot.cpi.memory import from_memory, to_memory
from surefoot.cpi.parts import Proposal, Round

State = TypeVar("State")


@runtime_checkable
class Learner(Protocol[State]):
    @property
    def state_type(self) -> type[State]:
        """Its annotations say how a stored state is read back."""

    def init(self, round: Round) -> State:
        """The state that it starts from, given the held policy. This may play episodes."""

    def update(self, state: State, round: Round) -> tuple[State, Proposal]:
        """One round of learning, and the candidate that comes of it. All randomness is from the round's stream."""

    def timeless(self, state: State) -> State | None:
        """What stays true when another learner has moved the held policy, or None to start again from that policy."""


@dataclass(frozen=True)
class LearnerChooser:
    """A learner as a `Chooser`. Only here does a learner's state become the run's `Memory`, and come back."""

    learner: Learner[Any]

    def propose(self, round: Round) -> Proposal:
        state = None if round.repriced else from_memory(self.learner.state_type, round.memory)
        round = replace(round, memory={})
        if state is None:
            state = self.learner.init(round)
        state, proposal = self.learner.update(state, round)
        return replace(proposal, memory=to_memory(state))
