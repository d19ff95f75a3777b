"""Each move of a run is added to its history, then stored, and only then shown."""

from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from surefoot.cpi.loop import Loop
from surefoot.cpi.state import State
from surefoot.records import AnyRecord, Certificate, Stopped, StopReason
from surefoot.runs.history import History
from surefoot.runs.manifest import Checkpoint, Grant
from surefoot.runs.writing import Writer
from surefoot.seeding import Stream

Listener = Callable[[AnyRecord], object]


@dataclass
class Recorder:
    history: History
    loop: Loop
    grant: Grant
    progress: list[Listener] = field(default_factory=list)
    callback: Listener | None = None
    writer: Writer | None = None

    def commit(self, state: State, records: list[AnyRecord]) -> None:
        budget = self.loop.runner.budget
        now = {
            "seconds": self.grant.seconds_before + budget.seconds,
            "simulator_steps": int(self.grant.steps_before + budget.steps),
            "budget_left": float(max(0.0, 1 - budget.used)),
        }
        records = [msgspec.structs.replace(record, **now) for record in records]
        self.history = self.history.after(state, records)
        self.loop.certifier.book(self.history.records)
        self.store()
        for record in records:
            for listener in [*self.progress, *([self.callback] if self.callback else [])]:
                listener(record)

    def note(self, record: AnyRecord) -> None:
        """A record that leaves the state as it is."""
        self.commit(self.history.state, [record])

    def stop(self, reason: StopReason) -> None:
        self.commit(self.history.state.counting(stop_reason=reason), [Stopped(reason)])

    def store(self) -> None:
        if self.writer is not None:
            self.writer.commit(self.history, self.checkpoint())

    def checkpoint(self) -> Checkpoint:
        loop = self.loop
        loop.certifier.note_checks()
        target = None if loop.target is None else loop.runner.objective.shown(loop.target)
        return Checkpoint(self.history.state.ledger, loop.certifier.accounts, self.grant, target)

    def unaudited(self) -> Certificate:
        runner, certifier = self.loop.runner, self.loop.certifier
        return self.history.unaudited(runner.objective, certifier.delta, certifier.cap, runner.return_range is not None)

    def stream(self, purpose: str) -> Stream:
        """For what happens once in each attempt at the run."""
        return Stream(*self.loop.seed, purpose, self.history.state.ledger.attempt)
