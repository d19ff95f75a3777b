"""Checks by trial that the code around a Gymnasium env's table `P` does what the table says."""

import copy
import math
from typing import Any

import gymnasium
import numpy as np

from surefoot.errors import SurefootError

_RANDOM_STEPS = 3_000
_TRIES_PER_OUTCOME = 8
# Gymnasium's own code here passes every step on as it is, apart from the time limit.
_FAITHFUL_WRAPPERS = ("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "Monitor")
_FAITHFUL_MODULES = ("gymnasium.core", "gymnasium.envs.toy_text", "gymnasium.wrappers.rendering")


def require_steps_to_follow_table(env: Any, legal: np.ndarray, start: np.ndarray) -> None:
    """Plays a copy of the env, if a wrapper or a subclass has a `step` or `reset` of its own."""
    suspects = ", ".join(_suspects(env))
    if not suspects:
        return
    try:
        trial = copy.deepcopy(env)
        difference = _in_random_episodes(trial, legal, start) or _in_every_pair(trial, legal)
    except Exception as error:
        difference = f"trying a copy of the env raised {error!r}"
    if difference:
        raise SurefootError(
            f"The env's table knows nothing of what {suspects} does: {difference}. Make the change in the table `P` "
            "itself, solve `env.unwrapped` to leave a wrapper out, or give the env to `improve`."
        )


def _suspects(env: Any) -> list[str]:
    layers = [env]
    while isinstance(layers[-1], gymnasium.Wrapper):
        layers.append(layers[-1].env)
    # An env that is not derived from a toy-text one is its table's own author, and may not even step.
    if not any(base.__module__.startswith("gymnasium.envs.toy_text") for base in type(layers[-1]).__mro__):
        layers.pop()
    return [type(layer).__name__ for layer in layers if not _is_faithful(layer)]


def _is_faithful(layer: Any) -> bool:
    if type(layer).__name__ in _FAITHFUL_WRAPPERS and type(layer).__module__.startswith(("gymnasium", "stable_base")):
        return True
    return all(getattr(method, "__module__", "").startswith(_FAITHFUL_MODULES) for method in (layer.step, layer.reset))


def _in_random_episodes(env: Any, legal: np.ndarray, start: np.ndarray) -> str | None:
    generator = np.random.default_rng(0)
    over = True
    for step in range(_RANDOM_STEPS):
        if over:
            state, _ = env.reset(seed=step)
            if start[state] == 0:
                return f"an episode began in state {state}, where the env's own never do"
        action = int(generator.choice(np.flatnonzero(legal[state])))
        outcome = env.step(action)
        if difference := _difference(env, state, action, outcome):
            return difference
        state = outcome[0]
        over = outcome[2] or outcome[3]
    return None


def _in_every_pair(env: Any, legal: np.ndarray) -> str | None:
    """Random play may never reach the goal, but a toy-text env can be put in any state through `s`."""
    inner = env.unwrapped
    for state, action in np.argwhere(legal[: len(inner.P)]).tolist() if hasattr(inner, "s") else ():
        for _ in range(1 + _TRIES_PER_OUTCOME * (len(inner.P[state][action]) - 1)):
            env.reset()
            inner.s = state
            if difference := _difference(env, state, action, env.step(action)):
                return difference
    return None


def _difference(env: Any, state: int, action: int, outcome: tuple[Any, ...]) -> str | None:
    arrival, paid, ended = outcome[:3]
    for _, next_state, reward, terminated in env.unwrapped.P[state][action]:
        if next_state == arrival and math.isclose(reward, paid, rel_tol=1e-6) and bool(terminated) == bool(ended):
            return None
    ending = " and an ending" if ended else ""
    return f"in state {state}, action {action} gave state {arrival}, the reward {paid}{ending}, which the table lacks"
