"""New networks, shaped for a problem's observations and actions."""

import numpy as np

from surefoot.networks.network import Network
from surefoot.policies.components import Component
from surefoot.policies.correction import Correction
from surefoot.policies.heads import Head
from surefoot.policies.neural import Neural
from surefoot.spaces.interface import Interface

HIDDEN = (64, 64)


def new_scorer(
    interface: Interface, generator: np.random.Generator, hidden: tuple[int, ...] = HIDDEN, narrow: bool = False
) -> Network:
    """A network that scores each action. `narrow` is for one that runs at every step of every branch."""
    # With features per action, the network runs once for each action, so it is always narrow.
    if hidden == HIDDEN and (interface.per_action or (narrow and interface.width <= 16)):
        hidden = (32, 32)
    outputs = interface.action_space.outputs
    if interface.per_action:
        plain = np.zeros(interface.observations.size // outputs, np.int64)
        return Network.new(plain, plain, (*hidden, 1), generator, repeats=outputs)
    return Network.new(*columns(interface, int(interface.timed)), (*hidden, outputs), generator)


def random_rule(interface: Interface, codes: np.ndarray, strength: float, generator: np.random.Generator) -> Component:
    """A random linear rule with some noise, whose scores on `codes` have a deviation of about `strength`."""
    space = interface.vectors
    head = None if space is None else Head(space, space.counts == 0)
    if head is None:
        network = new_scorer(interface, generator, hidden=())
    else:
        network = Network.new(*columns(interface, int(interface.timed)), (head.outputs,), generator)
    network.standardise(codes)
    network.weights[:] = generator.normal(0, strength / network.sizes[0] ** 0.5, len(network.weights))
    if head is None:
        return Neural(network, soft=True)
    # An amount moves by half the deviation of a random one, for each unit of score.
    drawn = head.space.at_random(256, generator)[:, head.ordered]
    units = np.ones(head.outputs)
    origins = np.zeros(head.outputs)
    units[head.values] = drawn.std(axis=0) / 2
    origins[head.values] = drawn.mean(axis=0)
    reach = np.abs(origins) + 4 * strength * units
    return Correction((network.in_units(units, origins),), (1.0,), head.ordered, reach=reach, noise=units)


def columns(interface: Interface, extra: int) -> tuple[np.ndarray, np.ndarray]:
    """The lows and categories of the observation's columns and of `extra` plain numbers after them."""
    encoding = interface.observations
    return np.pad(encoding.lows, (0, extra)), np.pad(encoding.categories, (0, extra))
