"""The noise that a batched simulator draws from: one independent stream for each row."""

from typing import Any

import numpy as np

from surefoot.seeding import NOISE, uniforms


class Noise:
    """Each method gives one draw for each row, (batch,). A parameter is one number, or one for each row.

    Every draw inverts a distribution function at a uniform number, so paired rows stay close even where their
    parameters differ. For any other distribution, do the same: `scipy.stats.gamma.ppf(noise.random(), 2.0)`.
    """

    def __init__(self, keys: np.ndarray, step: int) -> None:
        self._keys = keys
        self._step = step
        self._channel = NOISE

    def __len__(self) -> int:
        return len(self._keys)

    def random(self) -> np.ndarray:
        self._channel += 1
        return uniforms(self._keys, self._step, self._channel - 1)

    def uniform(self, low: Any = 0.0, high: Any = 1.0) -> np.ndarray:
        return np.asarray(low + (high - low) * self.random())

    def integers(self, low: Any, high: Any = None) -> np.ndarray:
        """Whole numbers from `low` up to, but not including, `high`; or below `low` if it stands alone."""
        low, high = (0, low) if high is None else (low, high)
        return np.asarray(low + ((high - low) * self.random()).astype(np.int64))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0) -> np.ndarray:
        from scipy.special import ndtri

        return np.asarray(loc + scale * ndtri(self.random()))

    def exponential(self, scale: Any = 1.0) -> np.ndarray:
        return np.asarray(-scale * np.log1p(-self.random()))

    def geometric(self, p: Any) -> np.ndarray:
        """Trials up to and including the first success, as in NumPy."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log1p(-self.random()) / np.log1p(-np.asarray(p, float))).astype(np.int64) + 1

    def poisson(self, lam: Any) -> np.ndarray:
        from scipy.special import pdtr

        if np.ndim(lam) == 0 and lam < 1_000:
            return np.searchsorted(pdtr(np.arange(int(lam + 10 * lam**0.5 + 20)), lam), self.random())
        from scipy.stats import poisson

        return np.asarray(poisson.ppf(self.random(), lam), np.int64)

    def binomial(self, n: Any, p: Any) -> np.ndarray:
        from scipy.stats import binom

        return np.asarray(binom.ppf(self.random(), n, p), np.int64)

    def choice(self, probabilities: Any) -> np.ndarray:
        """An index drawn from (options,) or (batch, options) probabilities."""
        totals = np.cumsum(probabilities, axis=-1)
        return np.asarray((totals <= (self.random() * totals[..., -1])[:, None]).sum(axis=1))
