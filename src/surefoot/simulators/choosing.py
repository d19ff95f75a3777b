"""The simulator for whatever object a problem has been built into."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym

from surefoot.errors import OutOfBudget, SurefootError
from surefoot.limits import UnsupportedError
from surefoot.simulators.arrays import ArraySimulator
from surefoot.simulators.callback.simulator import CallbackSimulator
from surefoot.simulators.gym.adapter import is_env
from surefoot.simulators.gym.simulator import Environment
from surefoot.simulators.protocol import Simulator
from surefoot.spaces.faults import ONE_AGENT


def simulator_for(
    built: Any,
    make: Callable[[], Any] | None,
    spend: Callable[[int], None],
    get_state: Callable[..., Any] | None,
    set_state: Callable[..., Any] | None,
    on_screen: bool,
) -> Simulator:
    """`make` builds the same again. `spend` is told of the steps that a simulator takes to check itself."""
    if isinstance(built, ArraySimulator):
        return built
    built, make = as_env(built, make)
    _require_one_env(built)
    if not is_env(built):
        raise SurefootError(
            "A problem must be a Gymnasium id, an env with reset and step, a function that makes one, an MDP, a "
            f"bundled problem, a CallbackSimulator, a BatchedSimulator or a CompiledSimulator; got {built!r}."
        )
    trial_step = not on_screen and _pay_for_a_step(spend)
    return Environment(built, make, spend=spend, get_state=get_state, set_state=set_state, trial_step=trial_step)


def as_env(built: Any, make: Callable[[], Any] | None) -> tuple[Any, Callable[[], Any] | None]:
    """A callback model as an env, with a function that makes more. Any other problem stays as it is."""
    if not isinstance(built, CallbackSimulator):
        return built, make
    return built.as_env(), built.as_env if make is None else partial(built.env_like, make)


def _pay_for_a_step(spend: Callable[[int], None]) -> bool:
    try:
        spend(1)
    except OutOfBudget:
        return False
    return True


def _require_one_env(built: Any) -> None:
    name = type(built).__name__
    if hasattr(built, "num_envs") and not isinstance(built, gym.Env):
        raise UnsupportedError(f"{name} is a vector of envs. Pass one of its envs, or the function that makes one.")
    # In PettingZoo's interface, each agent's space comes from a method.
    if inspect.ismethod(getattr(built, "action_space", None)) and hasattr(built, "possible_agents"):
        raise UnsupportedError(f"{name} has several agents, as a PettingZoo env does. {ONE_AGENT}.")
