"""Numbers from a Gymnasium env's `info`, averaged for each policy. They describe, and certify nothing."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot.errors import OutOfBudget, SurefootError
from surefoot.policies.policy import Policy
from surefoot.records import PER_EPISODE, SideMeasure
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream

MOST_EPISODES = 500
ENOUGH_EPISODES = 32
CHECK_EPISODES = 20
# Once there are enough episodes, they may take this share of the steps spent before them, or this many.
_SHARE = 0.15
_FEW_STEPS = 8_192
# This share of the budget is charged for the check only at the end, out of what the audit leaves.
_DEFERRED = 0.005


def measure_names(given: Any) -> list[str]:
    names = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str) and name for name in names):
        raise SurefootError(f"measures must be a name in the environment's info, or a list of them; got {given!r}.")
    return list(dict.fromkeys(names))


class SideMeasures:
    """Plays episodes of its own, so nothing that it sees reaches a cap or a certificate."""

    def __init__(self, runner: Runner, given: Any) -> None:
        self.runner = runner
        self.wanted = [_parse(name) for name in measure_names(given)]
        self._owed = 0
        if self.wanted and not runner.simulator.capabilities.info:
            raise SurefootError(
                f"Side measures come from the info of a Gymnasium environment, and {runner.simulator.name} has no "
                "info. Leave out measures, or give the problem as a Gymnasium environment."
            )

    def check(self, *policies: Policy) -> None:
        """Raise for a name that a few episodes never give as a number. It stops as soon as it has seen them all."""
        if not self.wanted:
            return
        budget = self.runner.budget
        stream = Stream("measures", "check")
        began = self.runner.budget.steps
        tap = _Tap(self.runner, self.wanted)
        finished = 0
        with budget.at_most(0.1):
            tap.play(policies[0], stream.keys(1), min(4, self.runner.objective.steps))
            while tap.unseen and not tap.faults and finished < CHECK_EPISODES:
                tap.play(policies[finished % len(policies)], stream.keys(1))
                finished += 1
        # A run's decisions read the budget, so charging at once would change the course of a seed.
        self._owed = int(min(budget.steps - began, _DEFERRED * budget.max_steps))
        budget.steps -= self._owed
        for name, fault in tap.faults.items():
            raise SurefootError(f"The side measure {name!r} must be a single finite number, but {fault}.")
        for name in tap.unseen if finished else ():
            raise SurefootError(
                f"The side measure {name!r} was never a number in the info of any step of {finished} episodes. "
                f"The names there were: {', '.join(sorted(map(repr, tap.names))) or 'none'}."
            )

    def leaving_room(self) -> AbstractContextManager[None]:
        """If there are measures to take, the work inside leaves them a tenth of what the budget still holds."""
        budget = self.runner.budget
        return budget.at_most(0.9 * budget.left if self.wanted else 1)

    def measure(
        self, baseline: Policy | None, policy: Policy | None, stream: Stream, episodes: int = MOST_EPISODES
    ) -> tuple[SideMeasure, ...]:
        """Both policies on the same starts and noise, with what is left of the budget. A failure becomes a note."""
        self.runner.budget.steps = self.runner.budget.steps + self._owed
        self._owed = 0
        if not self.wanted:
            return ()
        budget = self.runner.budget
        tap = _Tap(self.runner, self.wanted)
        last_step = budget.steps + max(_SHARE * budget.steps, _FEW_STEPS)
        rows = list[Any]()
        failure = ""
        try:
            with suppress(OutOfBudget):
                while len(rows) < min(episodes, MOST_EPISODES if budget.steps < last_step else ENOUGH_EPISODES):
                    keys = stream.keys(1)
                    nothing = [math.nan] * len(self.wanted)
                    rows.append([nothing if held is None else tap.play(held, keys) for held in (baseline, policy)])
        except SurefootError as error:
            rows = []
            failure = f"its episodes failed: {str(error).removesuffix('.')}"
        values = np.reshape(rows, (len(rows), 2, len(self.wanted)))
        measures = []
        for place, (name, per_episode) in enumerate(self.wanted):
            column = values[:0, :, place] if name in tap.faults else values[:, :, place]
            absent = "no step reported it" if rows else "the budget left did not buy an episode"
            note = failure or tap.faults.get(name) or (absent if name in tap.unseen or np.isnan(column).all() else "")
            figures = (*_mean_and_error(column[:, 0]), *_mean_and_error(column[:, 1]))
            measures.append(SideMeasure(name, per_episode, len(column), *figures, note=note))
        return tuple(measures)


class _Tap(gym.Wrapper):
    """Stands between the ordinary rollout and the env, and keeps the wanted numbers of each step."""

    def __init__(self, runner: Runner, wanted: list[tuple[str, str]]) -> None:
        simulator: Any = copy.copy(runner.simulator)
        super().__init__(simulator.env)
        simulator.env, simulator.read_by_policy = self, True  # so that no copy of the env stands in for it
        self.runner = Runner(simulator, runner.objective, runner.budget, workers=1)
        self.wanted = wanted
        self.unseen = list(dict.fromkeys(name for name, _ in wanted))
        self.values: dict[str, list[float]] = {name: [] for name in self.unseen}
        self.faults: dict[str, str] = {}
        self.names: set[Any] = set()

    def play(self, policy: Policy, keys: np.ndarray, limit: int | None = None) -> list[float]:
        """One episode's value of each measure, or NaN where it has none."""
        self.values = {name: [] for name in self.values}
        self.runner.play(policy, keys, limits=limit)
        warmup = self.runner.objective.warmup
        return [_summed_up(self.values[name][warmup:], per_episode) for name, per_episode in self.wanted]

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        return self.env.reset(seed=seed)

    def step(self, action: Any) -> Any:
        outcome = self.env.step(action)
        info = outcome[4] if isinstance(outcome[4], Mapping) else {}
        if self.unseen:
            self.names.update(info)
        for name, values in self.values.items():
            if (value := _as_number(info.get(name))) is None:
                self.faults.setdefault(name, f"info gave {info[name]!r:.80}")
            elif name in self.unseen and not math.isnan(value):
                self.unseen.remove(name)
            values.append(math.nan if value is None else value)
        return outcome


def _parse(name: str) -> tuple[str, str]:
    key, _, per_episode = name.rpartition(":")
    return (key, per_episode) if key and per_episode in PER_EPISODE else (name, "mean")


def _as_number(value: Any) -> float | None:
    """NaN for a step that reports nothing, and None for a value that is no number."""
    if value is None:
        return math.nan
    with suppress(TypeError, ValueError):
        array = np.asarray(value)
        if array.size == 1 and array.dtype.kind in "biuf" and not math.isinf(array.item()):
            return float(array.item())
    return None


def _summed_up(values: Iterable[float], per_episode: str) -> float:
    reported = [value for value in values if not math.isnan(value)]
    ways: dict[str, Callable[[list[float]], Any]] = {"mean": np.mean, "sum": sum, "last": lambda seen: seen[-1]}
    return float(ways[per_episode](reported)) if reported or per_episode == "sum" else math.nan


def _mean_and_error(values: np.ndarray) -> tuple[float | None, float | None]:
    values = values[~np.isnan(values)]
    error = float(values.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else None
    return float(values.mean()) if len(values) else None, error
