"""The component that acts by a network."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefoot.networks.losses import softmax
from surefoot.networks.network import Network, weight_count
from surefoot.policies import kernels
from surefoot.policies.components import Arrays, Component, View
from surefoot.spaces.actions import greedy
from surefoot.spaces.interface import Interface


@dataclass(frozen=True, eq=False)
class Neural(Component):
    """The action that a network scores highest, or if `soft` a draw from the softmax of its scores.

    If it `defers`, the network has one more output, which scores doing whatever the policy's anchor would do.
    """

    network: Network
    soft: bool = False
    defers: bool = False

    kind = "network"
    is_plain = True

    @cached_property
    def program(self) -> np.ndarray:
        net = self.network
        header = (kernels.NETWORK, len(net.centre), int(net.repeats), self.soft, len(net.sizes) - 1, self.defers)
        return kernels.as_program(header, net.packed())

    def probabilities(self, view: View) -> np.ndarray:
        scores = self.network.outputs(view.codes).astype(np.float64)
        options = with_deferring(view.masks) if self.defers else view.masks
        chances = softmax(scores, options) if self.soft else greedy(scores, options)
        return chances[:, : view.masks.shape[1]]

    def is_deterministic(self, interface: Interface) -> bool:
        return not self.soft

    def to_arrays(self) -> Arrays:
        return {"soft": self.soft, **self.network.arrays()} | ({"defers": True} if self.defers else {})

    @classmethod
    def from_arrays(cls, arrays: Arrays, interface: Interface) -> "Neural":
        defers = bool(arrays.get("defers", False))
        network = Network.from_arrays(arrays)
        require_sound(network, interface.width, interface.action_space.outputs + defers)
        if interface.vectors or (defers and network.repeats > 1):
            raise ValueError("a network whose sizes do not fit together")
        return cls(network, bool(arrays["soft"]), defers)


def with_deferring(masks: np.ndarray) -> np.ndarray:
    """(batch, actions + 1) the masks of a network that defers, which it may always do."""
    return np.pad(masks, ((0, 0), (0, 1)), constant_values=True)


def require_sound(network: Network, most_inputs: int, outputs: int) -> None:
    """Native code trusts a network's sizes, so they are checked against each other first."""
    columns = len(network.centre)
    sizes = network.sizes
    repeats = int(network.repeats)
    fronts = (network.lows, network.categories, network.centre, network.scale)
    if not (
        all(array.shape == (columns,) for array in fronts)
        and sizes.dtype.kind == network.categories.dtype.kind == "i"
        and len(sizes) >= 2
        and 0 < sizes.min() <= sizes.max() < 2**24
        and network.categories.min() >= 0
        and sizes[0] == columns + network.categories.sum()
        and 0 < repeats * columns <= most_inputs
        and repeats * sizes[-1] == outputs
        and network.weights.shape == (weight_count(sizes),)
    ):
        raise ValueError("a network whose sizes do not fit together")
