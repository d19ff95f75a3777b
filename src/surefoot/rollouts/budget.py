"""The steps and seconds that a run may spend."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from surefoot.rollouts.episodes import Allowance


class OutOfBudget(BaseException):
    """Not an Exception, so that no handler around a user's code can swallow it."""


class Budget:
    """Shares are of whichever limit is nearer. Without `max_seconds`, nothing here depends on the clock."""

    def __init__(self, max_steps: float | None = None, max_seconds: float | None = None) -> None:
        self.steps, self._began = 0, time.monotonic()
        self.ceiling = 1.0  # the share at which work stops; lowered while some is held back for the audit
        self.carry_on(max_steps, max_seconds, 0, 0.0)

    def carry_on(self, max_steps: float | None, max_seconds: float | None, steps: int, seconds: float) -> None:
        """Take up these limits, of which `steps` and `seconds` were spent before."""
        self.max_steps = math.inf if max_steps is None else max_steps
        self.max_seconds = math.inf if max_seconds is None else max_seconds
        self.steps += steps
        self._began -= seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def used(self) -> float:
        if not self.max_steps or not self.max_seconds:
            return 1.0
        return max(self.steps / self.max_steps, self.seconds / self.max_seconds)

    @property
    def left(self) -> float:
        return max(0.0, self.ceiling - self.used)

    def affords(self, steps: float, seconds: float, share: float = 1.0) -> float:
        """How many pieces of work, each of these steps and seconds, fit into `share` of what is left."""
        steps_left, seconds_left = self._remaining()
        return share * max(0.0, min(steps_left / max(steps, 1e-9), seconds_left / max(seconds, 1e-9)))

    @contextmanager
    def at_most(self, share: float) -> Iterator[None]:
        """Let the work inside use `share` of the whole budget, and end it quietly if it runs out."""
        ceiling = self.ceiling
        self.ceiling = min(ceiling, self.used + share)
        try:
            with suppress(OutOfBudget):
                yield
        finally:
            self.ceiling = ceiling

    @contextmanager
    def overdrawn(self) -> Iterator[None]:
        """Count the work inside, but never cut it short."""
        ceiling, self.ceiling = self.ceiling, math.inf
        try:
            yield
        finally:
            self.ceiling = ceiling

    def allowance(self) -> Allowance:
        steps_left, seconds_left = self._remaining()
        if steps_left < 1 or seconds_left <= 0:
            raise OutOfBudget
        return Allowance(steps_left, time.time() + seconds_left)

    def spend(self, steps: int = 0) -> None:
        """Count steps that were taken, and stop the work if that was too much."""
        self.steps += steps
        if min(self._remaining()) < 0:
            raise OutOfBudget

    def prepay(self, steps: int) -> None:
        """Count steps that are about to be taken, or stop the work if they would be too many."""
        if steps > self.allowance().steps:
            raise OutOfBudget
        self.steps += steps

    def _remaining(self) -> tuple[float, float]:
        ceiling = max(self.ceiling, 1e-12)  # zero times an unlimited budget is not a number
        return ceiling * self.max_steps - self.steps, ceiling * self.max_seconds - self.seconds
