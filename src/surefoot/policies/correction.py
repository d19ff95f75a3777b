"""The component that gives vector actions: the anchor's action plus what networks add to it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surefoot.networks.network import Network
from surefoot.policies import vector_kernels
from surefoot.policies.components import Arrays, Component, View
from surefoot.policies.heads import Head
from surefoot.policies.neural import require_sound
from surefoot.spaces.actions import ActionSpace
from surefoot.spaces.interface import Interface
from surefoot.spaces.vectors import Vectors


@dataclass(frozen=True, eq=False)
class Correction(Component):
    """The sum of the networks' outputs, each times its share, read as `Head` says.

    If it `defers`, the networks see the anchor's action before the codes, and their outputs are added to that action.
    So outputs of zero give the anchor exactly. Otherwise it stands free.
    """

    networks: tuple[Network, ...]
    shares: tuple[float, ...]
    ordered: np.ndarray  # (dimensions,)
    defers: bool = False
    # (outputs,) the most that the sum can be in size. Where the space has no bound, an action that grew with the state
    # could otherwise make both overflow.
    reach: np.ndarray | None = None
    noise: np.ndarray | None = None  # (outputs,) the deviation of what is added to each, for exploring

    kind = "vector network"
    is_plain = True

    @property
    def name(self) -> str:
        return "correction" if self.defers else "network"

    @property
    def corrects(self) -> bool:
        return self.defers

    @cached_property
    def program(self) -> np.ndarray:
        return vector_kernels.as_program(self.networks, self.shares, self.ordered, self.defers, self.reach, self.noise)

    def is_deterministic(self, interface: Interface) -> bool:
        return self.noise is None

    def act(self, space: ActionSpace, memory: np.ndarray | None, view: View, draws: np.ndarray) -> np.ndarray:
        assert isinstance(space, Vectors)
        actions = np.array(view.proposed, np.float64, order="C") if self.defers else space.empty(len(view))
        vector_kernels.correct(self.program, space, view.codes, view.masks, draws, actions)
        return actions

    def part_way(self, start: Component | None, alpha: float) -> "Correction | None":
        """Its outputs are `alpha` of these, and the rest those of `start`. A network that both hold appears once."""
        if start is None:
            return replace(self, shares=tuple(alpha * share for share in self.shares))
        if not isinstance(start, Correction) or start.noise is not None or self.noise is not None:
            return None
        if start.defers != self.defers or not np.array_equal(start.ordered, self.ordered):
            return None
        networks = dict[bytes, Network]()
        shares = dict[bytes, float]()
        for side, weight in ((start, 1 - alpha), (self, alpha)):
            for network, share in zip(side.networks, side.shares, strict=True):
                content = network.packed().tobytes()
                networks[content] = network
                shares[content] = shares.get(content, 0.0) + weight * share
        return replace(self, networks=tuple(networks.values()), shares=tuple(shares.values()))

    def to_arrays(self) -> Arrays:
        arrays = {"shares": np.array(self.shares), "ordered": self.ordered, "defers": np.array(self.defers)}
        for index, network in enumerate(self.networks):
            arrays |= network.arrays(f"{index}.")
        optional = {"reach": self.reach, "noise": self.noise}
        return arrays | {name: array for name, array in optional.items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: Arrays, interface: Interface) -> "Correction":
        """Native code trusts the sizes, so they are checked against the space first."""
        space = interface.vectors
        ordered = np.array(arrays["ordered"], bool)
        if space is None or ordered.shape != (space.size,) or not ordered[space.counts == 0].all():
            raise ValueError("a network for other actions")
        outputs = Head(space, ordered).outputs
        defers = bool(arrays["defers"])
        shares = tuple(map(float, arrays["shares"]))
        networks = tuple(Network.from_arrays(arrays, f"{index}.") for index in range(len(shares)))
        reach, noise = (arrays[name].reshape(outputs) if name in arrays else None for name in ("reach", "noise"))
        for network in networks:
            require_sound(network, defers * space.size + interface.width, outputs)
        if not networks or any(part.repeats != 1 or len(part.centre) <= defers * space.size for part in networks):
            raise ValueError("a network whose sizes do not fit together")
        return cls(networks, shares, ordered, defers, reach, noise)
