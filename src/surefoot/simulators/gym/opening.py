"""Learning from one reset and one step how an env gives its observations and masks, and which wrappers it needs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import msgspec
import numpy as np

from surefoot.simulators.gym import stepping
from surefoot.simulators.gym.adapter import attach, detach, layers
from surefoot.simulators.gym.digests import digests
from surefoot.simulators.gym.factory import EnvFactory, Wrapping
from surefoot.simulators.gym.projection import Projected
from surefoot.simulators.gym.replay import RewardTracker
from surefoot.spaces.faults import observation_fault, read_reward
from surefoot.spaces.forms import Form
from surefoot.spaces.interface import Interface
from surefoot.spaces.masks import MaskInInfo, Path, gives_mask, path_in_observation


def open_env(
    given: Any, make: Callable[[], Any] | None, *, seed: int, tracker: RewardTracker, trial_step: bool
) -> tuple[gym.Env, Interface, EnvFactory | None]:
    """The env in Gymnasium's form, its interface, and a factory of others like it if there is a `make`.

    The trial step shows whether the env needs an adapter. If that step is not allowed, the env gets one anyway.
    """
    first_reset = partial(stepping.reset, seed=seed)
    env, adapter = attach(given)
    try:
        projected = any(isinstance(layer, Projected) for layer in layers(env))
        declared = Interface.of_simulator(env.observation_space, env.action_space, projected=projected)
        observation, info = first_reset(env)
        as_made = {} if make is None else digests(env)
        interface, mask_path = _as_observed(declared, env, observation, info)
        with_mask = env if mask_path is None else MaskInInfo(env, mask_path)
        stepped = trial_step and _try_step(with_mask, interface, observation, info, tracker)
    except BaseException:
        detach(env, adapter)  # the env may be the user's own
        raise
    wrapping = Wrapping(adapter.needed or not stepped, mask_path)
    env = wrapping(env, adapter)
    return env, interface, None if make is None else EnvFactory(make, wrapping, first_reset, env, as_made)


def _as_observed(
    declared: Interface, env: gym.Env, observation: Any, info: dict[str, Any]
) -> tuple[Interface, Path | None]:
    """The interface with its mask and form; and the path for `MaskInInfo`, if the mask is in no standard place."""
    standard = gives_mask(env, info)
    path = () if standard else path_in_observation(env.observation_space, declared.actions)
    elsewhere = bool(path) or (not standard and "action_masks" in info)
    usable = observation_fault(declared.observations, observation) is None
    form = Form.of(declared.observations, observation) if usable else None
    interface = msgspec.structs.replace(declared, masked=standard or elsewhere, mask_path=path, form=form)
    return interface, path if elsewhere else None


def _try_step(
    env: gym.Env, interface: Interface, observation: Any, info: dict[str, Any], tracker: RewardTracker
) -> bool:
    try:
        if isinstance(env, MaskInInfo):
            info = env.with_mask(observation, info)
        action = stepping.LegalActions(interface).sample(env, info, np.random.default_rng(0))
        _, reward, *_ = env.step(action)
        tracker.note(read_reward(reward))
    except Exception:  # the checks will meet the same fault, and say where it was
        return False
    return True
