"""Recording what an environment does under given actions, and asking whether it does the same again."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from surefoot.simulators.gym import stepping

ActionSampler = Callable[[gym.Env, dict[str, Any], np.random.Generator], Any]  # gives a random legal action
StepCounter = Callable[[int], None]  # is told of steps before they are taken, and raises if the budget forbids them


class RewardTracker:
    """A `StepCounter` that also keeps the least and the greatest reward of the steps that it counts."""

    def __init__(self, count_steps: StepCounter) -> None:
        self._count_steps = count_steps
        self.rewards = [math.inf, -math.inf]

    def __call__(self, steps: int) -> None:
        self._count_steps(steps)

    def note(self, reward: float) -> None:
        if math.isfinite(reward):
            self.rewards[0] = min(self.rewards[0], reward)
            self.rewards[1] = max(self.rewards[1], reward)


class Outcome(NamedTuple):
    """What one reset or step showed, in values that later steps cannot alter."""

    observation: Any
    mask: Any
    reward: Any = None
    ending: tuple[bool, bool] = (False, False)


class RecordedStep(NamedTuple):
    action: Any
    outcome: Outcome


@dataclass(frozen=True)
class RecordedEpisode:
    """The beginning of a seeded episode."""

    seed: int
    start: Outcome
    steps: tuple[RecordedStep, ...]


def comparable(value: Any) -> Any:
    """A copy that compares with `==`: numbers become bytes, so NaN equals itself and a reused array does no harm."""
    if isinstance(value, Mapping):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return tuple(comparable(item) for item in value)
    array = np.asarray(value)
    if array.dtype.kind in "biuf":
        return array.astype(np.float64).tobytes()
    return repr(array.tolist())


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def ended(steps: Sequence[RecordedStep]) -> bool:
    return bool(steps) and any(steps[-1].outcome.ending)


@dataclass(frozen=True)
class RandomAgent:
    """Plays random legal actions and records what follows. A `target` is an env, or a `Restorable` around one."""

    sample_action: ActionSampler
    count_steps: StepCounter
    rng: np.random.Generator
    horizon: int = sys.maxsize  # what an env pays after this step is no outcome of the problem

    def play_on(
        self, target: Any, info: dict[str, Any], length: int
    ) -> tuple[tuple[RecordedStep, ...], dict[str, Any]]:
        """Go on from the present state for at most `length` steps; also gives the last `info`."""
        steps: list[RecordedStep] = []
        while len(steps) < min(length, self.horizon) and not ended(steps):
            action = self.sample_action(_env_of(target), info, self.rng)
            outcome, info = _step(target, action, self.count_steps, len(steps) + 1)
            steps.append(RecordedStep(action, outcome))
        return tuple(steps), info

    def record(self, target: Any, length: int) -> RecordedEpisode:
        seed = new_seed(self.rng)
        start, info = begin(target, seed)
        steps, _ = self.play_on(target, info, length)
        return RecordedEpisode(seed, start, steps)

    def advance(self, target: Any, depth: int) -> dict[str, Any]:
        """Play to a state from which the episode goes on, `depth` steps in if it lasts that long. Gives its `info`."""
        while True:
            _, info = begin(target, new_seed(self.rng))
            steps, info = self.play_on(target, info, depth)
            if not ended(steps):
                return info
            depth = len(steps) // 2


def begin(target: Any, seed: int) -> tuple[Outcome, dict[str, Any]]:
    with stepping.reporting("an episode of the checks, its reset"):
        observation, info = target.reset(seed=seed)
        return Outcome(comparable(observation), _mask(target, info)), info


def first_difference(target: Any, steps: Sequence[RecordedStep], count_steps: StepCounter) -> str | None:
    """Repeat the steps, and say what differs first. It stops there, as later actions may no longer be legal."""
    for number, (action, expected) in enumerate(steps, start=1):
        outcome, _ = _step(target, action, count_steps, number)
        for field, found, wanted in zip(Outcome._fields, outcome, expected, strict=True):
            if found != wanted:
                return f"the {field} differed at step {number}"
    return None


def matches(target: Any, episode: RecordedEpisode, count_steps: StepCounter) -> Iterator[bool]:
    """Whether the reset, then each step, is as recorded. Stop at the first that is not."""
    yield begin(target, episode.seed)[0] == episode.start
    for number, (action, expected) in enumerate(episode.steps, start=1):
        yield _step(target, action, count_steps, number)[0] == expected


def reproduces(target: Any, episode: RecordedEpisode, count_steps: StepCounter) -> bool:
    return all(matches(target, episode, count_steps))


def _step(target: Any, action: Any, count_steps: StepCounter, number: int) -> tuple[Outcome, dict[str, Any]]:
    count_steps(1)
    # Printing an array takes longer than most steps.
    shown = action.tolist() if isinstance(action, np.ndarray) else action
    place = f"an episode of the checks, step {number}, action {shown}"
    observation, reward, terminated, truncated, info = stepping.step(target, copy(action), place)
    if isinstance(count_steps, RewardTracker):
        count_steps.note(reward)
    with stepping.reporting(place):
        mask = None if terminated or truncated else _mask(target, info)
        return Outcome(comparable(observation), mask, comparable(reward), (terminated, truncated)), info


def _mask(target: Any, info: dict[str, Any]) -> Any:
    if info and "action_mask" in info:
        return comparable(info["action_mask"])
    env = _env_of(target)
    return comparable(env.get_wrapper_attr("action_masks")()) if env.has_wrapper_attr("action_masks") else None


def _env_of(target: Any) -> gym.Env:
    return target if isinstance(target, gym.Env) else target.env
