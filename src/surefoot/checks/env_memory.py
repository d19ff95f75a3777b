"""Finding state that an environment carries from one episode into the next.

With every generator pinned, an episode must repeat whatever came before it. A variable is blamed only when play was
seen to move it, and setting it changes the episode. So constants, and counters and logs that nothing reads, are left in
peace.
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
from surefoot.introspection.generators import borrowed, reseed
from surefoot.introspection.variables import Variable, generators_in, iterators_in, names, rewind, variables
from surefoot.simulators.gym.replay import Player, Spend, Trace, agreements, retraces

_MOST_ROUNDS = 8
_FAST_FORWARD = 10_000
# Chance alone can seem to obey a switch once, but not this many times running.
_SWITCHES = 10
_SMALLEST_BUFFER = 16
# With the one before them, a prime number of episodes, so that a short cycle does not come round to the same place.
_SKIPPED_EPISODES = 22


@contextmanager
def pinned(env: gym.Env) -> Iterator[None]:
    """Fix, for a while, all the noise that can be reached, even if the env ignores its seed."""
    _ = env.unwrapped.np_random  # made on first use, which would be too late
    generators = generators_in(variables(env))
    with borrowed(generators):
        reseed(generators, 0)
        yield


def repeats_pinned(env: gym.Env, trace: Trace, spend: Spend) -> bool:
    with pinned(env):
        return retraces(env, trace, spend)


def find_carryover(env: gym.Env, player: Player, steps: int, depth: int = 100) -> str | None:
    """The name of what links one episode to the next, or None if nothing is seen to, in about `steps` steps.

    Episodes are compared over their first `depth` steps at most.
    """
    return _Search(env, player, steps, depth).run()


@dataclass(frozen=True)
class _Search:
    env: gym.Env
    player: Player
    steps: int
    depth: int
    excused: tuple[Variable, ...] = ()  # a noise buffer and its cursor, held still like the generators
    first_try: bool = True

    def run(self) -> str | None:
        rewind(self.excused)
        early = variables(self.env)
        with pinned(self.env):
            trace = self.player.record(self.env, min(self.steps // 8, self.depth))
        history: list[list[Variable]] = []
        left = self.steps - 2 * len(trace.moves)
        while len(history) < 2 or (left > 0 and len(history) < _MOST_ROUNDS):
            # The first of these is long, as some memory is written only when an episode ends.
            other = self.player.record(self.env, len(trace.moves) + 1 if history else self.steps // 3)
            left -= len(other.moves) + len(trace.moves)
            if (agreed := self._agreement(trace)) <= len(trace.moves):
                return self._explain(early, replace(trace, moves=trace.moves[:agreed]))
            # Always after the same episode, so that whatever differs was carried over from before it.
            history.append(self._numbers())
        return self._look_ahead(_trends(history), trace)

    def _numbers(self) -> list[Variable]:
        return [variable for variable in variables(self.env) if _is_number(variable.value)]

    def _agreement(self, trace: Trace, setting: list[Variable] | None = None) -> int:
        """How many outcomes, the reset's included, are as recorded when the variables are set so."""
        rewind([*(setting or []), *self.excused])
        with pinned(self.env):
            return sum(takewhile(bool, agreements(self.env, trace, self.player.spend)))

    def _repeats(self, trace: Trace, setting: list[Variable] | None = None) -> bool:
        return self._agreement(trace, setting) > len(trace.moves)

    def _look_ahead(self, trends: list[tuple[Variable, Any]], trace: Trace) -> str | None:
        """Wind on what only rises or only falls, to see today what it would do after thousands of episodes."""

        def matters(chosen: list[tuple[Variable, Any]]) -> bool:
            # A value that the env never reached may well make it raise, and that proves nothing.
            with suppress(Exception), _wound_on(chosen):
                return not self._repeats(trace)
            return False

        if not trends or not matters(trends):
            return None
        blamed = [trend[0] for trend in trends if matters([trend])] or [variable for variable, _ in trends]
        # If the episode no longer repeats, either a change has stuck or there is rare noise from outside.
        if all(matters(trends) for _ in range(_SWITCHES)):
            return names(blamed)
        return None

    def _explain(self, early: list[Variable], trace: Trace) -> str | None:
        """The episode did not repeat: because of some variable, or of noise that cannot be pinned?"""
        before = [variable for variable in early if variable.changed() and variable.can_rewind()]
        after = [variable.place.now() for variable in before]
        try:
            return self._blame(early, before, after, trace)
        finally:
            rewind(after)  # the trials set the env's variables, which are the user's

    def _blame(self, early: list[Variable], before: list[Variable], after: list[Variable], trace: Trace) -> str | None:
        if all(self._repeats(trace, before) and not self._repeats(trace, after) for _ in range(_SWITCHES)):
            blamed = [new for new in after if not self._repeats(trace, [*before, new])]
            if not self.excused and (buffer := self._noise_buffer(blamed)):
                return replace(self, excused=buffer).run()
            return names(blamed or after)
        if self.first_try:  # attributes made by the first reset were not there to be watched
            return replace(self, steps=self.steps // 2, first_try=False).run()
        lasting = [variable for variable in iterators_in(early) if variable.place.read() is variable.value]
        if lasting and self._iterators_matter(lasting, len(trace.moves)):
            return names(lasting)
        return self._compare_in_bulk(before, after)

    def _iterators_matter(self, iterators: list[Variable], length: int) -> bool:
        """Whether episodes depend on how far the iterators have got. Those that cannot be rewound stay suspect."""
        if not all(isinstance(variable.value, Iterator) and variable.place.settable for variable in iterators):
            return True
        try:
            return self._repeats_when_rewound(iterators, length) or self._openings_follow(iterators)
        except SimulatorError:  # the env needs more of an iterator than its items
            return True

    def _repeats_when_rewound(self, iterators: list[Variable], length: int) -> bool:
        with _bookmarked(iterators) as bookmarks:
            rewind(bookmarks())
            with pinned(self.env):
                trace = self.player.record(self.env, length)
            return all(self._repeats(trace, bookmarks()) for _ in range(_SWITCHES))

    def _openings_follow(self, iterators: list[Variable]) -> bool:
        """With noise that cannot be pinned, compare many openings from one position with many from a later one."""
        groups: tuple[list[np.ndarray], ...] = ([], [])
        for openings in groups:
            with _bookmarked(iterators) as bookmarks:
                for _ in range(RUNS):
                    rewind(bookmarks())
                    openings.append(self._opening())
            for _ in range(_SKIPPED_EPISODES):
                self.player.record(self.env, 1)
        return _openings_differ(*groups)

    def _noise_buffer(self, blamed: list[Variable]) -> tuple[Variable, ...]:
        """A block of draws and its cursor, known by this: new draws come when, and only when, it runs out."""
        blocks = [variable for variable in variables(self.env) if _is_block(variable.value)]
        for cursor in (variable for variable in blamed if isinstance(variable.value, int)):
            for block in blocks:
                with suppress(Exception):
                    if not self._refills(block, cursor, 0) and self._refills(block, cursor, len(block.value) - 1):
                        return block.place.now(), cursor.place.now()
        return ()

    def _refills(self, block: Variable, cursor: Variable, position: int) -> bool:
        # Sorted, because a deck that is only shuffled again does link the episodes dealt from it.
        drawn = np.sort(block.place.read(), axis=None)
        cursor.place.write(position)
        for _ in range(2):
            self.player.record(self.env, 2)
        return not np.array_equal(np.sort(block.place.read(), axis=None), drawn)

    def _compare_in_bulk(self, before: list[Variable], after: list[Variable]) -> str | None:
        """With noise that cannot be pinned, compare many openings from the early state with many from a late one."""
        history: list[list[Variable]] = []
        early = []
        for _ in range(RUNS):
            rewind(before)
            early.append(self._opening())
        rewind(after)
        for _ in range(6):
            self.player.record(self.env, self.steps // 12)
            history.append(self._numbers())
        trends = _trends(history)
        latest = [variable.place.now() for variable in before]
        late = []
        for _ in range(RUNS):
            rewind(latest)
            with suppress(Exception), _wound_on(trends):
                late.append(self._opening())
        late += [self._opening() for _ in range(RUNS - len(late))]
        if not _openings_differ(early, late):
            return None
        suspects = names([variable for variable, _ in trends] + before)
        return f"{type(self.env.unwrapped).__name__}, perhaps in {suspects or 'state that Python cannot see'}"

    def _opening(self) -> np.ndarray:
        """The numbers that the first steps of an episode show, always under the same seed and choices."""
        trace = replace(self.player, rng=np.random.default_rng(0)).record(self.env, 6)
        shown = (trace.start.observation, *((move.outcome.observation, move.outcome.reward) for move in trace.moves))
        return np.frombuffer(_joined(shown))


def _trends(history: list[list[Variable]]) -> list[tuple[Variable, Any]]:
    """The numbers that moved one way only from episode to episode, each with how far it went."""
    series: dict[tuple[str, int], list[Variable]] = {}
    for moment in history:
        namesakes: dict[str, int] = {}
        for variable in moment:
            name = variable.place.name
            namesakes[name] = namesakes.get(name, 0) + 1
            series.setdefault((name, namesakes[name]), []).append(variable)
    at_first = {_address(variable): variable.value for variable in history[0]}
    return [
        (seen[-1], seen[-1].value - seen[0].value)
        for seen in series.values()
        if len({bool(new.value > old.value) for old, new in pairwise(seen) if new.value != old.value}) == 1
        # An env that points now at one constant and now at another has moved neither.
        and at_first.get(_address(seen[-1])) != seen[-1].value
    ]


def _address(variable: Variable) -> tuple[int, str]:
    return id(variable.place.holder), variable.place.name


def _openings_differ(early: list[np.ndarray], late: list[np.ndarray]) -> bool:
    width = min(map(len, early + late))
    return groups_differ(*(np.array([run[:width] for run in group]) for group in (early, late)))


@contextmanager
def _wound_on(trends: list[tuple[Variable, Any]]) -> Iterator[None]:
    jumps = [(variable.place, variable.place.read(), _FAST_FORWARD * change) for variable, change in trends]
    for place, value, jump in jumps:
        place.write(value + jump)
    try:
        yield
    finally:
        for place, value, jump in jumps:
            # What was counted meanwhile is kept, and a variable that the env has overwritten is left alone.
            if _is_number(place.read()) and abs(place.read() - value) > abs(jump) / 2:
                place.write(place.read() - jump)


@contextmanager
def _bookmarked(iterators: list[Variable]) -> Iterator[Callable[[], list[Variable]]]:
    """Gives a function whose settings take each iterator back to where it is now."""
    marks = [(variable, tee(variable.value, 1)[0]) for variable in iterators]
    try:
        yield lambda: [replace(variable, value=copy(mark)) for variable, mark in marks]
    finally:
        rewind(iterators)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.int64 | np.floating) and not isinstance(value, bool)


def _is_block(value: Any) -> bool:
    return (isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 0)) and len(
        value
    ) >= _SMALLEST_BUFFER


def _joined(shown: Any) -> bytes:
    if isinstance(shown, dict | tuple):
        return b"".join(map(_joined, shown.values() if isinstance(shown, dict) else shown))
    return shown if isinstance(shown, bytes) else b""
