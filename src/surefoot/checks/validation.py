"""A wrapper that names the episode, step and action at which an env misbehaves under the checks' random play."""

import math
from typing import Any

import gymnasium as gym

from surefoot.errors import SimulatorError
from surefoot.simulators.gym.simulator import Environment
from surefoot.spaces.faults import UnusableValue, observation_fault, read_reward, what_happened


def watched(simulator: Environment, env: gym.Env, horizon: float = math.inf) -> gym.Env:
    """Its episodes are cut off at `horizon`, since the env may have no data past that."""
    return Watched(env, _Watch(simulator, horizon))


class Watched(gym.Wrapper):
    def __init__(self, env: gym.Env, watch: "_Watch") -> None:
        super().__init__(env)
        self._watch = watch

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self._watch.reset(self.env, seed)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        return self._watch.step(self.env, action)


class _Watch:
    """Apart from the wrapper, and sealed, so that the search for an env's memory does not take it for the env's."""

    sealed_for_surefoot = True

    def __init__(self, simulator: Environment, horizon: float) -> None:
        self.simulator = simulator
        self.horizon = horizon
        self.episode = self.steps = 0

    def reset(self, env: gym.Env, seed: int) -> tuple[Any, dict[str, Any]]:
        self.episode = self.episode + 1
        self.steps = 0
        try:
            observation, info = self.simulator.reset(env, seed)
        except SimulatorError as error:
            raise SimulatorError(f"{str(error).removesuffix('.')} (episode {self.episode}).") from error.__cause__
        self._examine(env, observation, info, None)
        return observation, info

    def step(self, env: gym.Env, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self.steps += 1
        try:
            observation, reward, terminated, truncated, info = env.step(action)
            finite = math.isfinite(read_reward(reward))
        except Exception as error:
            raise self._fault(what_happened(error), action) from error
        if not finite:
            raise self._fault(f"gave the reward {reward}, which is not finite", action)
        truncated = truncated or self.steps >= self.horizon
        if not (terminated or truncated):
            self._examine(env, observation, info, action)
        return observation, reward, terminated, truncated, info

    def _examine(self, env: gym.Env, observation: Any, info: dict[str, Any], action: Any) -> None:
        if fault := observation_fault(self.simulator.interface.observations, observation):
            raise self._fault(f"gave {fault}", action)
        try:
            self.simulator.mask(env, info)
        except UnusableValue as error:
            raise self._fault(f"gave {error}", action) from None

    def _fault(self, what: str, action: Any) -> SimulatorError:
        after = "" if action is None else f", action {action}"
        return SimulatorError(f"The environment {what} (episode {self.episode}, step {max(self.steps, 1)}{after}).")
