"""A call's arguments, checked before any work is done."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

from surefoot.api.tuning import Bounds, read_bounds
from surefoot.api.types import ChooserLike, Logs, Regressor, RestartsLike, StepLike, Workers
from surefoot.constraints.syntax import constraint_texts
from surefoot.errors import SurefootError
from surefoot.limits import is_finite_number
from surefoot.names import Names
from surefoot.objective import Objective
from surefoot.runs.result import Terms
from surefoot.scenarios import Split
from surefoot.simulators.scenarios import as_history

# These options are brought into one form.
_READERS: dict[str, Callable[[Any], Any]] = {
    "names": Names.of,
    "tune": read_bounds,
    "constraints": lambda given: constraint_texts(given) or None,
    "scenarios": as_history,
}


def _setting(default: Any) -> Any:
    """An option that a stored run keeps, and that holds when it is resumed."""
    return field(default=default, metadata={"stored": "setting"})


def _data(default: Any) -> Any:
    """As a setting, for an option that is plain data of any shape."""
    return field(default=default, metadata={"stored": "data"})


def _asked(default: Any) -> Any:
    """An option whose effect a stored run keeps elsewhere. As given, it serves only to repeat the call."""
    return field(default=default, metadata={"stored": "asked"})


@dataclass(frozen=True)
class Settings:
    """`improve` documents each of them."""

    regressor: Regressor | None = _setting(None)
    chooser: ChooserLike = _setting("auto")
    restarts: RestartsLike = _setting("auto")
    step: StepLike = _setting("certified")
    epsilon: float | None = _setting(None)
    target: float | None = _setting(None)
    max_steps: float | None = _setting(None)
    max_seconds: float | None = _setting(None)
    seed: int = _setting(0)
    get_state: Callable[..., Any] | None = _setting(None)
    set_state: Callable[..., Any] | None = _setting(None)
    use_time: bool = _setting(False)
    headroom: bool = _setting(False)
    logs: Logs | None = _setting(None)
    objective: Objective | str | None = _asked(None)
    gamma: float | None = _asked(None)
    horizon: int | None = _asked(None)
    warmup: int | None = _asked(None)
    return_range: tuple[float, float] | None = _asked(None)
    env_kwargs: dict[str, Any] | None = _asked(None)
    columns: Mapping[str, str | Sequence[str]] | None = _asked(None)
    delta: float = 0.05
    measures: Sequence[str] | None = None
    workers: Workers | None = None
    names: Names | None = _data(None)
    tune: Bounds | None = _data(None)
    constraints: Sequence[str] | None = _data(None)
    scenarios: Sequence[Any] | None = _setting(None)
    held_out: float | None = _setting(None)
    learning: bool = True  # false in `compare` and `evaluate`, which can measure on nearly all the scenarios

    @classmethod
    def among(cls, arguments: Mapping[str, Any], **others: Any) -> "Settings":
        """From those of a verb's arguments that are settings."""
        return cls(**{name: value for name, value in arguments.items() if name in cls.__dataclass_fields__}, **others)

    def __post_init__(self) -> None:
        for name, read in _READERS.items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, read(getattr(self, name)))
        if self.held_out is not None and self.scenarios is None:
            raise SurefootError("held_out says how many of the scenarios are kept for the audit, and none were given.")
        require("delta", self.delta, "a number between 0 and 1", lambda value: 0 < value < 1)
        require("seed", self.seed, "a whole number", lambda value: isinstance(value, Integral))
        for name in ("epsilon", "max_steps", "max_seconds"):
            if getattr(self, name) is not None:
                require(name, getattr(self, name), "a number, 0 or more", lambda value: value >= 0)
        for name in ("target", "gamma"):
            if getattr(self, name) is not None:
                require(name, getattr(self, name), "a finite number")
        if self.workers is not None and not _is_cluster(self.workers):
            wanted = "a whole number, 1 or more, a Dask client, or a scheduler's address such as 'tcp://host:8786'"
            require("workers", self.workers, wanted, _is_count)
        if self.return_range is not None:
            ends = tuple(self.return_range) if hasattr(self.return_range, "__iter__") else ()
            if len(ends) != 2 or not all(map(is_finite_number, ends)) or ends[0] >= ends[1]:
                raise SurefootError(
                    f"return_range must be two finite numbers, low then high; got {self.return_range!r}."
                )
        if self.regressor is not None and (
            isinstance(self.regressor, type) or not all(hasattr(self.regressor, verb) for verb in ("fit", "predict"))
        ):
            raise SurefootError(f"regressor must be an object with fit and predict methods; got {self.regressor!r}.")
        if not isinstance(self.env_kwargs or {}, dict):
            raise SurefootError(f"env_kwargs must be a dict; got {self.env_kwargs!r}.")
        if not isinstance(self.objective, Objective | str | None):
            raise SurefootError(f"objective must be a surefoot.Objective or its kind's name; got {self.objective!r}.")

    @property
    def terms(self) -> Terms:
        return Terms(Names.of(self.names), tuple(self.constraints or ()), self.scenarios is not None)

    @property
    def split(self) -> Split | None:
        if self.scenarios is None:
            return None
        count = len(self.scenarios)
        return Split.for_learning(count, self.held_out) if self.learning else Split.for_measuring(count)

    @property
    def any_regressor(self) -> Regressor | None:
        """The regressor that the run learns with, also where it came inside a chooser."""
        return getattr(self.chooser, "regressor", None) if self.regressor is None else self.regressor

    def objective_for(self, own: Objective) -> Objective:
        """The problem's own objective, changed as these settings ask. Its horizon may still be open."""
        if isinstance(self.objective, Objective):
            own = replace(self.objective, costs=self.objective.costs or own.costs)
        kind = self.objective if isinstance(self.objective, str) else own.kind
        if self.gamma is not None and not isinstance(self.objective, str):
            kind = "discounted" if self.gamma < 1 else kind.replace("discounted", "total")
        same = kind == own.kind
        gamma = self.gamma if self.gamma is not None else own.gamma if same else 1.0
        warmup = self.warmup if self.warmup is not None else own.warmup if same else 0
        # A horizon belongs to its kind, except that a total may keep the horizon of an average.
        horizon = own.horizon if same or "discounted" not in (kind, own.kind) else None
        if self.horizon is not None:
            return Objective(kind, gamma, self.horizon, warmup, own.costs)
        return Objective(kind, gamma, horizon, warmup, own.costs, own.open_ended and same)


def require(name: str, value: Any, wanted: str, holds: Callable[[Any], bool] = lambda value: True) -> None:
    if not is_finite_number(value) or not holds(value):
        raise SurefootError(f"{name} must be {wanted}; got {value!r}.")


def require_count(name: str, value: Any) -> None:
    require(name, value, "a whole number, 1 or more", _is_count)


def _is_count(value: Any) -> bool:
    return bool(value >= 1) and isinstance(value, Integral)


def _is_cluster(workers: Any) -> bool:
    # Whoever holds a client has imported Dask.
    client = getattr(sys.modules.get("distributed"), "Client", ())
    return ":" in workers if isinstance(workers, str) else isinstance(workers, client)


def look_up(argument: str, name: Any, named: Mapping[str, Any], others: str) -> Any:
    if not isinstance(name, str) or name not in named:
        raise SurefootError(f"{argument} must be {', '.join(map(repr, named))}, {others}; got {name!r}.")
    return named[name]
