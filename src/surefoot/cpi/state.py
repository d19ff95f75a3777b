"""Where a run stands between two moves."""

from dataclasses import dataclass, field, replace
from typing import Any

from surefoot.cpi.parts import Memory, Search
from surefoot.policies.policy import Policy
from surefoot.records import StopReason
from surefoot.simulators.episodes import Episodes


@dataclass(frozen=True)
class Ledger:
    """The run's counters: the address of its streams, and how near it is to halting."""

    attempt: int = 0  # raised at every resume, so no stream is ever used twice
    rounds: int = 0
    accepted: int = 0
    stalls: int = 0
    doubts: int = 0  # stalls in a row that ended in doubt
    tested_at: int = 0  # the simulator steps spent by the end of the last test
    current_return: float | None = None
    stop_reason: StopReason | None = None


@dataclass(frozen=True)
class State:
    policy: Policy  # the held policy π
    ledger: Ledger = Ledger()
    memory: Memory = field(default_factory=dict)  # the chooser's
    explorer_memories: tuple[Memory, ...] = ()  # one for each explorer, or none before the first round
    candidate: Policy | None = None  # the latest π′
    search: Search = Search()  # the step rule's
    judged: tuple[Episodes, ...] = ()  # for the next round's chooser. They are not stored.

    def counting(self, **changes: Any) -> "State":
        return replace(self, ledger=replace(self.ledger, **changes))
