"""Tests and intervals by betting (Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting").

A gambler who stakes a fixed share of her wealth on each sample cannot expect to grow rich unless the mean is positive.
By Ville's inequality her wealth ever reaches 1/risk with probability at most risk, however often one looks.
"""

import math

import numpy as np

# λ times the cap, for eight gamblers who each start with an eighth of the wealth.
BETS = 0.9 * 2.0 ** -np.arange(8)


def bets_for(samples: int, risk: float) -> np.ndarray:
    """The gamblers who can win where there will be only so many samples. The others would only dilute the wealth.

    The best bet on samples that spread as widely as the cap is about √(2 log(1/risk) / samples), and steadier samples
    call for larger ones.
    """
    return BETS[: max(1, int((math.sqrt(-2 * math.log(risk) / samples) <= BETS).sum()))]


def log_growth(differences: np.ndarray, cap: float, bets: np.ndarray = BETS) -> np.ndarray:
    """The log of each gambler's factor on each sample: (samples, gamblers). Gains are capped; losses are not."""
    with np.errstate(divide="ignore"):
        return np.log1p(np.maximum(np.outer(np.minimum(differences, cap) / cap, bets), -1.0))


def pooled(log_fortunes: np.ndarray) -> np.ndarray:
    """The log of the gamblers' mean wealth, from theirs (..., gamblers)."""
    return np.logaddexp.reduce(log_fortunes, axis=-1) - math.log(log_fortunes.shape[-1])


def log_wealth(differences: np.ndarray, cap: float, bets: np.ndarray = BETS) -> float:
    """The log of the wealth after all the samples."""
    return float(pooled(log_growth(differences, cap, bets).sum(axis=0)))


def lower_bound(
    samples: np.ndarray, cap: float, risk: float, ceiling: float | None = None, bets: np.ndarray = BETS
) -> float:
    """A bound that the mean of the samples, clipped to ±cap, is above with probability 1 − risk.

    The bet needs only the limit below. `ceiling` clips large samples there instead, and may be infinite.
    """
    values, counts = np.unique(np.clip(samples, -cap, cap if ceiling is None else ceiling), return_counts=True)
    rejected = -cap
    standing = cap
    for _ in range(40 if cap > 0 else 0):
        mean = (rejected + standing) / 2
        # A sample can fall cap + mean short of this mean. Bets scale to that, so no factor is negative and the game
        # stays fair; the wealth then falls as the mean rises, so bisection finds the edge.
        with np.errstate(over="ignore"):
            factors = np.log1p(np.outer((values - mean) / (cap + mean), bets))
        if pooled(counts @ factors) >= -math.log(risk):
            rejected = mean
        else:
            standing = mean
    return rejected + 0.0


def upper_bound(samples: np.ndarray, cap: float, risk: float, bets: np.ndarray = BETS) -> float:
    return 0.0 - lower_bound(-samples, cap, risk, bets=bets)


def samples_needed(mean: float, deviation: float, cap: float, stake: float) -> float:
    """About how many samples with this mean and standard deviation take the wealth to 1/stake. For planning only."""
    if mean <= 0 or cap <= 0:
        return math.inf
    bets = BETS / cap
    factor = 1 + bets * min(mean, cap)
    growth = np.max(np.log(factor) - (bets * deviation / factor) ** 2 / 2)
    # The best gambler and her two neighbours do nearly all the work.
    return math.log(len(BETS) / 2 / stake) / growth if growth > 0 else math.inf
