"""Advantages along plain episodes, and the states of those episodes from which to branch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.native.jit import kernel
from surefoot.policies.components import View
from surefoot.rollouts.runner import Runner
from surefoot.seeding import spread_picks
from surefoot.simulators.episodes import Episodes


def lambda_returns(
    episodes: Episodes, values: np.ndarray, final_values: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """(steps,) estimates of Q for the actions taken, from V at each step (steps,) and after the last (episodes,).

    With `gae_lambda` 1 and zero values these are the plain discounted returns. A cut-off is not an ending: the final
    value stands for what would have followed.
    """
    after = np.where(episodes.ended, 0.0, final_values).astype(np.float64)
    arrays = (episodes.recorded.rewards, values.astype(np.float64), after, episodes.lengths)
    return np.asarray(_lambda_returns(*arrays, float(gamma), float(gae_lambda)))


@kernel
def _lambda_returns(rewards: Any, values: Any, after: Any, lengths: Any, gamma: float, gae_lambda: float) -> Any:
    returns = np.empty(len(rewards))
    step = len(rewards)
    for episode in range(len(lengths) - 1, -1, -1):
        future = after[episode]
        for _ in range(lengths[episode]):
            step -= 1
            returns[step] = rewards[step] + gamma * future
            future = gae_lambda * returns[step] + (1 - gae_lambda) * values[step]
    return returns


@dataclass(frozen=True)
class Visits:
    """States drawn from d_{π,μ}."""

    states: np.ndarray  # (visits, ...)
    codes: np.ndarray  # (visits, width)
    masks: np.ndarray  # (visits, actions)
    actions: np.ndarray  # (visits,) what the policy did there
    time_left: np.ndarray  # (visits,)

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: Any) -> "Visits":
        return Visits(*(array[rows] for array in vars(self).values()))

    @property
    def view(self) -> View:
        return View(self.codes, self.masks, states=self.states)


def draw_visits(
    runner: Runner,
    episodes: Episodes,
    count: int,
    generator: np.random.Generator,
    time_left: np.ndarray | None = None,
    after_first: bool = False,
) -> Visits:
    """`count` of the states that `episodes` kept, weighted by their discount. `time_left` is what each began with."""
    trace = episodes.recorded
    times = episodes.times
    objective = runner.objective
    assert trace.states is not None
    rows = spread_picks(objective.gamma**times * (times >= after_first), count, generator, jitter=True)
    at_start = objective.steps if time_left is None else np.repeat(time_left, episodes.lengths)[rows]
    left = at_start - times[rows] * (objective.kind == "total")
    return Visits(trace.states[rows], trace.codes[rows], trace.masks[rows], trace.actions[rows], left)


def offset_of(rewards: np.ndarray) -> float:
    """The least shift that brings zero within the range of the rewards. Most problems need none."""
    return float(np.clip(0.0, rewards.min(), rewards.max()))
