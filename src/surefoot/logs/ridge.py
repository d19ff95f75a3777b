"""Features of continuous observations, and ridge regressions on them that know their own standard errors."""

from dataclasses import dataclass

import numpy as np

from surefoot.policies import regressors
from surefoot.spaces.interface import Interface

HINGES = 96
MOST_COLUMNS = 128
_PENALTIES = 2.0 ** np.arange(-4, 22)


class Features:
    """A constant, each column standardised, and hinges: half along single columns, and half across several."""

    def __init__(self, interface: Interface, codes: np.ndarray, generator: np.random.Generator) -> None:
        self._interface = interface
        columns = regressors.features(interface, codes)
        # Beyond nearly all that was logged a feature stays level, so a wild value has no more say than a large one.
        self._limits = np.quantile(columns, [0.001, 0.999], axis=0)
        columns = np.clip(columns, *self._limits)
        self._centre = columns.mean(axis=0)
        spread = columns.std(axis=0)
        self._scale = np.divide(1, spread, out=np.zeros_like(spread), where=np.ptp(columns, axis=0) > 0)
        width = columns.shape[1]
        crossing = generator.normal(size=(width, HINGES // 2)) * (generator.random((width, HINGES // 2)) < 3 / width)
        along = np.arange(width)[:, None] == np.arange(HINGES // 2) % width
        linear = np.eye(width) if width <= MOST_COLUMNS else generator.normal(size=(width, MOST_COLUMNS))
        directions = np.hstack([linear, along * generator.choice([-1, 1], HINGES // 2), crossing])
        self._directions = directions / np.maximum(np.linalg.norm(directions, axis=0), 1e-300)
        projected = self._projected(codes)
        self._knots = projected[generator.integers(len(codes), size=HINGES), np.arange(-HINGES, 0)]
        self._means = self._hinged(projected).mean(axis=0)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        """(batch, features)"""
        return np.column_stack([np.ones(len(codes)), self._hinged(self._projected(codes)) - self._means])

    def _projected(self, codes: np.ndarray) -> np.ndarray:
        columns = np.clip(regressors.features(self._interface, codes), *self._limits)
        return np.asarray((columns - self._centre) * self._scale @ self._directions)

    def _hinged(self, projected: np.ndarray) -> np.ndarray:
        projected[:, -HINGES:] = np.maximum(projected[:, -HINGES:] - self._knots, 0) / 2
        return projected


@dataclass(frozen=True)
class Ridge:
    """A step's return, reward + γ·θ·(next features), regressed on its features. The fit is linear in θ."""

    inverse: np.ndarray  # (features, features) of the penalised Gram matrix
    paid: np.ndarray  # (features,) the weights that fit the reward
    onward: np.ndarray  # (features, features) those that fit each next feature

    @classmethod
    def fit(cls, features: np.ndarray, rewards: np.ndarray, following: np.ndarray, returns: np.ndarray) -> "Ridge":
        """The penalty is the one that generalised cross-validation picks for `returns`."""
        sizes, axes = np.linalg.eigh(features.T @ features)
        sizes = np.maximum(sizes, 0)
        along = axes.T @ (features.T @ returns)
        damped = sizes + _PENALTIES[:, None]
        squares = returns @ returns - (along**2 * (sizes + 2 * _PENALTIES[:, None]) / damped**2).sum(axis=1)
        # Plain cross-validation overfits now and then, so each degree of freedom is charged a little more.
        freedom = np.maximum(len(features) - 1.4 * (sizes / damped).sum(axis=1), 1e-9)
        inverse = axes / damped[(np.maximum(squares, 1e-12 * returns @ returns) / freedom**2).argmin()] @ axes.T
        return cls(inverse, inverse @ (features.T @ rewards), inverse @ (features.T @ following))

    def leverages(self, features: np.ndarray) -> np.ndarray:
        """(batch,) the variance of each prediction, over that of a step's noise."""
        return np.asarray(np.vecdot(features @ self.inverse, features))
