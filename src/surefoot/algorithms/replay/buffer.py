"""The steps that a replay learner has played, each with what the next few earned."""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms.vector.actor import Actor, Inputs, as_rows
from surefoot.objective import Objective
from surefoot.simulators.episodes import Episodes


@dataclass(frozen=True)
class Steps:
    """Whole episodes, end to end. A step's value is its `earned`, plus `discounts` times the value `ahead` rows on."""

    features: np.ndarray  # these three are the actor's `Inputs`
    offsets: np.ndarray
    masks: np.ndarray
    actions: np.ndarray  # (steps, dimensions)
    clocks: np.ndarray  # (steps,) the discount over the time that is left of a total; otherwise 0
    earned: np.ndarray
    discounts: np.ndarray  # 0 where the episode is over by then
    ahead: np.ndarray

    @classmethod
    def of(cls, actor: Actor, episodes: Episodes, objective: Objective, gamma: float, reach: int, end: int) -> "Steps":
        """A step looks up to `reach` steps ahead. The last before a cut-off is only ever looked at.

        `end` is the step at which a total is expected to stop.
        """
        trace = episodes.recorded
        times = episodes.times
        left = np.repeat(episodes.lengths, episodes.lengths) - times
        stops = np.repeat(episodes.ended | (objective.kind == "total"), episodes.lengths)
        summed = np.minimum(reach, left - ~stops)
        rewards = np.pad(trace.rewards, (0, reach))
        earned = sum(gamma**later * rewards[later : later + len(left)] * (later < summed) for later in range(reach))
        goes_on = summed < left
        clocks = gamma ** np.maximum(0, end - times) * (objective.kind == "total")
        inputs = actor.read(trace.view)
        looks = (np.asarray(earned), gamma**summed * goes_on, summed * goes_on)
        return cls(inputs.features, inputs.offsets, inputs.masks, as_rows(trace.actions), clocks, *looks)

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: np.ndarray | slice) -> "Steps":
        # `take` is several times quicker than indexing by an array.
        return Steps(*(x[rows] if isinstance(rows, slice) else x.take(rows, axis=0) for x in vars(self).values()))

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.features, self.offsets, self.masks)


class Buffer:
    """A round's working copy of the steps, which grows in place."""

    def __init__(self, earlier: tuple[Steps, ...]) -> None:
        self._room: Steps | None = None
        self._size = 0
        for steps in earlier:
            self.add(steps)
        self._first_new = self._size

    def __len__(self) -> int:
        return self._size

    @property
    def steps(self) -> Steps:
        assert self._room is not None
        return self._room[: self._size]

    def add(self, steps: Steps) -> None:
        end = self._size + len(steps)
        if self._room is None or end > len(self._room):
            kept = steps[:0] if self._room is None else self.steps
            spare = 2 * end - len(kept)
            self._room = Steps(*(np.pad(x, [(0, spare)] + [(0, 0)] * (x.ndim - 1)) for x in vars(kept).values()))
        for name, array in vars(steps).items():
            getattr(self._room, name)[self._size : end] = array
        self._size = end

    def new_steps(self) -> Steps:
        """A copy of those that this round has added."""
        return self.steps[np.arange(self._first_new, self._size)]

    def sample(self, count: int, generator: np.random.Generator) -> tuple[Steps, Steps]:
        """About `count` steps, and those that they look ahead to."""
        steps = self.steps
        rows = generator.integers(len(steps), size=count)
        rows = rows[steps.discounts[rows] * (steps.ahead[rows] == 0) == 0]
        return steps[rows], steps[rows + steps.ahead[rows]]
