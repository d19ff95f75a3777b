"""The four ways to save and restore an environment's state. `restoring` proves one before it is used."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from surefoot.introspection.generators import reseed
from surefoot.introspection.object_state import Contents, capture
from surefoot.simulators.gym.adapter import as_given, is_env

# Beyond either size an attribute is too slow to save every time, and is taken for a constant until it changes.
_TABLE_CONTAINERS = 64
_TABLE_BYTES = 2**17
_LONGEST_AUDIT_GAP = 1000


class Restorable(ABC):
    """An environment that can go back to a saved state. Between `reset` and `save`, step it only through this."""

    way: ClassVar[str]

    def __init__(self, env: gym.Env) -> None:
        self.env = env
        self._tables = _find_tables(env)

    def reset(self, *, seed: int) -> tuple[Any, dict[str, Any]]:
        return self.env.reset(seed=seed)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        return self.env.step(action)

    @abstractmethod
    def save(self) -> Any:
        """A snapshot of the present state, to be restored any number of times."""

    @abstractmethod
    def restore(self, snapshot: Any, seed: int) -> int:
        """Go back to the snapshot and `refresh`. Gives the simulator steps that this took."""

    def cost(self, snapshot: Any) -> int:
        """The simulator steps that restoring the snapshot will take."""
        return 0

    def refresh(self, seed: int) -> None:
        """Stay in the present state, with noise from `seed` and the whole time limit ahead."""
        _refresh(self.env, self.contents().generators, seed)

    def contents(self) -> Contents:
        """What every layer holds now, apart from the large tables."""
        return capture([self.env], [id(table.value) for table in self._tables])


class ByUser(Restorable):
    way = "user"

    def __init__(self, env: gym.Env, get_state: Callable[..., Any], set_state: Callable[..., Any]) -> None:
        super().__init__(env)
        self._get_state = get_state
        self._set_state = set_state

    def save(self) -> Any:
        # Copied both ways, as the user's functions may well hand over the env's own arrays.
        return deepcopy(self._get_state(as_given(self.env)))

    def restore(self, snapshot: Any, seed: int) -> int:
        self._set_state(as_given(self.env), deepcopy(snapshot))
        self.refresh(seed)
        return 0


class ByAttributes(Restorable):
    way = "attributes"
    _uses = 0
    _next_audit = 0

    def save(self) -> Any:
        self._audit_tables()
        return self.contents(), self._tables

    def restore(self, snapshot: Any, seed: int) -> int:
        self._audit_tables()
        contents, left_out = snapshot
        if left_out is not self._tables:
            for table in left_out:
                if table not in self._tables:
                    table.original.put_back()
        contents.put_back()
        _refresh(self.env, contents.generators, seed)
        return 0

    def _audit_tables(self) -> None:
        """Look at the tables ever more rarely. One that has changed is saved in full from then on."""
        self._uses += 1
        if self._uses >= self._next_audit:
            self._next_audit = self._uses + min(self._uses // 16, _LONGEST_AUDIT_GAP)
            constant = tuple(table for table in self._tables if not table.original.changed())
            if len(constant) < len(self._tables):
                self._tables = constant


class ByCopy(Restorable):
    way = "copy"

    def save(self) -> Any:
        return deepcopy(self.env)

    def restore(self, snapshot: Any, seed: int) -> int:
        self.env = deepcopy(snapshot)
        self.refresh(seed)
        return 0


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class _Leg:
    """A stretch of an episode. Snapshots share the legs that they have in common."""

    earlier: "_Leg | None"
    seed: int | None  # for the reset if this is the first leg, else for a refresh before the actions
    actions: tuple[Any, ...]
    steps: int  # since the reset


class ByReplay(Restorable):
    way = "replay"

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._leg = _Leg(None, None, (), 0)
        self._actions: list[Any] = []

    def reset(self, *, seed: int) -> tuple[Any, dict[str, Any]]:
        self._leg = _Leg(None, seed, (), 0)
        self._actions = []
        return super().reset(seed=seed)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._actions.append(copy(action))
        return super().step(action)

    def save(self) -> _Leg:
        if self._actions:
            self._leg = _Leg(self._leg, None, tuple(self._actions), self._leg.steps + len(self._actions))
            self._actions = []
        return self._leg

    def restore(self, snapshot: _Leg, seed: int) -> int:
        legs = [snapshot]
        while legs[-1].earlier is not None:
            legs.append(legs[-1].earlier)
        self.env.reset(seed=legs.pop().seed)
        for leg in reversed(legs):
            if leg.seed is not None:
                super().refresh(leg.seed)
            for action in leg.actions:
                self.env.step(copy(action))
        self._leg = snapshot
        self._actions = []
        self.refresh(seed)
        return snapshot.steps

    def cost(self, snapshot: _Leg) -> int:
        return snapshot.steps

    def refresh(self, seed: int) -> None:
        earlier = self.save()
        self._leg = _Leg(earlier, seed, (), earlier.steps)
        super().refresh(seed)


@dataclass(frozen=True, eq=False)
class _Table:
    value: Any
    original: Contents


def _find_tables(env: gym.Env) -> tuple[_Table, ...]:
    layers = _layers(env)
    values = [value for layer in layers for value in getattr(layer, "__dict__", {}).values()]
    tables = (_Table(value, capture([value], map(id, layers))) for value in values)
    return tuple(table for table in tables if _is_large(table.original) and not table.original.generators)


def _is_large(contents: Contents) -> bool:
    size = sum(len(held) * (1 if isinstance(held, bytes) else 64) for _, _, held in contents.parts)
    return len(contents.parts) > _TABLE_CONTAINERS or size > _TABLE_BYTES


def _layers(env: gym.Env) -> list[Any]:
    """Its wrappers, and also any env that it holds as `env` without being a wrapper."""
    layers: list[Any] = [env]
    while is_env(inner := getattr(layers[-1], "env", None)):
        layers.append(inner)
    return layers


def _refresh(env: gym.Env, generators: list[Any], seed: int) -> None:
    reseed(generators, seed)
    for layer in _layers(env):
        if any(kind.__name__ == "TimeLimit" for kind in type(layer).__mro__):  # the old gym package's too
            layer._elapsed_steps = 0


@dataclass(frozen=True, slots=True, eq=False)
class Snapshot:
    """A state to restart from, with what the env showed there, since restoring shows nothing."""

    saved: Any
    observation: Any
    mask: np.ndarray
