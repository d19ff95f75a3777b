"""Recording what an environment does under given actions, and asking whether it does the same again."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from surefoot.errors import SimulatorError
from surefoot.spaces.faults import read_reward, what_happened

Pick = Callable[[gym.Env, dict[str, Any], np.random.Generator], Any]
Spend = Callable[[int], None]


class Tally:
    """A `Spend` that also keeps the least and the greatest reward of the steps that it pays for."""

    def __init__(self, spend: Spend) -> None:
        self._spend = spend
        self.rewards = [math.inf, -math.inf]

    def __call__(self, steps: int) -> None:
        self._spend(steps)

    def note(self, reward: float) -> None:
        if math.isfinite(reward):
            self.rewards[:] = min(self.rewards[0], reward), max(self.rewards[1], reward)


class Outcome(NamedTuple):
    """What one reset or step showed, in values that later steps cannot alter."""

    observation: Any
    mask: Any
    reward: Any = None
    ending: tuple[bool, bool] = (False, False)


class Move(NamedTuple):
    action: Any
    outcome: Outcome


@dataclass(frozen=True)
class Trace:
    """The beginning of a seeded episode."""

    seed: int
    start: Outcome
    moves: tuple[Move, ...]


def frozen(value: Any) -> Any:
    """A copy that compares with `==`: numbers become bytes, so NaN equals itself and a reused array does no harm."""
    if isinstance(value, Mapping):
        return {key: frozen(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return tuple(frozen(item) for item in value)
    array = np.asarray(value)
    if array.dtype.kind in "biuf":
        return array.astype(np.float64).tobytes()
    return repr(array.tolist())


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def ended(moves: Sequence[Move]) -> bool:
    return bool(moves) and any(moves[-1].outcome.ending)


@dataclass(frozen=True)
class Player:
    """Plays random legal actions and repeats recorded ones, paying for every step.

    A `target` is a Gymnasium env, or a `Restorable` around one.
    """

    pick: Pick
    spend: Spend
    rng: np.random.Generator

    def walk(self, target: Any, info: dict[str, Any], length: int) -> tuple[tuple[Move, ...], dict[str, Any]]:
        """Go on from the present state for at most `length` steps; also gives the last `info`."""
        moves: list[Move] = []
        while len(moves) < length and not ended(moves):
            action = self.pick(_env_of(target), info, self.rng)
            outcome, info = _step(target, action, self.spend, len(moves) + 1)
            moves.append(Move(action, outcome))
        return tuple(moves), info

    def record(self, target: Any, length: int) -> Trace:
        seed = new_seed(self.rng)
        start, info = begin(target, seed)
        return Trace(seed, start, self.walk(target, info, length)[0])


def begin(target: Any, seed: int) -> tuple[Outcome, dict[str, Any]]:
    with _blaming("its reset"):
        observation, info = target.reset(seed=seed)
        return Outcome(frozen(observation), _mask(target, info)), info


def first_difference(target: Any, moves: Sequence[Move], spend: Spend) -> str | None:
    """Repeat the moves, and say what differs first. It stops there, as later actions may no longer be legal."""
    for number, (action, expected) in enumerate(moves, start=1):
        outcome, _ = _step(target, action, spend, number)
        for field, found, wanted in zip(Outcome._fields, outcome, expected, strict=True):
            if found != wanted:
                return f"the {field} differed at step {number}"
    return None


def agreements(target: Any, trace: Trace, spend: Spend) -> Iterator[bool]:
    """Whether the reset, then each step, is as recorded. Stop at the first that is not."""
    yield begin(target, trace.seed)[0] == trace.start
    for number, (action, expected) in enumerate(trace.moves, start=1):
        yield _step(target, action, spend, number)[0] == expected


def retraces(target: Any, trace: Trace, spend: Spend) -> bool:
    return all(agreements(target, trace, spend))


def _step(target: Any, action: Any, spend: Spend, number: int) -> tuple[Outcome, dict[str, Any]]:
    spend(1)
    with _blaming(f"step {number}, action {action}"):
        observation, reward, terminated, truncated, info = target.step(copy(action))
        mask = None if terminated or truncated else _mask(target, info)
        reward = read_reward(reward)
        if isinstance(spend, Tally):
            spend.note(reward)
        ending = bool(terminated), bool(truncated)
        return Outcome(frozen(observation), mask, frozen(reward), ending), info


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except SimulatorError:
        raise
    except Exception as error:
        raise SimulatorError(f"The environment {what_happened(error)} (an episode of the checks, {place}).") from error


def _mask(target: Any, info: dict[str, Any]) -> Any:
    if info and "action_mask" in info:
        return frozen(info["action_mask"])
    env = _env_of(target)
    return frozen(env.get_wrapper_attr("action_masks")()) if env.has_wrapper_attr("action_masks") else None


def _env_of(target: Any) -> gym.Env:
    return target if isinstance(target, gym.Env) else target.env
