"""Two estimates of Q, of which the lower counts (Fujimoto, van Hoof and Meger, 2018).

Ordered values are among a critic's inputs. Its first output is Q but for the unordered choices, and each further one is
what one value of one choice adds to that (Tavakoli, Pardo and Kormushev, 2018). So its size grows with the sum of the
dimensions' sizes.
"""

from dataclasses import dataclass, replace

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.replay.buffer import Steps
from surefoot.algorithms.vector.actor import Actor, standardised
from surefoot.cpi.parts import Round
from surefoot.networks.losses import squared_error
from surefoot.networks.network import Network, blend

# Rows whose slopes are computed together, so that their layers stay in the cache.
_BLOCK = 256


@dataclass(frozen=True)
class Critics:
    """Q is `centre` plus `scale` times a network's value, less `drift` times the clock.

    The last term stands for a constant in every reward, which makes values differ by the time left far more than by
    the actions.
    """

    networks: tuple[Network, ...]
    targets: tuple[Network, ...]  # slow averages of their weights, which value the steps ahead
    centre: float
    scale: float
    drift: float

    @classmethod
    def new(cls, round: Round, actor: Actor, hidden: tuple[int, ...], steps: Steps, drift: float) -> "Critics":
        head = actor.head
        columns = (np.pad(part, (len(head.values) + 1, 0)) for part in actor.columns)
        lows, categories = columns
        widths = (*hidden, 1 + len(head.scores))
        networks = tuple(Network.new(lows, categories, widths, round.stream.generator()) for _ in range(2))
        scale = float(steps.earned.std() or np.abs(steps.earned).max() or 1.0)
        return cls(networks, tuple(network.frozen() for network in networks), drift, scale, drift)

    def standardised(self, actor: Actor, steps: Steps) -> "Critics":
        """A copy whose inputs are scaled more like these steps'."""
        # In episodes that end early the clock hardly moves. Scaled to those, it would swamp all else in a long one.
        inputs = _inputs(actor, replace(steps, clocks=np.linspace(steps.clocks.min(), 1, len(steps))), steps.actions)
        pairs = [standardised(*pair, inputs) for pair in zip(self.networks, self.targets, strict=True)]
        networks, targets = zip(*pairs, strict=True)
        return replace(self, networks=networks, targets=targets)

    def values(self, actor: Actor, steps: Steps, actions: np.ndarray) -> np.ndarray:
        """(steps,) the lower of the targets' values."""
        inputs = _inputs(actor, steps, actions)
        entries = _entries(actor, actions)
        own = [np.take_along_axis(target.outputs(inputs), entries, axis=1).sum(axis=1) for target in self.targets]
        return np.asarray(self.centre + self.scale * np.minimum(*own).astype(np.float64) - self.drift * steps.clocks)

    def fitted(
        self, round: Round, actor: Actor, steps: Steps, returns: np.ndarray, rate: float, batch: int, share: float
    ) -> "Critics":
        """One pass over the steps, in place. The targets then move `share` of the way."""
        returns = returns + self.drift * steps.clocks
        rescaled = self._rescaled(returns)
        wanted = ((returns - rescaled.centre) / rescaled.scale)[:, None]
        inputs = _inputs(actor, steps, steps.actions)
        entries = _entries(actor, steps.actions)
        known = np.zeros((len(steps), int(self.networks[0].sizes[-1])), bool)
        np.put_along_axis(known, entries, True, axis=1)
        for network in self.networks:
            targets = wanted
            if entries.shape[1] > 1:  # the outputs that make up a value share its error
                outputs = network.outputs(inputs)
                targets = outputs + (wanted - (outputs * known).sum(axis=1, keepdims=True)) / entries.shape[1]
            learning.train(round, network, inputs, squared_error(targets, known), [rate], batch)
        pairs = zip(self.targets, self.networks, strict=True)
        return replace(rescaled, targets=tuple(target.towards(network, share) for target, network in pairs))

    def slopes(self, actor: Actor, steps: Steps, actions: np.ndarray) -> np.ndarray:
        """(steps, ordered dimensions) the slope of Q at these actions."""
        inputs = _inputs(actor, steps, actions)
        weights = np.zeros((len(steps), 1 + len(actor.head.scores)))
        np.put_along_axis(weights, _entries(actor, actions), 1, axis=1)
        blocks = [slice(first, first + _BLOCK) for first in range(0, len(steps), _BLOCK)]
        slopes = np.concatenate([self.networks[0].input_slopes(inputs[rows], weights[rows]) for rows in blocks])
        return slopes[:, : len(actor.head.values)]

    def scores(self, actor: Actor, steps: Steps, actions: np.ndarray) -> np.ndarray:
        """(steps, scores) what each value of each unordered choice adds to Q, beside these actions' ordered values."""
        return self.networks[0].outputs(_inputs(actor, steps, actions))[:, 1:]

    def _rescaled(self, returns: np.ndarray) -> "Critics":
        """The centre and the scale follow the returns. The last layers move against them, so Q does not change."""
        centre, scale = blend(self.centre, self.scale, float(returns.mean()), float(returns.std()))
        scale = max(scale, 1e-6 * abs(centre), 1e-30)
        for network in (*self.networks, *self.targets):
            matrix, bias = network.layers()[-1]
            matrix *= self.scale / scale
            bias *= self.scale / scale
            bias[0] += (self.centre - centre) / scale
        return replace(self, centre=centre, scale=scale)


def _inputs(actor: Actor, steps: Steps, actions: np.ndarray) -> np.ndarray:
    """An ordered value enters as the network's part in it, so that a small correction stands out from the anchor's."""
    head = actor.head
    own = actions[:, head.ordered] / actor.frame.units[head.values] - steps.offsets[:, head.values]
    return np.column_stack([own, steps.clocks, steps.features])


def _entries(actor: Actor, actions: np.ndarray) -> np.ndarray:
    """(steps, 1 + unordered dimensions) the outputs that add up to the value of these actions."""
    places = 1 + np.searchsorted(actor.head.scores, actor.head.places(actions))
    return np.column_stack([np.zeros(len(actions), np.int64), places])
