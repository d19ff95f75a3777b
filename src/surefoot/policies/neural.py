"""The component that acts by a network."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefoot.native.matmul import padded
from surefoot.networks.losses import softmax
from surefoot.networks.network import Network
from surefoot.policies import kernels
from surefoot.policies.components import Component, View, as_program
from surefoot.spaces.actions import greedy


@dataclass(frozen=True, eq=False)
class Neural(Component):
    """The action that a network scores highest, or if `soft` a draw from the softmax of its scores."""

    network: Network
    soft: bool = False

    is_plain = True

    @cached_property
    def program(self) -> np.ndarray:
        net = self.network
        header = (kernels.NETWORK, len(net.centre), int(net.repeats), self.soft, len(net.sizes) - 1)
        return as_program(header, padded(net.sizes.max()), net.packed())

    def probabilities(self, view: View) -> np.ndarray:
        scores = self.network.outputs(view.codes).astype(np.float64)
        return softmax(scores, view.masks) if self.soft else greedy(scores, view.masks)
