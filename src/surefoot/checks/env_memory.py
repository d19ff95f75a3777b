"""Finding state that an environment carries from one episode into the next.

With every generator seeded, an episode must repeat whatever came before it. A variable is blamed only when play was
seen to move it, and setting it changes the episode. So constants, and counters and logs that nothing reads, are not
blamed.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile, tee
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot.checks.statistics import RUNS, groups_differ
from surefoot.errors import SimulatorError
from surefoot.introspection.generators import preserving_states, reseed
from surefoot.introspection.variables import Variable, generators_in, iterators_in, names, rewind, variables
from surefoot.simulators.gym.replay import RandomAgent, RecordedEpisode, StepCounter, matches, reproduces

_MOST_ROUNDS = 8
_EXTRAPOLATION = 10_000
# Noise can make a variable seem to matter once, but not this many times running.
_CONFIRMATIONS = 10
_SMALLEST_BUFFER = 16
# With the episode before them this makes 23, a prime, so that a short cycle is not back at the same position.
_SKIPPED_EPISODES = 22


@contextmanager
def fixed_noise(env: gym.Env) -> Iterator[None]:
    """Fix, for a while, all the noise that can be reached, even if the env ignores its seed."""
    _ = env.unwrapped.np_random  # made on first use, which would be too late
    generators = generators_in(variables(env))
    with preserving_states(generators):
        reseed(generators, 0)
        yield


def repeats_with_fixed_noise(env: gym.Env, episode: RecordedEpisode, count_steps: StepCounter) -> bool:
    with fixed_noise(env):
        return reproduces(env, episode, count_steps)


def find_memory(env: gym.Env, agent: RandomAgent, steps: int, depth: int = 100) -> str | None:
    """The name of what links one episode to the next, or None if nothing is seen to, in about `steps` steps.

    Episodes are compared over their first `depth` steps at most.
    """
    return _Search(env, agent, steps, depth).run()


@dataclass(frozen=True)
class _Search:
    env: gym.Env
    agent: RandomAgent
    steps: int
    depth: int
    held_fixed: tuple[Variable, ...] = ()  # a noise buffer and its cursor, held still like the generators
    first_try: bool = True

    def run(self) -> str | None:
        rewind(self.held_fixed)
        early = variables(self.env)
        with fixed_noise(self.env):
            episode = self.agent.record(self.env, min(self.steps // 8, self.depth))
        history: list[list[Variable]] = []
        left = self.steps - 2 * len(episode.steps)
        while len(history) < 2 or (left > 0 and len(history) < _MOST_ROUNDS):
            # The first of these is long, as some memory is written only when an episode ends.
            other = self.agent.record(self.env, len(episode.steps) + 1 if history else self.steps // 3)
            left -= len(other.steps) + len(episode.steps)
            if (matched := self._count_matches(episode)) <= len(episode.steps):
                return self._explain(early, replace(episode, steps=episode.steps[:matched]))
            # The numbers are always read after the same episode, so any difference was carried over from before it.
            history.append(self._numbers())
        return self._look_ahead(_trends(history), episode)

    def _numbers(self) -> list[Variable]:
        return [variable for variable in variables(self.env) if _is_number(variable.value)]

    def _count_matches(self, episode: RecordedEpisode, setting: list[Variable] | None = None) -> int:
        """How many outcomes, the reset's included, are as recorded when the variables are set so."""
        rewind([*(setting or []), *self.held_fixed])
        with fixed_noise(self.env):
            return sum(takewhile(bool, matches(self.env, episode, self.agent.count_steps)))

    def _repeats(self, episode: RecordedEpisode, setting: list[Variable] | None = None) -> bool:
        return self._count_matches(episode, setting) > len(episode.steps)

    def _look_ahead(self, trends: list[tuple[Variable, Any]], episode: RecordedEpisode) -> str | None:
        """Extrapolate each number that only rises or only falls, to see its effect after thousands of episodes."""

        def matters(chosen: list[tuple[Variable, Any]]) -> bool:
            # A value that the env never reached may well make it raise, and that proves nothing.
            with suppress(Exception), _extrapolated(chosen):
                return not self._repeats(episode)
            return False

        if not trends or not matters(trends):
            return None
        blamed = [trend[0] for trend in trends if matters([trend])] or [variable for variable, _ in trends]
        # If the episode no longer repeats, either a change has stuck or there is rare noise from outside.
        if all(matters(trends) for _ in range(_CONFIRMATIONS)):
            return names(blamed)
        return None

    def _explain(self, early: list[Variable], episode: RecordedEpisode) -> str | None:
        """The episode did not repeat: because of some variable, or of noise that cannot be seeded?"""
        before = [variable for variable in early if variable.changed() and variable.can_rewind()]
        after = [variable.binding.now() for variable in before]
        try:
            return self._blame(early, before, after, episode)
        finally:
            rewind(after)  # the trials set the env's variables, which are the user's

    def _blame(
        self, early: list[Variable], before: list[Variable], after: list[Variable], episode: RecordedEpisode
    ) -> str | None:
        if all(self._repeats(episode, before) and not self._repeats(episode, after) for _ in range(_CONFIRMATIONS)):
            blamed = [new for new in after if not self._repeats(episode, [*before, new])]
            if not self.held_fixed and (buffer := self._noise_buffer(blamed)):
                return replace(self, held_fixed=buffer).run()
            return names(blamed or after)
        if self.first_try:  # attributes made by the first reset were not there to be watched
            return replace(self, steps=self.steps // 2, first_try=False).run()
        lasting = [variable for variable in iterators_in(early) if variable.binding.read() is variable.value]
        if lasting and self._iterators_matter(lasting, len(episode.steps)):
            return names(lasting)
        return self._compare_in_bulk(before, after)

    def _iterators_matter(self, iterators: list[Variable], length: int) -> bool:
        """Whether episodes depend on how far the iterators have got. Those that cannot be rewound stay suspect."""
        if not all(isinstance(variable.value, Iterator) and variable.binding.settable for variable in iterators):
            return True
        try:
            return self._repeats_when_rewound(iterators, length) or self._starts_depend_on(iterators)
        except SimulatorError:  # the env needs more of an iterator than its items
            return True

    def _repeats_when_rewound(self, iterators: list[Variable], length: int) -> bool:
        with _bookmarked(iterators) as bookmarks:
            rewind(bookmarks())
            with fixed_noise(self.env):
                episode = self.agent.record(self.env, length)
            return all(self._repeats(episode, bookmarks()) for _ in range(_CONFIRMATIONS))

    def _starts_depend_on(self, iterators: list[Variable]) -> bool:
        """For unseeded noise: compare many episode starts from one position with many from a later one."""
        groups: tuple[list[np.ndarray], ...] = ([], [])
        for starts in groups:
            with _bookmarked(iterators) as bookmarks:
                for _ in range(RUNS):
                    rewind(bookmarks())
                    starts.append(self._episode_start())
            for _ in range(_SKIPPED_EPISODES):
                self.agent.record(self.env, 1)
        return _starts_differ(*groups)

    def _noise_buffer(self, blamed: list[Variable]) -> tuple[Variable, ...]:
        """A block of draws and its cursor, recognised by being refilled exactly when the cursor reaches the end."""
        blocks = [variable for variable in variables(self.env) if _is_block(variable.value)]
        for cursor in (variable for variable in blamed if isinstance(variable.value, int)):
            for block in blocks:
                with suppress(Exception):
                    if not self._refills(block, cursor, 0) and self._refills(block, cursor, len(block.value) - 1):
                        return block.binding.now(), cursor.binding.now()
        return ()

    def _refills(self, block: Variable, cursor: Variable, position: int) -> bool:
        # Sorted, because a deck that is only shuffled again does link the episodes dealt from it.
        drawn = np.sort(block.binding.read(), axis=None)
        cursor.binding.write(position)
        for _ in range(2):
            self.agent.record(self.env, 2)
        return not np.array_equal(np.sort(block.binding.read(), axis=None), drawn)

    def _compare_in_bulk(self, before: list[Variable], after: list[Variable]) -> str | None:
        """For unseeded noise: compare many episode starts from the early state with many from a late one."""
        history: list[list[Variable]] = []
        early = []
        for _ in range(RUNS):
            rewind(before)
            early.append(self._episode_start())
        rewind(after)
        for _ in range(6):
            self.agent.record(self.env, self.steps // 12)
            history.append(self._numbers())
        trends = _trends(history)
        latest = [variable.binding.now() for variable in before]
        late = []
        for _ in range(RUNS):
            rewind(latest)
            with suppress(Exception), _extrapolated(trends):
                late.append(self._episode_start())
        late += [self._episode_start() for _ in range(RUNS - len(late))]
        if not _starts_differ(early, late):
            return None
        suspects = names([variable for variable, _ in trends] + before)
        return f"{type(self.env.unwrapped).__name__}, perhaps in {suspects or 'state that Python cannot see'}"

    def _episode_start(self) -> np.ndarray:
        """The numbers that the first steps of an episode show, always under the same seed and choices."""
        episode = replace(self.agent, rng=np.random.default_rng(0)).record(self.env, 6)
        shown = [(step.outcome.observation, step.outcome.reward) for step in episode.steps]
        return np.frombuffer(_joined((episode.start.observation, *shown)))


def _trends(history: list[list[Variable]]) -> list[tuple[Variable, Any]]:
    """The numbers that moved one way only from episode to episode, each with how far it went."""
    series: dict[tuple[str, int], list[Variable]] = {}
    for moment in history:
        counts: dict[str, int] = {}
        for variable in moment:
            name = variable.binding.name
            counts[name] = counts.get(name, 0) + 1
            series.setdefault((name, counts[name]), []).append(variable)
    at_first = {_address(variable): variable.value for variable in history[0]}
    trends = []
    for seen in series.values():
        last = seen[-1]
        directions = {bool(new.value > old.value) for old, new in pairwise(seen) if new.value != old.value}
        # If the env only switched between two constant objects, the attribute of each is still what it was.
        moved = at_first.get(_address(last)) != last.value
        if len(directions) == 1 and moved:
            trends.append((last, last.value - seen[0].value))
    return trends


def _address(variable: Variable) -> tuple[int, str]:
    return id(variable.binding.holder), variable.binding.name


def _starts_differ(early: list[np.ndarray], late: list[np.ndarray]) -> bool:
    width = min(map(len, early + late))
    return groups_differ(*(np.array([run[:width] for run in group]) for group in (early, late)))


@contextmanager
def _extrapolated(trends: list[tuple[Variable, Any]]) -> Iterator[None]:
    jumps = [(variable.binding, variable.binding.read(), _EXTRAPOLATION * change) for variable, change in trends]
    for binding, value, jump in jumps:
        binding.write(value + jump)
    try:
        yield
    finally:
        for binding, value, jump in jumps:
            # What was counted meanwhile is kept, and a variable that the env has overwritten is left alone.
            if _is_number(binding.read()) and abs(binding.read() - value) > abs(jump) / 2:
                binding.write(binding.read() - jump)


@contextmanager
def _bookmarked(iterators: list[Variable]) -> Iterator[Callable[[], list[Variable]]]:
    """Gives a function whose result, passed to `rewind`, takes each iterator back to where it is now."""
    marks = [(variable, tee(variable.value, 1)[0]) for variable in iterators]
    try:
        yield lambda: [replace(variable, value=copy(mark)) for variable, mark in marks]
    finally:
        rewind(iterators)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.int64 | np.floating) and not isinstance(value, bool)


def _is_block(value: Any) -> bool:
    is_sequence = isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 0)
    return is_sequence and len(value) >= _SMALLEST_BUFFER


def _joined(shown: Any) -> bytes:
    if isinstance(shown, dict | tuple):
        return b"".join(map(_joined, shown.values() if isinstance(shown, dict) else shown))
    return shown if isinstance(shown, bytes) else b""
