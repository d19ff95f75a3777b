"""The steps that a replay learner has played, and the returns that stretches of them earned."""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms.vector.actor import Actor, as_rows
from surefoot.objective import Objective
from surefoot.simulators.episodes import Episodes

# A fainter clock counts as none. Adam would make large errors of the little that such steps say about the end.
LEAST_CLOCK = 0.05


@dataclass(frozen=True)
class Steps:
    """Whole episodes, end to end. A step's value is its reward, plus its discount times the value of the next row."""

    features: np.ndarray  # these three are the actor's `Inputs`
    offsets: np.ndarray
    masks: np.ndarray
    actions: np.ndarray  # (steps, dimensions)
    clocks: np.ndarray  # (steps,) the share of a total's discounted length that is no longer ahead; otherwise 0
    rewards: np.ndarray
    discounts: np.ndarray  # 0 for an episode's last step
    known: np.ndarray  # False for the last step before a cut-off, which is only ever looked ahead to

    @classmethod
    def of(
        cls, actor: Actor, episodes: Episodes, objective: Objective, gamma: float, end: int, offset: float = 0.0
    ) -> "Steps":
        """`end` is the step at which a total is expected to stop.

        `offset` is taken off every reward, and so also off the zeros that follow an early ending.
        """
        trace = episodes.recorded
        times = episodes.times
        goes_on = times < np.repeat(episodes.lengths, episodes.lengths) - 1
        stops = np.repeat(episodes.ended | (objective.kind == "total"), episodes.lengths)
        clocks = (gamma ** np.maximum(0, end - times) - gamma**end) / (1 - gamma**end) * (objective.kind == "total")
        clocks *= clocks > LEAST_CLOCK
        inputs = actor.read(trace.view)
        unplayed = np.maximum(0, end - times - 1) if objective.kind == "total" else np.inf
        forgone = episodes.endings() * gamma * (1 - gamma**unplayed) / (1 - gamma)
        outcomes = (trace.rewards - offset * (1 + forgone), gamma * goes_on, goes_on | stops)
        return cls(inputs.features, inputs.offsets, inputs.masks, as_rows(trace.actions), clocks, *outcomes)

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: np.ndarray | slice) -> "Steps":
        # `take` is several times quicker than indexing by an array.
        return Steps(*(x[rows] if isinstance(rows, slice) else x.take(rows, axis=0) for x in vars(self).values()))


def lambda_returns(steps: Steps, values: np.ndarray, lambdas: np.ndarray, stretches: int) -> np.ndarray:
    """Peng and Williams's Q(λ) returns of all but the last step of each stretch; see `Buffer.stretches`.

    What follows a step is worth the next state's value, moved towards the next step's own return by that step's λ.
    """
    rewards, discounts, known, values, lambdas = (
        array.reshape(-1, stretches) for array in (steps.rewards, steps.discounts, steps.known, values, lambdas)
    )
    reaches = discounts[:-1] * lambdas[1:] * known[1:]
    reaches[-1] = 0
    returns = rewards[:-1] + (discounts[:-1] - reaches) * values[1:]
    for step in range(len(returns) - 2, -1, -1):
        returns[step] += reaches[step] * returns[step + 1]
    return np.asarray(returns.ravel())


class Buffer:
    """A round's working copy of the steps, which grows in place."""

    def __init__(self, earlier: tuple[Steps, ...]) -> None:
        self._room: Steps | None = None
        self._size = 0
        self.reward_range = (0.0, 0.0)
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
            self._room = Steps(*(np.empty((2 * end, *x.shape[1:]), x.dtype) for x in vars(kept).values()))
            self._write(0, kept)
        self._write(self._size, steps)
        self._size = end
        least, greatest = self.reward_range
        self.reward_range = (steps.rewards.min(initial=least), steps.rewards.max(initial=greatest))

    def new_steps(self) -> Steps:
        """A copy of those that this round has added."""
        return self.steps[np.arange(self._first_new, self._size)]

    def sample(self, count: int, generator: np.random.Generator) -> Steps:
        return self.steps[generator.integers(self._size, size=count)]

    def stretches(self, count: int, length: int, generator: np.random.Generator) -> Steps:
        """`count` runs of `length` steps in a row: the first step of each, then the second of each, and so on.

        They may cross from one episode into the next, and from the latest into the oldest.
        """
        firsts = generator.integers(self._size, size=count)
        return self.steps[(np.arange(length)[:, None] + firsts).ravel() % self._size]

    def _write(self, first: int, steps: Steps) -> None:
        for name, array in vars(steps).items():
            getattr(self._room, name)[first : first + len(steps)] = array
