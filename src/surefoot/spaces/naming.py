"""What to call the numbers of an observation and of an action, by the user's names or else by their places."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from surefoot.display import exact
from surefoot.errors import SurefootError
from surefoot.names import Names, one_line
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.interface import Interface

TIME_LEFT = "steps left"


@dataclass(frozen=True)
class Naming:
    """Making one refuses names that do not fit the spaces."""

    interface: Interface
    names: Names = field(default_factory=Names)

    def __post_init__(self) -> None:
        interface = self.interface
        observations = interface.observations
        for_observations = {observations.size: "number in an observation"}
        if interface.per_action:
            for_observations = {observations.size // interface.actions.count: "feature of an action"}
        elif observations.kind == "discrete":
            for_observations.setdefault(observations.count, "state")
        for_actions = {interface.actions.size: "dimension of the action"}
        if not interface.vectors:
            for_actions.setdefault(interface.actions.count, "action")
        for part, counts in (("observations", for_observations), ("actions", for_actions)):
            if (given := len(getattr(self.names, part))) and given not in counts:
                wanted = ", or ".join(f"{count:,}, one for each {what}" for count, what in counts.items())
                raise SurefootError(f"names has {given:,} for the {part}, but this problem takes {wanted}.")
        for name in self.names.units:
            if name not in (known := [*self.features, *self.dimensions]):
                raise SurefootError(f"names has a unit for {name!r}, which is not among {', '.join(known[:20])}.")

    @cached_property
    def state_labels(self) -> tuple[str, ...]:
        """The name of each state, if the user gave those."""
        given = self.names.observations
        return given if self.interface.observations.kind == "discrete" and len(given) > 1 else ()

    @cached_property
    def action_labels(self) -> tuple[str, ...]:
        """The name of each listed action, if the user gave those."""
        return self.names.actions if len(self.names.actions) != self.interface.actions.size else ()

    @cached_property
    def features(self) -> list[str]:
        """Of each number in an observation, or where each action has features, of each of those."""
        observations = self.interface.observations
        if self.names.observations and not self.state_labels:
            return list(self.names.observations)
        if self.interface.per_action:
            return [f"feature {place}" for place in range(observations.size // self.interface.actions.count)]
        return ["state"] if observations.kind == "discrete" else _by_place(observations, "observation")

    @cached_property
    def columns(self) -> list[str]:
        """Of each column of the codes."""
        names = self.features
        if self.interface.per_action:
            names = [f"{name} of {self.action(row)}" for row in range(self.interface.actions.count) for name in names]
        return [*names, *[TIME_LEFT] * self.interface.timed]

    @cached_property
    def dimensions(self) -> list[str]:
        """Of each number in an action."""
        if self.names.actions and not self.action_labels:
            return list(self.names.actions)
        return _by_place(self.interface.actions, "action")

    def unit_of_column(self, column: int) -> str:
        timed = column >= self.interface.observations.size
        return "" if timed else self.unit(self.features[column % len(self.features)])

    def unit(self, name: str) -> str:
        return self.names.units.get(name, "")

    def heading(self, name: str) -> str:
        """For an axis or a table's column."""
        return f"{name} ({self.unit(name)})" if self.unit(name) else name

    def observed(self, column: int, code: float) -> str:
        """One number of an observation, as a person would write it."""
        if self.state_labels and not column:
            return self.state_labels[int(code) - self.interface.observations.starts[0]]
        return _written(self.interface.observations, column, code)

    def chosen(self, dimension: int, code: float) -> str:
        """One number of an action, as a person would write it."""
        return _written(self.interface.actions, dimension, code)

    def action(self, index: int) -> str:
        """A listed action."""
        if self.action_labels:
            return self.action_labels[index]
        codes = self.interface.actions.codes_at(np.array([index]))[0]
        values = [self.chosen(dimension, code) for dimension, code in enumerate(codes)]
        if self.names.actions:
            return ", ".join(map("{} {}".format, self.dimensions, values))
        return f"action {values[0]}" if len(values) == 1 else f"action ({', '.join(values)})"


def leaf_of_each(encoding: Encoding) -> list[Encoding]:
    """The leaf of the space that each column belongs to."""
    return [leaf for leaf in encoding.leaves() for _ in range(leaf.size)]


def _written(encoding: Encoding, column: int, code: float) -> str:
    values = leaf_of_each(encoding)[column].values if column < encoding.size else ()
    return one_line(str(values[int(code)])) if values else exact(code)


def _by_place(encoding: Encoding, stem: str) -> list[str]:
    return list(map(one_line, _paths(encoding, "" if encoding.kind == "dict" else stem)))


def _paths(encoding: Encoding, stem: str) -> Iterator[str]:
    for key, part in zip(encoding.keys, encoding.parts, strict=True):
        yield from _paths(part, f"{stem}[{key}]" if stem else str(key))
    if not encoding.parts:
        for index in np.ndindex(encoding.shape):
            yield stem if encoding.size == 1 else f"{stem}[{', '.join(map(str, index))}]"
