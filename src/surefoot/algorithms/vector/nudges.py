"""The slope of Q in an actor's outputs, from twin branches.

From one state, twins take the actions of the outputs plus a nudge and minus it, and then follow the policy on the same
noise. The difference of their returns, times the direction in which their actions differ, is a sample of the slope in
every dimension at once. It is simultaneous perturbation (Spall, 1992), applied to actions and not to weights.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surefoot.algorithms.vector.actor import Actor
from surefoot.cpi.parts import Round
from surefoot.estimation.advantages import Visits
from surefoot.estimation.branches import Leg, Start, paired_legs
from surefoot.networks.network import Network
from surefoot.policies.policy import Policy


@dataclass(frozen=True)
class Twinned:
    """Pairs of twins whose first actions differ."""

    policy: Policy  # which they follow after those
    visits: Visits
    actions: np.ndarray  # (2, pairs, dimensions) of the first twins and of the second
    directions: np.ndarray  # (pairs, outputs) from the second's action to the first's; about 1 in size, or 0
    features: np.ndarray  # (pairs, columns)
    outputs: np.ndarray  # (pairs, outputs) the network's own

    @classmethod
    def draw(cls, round: Round, actor: Actor, network: Network, visits: Visits, width: float) -> "Twinned":
        inputs = actor.read(visits.view)
        own = network.outputs(inputs.features)
        actions, directions = nudged(actor, own + inputs.offsets, inputs.masks, width, round.stream.generator())
        rows = np.flatnonzero(directions.any(axis=1))
        kept = (actions[:, rows], directions[rows], inputs.features[rows], own[rows])
        return cls(actor.policy(network), visits[rows], *kept)

    def __len__(self) -> int:
        return len(self.visits)

    def legs(self, round: Round, stops: Sequence[int]) -> Iterator[Leg]:
        start = twin_start(round, self.visits, self.actions)
        return paired_legs(round.runner, self.policy, start, len(self) + np.arange(len(self)), stops)


def nudged(
    actor: Actor, outputs: np.ndarray, masks: np.ndarray, width: float, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The `actions` and `directions` of twins. An ordered value moves by `width` units each way.

    An unordered one is drawn from the softmax of its scores, so that close calls are tried most.
    """
    head = actor.head
    units = actor.frame.units[head.values]
    # Half of 1 each way always parts two whole numbers.
    widths = np.maximum(width, 0.5 * head.space.whole[head.ordered] / units)
    nudges = np.zeros((2, *outputs.shape))
    nudges[0][:, head.values] = widths * (2.0 * generator.integers(2, size=(len(outputs), len(widths))) - 1)
    nudges[1] = -nudges[0]
    nudges[:, :, head.scores] = generator.gumbel(size=(2, len(outputs), len(head.scores)))
    first, second = (actor.decide(outputs + own, masks) for own in nudges)
    directions = head.leaning(first) - head.leaning(second)
    directions[:, head.values] /= 2 * widths * units
    return np.array([first, second]), directions


def twin_start(round: Round, visits: Visits, actions: np.ndarray) -> Start:
    """All the first twins, and then all the second."""
    keys = round.stream.keys(len(visits))
    states, time_left, keys = (np.concatenate([array, array]) for array in (visits.states, visits.time_left, keys))
    return Start(states, time_left, np.concatenate(actions), keys)
