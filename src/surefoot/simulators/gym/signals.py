"""The signals of a Gymnasium env: numbers in the `info` of its steps."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from surefoot.simulators.episodes import Job, Reports

Step = Callable[[Any], Any]


class SignalReader:
    """Gathers the signals of one job. A job that wants none has no reader, and its steps cost nothing more."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._wanted = list(dict.fromkeys(signal.name for signal in job.signals))
        self._values = [{name: list[float]() for name in self._wanted} for _ in range(len(job))]
        self._missing = set(self._wanted)
        self._faults: dict[str, str] = {}
        self._names: set[Any] = set()

    def reading(self, step: Step, episode: int) -> Step:
        """`step`, which now also notes what it reports for this episode."""

        def step_and_read(action: Any) -> Any:
            outcome = step(action)
            self._read(outcome[4] if isinstance(outcome[4], Mapping) else {}, self._values[episode])
            return outcome

        return step_and_read

    def columns(self) -> np.ndarray:
        """(episodes, k)"""
        job = self._job
        return np.array(
            [[_reduced(values[name][job.warmup :], how) for name, how in job.signals] for values in self._values]
        )

    def reports(self) -> Reports:
        numbers = tuple(name for name in self._wanted if name not in self._missing)
        return Reports(numbers, tuple(self._faults.items()), tuple(sorted(map(repr, self._names))))

    def _read(self, info: Mapping[Any, Any], values: dict[str, list[float]]) -> None:
        if self._missing:
            self._names.update(info)
        for name in self._wanted:
            value = _as_number(info.get(name))
            if value is None:
                self._faults.setdefault(name, f"info gave {info[name]!r:.80}")
                value = math.nan
            elif not math.isnan(value):
                self._missing.discard(name)
            values[name].append(value)


def _as_number(value: Any) -> float | None:
    """NaN for a step that reports nothing, and None for a value that is no number."""
    if value is None:
        return math.nan
    with suppress(TypeError, ValueError):
        array = np.asarray(value)
        if array.size == 1 and array.dtype.kind in "biuf" and not math.isinf(array.item()):
            return float(array.item())
    return None


def _reduced(values: list[float], per_episode: str) -> float:
    reported = [value for value in values if not math.isnan(value)]
    if per_episode == "sum":
        return float(sum(reported))
    if not reported:
        return math.nan
    return reported[-1] if per_episode == "last" else float(np.mean(reported))
