"""What a rollout is asked to play, and what it gives back. Every array is batch first."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from surefoot.errors import SimulatorError
from surefoot.policies.components import View


class Signal(NamedTuple):
    """A number that steps report beside the reward, and how an episode's reports after the warm-up become one."""

    name: str
    per_episode: str  # "mean", "sum" or "last"


@dataclass(frozen=True)
class Job:
    keys: np.ndarray  # (episodes,) the noise of each
    limits: np.ndarray  # (episodes,) the most steps that each may take
    time_left: np.ndarray  # (episodes,) what a policy that reads the time is told at the first step
    first_actions: np.ndarray  # (episodes, ...) forced first actions, where `ActionSpace.is_forced` says so
    starts: np.ndarray | None  # states; None for the start distribution
    gamma: float
    warmup: int
    record: bool = False
    keep_states: bool = False
    first_number: int = 0  # how many episodes the run had played before these, for messages
    signals: tuple[Signal, ...] = ()  # those that are wanted, in the order of their columns
    keep_final_states: bool = False  # only a simulator that plays in lockstep can
    prices: tuple[float, ...] = ()  # one for each signal, or none: the bonus that a unit of it earns
    scenarios: np.ndarray | None = None  # (episodes,) the place of each in the history; by default its key picks one

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def uses_states(self) -> bool:
        """Whether it keeps states, or starts an episode from one. For a Gymnasium env, None is a real reset."""
        return self.keep_states or (self.starts is not None and any(start is not None for start in self.starts))

    def is_whole(self, horizon: int) -> bool:
        """Whether every episode runs from a real start to the horizon, unless it ends before."""
        return self.starts is None and bool(self.limits.min() == horizon)

    def part(self, start: int, stop: int) -> "Job":
        arrays = {name: value[start:stop] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, first_number=self.first_number + start, **arrays)  # type: ignore[arg-type]

    def place(self, episode: int, step: int, action: Any = None) -> str:
        """Where something went wrong, counting from 1."""
        after = "" if action is None else f", action {action}"
        return f"episode {self.first_number + episode + 1}, step {step + 1}{after}"


def placed(error: SimulatorError, place: str) -> SimulatorError:
    return SimulatorError(f"{str(error).removesuffix('.')} ({place}).")


class Allowance(NamedTuple):
    """What a rollout may spend before it must give up."""

    steps: float
    deadline: float  # on this machine's wall clock

    def late(self) -> bool:
        return time.time() > self.deadline

    def less(self, steps: int) -> "Allowance":
        return Allowance(self.steps - steps, self.deadline)


class Revocable(Allowance):
    """An allowance that is also late once `stop` is set, because the result is no longer wanted."""

    stop: Event

    @classmethod
    def of(cls, steps: float, deadline: float, stop: Event) -> "Revocable":
        allowance = cls(steps, deadline)
        allowance.stop = stop
        return allowance

    def late(self) -> bool:
        return self.stop.is_set() or super().late()

    def less(self, steps: int) -> "Revocable":
        return self.of(self.steps - steps, self.deadline, self.stop)


UNLIMITED = Allowance(math.inf, math.inf)


class Unfinished(Exception):
    """The allowance ran out. The argument is the number of steps that were taken."""


@dataclass(frozen=True)
class Trace:
    """Every step of some episodes, one episode after another."""

    codes: np.ndarray  # (steps, width) before each action
    masks: np.ndarray  # (steps, actions)
    actions: np.ndarray  # (steps,), or (steps, dimensions) for vectors, before any projection
    rewards: np.ndarray  # (steps,)
    final_codes: np.ndarray  # (episodes, width) after the last step; meaningless where the episode ended
    states: np.ndarray | None = None  # (steps, ...) before each action
    bonuses: np.ndarray | None = None  # (steps,) from the job's prices; the rewards do not hold them
    answers: np.ndarray | None = None  # (steps,) what each rule with memory would have done, in a field of its own

    @property
    def view(self) -> View:
        return View(self.codes, self.masks, answers=self.answers)


@dataclass(frozen=True)
class Reports:
    """What the steps reported, by which a signal that is missing or unusable can be explained."""

    numbers: tuple[str, ...] = ()  # the wanted names that some step gave a number for
    faults: tuple[tuple[str, str], ...] = ()  # wanted names that were given something else, each with what that was
    names: tuple[str, ...] = ()  # the repr of every name that was met while a wanted one was still missing


@dataclass(frozen=True)
class Episodes:
    totals: np.ndarray  # (episodes,) the discounted sum of the rewards after the warm-up
    lengths: np.ndarray  # (episodes,)
    ended: np.ndarray  # (episodes,) True for an ending, False for a cut-off
    reward_ranges: np.ndarray  # (parts, 2) the least and the greatest single reward
    trace: Trace | None = None
    replayed: int = 0  # steps spent on getting back to start states
    signals: np.ndarray | None = None  # (episodes, k) if the job wanted any; NaN where an episode reported none
    reports: Reports | None = None  # likewise
    final_states: np.ndarray | None = None  # (episodes, ...) after the last step, if the job wanted them
    bonuses: np.ndarray | None = None  # (episodes,) from the job's prices, summed as the totals are, and not in them

    def __len__(self) -> int:
        return len(self.totals)

    @property
    def steps(self) -> int:
        return int(self.lengths.sum()) + self.replayed

    @property
    def times(self) -> np.ndarray:
        """(steps,) each step's number within its episode."""
        return np.arange(self.lengths.sum()) - np.repeat(np.cumsum(self.lengths) - self.lengths, self.lengths)

    @property
    def recorded(self) -> Trace:
        assert self.trace is not None, "these episodes were played without record=True"
        return self.trace

    def next_codes(self) -> np.ndarray:
        """(steps, width) after each action."""
        following = np.roll(self.recorded.codes, -1, axis=0)
        following[np.cumsum(self.lengths) - 1] = self.recorded.final_codes
        return following

    def endings(self) -> np.ndarray:
        """(steps,) whether each step ended its episode."""
        flags = np.zeros(self.lengths.sum(), bool)
        flags[np.cumsum(self.lengths) - 1] = self.ended
        return flags


def join(parts: Sequence[Any]) -> Any:
    """Arrays or tuples end to end, or counts summed. Dataclasses, such as `Episodes`, are joined field by field."""
    first = parts[0]
    if len(parts) == 1 or first is None:
        return first
    if isinstance(first, np.ndarray):
        if first.dtype.names and any(part is None or part.dtype != first.dtype for part in parts):
            return None  # the answers of different rules
        return np.concatenate(parts)
    if isinstance(first, int):
        return sum(parts)
    if isinstance(first, tuple):
        return tuple(chain.from_iterable(parts))
    return type(first)(*(join([getattr(part, field.name) for part in parts]) for field in fields(first)))
