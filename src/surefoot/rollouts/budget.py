"""The steps and seconds that a run may spend."""

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from surefoot.errors import OutOfBudget
from surefoot.simulators.episodes import Allowance

# This many default budgets buy a Gymnasium env's audit 1,000 pairs of episodes that last 10,000 steps.
MOST_STRETCH = 11


class Budget:
    """Shares are of whichever limit is nearer. Without `max_seconds`, nothing here depends on the clock."""

    def __init__(self, max_steps: float | None = None, max_seconds: float | None = None) -> None:
        self.steps = 0
        self._began = time.monotonic()
        self.ceiling = 1.0  # the share at which work stops; lowered while some is held back for the audit
        self.elastic = False  # the user gave no limit, so an audit may go past the default one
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
        return self.share(self.steps, self.seconds)

    def share(self, steps: float, seconds: float) -> float:
        """How much of the whole budget this work is."""
        if not self.max_steps or not self.max_seconds:
            return 1.0
        return max(steps / self.max_steps, seconds / self.max_seconds)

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
        with self._up_to(min(self.ceiling, self.used + share)), suppress(OutOfBudget):
            yield

    def holding_back(self, share: float) -> AbstractContextManager[None]:
        """Keep `share` of the whole budget from the work inside."""
        return self._up_to(1 - share)

    @contextmanager
    def stretched(self) -> Iterator[None]:
        """Lend the work inside many times a default budget, and leave a little over for what follows it."""
        if not self.elastic:
            yield
            return
        given = self.max_steps
        self.max_steps = self.steps + MOST_STRETCH * given
        try:
            with self._up_to(1.0):
                yield
        finally:
            self.max_steps = max(given, self.steps + 0.05 * given)

    @contextmanager
    def briefly(self, seconds: float) -> Iterator[None]:
        given = self.max_seconds
        self.max_seconds = min(given, self.seconds + seconds)
        try:
            yield
        finally:
            self.max_seconds = given

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Allow the work inside no step at all."""
        elastic = self.elastic
        self.elastic = False
        try:
            with self._up_to(0.0):
                yield
        finally:
            self.elastic = elastic

    def overdrawn(self) -> AbstractContextManager[None]:
        """Count the work inside, but never cut it short."""
        return self._up_to(math.inf)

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

    @contextmanager
    def _up_to(self, ceiling: float) -> Iterator[None]:
        earlier = self.ceiling
        self.ceiling = ceiling
        try:
            yield
        finally:
            self.ceiling = earlier

    def _remaining(self) -> tuple[float, float]:
        ceiling = max(self.ceiling, 1e-12)  # zero times an unlimited budget is not a number
        return ceiling * self.max_steps - self.steps, ceiling * self.max_seconds - self.seconds
