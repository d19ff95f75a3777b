"""The inside of one trial of `speed.py`: its clock, its rule for stopping, and its line to the judge.

A trial is a process that may run under a peer's interpreter, so nothing here imports Surefoot. It sends policies to its
parent, which judges them; none of that work falls on this process's clock.
"""

import json
import os
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import metadata

SLOW_STEP = 1e-3
STRETCH_SHARE = 0.1
LOOKS_IN_STRETCH = 10


@dataclass(frozen=True)
class Trial:
    suite: str
    env: str
    tool: str
    seed: int
    cap: float  # seconds after which a tool that has not met the threshold is stopped
    stretch: float  # the least seconds that it goes on after meeting it; 0 stops it at once
    gap: float  # the share by which a peer's learning time grows between two looks, until it meets the threshold

    def stop_after(self, met: float) -> float:
        return met + max(self.stretch, STRETCH_SHARE * met) if self.stretch else met


class Clock:
    """CPU seconds since the process began, or since `restart`, less those spent on handing policies over."""

    def __init__(self, trial: Trial, send: Callable[[tuple], None], receive: Callable[[], bool]) -> None:
        self.trial, self._send, self._receive = trial, send, receive
        self.startup = 0.0  # of those seconds, the ones that went on importing and compiling
        self._origin, self._looked, self._deadline = 0.0, 0.0, trial.cap
        self._interval: float | None = None

    @property
    def seconds(self) -> float:
        return time.process_time() - self._origin

    @property
    def met(self) -> bool:
        return self._interval is not None

    @property
    def over(self) -> bool:
        return self.seconds >= self._deadline

    @property
    def due(self) -> bool:
        """Whether a peer's latest update gets a look."""
        interval = self._interval or self.trial.gap * (self._looked - self.startup)
        return self.over or self.seconds - self._looked >= interval

    def restart(self) -> None:
        self._origin = time.process_time()

    def add(self, seconds: float) -> None:
        """Count the time of other processes, such as a compiler's."""
        self._origin -= seconds

    def look(self, policy: Callable[[], object], steps: int) -> None:
        """Have the judge play the policy that `policy` gives, with the clock stopped."""
        self._looked = seconds = self.seconds
        self._send(("look", policy(), {"seconds": seconds, "steps": int(steps)}))
        if self._receive() and not self.met:
            self._deadline = self.trial.stop_after(seconds)
            self._interval = (self._deadline - seconds) / LOOKS_IN_STRETCH
        self._origin = time.process_time() - seconds

    def finish(self, policy: object, libraries: list[str], **figures: object) -> None:
        versions = {name: metadata.version(name) for name in libraries}
        figures |= {"startup": self.startup, "versions": versions, "process_seconds": time.process_time()}
        self._send(("end", policy, figures))


def connect() -> Clock:
    """The clock of the trial named on the command line. Whatever a library prints goes to standard error."""
    line = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(message: tuple) -> None:
        pickle.dump(message, line)
        line.flush()

    return Clock(Trial(**json.loads(sys.argv[1])), send, partial(pickle.load, sys.stdin.buffer))


def gymnasium_problem(trial: Trial) -> str | Callable:
    """The env's id, or a function that makes it slowed down. Its module is imported now, before the clock starts."""
    import gymnasium as gym

    class Slowed(gym.Wrapper):
        def step(self, action):
            until = time.process_time() + SLOW_STEP
            outcome = self.env.step(action)
            while time.process_time() < until:
                pass
            return outcome

    gym.make(trial.env).close()
    return (lambda: Slowed(gym.make(trial.env))) if trial.suite == "slow" else trial.env
