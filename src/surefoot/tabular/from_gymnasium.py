"""Reads the table that Gymnasium's toy-text envs keep in `P`."""

from typing import Any

import gymnasium
import numpy as np

from surefoot.errors import SurefootError
from surefoot.tabular.from_transitions import read_transitions
from surefoot.tabular.table import Table, as_numbers
from surefoot.tabular.wrapped import require_steps_to_follow_table

_WRAPPERS_THAT_CHANGE_THE_TABLE = (gymnasium.RewardWrapper, gymnasium.ActionWrapper, gymnasium.ObservationWrapper)


def read_gymnasium(env: Any) -> tuple[Table, np.ndarray]:
    """The env's table and start distribution."""
    if isinstance(env, str):
        with _make(env) as made:
            return read_gymnasium(made)
    inner = _tabular_core(env)
    sink = len(inner.P)
    # Taxi lists onward moves from its last state, so an episode's end needs a state of its own.
    entries = [
        (state, action, sink if terminated else next_state, probability, reward)
        for state, action, outcomes in _pairs(inner.P)
        for probability, next_state, reward, terminated in outcomes
    ]
    start = as_numbers(getattr(inner, "initial_state_distrib", np.full(sink, 1 / sink)), "start distribution")
    if any(outcome[3] for _, _, outcomes in _pairs(inner.P) for outcome in outcomes):
        entries += [(sink, action, sink, 1.0, 0.0) for action in sorted({entry[1] for entry in entries})]
        start = np.append(start, 0.0)
    table = read_transitions(*zip(*entries, strict=True))
    require_steps_to_follow_table(env, table.legal, start)
    return table, start


def _make(name: str) -> gymnasium.Env:
    try:
        return gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise SurefootError(f"Gymnasium cannot make {name!r}: {error}") from None


def _pairs(table: Any) -> list[tuple[int, int, Any]]:
    return [(state, action, outcomes) for state, row in _items(table) for action, outcomes in _items(row)]


def _items(level: Any) -> Any:
    return level.items() if isinstance(level, dict) else enumerate(level)


def _tabular_core(env: Any) -> Any:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, _WRAPPERS_THAT_CHANGE_THE_TABLE):
            raise SurefootError(
                f"The env's table knows nothing of its {type(env).__name__} wrapper. "
                "Pass `env.unwrapped` to solve the env without it."
            )
        env = env.env
    if not isinstance(getattr(env, "P", None), dict | list) or not env.P:
        raise SurefootError(
            f"{type(env).__name__} has no transition table `P`, so it cannot be solved exactly. "
            "FrozenLake, Taxi and CliffWalking have one; give other envs to `improve`."
        )
    if getattr(env, "fickle_passenger", False):
        raise SurefootError("Taxi's table leaves out the fickle passenger. Make the env with fickle_passenger=False.")
    return env
