"""A wrapper that names the episode, step and action at which an env misbehaves under the checks' random play."""

import math
from typing import Any, NamedTuple

import gymnasium as gym

from surefoot.errors import SimulatorError
from surefoot.simulators.episodes import placed
from surefoot.simulators.gym import stepping
from surefoot.simulators.gym.simulator import Environment
from surefoot.spaces.faults import UnusableValue, observation_fault


def validated(simulator: Environment, env: gym.Env, horizon: float) -> gym.Env:
    """Its episodes are cut off at `horizon`, since the env may have no data past that."""
    return Validated(env, _Validator(simulator, horizon))


class Validated(gym.Wrapper):
    def __init__(self, env: gym.Env, validator: "_Validator") -> None:
        super().__init__(env)
        self._validator = validator

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self._validator.reset(self.env, seed)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        return self._validator.step(self.env, action)


class _Place(NamedTuple):
    """It is put into words only for an error, since printing an array takes longer than most steps."""

    episode: int
    step: int
    action: Any

    def __str__(self) -> str:
        return f"episode {self.episode}, step {self.step}, action {self.action}"


class _Validator:
    """Its counters are kept out of the wrapper, or the search for an env's memory would take them for the env's."""

    sealed_for_surefoot = True

    def __init__(self, simulator: Environment, horizon: float) -> None:
        self.simulator = simulator
        self.horizon = horizon
        self.episode = 0
        self.steps = 0

    def reset(self, env: gym.Env, seed: int) -> tuple[Any, dict[str, Any]]:
        self.episode += 1
        self.steps = 0
        try:
            observation, info = stepping.reset(env, seed)
        except SimulatorError as error:
            raise placed(error, f"episode {self.episode}") from error.__cause__
        self._validate(env, observation, info, f"episode {self.episode}, step 1")
        return observation, info

    def step(self, env: gym.Env, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self.steps += 1
        place = _Place(self.episode, self.steps, action)
        observation, reward, terminated, truncated, info = stepping.step(env, action, place)
        if not math.isfinite(reward):
            raise stepping.fault(f"gave the reward {reward}, which is not finite", place)
        truncated = truncated or self.steps >= self.horizon
        if not (terminated or truncated):
            self._validate(env, observation, info, place)
        return observation, reward, terminated, truncated, info

    def _validate(self, env: gym.Env, observation: Any, info: dict[str, Any], place: object) -> None:
        if fault := observation_fault(self.simulator.interface.observations, observation):
            raise stepping.fault(f"gave {fault}", place)
        try:
            self.simulator.mask(env, info)
        except UnusableValue as error:
            raise stepping.fault(f"gave {error}", place) from None
