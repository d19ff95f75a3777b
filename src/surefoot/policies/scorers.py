"""New networks, shaped for a problem's observations and actions."""

import numpy as np

from surefoot.networks.network import Network
from surefoot.spaces.interface import Interface

HIDDEN = (64, 64)


def new_scorer(
    interface: Interface, generator: np.random.Generator, hidden: tuple[int, ...] = HIDDEN, narrow: bool = False
) -> Network:
    """A network that scores each action. `narrow` is for one that runs at every step of every branch."""
    if narrow and (interface.width <= 16 or interface.per_action):
        hidden = (32, 32)
    outputs = interface.action_space.outputs
    if interface.per_action:
        plain = np.zeros(interface.observations.size // outputs, np.int64)
        # The network runs once for each action, so it is kept small where the features are few.
        hidden = (16,) if len(plain) <= 16 else hidden
        return Network.new(plain, plain, (*hidden, 1), generator, repeats=outputs)
    return Network.new(*columns(interface, int(interface.timed)), (*hidden, outputs), generator)


def columns(interface: Interface, extra: int) -> tuple[np.ndarray, np.ndarray]:
    """The lows and categories of the observation's columns and of `extra` plain numbers after them."""
    encoding = interface.observations
    return np.pad(encoding.lows, (0, extra)), np.pad(encoding.categories, (0, extra))
