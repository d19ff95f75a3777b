"""Estimates of Q. Where there are two, the lower counts (Fujimoto, van Hoof and Meger, 2018).

Ordered values are among a critic's inputs. Its first output is Q with all the time ahead, but for unordered choices.
The second is what a total's end takes off that, for each unit of the clock. Each further output is what
one value of one choice adds (Tavakoli, Pardo and Kormushev, 2018). So its size grows with the sum of the dimensions'
sizes, and the best choice does not depend on a clock that the policy cannot see.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.replay.buffer import Steps
from surefoot.algorithms.vector.actor import Actor, standardised
from surefoot.cpi.parts import Round
from surefoot.networks.losses import squared_error_of_sum
from surefoot.networks.network import Network, blend

_WHOLE, _END, _SCORES = range(3)
# Rows whose slopes are computed together, so that their layers stay in the cache.
_BLOCK = 256


@dataclass(frozen=True)
class Critics:
    """Q is `scale` times a network's value, plus `centre` for each unit of 1 − clock.

    The last term stands for a constant in every reward, which makes values differ by the time left far more than by
    the actions.
    """

    networks: tuple[Network, ...]
    targets: tuple[Network, ...]  # slow averages of their weights, which value the steps ahead
    centre: float
    scale: float

    @classmethod
    def new(
        cls, round: Round, actor: Actor, hidden: tuple[int, ...], steps: Steps, centre: float, count: int
    ) -> "Critics":
        head = actor.head
        lows, categories = (np.pad(part, (len(head.values), 0)) for part in actor.columns)
        widths = (*hidden, _SCORES + len(head.scores))
        networks = tuple(Network.new(lows, categories, widths, round.stream.generator()) for _ in range(count))
        scale = float(steps.rewards.std() or np.abs(steps.rewards).max() or 1.0)
        return cls(networks, tuple(network.frozen() for network in networks), centre, scale)

    def copy(self) -> "Critics":
        networks, targets = (tuple(each.copy() for each in group) for group in (self.networks, self.targets))
        return replace(self, networks=networks, targets=targets)

    def standardised(self, actor: Actor, steps: Steps) -> "Critics":
        """A copy whose inputs are scaled more like these steps'."""
        inputs = _inputs(actor, steps, steps.actions)
        pairs = [standardised(*pair, inputs) for pair in zip(self.networks, self.targets, strict=True)]
        networks, targets = zip(*pairs, strict=True)
        return replace(self, networks=networks, targets=targets)

    def values(self, actor: Actor, steps: Steps, actions: np.ndarray) -> np.ndarray:
        """(steps,) the lower of the values that the targets give to these actions."""
        inputs = _inputs(actor, steps, actions)
        # NumPy is slow along a short last axis, so the steps go last.
        chosen = _places(actor, actions).T + self.targets[0].output_count * np.arange(len(steps))
        outputs = (target.outputs(inputs) for target in self.targets)
        return reduce(np.minimum, (self._value(steps, each, each.take(chosen).sum(axis=0)) for each in outputs))

    def best_values(self, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
        """(steps,) each: the value of the best listed action, and how far the action taken falls short of that."""
        outputs = self.targets[0].outputs(steps.features)
        scores = np.ascontiguousarray(outputs[:, _SCORES:].T)
        best = scores.max(axis=0, where=steps.masks.T, initial=-np.inf)
        taken = scores.take(steps.actions[:, 0].astype(np.int64) * len(steps) + np.arange(len(steps)))
        return self._value(steps, outputs, best), self.scale * (best - taken).astype(np.float64)

    def fitted(
        self, round: Round, actor: Actor, steps: Steps, returns: np.ndarray, rate: float, batch: int
    ) -> "Critics":
        """One pass over the steps, in place."""
        rescaled = self._rescaled(returns, 1 - steps.clocks)
        wanted = (returns - rescaled.centre * (1 - steps.clocks)) / rescaled.scale
        loss = squared_error_of_sum(wanted, *_terms(actor, steps, steps.actions), self.networks[0].output_count)
        inputs = _inputs(actor, steps, steps.actions)
        for network in self.networks:
            learning.train(round, network, inputs, loss, [rate], batch)
        return rescaled

    def settled(self, weight_decay: float, target_share: float) -> "Critics":
        """The weights shrink in place, and the targets then move this share of the way to them."""
        for network in self.networks:
            network.weights *= np.float32(1 - weight_decay)
        pairs = zip(self.targets, self.networks, strict=True)
        return replace(self, targets=tuple(target.towards(network, target_share) for target, network in pairs))

    def slopes(self, actor: Actor, steps: Steps, actions: np.ndarray) -> np.ndarray:
        """(steps, ordered dimensions) the slope of Q at these actions."""
        inputs = _inputs(actor, steps, actions)
        weights = np.zeros((len(steps), self.networks[0].output_count))
        np.put_along_axis(weights, *_terms(actor, steps, actions), axis=1)
        blocks = [slice(first, first + _BLOCK) for first in range(0, len(steps), _BLOCK)]
        slopes = np.concatenate([self.networks[0].input_slopes(inputs[rows], weights[rows]) for rows in blocks])
        return slopes[:, : len(actor.head.values)]

    def scores(self, actor: Actor, steps: Steps, actions: np.ndarray) -> np.ndarray:
        """(steps, scores) what each value of each unordered choice adds to Q, beside these actions' ordered values."""
        return self.networks[0].outputs(_inputs(actor, steps, actions))[:, _SCORES:]

    def scorer(self) -> Network:
        """A network of the scores alone, in the rewards' units. It needs actions with no ordered values."""
        scorer = self.networks[0].with_outputs(slice(_SCORES, None))
        return replace(scorer.in_units(np.array(self.scale), np.array(0.0)), updates=self.networks[0].updates)

    def _value(self, steps: Steps, outputs: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Q, from a network's outputs and the sum of the scores of the choices."""
        own = outputs[:, _WHOLE] - steps.clocks * outputs[:, _END] + chosen
        return np.asarray(self.centre * (1 - steps.clocks) + self.scale * own)

    def _rescaled(self, returns: np.ndarray, lasting: np.ndarray) -> "Critics":
        """The centre and the scale follow the returns. The last layers move against them, so Q does not change."""
        fitted = float(returns @ lasting / max(lasting @ lasting, 1e-30))
        typical = float(np.sqrt(np.mean(lasting**2))) or 1.0
        deviation = float(np.sqrt(np.mean((returns - fitted * lasting) ** 2)))
        centre, scale = blend(self.centre * typical, self.scale, fitted * typical, deviation)
        scale = max(scale, 1e-6 * abs(centre), 1e-30)
        centre /= typical
        for network in (*self.networks, *self.targets):
            matrix, bias = network.layers()[-1]
            matrix *= self.scale / scale
            bias *= self.scale / scale
            bias[:_SCORES] += (self.centre - centre) / scale
        return replace(self, centre=centre, scale=scale)


def _inputs(actor: Actor, steps: Steps, actions: np.ndarray) -> np.ndarray:
    """An ordered value enters as the network's part in it, so that a small correction stands out from the anchor's."""
    head = actor.head
    if not len(head.values):
        return steps.features
    own = actions[:, head.ordered] / actor.frame.units[head.values] - steps.offsets[:, head.values]
    return np.column_stack([own, steps.features])


def _places(actor: Actor, actions: np.ndarray) -> np.ndarray:
    """(steps, unordered dimensions) the outputs that score these actions' choices."""
    head = actor.head
    unordered = ~head.ordered
    widths = head.widths[unordered]
    firsts = _SCORES + np.cumsum(widths) - widths - head.space.lows[unordered]
    return np.asarray(actions.compress(unordered, axis=1) + firsts, np.int64)


def _terms(actor: Actor, steps: Steps, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The outputs that add up to the value of these actions, and their factors. Both are (steps, terms)."""
    scores = _places(actor, actions)
    places = np.empty((len(steps), _SCORES + scores.shape[1]), np.int64)
    places[:, :_SCORES] = _WHOLE, _END
    places[:, _SCORES:] = scores
    factors = np.ones(places.shape, np.float32)
    factors[:, _END] = -steps.clocks
    return places, factors
