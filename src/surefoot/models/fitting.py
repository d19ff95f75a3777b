"""Supervised learning for a continuous model, by the built-in network or by a scikit-learn-style regressor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.networks.losses import imitation, softmax, squared_error
from surefoot.networks.network import LossGradient, Network
from surefoot.policies import regressors
from surefoot.spaces.actions import one_hot
from surefoot.spaces.interface import Interface

HIDDEN = (64, 64)
BATCH = 128
RATE = 0.005
LEAST_UPDATES = 2_000
MOST_UPDATES = 20_000
_NEVER = -1e30

# From codes (batch, observation size) and actions (batch,) to (batch, outputs).
Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Fitter:
    interface: Interface
    regressor: Any
    generator: np.random.Generator
    check_clock: Callable[[], None] = lambda: None

    def means(self, codes: np.ndarray, actions: np.ndarray, targets: np.ndarray) -> Predictor:
        """The mean of `targets` (batch, outputs)."""
        centre = targets.mean(axis=0)
        scale = targets.std(axis=0)
        if not scale.any():
            return lambda codes, actions: np.tile(centre, (len(codes), 1))
        if self.regressor is not None:
            return self._by_regressor(codes, actions, targets)
        scaled = ((targets - centre) / np.where(scale > 0, scale, 1)).astype(np.float32)
        network = self._network(_joined(codes, actions), squared_error(scaled, np.ones_like(scaled)), len(centre))
        return lambda codes, actions: centre + scale * network.outputs(_joined(codes, actions))

    def chance(self, codes: np.ndarray, actions: np.ndarray, flags: np.ndarray) -> Predictor:
        """The probability of a flag. Squared error would leave a small chance everywhere, and that adds up."""
        if self.regressor is not None or flags.all() or not flags.any():
            return self.means(codes, actions, flags[:, None].astype(np.float64))
        network = self._classifier(_joined(codes, actions), flags.astype(np.int64), np.ones(2, bool))
        return lambda codes, actions: softmax(network.outputs(_joined(codes, actions)), np.ones(2, bool))[:, 1:]

    def habits(self, codes: np.ndarray, actions: np.ndarray, tried: np.ndarray) -> Network:
        """A network whose softmax over the `tried` actions gives the chance of each. Short training keeps it smooth."""
        return self._classifier(codes, actions, tried, effort=min(1.0, len(codes) / 40_000 + 0.1))

    def imitator(self, codes: np.ndarray, chances: np.ndarray, tried: np.ndarray) -> Network:
        """A network whose softmax over the `tried` actions gives these `chances` (batch, actions)."""
        loss = imitation(chances.astype(np.float32), np.broadcast_to(tried, chances.shape))
        return self._network(codes, loss, len(tried), effort=2.0 if len(codes) < 20_000 else 1.0)

    def _classifier(self, inputs: np.ndarray, labels: np.ndarray, possible: np.ndarray, effort: float = 1.0) -> Network:
        targets = one_hot(labels, len(possible)).astype(np.float32)
        return self._network(
            inputs, imitation(targets, np.broadcast_to(possible, targets.shape)), len(possible), effort
        )

    def _network(self, inputs: np.ndarray, loss: LossGradient, outputs: int, effort: float = 1.0) -> Network:
        encoding = self.interface.observations
        columns = inputs.shape[1]
        lows = np.append(encoding.lows, 0)
        categories = np.append(encoding.categories, self.interface.action_space.outputs)
        network = Network.new(lows[:columns], categories[:columns], (*HIDDEN, outputs), self.generator)
        network.standardise(inputs)
        updates = effort * np.clip(len(inputs) / 4, LEAST_UPDATES, MOST_UPDATES)
        passes = int(np.clip(updates * BATCH / len(inputs), 2, 400))
        rates = [RATE * (1 - done / passes) for done in range(passes)]
        for _ in network.train(inputs, loss, rates, BATCH, self.generator):
            self.check_clock()
        return network

    def _by_regressor(self, codes: np.ndarray, actions: np.ndarray, targets: np.ndarray) -> Predictor:
        def features(codes: np.ndarray, actions: np.ndarray) -> np.ndarray:
            return np.hstack(
                [regressors.features(self.interface, codes), one_hot(actions, self.interface.action_space.outputs)]
            )

        models = []
        inputs = features(codes, actions)
        for column in targets.T:
            models.append(regressors.fit_copy(self.regressor, inputs, column, int(self.generator.integers(2**31))))
            self.check_clock()

        def predict(codes: np.ndarray, actions: np.ndarray) -> np.ndarray:
            inputs = features(codes, actions)
            return np.column_stack([regressors.predict(model, inputs) for model in models])

        return predict


def restricted(scorer: Network, tried: np.ndarray) -> Network:
    """A copy that never picks an action that was not `tried`."""
    scorer = scorer.frozen()
    if scorer.repeats == 1:
        scorer.layers()[-1][1][~tried] = _NEVER
    return scorer


def _joined(codes: np.ndarray, actions: np.ndarray) -> np.ndarray:
    return np.column_stack([codes, actions])
