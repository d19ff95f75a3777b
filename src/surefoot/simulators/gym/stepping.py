"""Calling an env outside the rollout loop, with errors that say what it did and where."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot.errors import SimulatorError
from surefoot.spaces.faults import UnusableValue, brief, read_reward, what_happened
from surefoot.spaces.interface import Interface
from surefoot.spaces.vectors import Vectors

# The option of a reset that asks `OnScenarios` for the scenario at this place in its history.
SCENARIO_PLACE = "scenario_place"


def reset(env: Any, seed: int, scenario: int | None = None) -> tuple[Any, dict[str, Any]]:
    try:
        outcome = env.reset(seed=seed) if scenario is None else env.reset(seed=seed, options={SCENARIO_PLACE: scenario})
    except SimulatorError:
        raise
    except UnusableValue as error:
        raise SimulatorError(f"The environment's reset gave {error}.") from None
    except Exception as error:
        raise SimulatorError(f"The environment's reset raised {error!r}.") from error
    if not isinstance(outcome, tuple) or len(outcome) != 2:
        raise SimulatorError(f"The environment's reset must return (observation, info); got {brief(outcome)}.")
    return outcome


def step(env: Any, action: Any, place: object) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    """As `env.step`, with the reward as a float. `place` says which episode and step this is."""
    with reporting(place):
        observation, reward, terminated, truncated, info = env.step(action)
        return observation, read_reward(reward), bool(terminated), bool(truncated), info


def fault(what: str, place: object) -> SimulatorError:
    return SimulatorError(f"The environment {what} ({place}).")


@contextmanager
def reporting(place: object) -> Iterator[None]:
    """Turn whatever the env raises into a fault at this place."""
    try:
        yield
    except SimulatorError:
        raise
    except Exception as error:
        raise fault(what_happened(error), place) from error


class LegalActions:
    """Reads an env's action mask, from its info or from its `action_masks` method."""

    def __init__(self, interface: Interface) -> None:
        self._masked = interface.masked
        self._space = interface.action_space
        self._all_legal = self._space.all_legal(1)[0]

    def mask(self, env: gym.Env, info: dict[str, Any]) -> np.ndarray:
        """(actions,) legal flags. Raises UnusableValue for a mask that cannot be used."""
        if info and "action_mask" in info:
            if not self._masked:
                raise UnusableValue("an action mask from step but none from reset")
            return self._space.read_mask(info["action_mask"])
        if not self._masked:
            return self._all_legal
        if not env.has_wrapper_attr("action_masks"):
            raise UnusableValue("an action mask from reset but none from step")
        try:
            given = env.get_wrapper_attr("action_masks")()
        except Exception as error:
            raise UnusableValue(f"no action mask, as action_masks() raised {error!r}") from error
        return self._space.read_mask(given)

    def sample(self, env: gym.Env, info: dict[str, Any], generator: np.random.Generator) -> Any:
        """A random legal action, in the env's own form."""
        try:
            mask = self.mask(env, info)
        except UnusableValue as error:
            raise SimulatorError(f"The environment gave {error}.") from error
        if isinstance(self._space, Vectors):
            return self._space.to_env(self._space.random(mask[None], generator.random(1))[0])
        legal = np.flatnonzero(mask)
        return self._space.to_env(legal[generator.integers(len(legal))])
