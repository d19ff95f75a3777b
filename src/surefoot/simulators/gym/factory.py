"""Making more envs from the user's class or function, and telling whether each holds the first one's instance.

An env may draw its instance, such as its prices or its map, when it is made. Both sides of a pair must play the same
instance, so a new env stands in for the first env only if all its variables agree with it.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot.introspection.generators import generator_states, global_generators
from surefoot.introspection.variables import variables
from surefoot.simulators.gym.adapter import Adapter, attach, close, detach, layers
from surefoot.simulators.gym.digests import Digests, differing, digests
from surefoot.spaces.masks import MaskInInfo, Path

# A variable that keeps its value through this many resets is not an episode's noise.
_RESETS = 16
# How many more envs are compared after the second, and how many if making one draws from a global generator.
_MORE_ENVS = 3
_MORE_ENVS_IF_RANDOM = 15

Reset = Callable[[gym.Env], object]


@dataclass(frozen=True)
class Wrapping:
    """The wrappers that the first env needed to be in Gymnasium's form, with its mask in `info`."""

    adapter: bool
    mask: Path | None  # see `MaskInInfo`; None if it is not needed

    def __call__(self, env: gym.Env, adapter: Adapter) -> gym.Env:
        """Takes what `attach` gave."""
        env = env if self.adapter else detach(env, adapter)
        return env if self.mask is None else MaskInInfo(env, self.mask)


@dataclass
class EnvFactory:
    """Makes envs, and compares the variables of each with those of the first."""

    make: Callable[[], Any]
    wrapping: Wrapping
    reset: Reset  # as the first env was first reset
    first: gym.Env
    expected: Digests  # of the first env, after that reset
    differences: list[str] = field(default_factory=list)  # once there are any, no new env stands in
    # Some new env differed in a container. Even if resets change it, it may hold the instance beside a counter.
    doubtful: bool = False

    def make_unchecked(self) -> gym.Env:
        """An env that has never been reset, and may hold any instance."""
        return self.wrapping(*attach(self.make()))

    def _compare(self, made: Any) -> gym.Env:
        """The new env, wrapped. The variables in which it differs from the first are added to `differences`."""
        env, adapter = attach(made)
        if not self.is_first(env):
            self.reset(env)
            found = digests(env)
            suspects = differing(found, self.expected)
            # A counter or a log that all the envs share has moved on in the first env too.
            suspects = differing(found, digests(self.first, suspects)) if suspects else []
            self.doubtful |= bool(suspects) and _any_container(env, suspects)
            self._note(_unchanged_by_resets(env, found, suspects, self.reset))
        return self.wrapping(env, adapter)

    def find_different(self) -> gym.Env:
        """The first of a few new envs that differs from the first env, or else the last of them."""
        before = generator_states(global_generators())
        env = self._make_and_recheck_first()
        # An instance may be one of only a few, so that several envs in a row agree by chance.
        draws = generator_states(global_generators()) != before
        for _ in range(_MORE_ENVS_IF_RANDOM if draws else _MORE_ENVS):
            if self.differences or self.is_first(env):
                break
            close(env)
            env = self._compare(self.make())
        return env

    def _make_and_recheck_first(self) -> gym.Env:
        """Making an env may also overwrite an instance that they all share, in a class or a global."""
        before = digests(self.first)
        made = self.make()
        overwritten = differing(before, digests(self.first))
        env = self._compare(made)
        self._note(overwritten)
        return env

    def same_instance(self) -> gym.Env | None:
        """A new env with the first one's instance, or None."""
        if self.differences or self.doubtful:
            return None
        env = self._compare(self.make())
        if not (self.differences or self.doubtful):
            return env
        close(env)
        return None

    def _note(self, names: list[str]) -> None:
        self.differences += [name for name in names if name not in self.differences]

    def is_first(self, env: gym.Env) -> bool:
        """A function may return the same env at every call."""
        return layers(env)[-1] is layers(self.first)[-1]


def redrawn_in_copies(env: gym.Env, reset: Reset) -> list[str]:
    """The variables in which two copies differ. Copying an EzPickle env runs its __init__ again."""
    try:
        one = deepcopy(env)
        other = deepcopy(env)
        reset(one)
        reset(other)
        found = digests(one)
        return _unchanged_by_resets(one, found, differing(found, digests(other)), reset)
    except Exception:  # an env that cannot be copied is found out when it is pickled or tried
        return []


def _any_container(env: gym.Env, names: list[str]) -> bool:
    return any(variable.binding.name in names and not np.isscalar(variable.value) for variable in variables(env))


def _unchanged_by_resets(env: gym.Env, found: Digests, names: list[str], reset: Reset) -> list[str]:
    """Those of the variables that no reset changes. In an env that ignores its seed, the others differ by chance."""
    for _ in range(_RESETS):
        if not names:
            break
        reset(env)
        moved = differing(found, digests(env, names))
        names = [name for name in names if name not in moved]
    return names
