"""Turning the states that a user gives for restarts into snapshots."""

from copy import deepcopy
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from surefoot.errors import SurefootError
from surefoot.simulators.gym.adapter import as_given, layers
from surefoot.simulators.gym.snapshots import Snapshot
from surefoot.spaces.masks import mask_at

if TYPE_CHECKING:
    from surefoot.simulators.gym.simulator import Environment


def snapshot_at(simulator: "Environment", state: Any) -> Snapshot:
    """The user's `set_state` puts the state in place and returns its observation.

    Without one, the state must be what the env keeps in its attribute `state` or `s`, as Gymnasium's classic and toy
    envs do, and also what it shows.
    """
    restorable = simulator.restoring.env
    if restorable is None or restorable.method == "replay":
        raise SurefootError("Restarts from your own states need get_state and set_state for this environment.")
    first_observation, info = simulator.reset(restorable, simulator.checks.seed())
    env = restorable.env
    try:
        if simulator.set_state is None:
            _set_attribute(as_given(env), deepcopy(state), first_observation)
            observation = state
        else:
            returned = simulator.set_state(as_given(env), deepcopy(state))
            observation = state if returned is None else returned
        encoding = simulator.interface.observations
        if encoding.invalid(encoding.flatten(observation)[None])[0]:
            raise ValueError("it is outside the observation space")
        return Snapshot(restorable.save(), deepcopy(observation), _mask(simulator, env, observation, info))
    except Exception as error:
        raise SurefootError(
            f"Could not restart from the state {state!r}: {error}. Pass get_state and set_state, and have "
            "set_state(env, state) return the state's observation."
        ) from error


def _set_attribute(env: gym.Env, state: Any, observation: Any) -> None:
    """Overwrite the attribute that equals the env's present observation."""
    innermost = layers(env)[-1]
    for name in ("state", "s"):
        held = getattr(innermost, name, None)
        if held is not None and np.shape(held) == np.shape(observation) and np.allclose(held, observation):
            setattr(innermost, name, np.array(state, np.asarray(held).dtype) if np.ndim(held) else state)
            return
    raise ValueError("the env has no attribute `state` or `s` that equals its observation")


def _mask(simulator: "Environment", env: gym.Env, observation: Any, reset_info: dict[str, Any]) -> np.ndarray:
    interface = simulator.interface
    if interface.mask_path:
        return interface.action_space.read_mask(mask_at(interface.mask_path, observation))
    if "action_mask" in reset_info and not env.has_wrapper_attr("action_masks"):
        raise ValueError("the mask of a restored state can only come from an action_masks() method")
    return simulator.mask(env, {})
