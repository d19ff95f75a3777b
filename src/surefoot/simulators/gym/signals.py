"""The signals of a Gymnasium env: numbers in the `info` of its steps."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from surefoot.simulators.episodes import Episodes, Job, Reports
from surefoot.simulators.tally import Tally

Step = Callable[[Any], Any]


class SignalReader:
    """Gathers the signals of one job. A job that wants none has no reader, and its steps cost nothing more."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._wanted = list(dict.fromkeys(signal.name for signal in job.signals))
        self._values = [list[float]() for _ in range(len(job))]  # of each episode, a row for each step, end to end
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

    def added_to(self, episodes: Episodes) -> Episodes:
        """The job's episodes, with their signals."""
        job = self._job
        values = np.concatenate(self._values).reshape(-1, len(self._wanted))
        numbers = np.repeat(np.arange(len(job)), episodes.lengths)
        times = episodes.times
        tally = Tally.start(job, self._wanted)
        bonuses = tally.add(job, numbers, times, values, times + 1 == episodes.lengths[numbers])
        trace = replace(episodes.trace, bonuses=bonuses) if episodes.trace and job.prices else episodes.trace
        given = tuple(name for name in self._wanted if name not in self._missing)
        reports = Reports(given, tuple(self._faults.items()), tuple(sorted(map(repr, self._names))))
        return replace(episodes, trace=trace, **tally.outcome(job, reports))

    def _read(self, info: Mapping[Any, Any], values: list[float]) -> None:
        if self._missing:
            self._names.update(info)
        for name in self._wanted:
            value = _as_number(info.get(name))
            if value is None:
                self._faults.setdefault(name, f"info gave {info[name]!r:.80}")
                value = math.nan
            elif not math.isnan(value):
                self._missing.discard(name)
            values.append(value)


def _as_number(value: Any) -> float | None:
    """NaN for a step that reports nothing, and None for a value that is no number."""
    if value is None:
        return math.nan
    if isinstance(value, int | float):
        return None if math.isinf(value) else float(value)
    with suppress(TypeError, ValueError):
        array = np.asarray(value)
        if array.size == 1 and array.dtype.kind in "biuf" and not math.isinf(array.item()):
            return float(array.item())
    return None
