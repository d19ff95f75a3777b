"""The four methods of saving and restoring an environment's state. `restoring` checks one before it is used."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from surefoot.introspection.generators import reseed
from surefoot.introspection.object_state import SavedState, capture
from surefoot.policies.memories import Memory
from surefoot.simulators.gym.adapter import as_given, is_env

# Beyond either size an attribute is too slow to save every time, and is taken for a constant until it changes.
_TABLE_CONTAINERS = 64
_TABLE_BYTES = 2**17
_BYTES_AN_ITEM = 64
_LONGEST_CHECK_GAP = 1000


class Restorable(ABC):
    """An environment that can go back to a saved state. Between `reset` and `save`, step it only through this."""

    method: ClassVar[str]

    def __init__(self, env: gym.Env) -> None:
        self.env = env
        self._tables = _find_tables(env)

    def reset(self, *, seed: int, **options: Any) -> tuple[Any, dict[str, Any]]:
        return self.env.reset(seed=seed, **options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        return self.env.step(action)

    @abstractmethod
    def save(self) -> Any:
        """A snapshot of the present state, to be restored any number of times."""

    @abstractmethod
    def restore(self, snapshot: Any, seed: int) -> None:
        """Go back to the snapshot and `renew_noise`."""

    def cost(self, snapshot: Any) -> int:
        """The simulator steps that restoring the snapshot will take."""
        return 0

    def renew_noise(self, seed: int) -> None:
        """Stay in the present state, with noise from `seed` and the whole time limit ahead."""
        _renew_noise(self.env, self.contents().generators, seed)

    def contents(self) -> SavedState:
        """What every layer holds now, apart from the large tables."""
        return capture([self.env], [id(table.value) for table in self._tables])


class ByUser(Restorable):
    method = "user"

    def __init__(self, env: gym.Env, get_state: Callable[..., Any], set_state: Callable[..., Any]) -> None:
        super().__init__(env)
        self._get_state = get_state
        self._set_state = set_state

    def save(self) -> Any:
        # Copied both ways, as the user's functions may well hand over the env's own arrays.
        return deepcopy(self._get_state(as_given(self.env)))

    def restore(self, snapshot: Any, seed: int) -> None:
        self._set_state(as_given(self.env), deepcopy(snapshot))
        self.renew_noise(seed)


class ByAttributes(Restorable):
    method = "attributes"
    _uses = 0
    _next_check = 0

    def save(self) -> Any:
        self._check_tables()
        return self.contents(), self._tables

    def restore(self, snapshot: Any, seed: int) -> None:
        self._check_tables()
        contents, left_out = snapshot
        if left_out is not self._tables:
            for table in left_out:
                if table not in self._tables:
                    table.original.restore()
        contents.restore()
        _renew_noise(self.env, contents.generators, seed)

    def _check_tables(self) -> None:
        """Check at growing intervals that the tables are constant. One that has changed is saved from then on."""
        self._uses += 1
        if self._uses >= self._next_check:
            self._next_check = self._uses + min(self._uses // 16, _LONGEST_CHECK_GAP)
            constant = tuple(table for table in self._tables if not table.original.changed())
            if len(constant) < len(self._tables):
                self._tables = constant


class ByCopy(Restorable):
    method = "copy"

    def save(self) -> Any:
        return deepcopy(self.env)

    def restore(self, snapshot: Any, seed: int) -> None:
        self.env = deepcopy(snapshot)
        self.renew_noise(seed)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class _Segment:
    """A stretch of an episode. Snapshots share the segments that they have in common."""

    earlier: "_Segment | None"
    seed: int | None  # for the reset if this is the first segment, else for new noise before the actions
    actions: tuple[Any, ...]
    steps: int  # since the reset
    options: dict[str, Any] | None = None  # the reset's other arguments, if this is the first segment

    def since_reset(self) -> list["_Segment"]:
        segments = [self]
        while segments[-1].earlier is not None:
            segments.append(segments[-1].earlier)
        return segments[::-1]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle would recurse once for each link, and fail on a long chain."""
        return _linked, ([(part.seed, part.actions, part.steps, part.options) for part in self.since_reset()],)


def _linked(parts: list[tuple[Any, ...]]) -> _Segment | None:
    segment = None
    for part in parts:
        segment = _Segment(segment, *part)
    return segment


class ByReplay(Restorable):
    method = "replay"

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._segment = _Segment(None, None, (), 0)
        self._actions: list[Any] = []

    def reset(self, *, seed: int, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._segment = _Segment(None, seed, (), 0, options)
        self._actions = []
        return super().reset(seed=seed, **options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._actions.append(copy(action))
        return super().step(action)

    def save(self) -> _Segment:
        if self._actions:
            self._segment = _Segment(
                self._segment, None, tuple(self._actions), self._segment.steps + len(self._actions)
            )
            self._actions = []
        return self._segment

    def restore(self, snapshot: _Segment, seed: int) -> None:
        first, *later = snapshot.since_reset()
        self.env.reset(seed=first.seed, **(first.options or {}))
        for segment in later:
            if segment.seed is not None:
                super().renew_noise(segment.seed)
            for action in segment.actions:
                self.env.step(copy(action))
        self._segment = snapshot
        self._actions = []
        self.renew_noise(seed)

    def cost(self, snapshot: _Segment) -> int:
        return snapshot.steps

    def renew_noise(self, seed: int) -> None:
        earlier = self.save()
        self._segment = _Segment(earlier, seed, (), earlier.steps)
        super().renew_noise(seed)


@dataclass(frozen=True, eq=False)
class _Constant:
    """A large attribute that is taken for a constant, and so is left out of snapshots."""

    value: Any
    original: SavedState


def _find_tables(env: gym.Env) -> tuple[_Constant, ...]:
    layers = _layers(env)
    values = [value for layer in layers for value in getattr(layer, "__dict__", {}).values()]
    tables = (_Constant(value, capture([value], map(id, layers))) for value in values)
    return tuple(table for table in tables if _is_large(table.original) and not table.original.generators)


def _is_large(contents: SavedState) -> bool:
    size = sum(len(held) * (1 if isinstance(held, bytes) else _BYTES_AN_ITEM) for _, _, held in contents.parts)
    return len(contents.parts) > _TABLE_CONTAINERS or size > _TABLE_BYTES


def _layers(env: gym.Env) -> list[Any]:
    """Its wrappers, and also any env that it holds as `env` without being a wrapper."""
    layers: list[Any] = [env]
    while is_env(inner := getattr(layers[-1], "env", None)):
        layers.append(inner)
    return layers


def _renew_noise(env: gym.Env, generators: list[Any], seed: int) -> None:
    reseed(generators, seed)
    for layer in _layers(env):
        if any(kind.__name__ == "TimeLimit" for kind in type(layer).__mro__):  # the old gym package's too
            layer._elapsed_steps = 0


class Route(NamedTuple):
    """The actions from a reset to a state. The snapshots of one episode share their lists."""

    earlier: list[Any]  # those that led to the episode's own start
    taken: list[Any]
    steps: int  # of those taken

    @property
    def actions(self) -> list[Any]:
        return self.earlier + self.taken[: self.steps]


@dataclass(frozen=True, slots=True, eq=False)
class Snapshot:
    """A state to restart from, with what the env showed there, since restoring shows nothing."""

    saved: Any
    observation: Any
    mask: np.ndarray
    memory: Memory | None = None  # of the rules that were playing, before they saw this observation
    route: Route | None = None  # None if it began with a state of the user's


def actions_to(start: Snapshot | None) -> list[Any] | None:
    """Those that led from a reset to this start, if they are known. A start of None is a reset."""
    if start is None:
        return []
    return None if start.route is None else start.route.actions
