"""The actions of an array simulator: numbers from 0, or rows if it has an `action_space`."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from surefoot.errors import SimulatorError, SurefootError
from surefoot.limits import MAX_ACTIONS
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.faults import brief
from surefoot.spaces.interface import Interface

# Rows that can take more values than this are not listed, since learning each dimension apart is then quicker.
MOST_LISTED_ROWS = 64


def row_space(actions: Any, action_space: Any) -> tuple[Any, Space | None]:
    """The two arguments as a count and None, or as None and a space whose actions are rows."""
    if (actions is None) == (action_space is None):
        raise SurefootError("Give either actions, the number of actions, or action_space, a Gymnasium space.")
    if isinstance(action_space, spaces.Discrete) and action_space.start == 0:
        return int(action_space.n), None
    if not isinstance(action_space, Space | None):
        raise SurefootError(f"action_space must be a Gymnasium space, such as a Box; got {brief(action_space)}.")
    return actions, action_space


def array_interface(
    observation_space: Space, actions: Any, rows: Space | None, masked: bool, per_action: bool, projected: bool
) -> Interface:
    """`actions` and `rows` are what `row_space` gave."""
    if rows is not None:
        return _row_interface(observation_space, rows, masked, per_action, projected)
    if projected:
        raise SurefootError("project is for actions that are rows. Among numbered actions, forbid some with a mask.")
    if not isinstance(actions, int | np.integer) or actions < 1:
        raise SurefootError(f"actions must be the number of actions, 1 or more; got {actions!r}.")
    if per_action and (observation_space.shape or ())[:-1] != (actions,):
        raise SurefootError(f"With per_action, observations need the shape ({actions}, features).")
    return Interface.of(observation_space, spaces.Discrete(actions), masked=masked, per_action=per_action)


def _row_interface(observation_space: Space, rows: Space, masked: bool, per_action: bool, projected: bool) -> Interface:
    if per_action:
        raise SurefootError("per_action is for numbered actions: give actions in place of action_space.")
    unlisted = Interface.of_simulator(observation_space, rows, most_listed=0, masked=masked, projected=projected)
    choices = unlisted.actions.categories > 0
    if masked and not choices.any():
        raise SurefootError("A mask has flags for choices, and a Box holds none. Limit amounts with project.")
    if projected or (masked and not choices.all()):
        return unlisted
    most_listed = MAX_ACTIONS if unlisted.actions.size == 1 and choices.all() else MOST_LISTED_ROWS
    return Interface.of_simulator(observation_space, rows, most_listed=most_listed, masked=masked)


def row_dtype(actions: Encoding) -> type:
    """A simulator is given integers where every dimension is whole, so that it can index by them."""
    return np.float64 if any(np.dtype(leaf.dtype).kind == "f" for leaf in actions.leaves()) else np.int64


def as_rows(interface: Interface, actions: np.ndarray) -> np.ndarray:
    """A fresh array, as a batched simulator is given it: in the shape of the space, or flat for a Dict or a Tuple."""
    encoding = interface.actions
    codes = actions if interface.vectors else encoding.codes_at(actions)
    return codes.astype(row_dtype(encoding)).reshape(len(codes), *(encoding.shape or (-1,)))


def require_projected(interface: Interface, actions: np.ndarray, masks: np.ndarray) -> None:
    """Raise unless what a projection gave is in the space."""
    assert interface.vectors is not None
    if fault := interface.vectors.fault(actions, masks):
        raise SimulatorError(f"The projection returned {brief(actions[fault[0]])}, {fault[1]}.")
