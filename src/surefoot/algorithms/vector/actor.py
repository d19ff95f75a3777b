"""A network as a policy: what it sees, what it starts from, and the units in which it learns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surefoot.networks.network import Network
from surefoot.policies import scorers
from surefoot.policies.components import View
from surefoot.policies.correction import Correction
from surefoot.policies.heads import Head
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.interface import Interface
from surefoot.spaces.vectors import Vectors


@dataclass(frozen=True)
class Frame:
    """All of an actor but its network, whose outputs count `units` from the `origins`. It is plain data."""

    ordered: np.ndarray  # (dimensions,)
    units: np.ndarray  # (outputs,)
    origins: np.ndarray  # (outputs,)
    reach: np.ndarray  # (outputs,) see `Correction`
    defers: bool = False  # the anchor's action is added
    fixed: tuple[Network, ...] = ()  # so are the outputs of these, which earlier learning left in the held policy


@dataclass(frozen=True)
class Inputs:
    """What an actor needs of some states."""

    features: np.ndarray  # (batch, columns) the anchor's action if it defers, and then the codes
    offsets: np.ndarray  # (batch, outputs) float32, in units: all that is added to the network's outputs
    masks: np.ndarray

    def __len__(self) -> int:
        return len(self.features)


@dataclass(frozen=True)
class Actor:
    """A frame, put to work beside the held policy. To it, listed actions are vectors of one unordered choice."""

    held: Policy
    frame: Frame

    @cached_property
    def head(self) -> Head:
        return Head(as_vectors(self.held.interface), self.frame.ordered)

    @cached_property
    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        """The lows and the categories of the features."""
        interface = self.held.interface
        lows, categories = scorers.columns(interface, int(interface.timed))
        if not self.frame.defers:
            return lows, categories
        own = interface.actions
        return np.append(own.lows, lows), np.append(own.categories * ~self.frame.ordered, categories)

    @property
    def is_listed(self) -> bool:
        return self.held.interface.vectors is None

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(batch,) the squared distance between two rows of actions, in units. Another choice is one unit away."""
        ordered = self.frame.ordered
        apart = first - second
        amounts = apart[:, ordered] / self.frame.units[self.head.values]
        return np.asarray((amounts**2).sum(axis=1) + (apart[:, ~ordered] != 0).sum(axis=1))

    def new_network(self, hidden: tuple[int, ...], generator: np.random.Generator) -> Network:
        return Network.new(*self.columns, (*hidden, self.head.outputs), generator)

    def read(self, view: View) -> Inputs:
        frame = self.frame
        features = view.codes
        offsets = np.zeros((len(view), self.head.outputs)) + frame.origins
        if frame.defers:
            proposed = self.held.anchor.act(self.head.space, None, view, np.zeros(len(view)))
            features = np.hstack([proposed, features])
            offsets += self.head.leaning(proposed)
        for network in frame.fixed:
            offsets += network.outputs(features)
        return Inputs(features, (offsets / frame.units).astype(np.float32), view.masks)

    def decide(self, outputs: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """(batch, dimensions) the actions for outputs in units, to which the offsets have been added."""
        return self.head.decide(outputs * self.frame.units, masks)

    def policy(self, network: Network, noise: float = 0.0) -> Policy:
        """`noise` is a deviation in units. Listed actions take none."""
        frame = self.frame
        if self.is_listed:
            return self.held.with_only(Neural(network.frozen()))
        networks = (*frame.fixed, network.in_units(frame.units, frame.origins))
        correction = Correction(networks, (1.0,) * len(networks), frame.ordered, frame.defers, frame.reach)
        return self.held.with_only(replace(correction, noise=noise * frame.units) if noise else correction)


def as_vectors(interface: Interface) -> Vectors:
    if interface.vectors:
        return interface.vectors
    count = interface.actions.count
    return Vectors(Encoding("discrete", starts=(0,), counts=(count,)), ((0.0, count - 1.0),), masked=True)


def as_rows(actions: np.ndarray) -> np.ndarray:
    """(batch, dimensions) recorded actions, listed or not."""
    return actions.reshape(len(actions), -1).astype(np.float64)


def standardised(network: Network, average: Network, features: np.ndarray) -> tuple[Network, Network]:
    """Copies of a network and of its average, with their scaling moved alike towards that of these features."""
    network = network.copy()
    # A network keeps its outputs as its scaling moves only if it counts as trained.
    average = replace(average.frozen(), updates=np.maximum(network.updates, average.updates))
    network.updates = average.updates
    network.standardise(features)
    average.standardise(features)
    return network, average
