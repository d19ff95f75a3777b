"""Gymnasium's interface for envs that have another: that of the old gym package, or a plain `reset` and `step`."""

import inspect
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot.errors import SimulatorError
from surefoot.simulators.gym.declared import as_space, space_around
from surefoot.spaces.faults import ONE_AGENT, UnusableValue, brief, what_happened
from surefoot.spaces.masks import MaskInInfo


def is_env(value: Any) -> bool:
    has_methods = all(callable(getattr(value, name, None)) for name in ("reset", "step"))
    return isinstance(value, gym.Env) or (has_methods and not isinstance(value, type))


def layers(env: Any) -> list[Any]:
    """The env's wrappers from the outside in, those of the old gym package included, and last the env itself."""
    found = [env]
    while isinstance(env, Adapter) or (getattr(env, "unwrapped", env) is not env and hasattr(env, "env")):
        env = env.env
        found.append(env)
    return found


def own_attribute(layer: Any, name: str) -> Any:
    """None if the layer lacks it. `getattr` would go on to the env inside, and reading `__dict__` slows an object."""
    try:
        return object.__getattribute__(layer, name)
    except AttributeError:
        return None


def name_of(env: Any) -> str:
    innermost = layers(env)[-1]
    return getattr(getattr(innermost, "spec", None), "id", type(innermost).__name__)


def as_given(env: Any) -> Any:
    """The object that the user handed over, which is what their own functions expect."""
    while isinstance(env, Adapter | MaskInInfo):
        env = env.env
    return env


def close(env: gym.Env) -> None:
    try:
        env.close()
    except Exception as error:  # the work is done, and its result must not be lost
        warnings.warn(f"The environment's close() raised {error!r}.", stacklevel=1)


class Adapter(gym.Env):
    """Passes on what is in Gymnasium's form already, and sets `needed` once it has had to change anything."""

    def __init__(self, env: Any, *, under_wrappers: bool = False) -> None:
        self.env = env
        self.metadata = getattr(env, "metadata", self.metadata)
        self.render_mode = getattr(env, "render_mode", None)
        self.spec = env.spec if isinstance(env, gym.Env) else None
        self._takes_seed = _reset_takes(env, "seed")
        actions, observations = (getattr(env, name, None) for name in ("action_space", "observation_space"))
        if actions is None:
            raise SimulatorError(
                f"{name_of(env)} must declare an observation_space and an action_space, as in "
                "self.action_space = gymnasium.spaces.Discrete(4)."
            )
        self.action_space = as_space(actions)
        self.observation_space = self._infer_space() if observations is None else as_space(observations)
        self.needed = not (
            isinstance(env, gym.Env)
            and self.action_space is actions
            and self.observation_space is observations
            and self._takes_seed
            and (not under_wrappers or _reset_takes(env, "options"))
        )

    @property
    def unwrapped(self) -> gym.Env:
        return self.env.unwrapped if isinstance(self.env, gym.Env) else self

    def has_wrapper_attr(self, name: str) -> bool:
        return any(hasattr(layer, name) for layer in layers(self.env))

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(next((layer for layer in layers(self.env) if hasattr(layer, name)), self.env), name)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        arguments = {"options": options} if options else {}
        if self._takes_seed:
            arguments["seed"] = seed
        elif seed is not None:
            self._seed(seed)
        outcome = self.env.reset(**arguments)
        if self._is_pair(outcome):
            return outcome[0], self._info(outcome[1])
        self.needed = True
        return outcome, {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        outcome = self.env.step(action)
        if not isinstance(outcome, tuple | list) or not 3 <= len(outcome) <= 5:
            raise UnusableValue(
                f"{brief(outcome)} from step, which must return (observation, reward, terminated, truncated, info)"
            )
        observation, reward, done, *rest = outcome
        if np.size(done) != 1 or isinstance(done, Mapping):
            raise UnusableValue(f"the ending {brief(done)}, as an env with several agents does. {ONE_AGENT}")
        if len(rest) == 2:
            return observation, reward, done, rest[0], self._info(rest[1])
        self.needed = True
        if rest and isinstance(rest[0], bool | np.bool_):
            return observation, reward, done, bool(rest[0]), {}
        info = self._info(rest[0] if rest else None)
        # The old interface has one flag for both endings, and its TimeLimit says which it was.
        truncated = bool(done and info.get("TimeLimit.truncated"))
        return observation, reward, bool(done) and not truncated, truncated, info

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _seed(self, seed: int) -> None:
        innermost = layers(self.env)[-1]
        if isinstance(innermost, gym.Env):
            gym.Env.reset(innermost, seed=seed)
        if callable(old_way := getattr(innermost, "seed", None)) and inspect.signature(old_way).parameters:
            old_way(seed)
        elif "np_random" in dir(innermost) and isinstance(innermost.np_random, np.random.Generator):
            innermost.np_random = np.random.default_rng(seed)

    def _is_pair(self, outcome: Any) -> bool:
        """Whether reset gave (observation, info), and not an observation that has two parts."""
        if not isinstance(outcome, tuple) or len(outcome) != 2 or not isinstance(outcome[1], Mapping | None):
            return False
        space = getattr(self, "observation_space", None)
        if isinstance(space, gym.spaces.Tuple) and len(space) == 2 and isinstance(space[1], gym.spaces.Dict):
            return isinstance(outcome[0], tuple | list) and isinstance(outcome[0][-1], Mapping)
        return True

    def _info(self, info: Any) -> dict[str, Any]:
        if isinstance(info, dict):
            return info
        self.needed = True
        return dict(info) if isinstance(info, Mapping) else {}

    def _infer_space(self) -> gym.Space:
        try:
            observation, _ = self.reset()
        except Exception as error:
            raise SimulatorError(f"The environment's reset() {what_happened(error)}.") from error
        return space_around(observation)


def attach(env: Any) -> tuple[gym.Env, Adapter]:
    """The env with an adapter in it, and that adapter. It goes under Gymnasium's own wrappers, which need it too."""
    stack = layers(env)
    depth = next(depth for depth, layer in enumerate(stack) if not _is_standard_wrapper(layer))
    if len(stack) > 1 and _is_standard_wrapper(stack[-2]) and not _reset_takes(stack[-1], "seed"):
        depth = len(stack) - 1
    adapter = Adapter(stack[depth], under_wrappers=depth > 0)
    if depth == 0:
        return adapter, adapter
    stack[depth - 1].env = adapter
    return env, adapter


def detach(env: gym.Env, adapter: Adapter) -> gym.Env:
    """The env without the adapter, so that one which does not need it pays nothing at each step."""
    for layer in layers(env):
        if own_attribute(layer, "env") is adapter:
            layer.env = adapter.env
    return adapter.env if env is adapter else env


def _is_standard_wrapper(layer: Any) -> bool:
    """Whether its reset and step are Gymnasium's, as they also are in a user's ObservationWrapper."""
    if not isinstance(layer, gym.Wrapper):
        return False
    return all(str(getattr(method, "__module__", "")).startswith("gymnasium.") for method in (layer.reset, layer.step))


def _reset_takes(env: Any, name: str) -> bool:
    """A reset with **kwargs is taken to hand them to the next layer."""
    for layer in layers(env):
        with suppress(TypeError, ValueError):  # native code has no signature
            parameters = inspect.signature(layer.reset).parameters
            if name in parameters:
                return True
            if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
                return False
    return True
