"""The component that acts by a network."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefoot.native.matmul import padded
from surefoot.networks.losses import softmax
from surefoot.networks.network import Network, weight_count
from surefoot.policies import kernels
from surefoot.policies.components import Arrays, Component, View
from surefoot.spaces.actions import greedy
from surefoot.spaces.interface import Interface


@dataclass(frozen=True, eq=False)
class Neural(Component):
    """The action that a network scores highest, or if `soft` a draw from the softmax of its scores."""

    network: Network
    soft: bool = False

    kind = "network"
    is_plain = True

    @cached_property
    def program(self) -> np.ndarray:
        net = self.network
        header = (kernels.NETWORK, len(net.centre), int(net.repeats), self.soft, len(net.sizes) - 1)
        return kernels.as_program(header, padded(net.sizes.max()), net.packed())

    def probabilities(self, view: View) -> np.ndarray:
        scores = self.network.outputs(view.codes).astype(np.float64)
        return softmax(scores, view.masks) if self.soft else greedy(scores, view.masks)

    def is_deterministic(self, interface: Interface) -> bool:
        return not self.soft

    def to_arrays(self) -> Arrays:
        return {"soft": self.soft, **self.network.arrays()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, interface: Interface) -> "Neural":
        return cls(_sound(Network.from_arrays(arrays), interface), bool(arrays["soft"]))


def _sound(network: Network, interface: Interface) -> Network:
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
        and 0 < repeats * columns <= interface.width
        and repeats * sizes[-1] == interface.action_space.outputs
        and network.weights.shape == (weight_count(sizes),)
    ):
        raise ValueError("a network whose sizes do not fit together")
    return network
