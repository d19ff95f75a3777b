"""What "better" means: how an episode's rewards become its return."""

import math
from dataclasses import dataclass, field, replace
from numbers import Integral, Real

from surefoot.errors import SurefootError
from surefoot.limits import MAX_HORIZON, require_at_most

KINDS = ("total", "discounted", "average")
DEFAULT_HORIZON = 1_000
# Every episode pays for the warm-up, so by default at least this many times as many steps count.
STEPS_A_WARMUP_STEP = 4
# A discounted sum with no horizon of its own is cut where this share of its weight is left.
NEGLIGIBLE_TAIL = 1e-5


@dataclass(frozen=True)
class Objective:
    """The total reward of an episode, its discounted total, or its mean reward per step.

    `horizon` steps count, after `warmup` steps that do not. With `costs`, rewards are negated costs, and every return
    that the user gives or reads is a cost. A `gamma` below 1 makes the kind "discounted".
    """

    kind: str = "total"
    gamma: float = 1.0
    horizon: int | None = None
    warmup: int = 0
    costs: bool = False
    open_ended: bool = field(default=False, compare=False, repr=False)  # the horizon is Surefoot's, as nobody gave one

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise SurefootError(f"The objective must be one of {', '.join(KINDS)}; got {self.kind!r}.")
        if not isinstance(self.gamma, Real) or not 0 <= self.gamma <= 1:
            raise SurefootError(f"gamma must be between 0 and 1; got {self.gamma!r}.")
        if self.kind == "total" and self.gamma < 1:
            object.__setattr__(self, "kind", "discounted")
        if (self.kind == "discounted") != (self.gamma < 1):
            raise SurefootError(
                f"A discounted objective needs a gamma below 1, and no other takes one; got {self.kind!r} with "
                f"gamma={self.gamma}."
            )
        if self.horizon is not None and (not isinstance(self.horizon, Integral) or self.horizon < 1):
            raise SurefootError(f"The horizon must be a whole number of steps, 1 or more; got {self.horizon!r}.")
        if not isinstance(self.warmup, Integral) or self.warmup < 0 or (self.warmup and self.kind != "average"):
            raise SurefootError(f"A warm-up is a whole number of steps before an average; got {self.warmup!r}.")
        require_at_most(self.steps, MAX_HORIZON, "steps in an episode", "Give a shorter horizon.")
        object.__setattr__(self, "gamma", float(self.gamma))
        object.__setattr__(self, "horizon", self.horizon and int(self.horizon))
        object.__setattr__(self, "warmup", int(self.warmup))

    @classmethod
    def total(cls, horizon: int | None = None, *, costs: bool = False) -> "Objective":
        return cls("total", horizon=horizon, costs=costs)

    @classmethod
    def discounted(cls, gamma: float, horizon: int | None = None, *, costs: bool = False) -> "Objective":
        return cls("discounted", gamma, horizon, costs=costs)

    @classmethod
    def average(cls, horizon: int | None = None, warmup: int = 0, *, costs: bool = False) -> "Objective":
        return cls("average", horizon=horizon, warmup=warmup, costs=costs)

    @property
    def steps(self) -> int:
        """The most steps that an episode takes."""
        return self.warmup + (self.horizon or 0)

    @property
    def step_weight(self) -> float:
        """The most that one unit of reward adds to a return."""
        return 1 / (self.steps - self.warmup) if self.kind == "average" else 1.0

    def within(self, time_limit: int | None) -> "Objective":
        """This objective with a definite horizon, for a simulator that cuts episodes off at `time_limit`."""
        if self.kind == "average" and time_limit is not None and time_limit < max(self.steps, self.warmup + 1):
            raise SurefootError(
                f"The simulator cuts episodes off after {time_limit:,} steps, too soon for this average. "
                "Shorten the horizon and warm-up, or raise the simulator's time limit."
            )
        horizon = self.horizon
        if horizon is None and self.kind == "discounted":
            horizon = math.ceil(math.log(NEGLIGIBLE_TAIL) / math.log(self.gamma)) if self.gamma else 1
        if time_limit is not None:
            horizon = min(horizon or time_limit, time_limit - self.warmup)
        if horizon is None:
            horizon = max(DEFAULT_HORIZON, min(STEPS_A_WARMUP_STEP * self.warmup, MAX_HORIZON - self.warmup))
            return replace(self, horizon=horizon, open_ended=True)
        return replace(self, horizon=horizon, open_ended=self.open_ended and time_limit is None)

    def shown(self, value: float) -> float:
        """A return in the user's units, or the reverse: the sign flips for costs."""
        return 0.0 - float(value) if self.costs else float(value)

    def shown_range(self, low: float, high: float) -> tuple[float, float]:
        return (self.shown(high), self.shown(low)) if self.costs else (float(low), float(high))

    @property
    def unit(self) -> str:
        noun = "cost" if self.costs else "reward"
        return f"{noun} per step" if self.kind == "average" else f"{self.kind} {noun}"

    def __str__(self) -> str:
        if self.horizon is None:
            return self.unit
        steps = "1 step" if self.horizon == 1 else f"{self.horizon:,} steps"
        if self.kind == "average":
            warmup = f", after a warm-up of {self.warmup:,}" if self.warmup else ""
            return f"mean {self.unit} over {steps}{warmup}"
        if self.kind == "discounted":
            return f"{self.unit} (gamma {self.gamma:g}), simulated to a horizon of {steps}"
        return f"{self.unit} of an episode, within a horizon of {steps}"
