"""What the verbs accept, so that an editor can show it."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from surefoot.algorithms.learner import Learner
from surefoot.cpi.parts import Chooser, StepRule
from surefoot.models.transitions import Transitions
from surefoot.policies.policy import Policy
from surefoot.simulators.arrays import ArraySimulator
from surefoot.simulators.callback.simulator import CallbackSimulator
from surefoot.simulators.protocol import Restarts


class Env(Protocol):
    """A Gymnasium env, an old `gym` env, or any object that acts like one."""

    def reset(self, *arguments: Any, **options: Any) -> Any: ...

    def step(self, action: Any, /) -> Any: ...


class FiniteProblem(Protocol):
    """An `MDP`. That class is slow to import, so it is named by what it has."""

    @property
    def gamma(self) -> float: ...

    @property
    def rewards(self) -> np.ndarray: ...


class Predictor(Protocol):
    """A Stable-Baselines3 model, a scikit-learn classifier, or the like."""

    def predict(self, observation: Any, /) -> Any: ...


class Regressor(Predictor, Protocol):
    """In the style of scikit-learn."""

    def fit(self, inputs: Any, targets: Any, /) -> Any: ...


class DataFrame(Protocol):
    """That of pandas, or a table that speaks Arrow."""

    @property
    def columns(self) -> Any: ...


class DaskClient(Protocol):
    def scatter(self, data: Any, /) -> Any: ...


BuiltProblem: TypeAlias = Env | CallbackSimulator | ArraySimulator | FiniteProblem
# A string is a Gymnasium id, the name of a bundled problem, or "logs:FILE".
Problem: TypeAlias = str | BuiltProblem | Callable[..., BuiltProblem] | Transitions | DataFrame
# A callable with `reset`, or a class of such, has memory. A sequence or an array is a finite problem's table.
PolicyLike: TypeAlias = (
    Policy | Callable[..., Any] | Predictor | np.ndarray | Sequence[Any] | Literal["uniform", "heuristic"]
)
ChooserName: TypeAlias = Literal[
    "auto", "scout", "branching", "replay", "regression", "counts", "counters", "e3", "model", "policy_gradient"
]
ChooserLike: TypeAlias = ChooserName | str | Chooser | Learner[Any]
# A number is a fixed α.
StepLike: TypeAlias = Literal["certified", "theorem"] | float | StepRule
# A function samples one state, a sequence lists states or weighted parts, and a mapping gives each part its weight.
RestartsLike: TypeAlias = (
    Literal["auto", "start", "uniform", "archive"]
    | Restarts
    | Callable[[np.random.Generator], Any]
    | Sequence[Any]
    | np.ndarray
    | Mapping[Any, float]
    | Transitions
    | DataFrame
    | str
)
# A count, or a cluster: its client, or its scheduler's address.
Workers: TypeAlias = int | str | DaskClient
PathLike: TypeAlias = str | os.PathLike[str]
# A path is that of a CSV, xlsx or Parquet file.
TableSource: TypeAlias = PathLike | DataFrame
Logs: TypeAlias = Transitions | TableSource
