"""The policies that a replay learner plays, so as to see more than its own favourite actions."""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.vector.actor import Actor
from surefoot.networks.network import Network
from surefoot.policies.policy import Policy


@dataclass(frozen=True)
class Exploring:
    """A random rule, or a random change to the last layer, keeps an episode going one way, where noise would cancel."""

    settling_steps: int = 1_500  # after this many, what is new to the learner has halved
    revival: float = 0.15  # of the first exploring, for each stall
    slips: float = 0.1  # the share of random actions, where they are listed
    noise: float = 0.75  # of vectors at each step, in units
    wander: float = 1.0  # the typical change of their outputs in an episode, in units, at first
    bold_share: float = 0.2  # of the episodes that follow a random linear rule, at first
    lost_bold_share: float = 0.7  # the same, while every episode has the same return
    boldness: float = 1.5  # the typical size of such a rule's outputs, in units

    def unsettled(self, played: int, stalls: int) -> float:
        """From 1 to 0, how widely to explore. A stall may be a poor optimum, so it widens the search again."""
        return max(1 / (1 + played / self.settling_steps), min(1.0, self.revival * stalls))

    def policy(
        self,
        actor: Actor,
        network: Network,
        features: np.ndarray,
        unsettled: float,
        sameness: float,
        generator: np.random.Generator,
    ) -> Policy:
        """`features` are those of some states that it has seen. `sameness` is 1 while returns teach it nothing."""
        if generator.random() < max(self.lost_bold_share * sameness**2, self.bold_share * unsettled):
            rule = actor.new_network((), generator)
            rule.standardise(features)
            size = self.boldness * generator.uniform(0.5, 1.5)
            policy = actor.policy(_wandering(rule, features, size, generator), self.noise)
        elif actor.is_listed:
            # Q's first choices are arbitrary, so the held policy shows the way until they settle.
            policy = actor.policy(network).mix(actor.held, unsettled)
        else:
            size = self.wander * unsettled * generator.exponential()
            policy = actor.policy(_wandering(network, features, size, generator), self.noise)
        return learning.soften(policy, self.slips) if actor.is_listed else policy


def _wandering(network: Network, features: np.ndarray, size: float, generator: np.random.Generator) -> Network:
    """The network with a random change to its last layer, which moves each output by about `size` on these features."""
    change = network.frozen()
    matrix, bias = change.layers()[-1]
    matrix[:] = generator.normal(size=matrix.shape)
    bias[:] = 0
    moves = change.outputs(features)
    factors = np.divide(size, moves.std(axis=0), out=np.zeros(len(bias)), where=moves.std(axis=0) > 1e-6)
    changed = network.frozen()
    own_matrix, own_bias = changed.layers()[-1]
    own_matrix += matrix * factors
    own_bias += size * generator.normal(0, 0.5, len(bias)) - moves.mean(axis=0) * factors
    return changed
