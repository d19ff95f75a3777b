"""What the rules of a policy remember of one episode, and how that travels with a saved state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from surefoot.policies.components import Component, View
from surefoot.policies.rules import ActionError

if TYPE_CHECKING:
    from surefoot.policies.remembering import RememberingRule

# What each rule with memory would do: one action, or one for each row of a batch.
Answers = Mapping[Component, Any]


@dataclass
class Memory:
    """Whoever plays the episode calls `ask` once at every step, whichever component acts, and sets `last_action`."""

    copies: dict["RememberingRule", Any]
    last_action: Any = None

    def ask(self, observation: Any, mask: np.ndarray) -> Answers:
        return {rule: rule.ask_copy(copy, observation, mask, self.last_action) for rule, copy in self.copies.items()}

    def copy(self) -> "Memory":
        return Memory({rule: rule.copied(copy) for rule, copy in self.copies.items()}, self.last_action)


def memory_at(rules: Sequence["RememberingRule"], state: Any) -> Memory:
    """A copy of what the rules remembered in a saved state. A rule that was not there starts afresh."""
    saved: Memory | None = getattr(state[0] if isinstance(state, np.ndarray) else state, "memory", None)
    saved = saved or Memory({})
    copies = {rule: rule.copied(saved.copies[rule]) if rule in saved.copies else rule.begin() for rule in rules}
    return Memory(copies, saved.last_action)


def ask_each(memories: Sequence[Memory], rules: Sequence["RememberingRule"], view: View) -> Answers:
    """One step of several episodes, which have a row of the view each."""
    interface = rules[0].interface
    observations = map(interface.observation, view.codes) if view.observations is None else view.observations
    answers: Answers = {rule: interface.action_space.empty(len(view)) for rule in rules}
    for row, (memory, observation) in enumerate(zip(memories, observations, strict=True)):
        try:
            for rule, action in memory.ask(observation, view.masks[row]).items():
                answers[rule][row] = action
        except ActionError as error:
            error.row = row
            raise
    return answers


def tell_each(memories: Sequence[Memory], taken: np.ndarray) -> None:
    for memory, action in zip(memories, taken.copy(), strict=True):
        memory.last_action = action


def stacked(rules: Sequence["RememberingRule"], steps: Sequence[Answers]) -> Answers:
    """The answers of single steps, as those of a batch."""
    return {rule: np.array([step[rule] for step in steps]) for rule in rules}


def as_records(rules: Sequence["RememberingRule"], answers: Answers) -> np.ndarray:
    """(batch,) the answers as plain data for a trace, with a field for each rule's label."""
    columns = {rule.label: answers[rule] for rule in rules}
    fields = [(label, column.dtype, column.shape[1:]) for label, column in columns.items()]
    records = np.empty(len(answers[rules[0]]), fields)
    for label, column in columns.items():
        records[label] = column
    return records


class _Carrier(float):
    """The first number of a state that is a row. It carries the memory, so states keep their shape and still mix."""

    memory: Memory


def with_memories(states: np.ndarray, memories: Sequence[Memory]) -> np.ndarray:
    """(batch, state size) the rows as objects, from which `memory_at` reads. As floats they are the rows again."""
    rows = states.astype(object)
    for row, memory in zip(rows, memories, strict=True):
        row[0] = _Carrier(row[0])
        row[0].memory = memory.copy()
    return rows
