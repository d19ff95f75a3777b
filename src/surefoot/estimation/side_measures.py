"""Numbers that steps report beside the reward, averaged for each policy. They describe, and certify nothing."""

import math
from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np

from surefoot.constraints.syntax import read_measure
from surefoot.errors import OutOfBudget, SurefootError
from surefoot.policies.policy import Policy
from surefoot.records import SideMeasure
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.simulators.episodes import Signal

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
    """Plays episodes of its own, so only a disaster in one of them bears on a certificate."""

    def __init__(self, runner: Runner, given: Any) -> None:
        self.runner = runner
        self.wanted = tuple(map(read_measure, measure_names(given)))
        self._owed = 0
        if (self.wanted or runner.constraints) and not runner.simulator.capabilities.info:
            raise SurefootError(
                f"Measures come from the info of a Gymnasium environment, and {runner.simulator.name} has no info. "
                "A batched or compiled simulator declares what its steps report with measures=[...]."
            )

    def check(self, *policies: Policy) -> None:
        """Raise for a name that a few episodes never give as a number. It stops as soon as it has seen them all.

        The names in the constraints are checked too.
        """
        limited = {signal.name for signal in self.runner.constraints.signals}
        if not self.wanted and not limited:
            return
        budget = self.runner.budget
        stream = Stream("measures", "check")
        began = self.runner.budget.steps
        sampler = _Sampler(self.runner, self.wanted + self.runner.constraints.signals)
        finished = 0
        with budget.at_most(0.1):
            sampler.play(policies[0], stream.keys(1), min(4, self.runner.objective.steps))
            while sampler.unseen and not sampler.faults and finished < CHECK_EPISODES:
                sampler.play(policies[finished % len(policies)], stream.keys(1))
                finished += 1
        # A run's decisions read the budget, so charging at once would change the course of a seed.
        self._owed = int(min(budget.steps - began, _DEFERRED * budget.max_steps))
        budget.steps -= self._owed

        def described(name: str) -> str:
            return f"The {'constrained' if name in limited else 'side'} measure {name!r}"

        for name, fault in sampler.faults.items():
            raise SurefootError(f"{described(name)} must be a single finite number, but {fault}.")
        # A sum that no step reports is 0, which would keep many a limit.
        for name in (name for name in sampler.unseen if finished or name in limited):
            raise SurefootError(
                f"{described(name)} was never a number in the info of any step of {finished} episodes. "
                f"The names there were: {', '.join(sorted(sampler.names)) or 'none'}."
            )

    def leaving_room(self) -> AbstractContextManager[None]:
        """If there are measures to take, the work inside leaves them a tenth of what the budget still holds."""
        budget = self.runner.budget
        return budget.at_most(0.9 * budget.left if self.wanted else 1)

    def measure(
        self, baseline: Policy | None, policy: Policy | None, stream: Stream, episodes: int = MOST_EPISODES
    ) -> tuple[SideMeasure, ...]:
        """Both policies on the same starts and noise, with what is left of the budget. A failure becomes a note."""
        self.runner.budget.steps += self._owed
        self._owed = 0
        if not self.wanted:
            return ()
        budget = self.runner.budget
        sampler = _Sampler(self.runner, self.wanted)
        last_step = budget.steps + max(_SHARE * budget.steps, _FEW_STEPS)
        lockstep = self.runner.simulator.capabilities.lockstep
        block = int(np.clip(self.runner.affordable_steps(0.25) / self.runner.mean_length, 1, 128)) if lockstep else 1
        rows = list[Any]()
        failure = ""
        try:
            with suppress(OutOfBudget):
                while len(rows) < min(episodes, MOST_EPISODES if budget.steps < last_step else ENOUGH_EPISODES):
                    keys = stream.keys(min(block, episodes - len(rows), MOST_EPISODES - len(rows)))
                    nothing = np.full((len(keys), len(self.wanted)), math.nan)
                    sides = [nothing if held is None else sampler.play(held, keys) for held in (baseline, policy)]
                    rows += zip(*sides, strict=True)
        except SurefootError as error:
            rows = []
            failure = f"its episodes failed: {str(error).removesuffix('.')}"
        values = np.reshape(rows, (len(rows), 2, len(self.wanted)))
        measures = []
        for place, (name, per_episode) in enumerate(self.wanted):
            column = values[:0, :, place] if name in sampler.faults else values[:, :, place]
            note = failure or sampler.faults.get(name, "")
            if not note and (name in sampler.unseen or np.isnan(column).all()):
                note = "no step reported it" if rows else "the budget left did not buy an episode"
            figures = (*_mean_and_error(column[:, 0]), *_mean_and_error(column[:, 1]))
            measures.append(SideMeasure(name, per_episode, len(column), *figures, note=note))
        return tuple(measures)


class _Sampler:
    """Plays episodes for their signals, and sums up what the episodes so far have reported."""

    def __init__(self, runner: Runner, wanted: tuple[Signal, ...]) -> None:
        self._runner = runner.aside()
        self._wanted = wanted
        self.unseen = list(dict.fromkeys(signal.name for signal in wanted))
        self.faults: dict[str, str] = {}
        self.names: set[str] = set()

    def play(self, policy: Policy, keys: np.ndarray, limit: int | None = None) -> np.ndarray:
        """(episodes, measures), with NaN where an episode has no value."""
        warmup = self._runner.objective.warmup
        episodes = self._runner.play(policy, keys, limits=limit, warmup=warmup, signals=self._wanted)
        assert episodes.signals is not None
        assert episodes.reports is not None
        self.unseen = [name for name in self.unseen if name not in episodes.reports.numbers]
        self.names.update(episodes.reports.names)
        for name, fault in episodes.reports.faults:
            self.faults.setdefault(name, fault)
        return episodes.signals


def _mean_and_error(values: np.ndarray) -> tuple[float | None, float | None]:
    values = values[~np.isnan(values)]
    error = float(values.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else None
    return float(values.mean()) if len(values) else None, error
