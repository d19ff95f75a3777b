"""New networks, shaped for a problem's observations and actions."""

import numpy as np

from surefoot.networks.network import Network
from surefoot.spaces.interface import Interface

HIDDEN = (64, 64)


def new_scorer(interface: Interface, generator: np.random.Generator, hidden: tuple[int, ...] = HIDDEN) -> Network:
    """A network that scores each action."""
    actions = interface.actions.count
    if interface.per_action:
        plain = np.zeros(interface.observations.size // actions, np.int64)
        # It runs once for each action, and a few features that were made to be weighed need little mixing.
        hidden = (16,) if len(plain) <= 16 else hidden
        return Network.new(plain, plain, (*hidden, 1), generator, repeats=actions)
    return Network.new(*columns(interface, int(interface.timed)), (*hidden, actions), generator)


def columns(interface: Interface, extra: int) -> tuple[np.ndarray, np.ndarray]:
    """The lows and categories of the observation's columns and of `extra` plain numbers after them."""
    encoding = interface.observations
    return np.pad(encoding.lows, (0, extra)), np.pad(encoding.categories, (0, extra))
