"""A rule of the user's that declares its memory: a callable object with `reset()`, or a class of such."""

import inspect
import json
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import ModuleType
from typing import Any, Self

import numpy as np

from surefoot.errors import PolicyError
from surefoot.introspection.generators import is_generator_type
from surefoot.introspection.variables import variables
from surefoot.policies.components import View
from surefoot.policies.memories import Memory, ask_each, memory_at
from surefoot.policies.rules import Rule
from surefoot.policies.tunable import Keywords, keyword_defaults
from surefoot.spaces.actions import ActionSpace
from surefoot.spaces.interface import Interface

# A rule with a parameter of this name is told the action that was taken at the step before.
LAST_ACTION = "last_action"


def declares_memory(given: Any) -> bool:
    """Its instances are called, and have `reset`. A class may have been given some arguments by `partial`."""
    kind = _class_in(given) or type(given)
    return "__call__" in dir(kind) and callable(getattr(kind, "reset", None)) and not hasattr(kind, "predict")


@dataclass(frozen=True, eq=False)
class RememberingRule(Rule):
    """Its `owner` is never called. Each episode calls a copy, exactly once at every step, and `Memory` holds that."""

    constructor: Callable[..., Any] | None = None  # if the user gave the class, and not an instance
    is_told: bool = False  # the last action

    has_memory = True

    @classmethod
    def of(cls, interface: Interface, owner: Any) -> "RememberingRule":
        constructor = owner if _class_in(owner) else None
        plain = Rule.without_memory(interface, owner if constructor is None else _built(constructor, {}))
        is_told = LAST_ACTION in inspect.signature(plain.call).parameters
        return cls(**vars(plain), constructor=constructor, is_told=is_told)

    @property
    def remembering(self) -> tuple["RememberingRule", ...]:
        return (self,)

    @cached_property
    def label(self) -> str:
        """Tells its answers in a trace from those of other rules, in any process."""
        return f"{self.name} {json.dumps(self.keywords)}"

    def defaults(self) -> dict[str, Any]:
        """Those of its constructor."""
        today = self.original
        assert isinstance(today, RememberingRule)
        return today._arguments

    def tuned(self, keywords: Keywords) -> Self:
        tuned = super().tuned(keywords)
        owner = _built(self.constructor or type(self.owner), {**self.defaults(), **tuned.keywords})
        return replace(tuned, owner=owner, call=owner)

    def begin(self) -> Any:
        """A copy for an episode that starts."""
        copy = self.copied(self.owner)
        try:
            copy.reset()
        except Exception as error:
            raise PolicyError(f"The reset() of the policy {self.name} raised {error!r}.") from error
        return copy

    def copied(self, instance: Any) -> Any:
        try:
            return deepcopy(instance, {id(value): value for value in self._shared})
        except Exception as error:
            raise PolicyError(
                f"Each episode needs its own copy of the policy {self.name}, and copying it raised {error!r}. Keep "
                "files, locks and Python generators out of its attributes."
            ) from error

    def ask_copy(self, copy: Any, observation: Any, mask: np.ndarray, last_action: Any) -> Any:
        told = {}
        if self.is_told:
            told[LAST_ACTION] = None if last_action is None else self.interface.action_space.to_env(last_action)
        return self._ask(copy, told, observation, mask)

    def ask(self, observation: Any, mask: np.ndarray) -> Any:
        raise PolicyError(f"The policy {self.name} has memory, so it can act only in the course of an episode.")

    def act(self, space: ActionSpace, memory: np.ndarray | None, view: View, draws: np.ndarray) -> np.ndarray:
        return self.actions(view) if memory is None else memory.copy()

    def actions(self, view: View) -> np.ndarray:
        """For a learner: what it answered at these steps, or would answer in these states.

        Where the view shows neither, it answers as at the start of an episode. That may mislead learning, but no test
        comes this way.
        """
        if view.answers is not None and self.label in (view.answers.dtype.names or ()):
            return np.array(view.answers[self.label])
        states = [None] * len(view) if view.states is None else view.states
        return ask_each([memory_at([self], state) for state in states], [self], view)[self]

    def replayed(self, view: View, firsts: np.ndarray) -> np.ndarray:
        """Its actions when it plays through the view alone. An episode starts wherever `firsts` (batch,) is True."""
        actions = self.interface.action_space.empty(len(view))
        memory: Memory | None = None
        for row in range(len(view)):
            if memory is None or firsts[row]:
                memory = memory_at([self], None)
            actions[row] = memory.last_action = ask_each([memory], [self], view.rows(np.array([row])))[self][0]
        return actions

    @cached_property
    def _shared(self) -> list[Any]:
        """What its copies have in common. A copied generator would give every episode the same draws."""
        held = (inner for variable in variables(self.owner) for inner in variable.contents.unopened)
        return [value for value in held if is_generator_type(type(value)) or _is_outside(value)]

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        """The constructor's. Those of an instance are read from its attributes."""
        if self.constructor is not None:
            return keyword_defaults(self.constructor)
        kind = type(self.owner)
        names = inspect.signature(kind).parameters
        shown = {
            name: getattr(self.owner, own) for name in names for own in (f"_{name}", name) if hasattr(self.owner, own)
        }
        arguments = keyword_defaults(kind) | shown
        try:
            rebuilt = replace(self, owner=_built(kind, arguments)).begin()
        except PolicyError:
            rebuilt = None
        if rebuilt is None or not _same_numbers(rebuilt, self.begin()):
            raise PolicyError(
                f"The attributes of this {self.name} do not show how it was built, so it cannot be tuned. Pass its "
                f"class, or functools.partial({self.name}, ...) with today's arguments."
            )
        return arguments


def _class_in(given: Any) -> type | None:
    inner = given.func if isinstance(given, partial) else given
    return inner if isinstance(inner, type) else None


def _built(constructor: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    try:
        return constructor(**arguments)
    except Exception as error:
        name = getattr(_class_in(constructor), "__name__", "")
        raise PolicyError(f"Making the policy {name} with {arguments or 'no arguments'} raised {error!r}.") from error


def _is_outside(value: Any) -> bool:
    """A module, or an env that the rule reads."""
    return isinstance(value, ModuleType) or (hasattr(value, "action_space") and hasattr(value, "step"))


def _same_numbers(one: Any, other: Any) -> bool:
    """Whether two objects agree in all the numbers and arrays that both hold."""
    first, second = ({found.binding.name: found.value for found in variables(side)} for side in (one, other))
    numeric = (name for name, value in first.items() if isinstance(value, int | float | np.number | np.ndarray))
    return all(repr(first[name]) == repr(second.get(name, first[name])) for name in numeric)
