"""Steps of a real system, explored or logged, from which a model is learned."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import Space

from surefoot.errors import SurefootError
from surefoot.models.from_arrays import read_arrays
from surefoot.models.log import Log
from surefoot.models.logged_spaces import action_space_of, codes_in, observation_space_of, recoded
from surefoot.models.ordering import in_order, with_beginnings
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.interface import Interface

if TYPE_CHECKING:
    from surefoot.api.types import TableSource
    from surefoot.sheets.headers import ColumnNames

_ARRAYS = ("codes", "actions", "rewards", "next_codes", "ended", "first", "masks", "propensities")


@dataclass(frozen=True, eq=False, repr=False)
class Transitions:
    interface: Interface
    codes: np.ndarray  # (steps, observation size)
    actions: np.ndarray  # (steps,) numbered from 0
    rewards: np.ndarray  # (steps,)
    next_codes: np.ndarray  # (steps, observation size); the same as `codes` where the step ended its episode
    ended: np.ndarray  # (steps,) True for an ending, never for a cut-off
    first: np.ndarray  # (steps,) whether the step began an episode
    masks: np.ndarray | None  # (steps, actions); None in a log, which does not tell what was legal
    propensities: np.ndarray | None = None  # (steps,) the chance that each action had, if it was logged
    source: str = "the logs"
    unused_columns: tuple[str, ...] = ()  # the headers of a file's columns that were left out
    notes: tuple[str, ...] = ()  # what a result must say about how the file was read
    lacks_last_steps: bool = False  # an episode that was cut off lost its last step, which had no next observation

    @classmethod
    def from_arrays(
        cls,
        observations: Any,
        actions: Any,
        rewards: Any,
        next_observations: Any = None,
        ended: Any = None,
        *,
        episodes: Any = None,
        propensities: Any = None,
        observation_space: Space | None = None,
        action_space: Space | None = None,
    ) -> Self:
        """From parallel arrays, with an entry for each step in the order that they happened.

        Args:
            next_observations: without them, each step is an episode of its own.
            ended: Gymnasium's `terminated`. A time limit is no ending.
            episodes: a label for each step's episode. Without it, an episode begins after an ending, and wherever an
                observation does not follow on from the step before.
            propensities: the chance that each action had when it was taken. With them, `improve` can certify.
            observation_space, action_space: the real system's. Without them, words, and whole numbers that repeat, are
                taken as finite observations, and anything else as continuous.
        """
        log = read_arrays(observations, actions, rewards, next_observations, ended, episodes, propensities)
        return cls._of(in_order(log), observation_space, action_space)

    @classmethod
    def from_csv(
        cls,
        path: "TableSource",
        *,
        columns: "ColumnNames | None" = None,
        one_step: bool = False,
        observation_space: Space | None = None,
        action_space: Space | None = None,
    ) -> Self:
        """From a CSV, xlsx or Parquet file, or a DataFrame, with a row for each step.

        Its columns are action, reward, and `x` and `next_x` for each entry `x` of the observation. The columns ended,
        truncated, episode, step and propensity are optional. `columns` gives other headers, as in
        `{"reward": "profit"}`. `one_step` takes each row for an episode, if the table marks none.
        """
        from surefoot.models.from_csv import read_csv
        from surefoot.sheets.sheet import unused_note

        log, unused, notes = read_csv(path, columns, one_step)
        log = in_order(log)
        if log.clock is not None:
            unused = tuple(header for header in unused if header != log.clock.header)
        if log.next_observations is None and not log.ended.all():
            notes += (f"{log.source} has no next observation, so each row was taken to lead to the next.",)
        steps = cls._of(log, observation_space, action_space)
        return replace(
            steps, source=log.source, unused_columns=unused, notes=(*unused_note(log.source, unused), *notes)
        )

    @classmethod
    def _of(cls, ordered: Log, observation_space: Space | None, action_space: Space | None) -> Self:
        _require_possible_chances(ordered)
        log, first = with_beginnings(ordered)
        assert log.next_observations is not None
        if action_space is None:
            action_space = action_space_of(log)
        if observation_space is None:
            seen = np.vstack([log.observations, log.next_observations])
            observation_space = observation_space_of(seen, log.observed, Encoding.of(action_space).count)
        interface = Interface.of(observation_space, action_space)
        return cls(
            interface,
            codes=codes_in(observation_space, log.observations, log.observed, "observation", log),
            actions=interface.actions.indices(codes_in(action_space, log.actions, log.chosen, "action", log)),
            rewards=log.rewards,
            next_codes=codes_in(observation_space, log.next_observations, log.observed, "next observation", log),
            ended=log.ended,
            first=first,
            masks=None,
            propensities=log.propensities,
            lacks_last_steps=ordered.next_observations is None,
        )

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: Any) -> "Transitions":
        return self.recall(self.interface, {name: array[rows] for name, array in self.arrays().items()})

    def __add__(self, more: "Transitions") -> "Transitions":
        theirs = more.arrays()
        joined = {name: np.concatenate([array, theirs[name]]) for name, array in self.arrays().items()}
        return self.recall(self.interface, joined)

    def __repr__(self) -> str:
        return f"Transitions(steps={len(self)}, episodes={self.first.sum()})"

    def on(self, interface: Interface) -> "Transitions":
        """The same steps in the spaces of a policy or a simulator, which may be wider than those that the logs show."""
        ours = self.interface
        if not interface.actions.count:
            raise SurefootError("Logs serve only where the actions can be listed.")
        return replace(
            self,
            interface=Interface(interface.observations, interface.actions, form=interface.form),
            codes=recoded(self.codes, ours.observations, interface.observations, "observation"),
            actions=interface.actions.indices(
                recoded(ours.actions.codes_at(self.actions), ours.actions, interface.actions, "action")
            ),
            next_codes=recoded(self.next_codes, ours.observations, interface.observations, "next observation"),
        )

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _ARRAYS if getattr(self, name) is not None}

    @classmethod
    def recall(cls, interface: Interface, arrays: Mapping[str, np.ndarray]) -> Self:
        found: list[Any] = [arrays.get(name) for name in _ARRAYS]
        return cls(interface, *found)

    def split(self, generator: np.random.Generator) -> tuple["Transitions", "Transitions"]:
        """Nine tenths to fit, and a tenth to hold out."""
        order = generator.permutation(len(self))
        held_out = max(1, len(self) // 10)
        return self[order[held_out:]], self[order[:held_out]]


def _require_possible_chances(log: Log) -> None:
    if log.propensities is not None:
        for step in np.flatnonzero(~((log.propensities > 0) & (log.propensities <= 1 + 1e-6))).tolist():
            raise SurefootError(
                f"The propensity of {log.place(step)} is {log.propensities[step]:g}. It is the chance that the logged "
                "action had, so it must be above 0 and at most 1."
            )
