"""Tests and intervals by betting (Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting").

A gambler who stakes a fixed share of her wealth on each sample cannot expect to grow rich unless the mean is positive.
By Ville's inequality her wealth ever reaches 1/risk with probability at most risk, however often one looks.
"""

import math

import numpy as np

# λ times the cap, for eight gamblers who never change their bets. They start with equal shares.
BETS = 0.9 * 2.0 ** -np.arange(8)
# An adaptive gambler, who sizes each bet by the samples before it, starts with this share of the wealth.
ADAPTIVE_SHARE = 0.7


def growth_bets(samples: np.ndarray, cap: float) -> np.ndarray:
    """(samples,) adaptive bets that make the wealth grow fastest, if later samples are like earlier ones (aGRAPA)."""
    scaled = np.clip(samples / cap, -1, 1)
    # Before the first sample she acts as if she had seen one of half the cap.
    return np.asarray(np.clip((0.5 + _earlier(scaled)) / (0.25 + _earlier(scaled**2)), BETS[-1], BETS[0]))


def interval_bets(samples: np.ndarray, cap: float, risk: float, planned: int) -> np.ndarray:
    """(samples,) adaptive bets that make the interval narrowest at `planned` samples, or at as many as there are."""
    scaled = np.clip(samples / cap, -1, 1)
    seen = np.arange(len(scaled))
    squares = _earlier(scaled**2) - _earlier(scaled) ** 2 / np.maximum(seen, 1)
    variances = (0.01 + squares.clip(0)) / (1 + seen)
    return np.asarray(np.minimum(np.sqrt(-2 * math.log(risk) / np.maximum(seen, planned) / variances), BETS[0]))


def log_growth(differences: np.ndarray, cap: float, bets: np.ndarray = BETS) -> np.ndarray:
    """The log of each gambler's factor on each sample: (samples, gamblers). Gains are capped; losses are not.

    `bets` has one entry for each gambler, or a row of those for each sample.
    """
    with np.errstate(divide="ignore"):
        return np.log1p(np.maximum((np.minimum(differences, cap) / cap)[:, None] * bets, -1.0))


def pooled(log_fortunes: np.ndarray) -> np.ndarray:
    """The log of the gamblers' mean wealth, from theirs (..., gamblers)."""
    return np.logaddexp.reduce(log_fortunes, axis=-1) - math.log(log_fortunes.shape[-1])


def log_wealth(differences: np.ndarray, cap: float, adaptive: np.ndarray | None = None) -> float:
    """The log of the wealth after all the samples. An `adaptive` bet may depend only on earlier samples."""
    fixed = float(pooled(log_growth(differences, cap).sum(axis=0)))
    return fixed if adaptive is None else _shared(fixed, log_growth(differences, cap, adaptive[:, None]).sum())


def lower_bound(
    samples: np.ndarray,
    cap: float,
    risk: float,
    ceiling: float | None = None,
    adaptive: np.ndarray | None = None,
) -> float:
    """A bound that the mean of the samples, clipped to ±cap, is above with probability 1 − risk.

    The bet needs only the limit below. `ceiling` clips large samples there instead, and may be infinite.
    """
    samples = np.clip(samples, -cap, cap if ceiling is None else ceiling)
    values, counts = np.unique(samples, return_counts=True)
    rejected = -cap
    standing = cap
    for _ in range(40 if cap > 0 else 0):
        mean = (rejected + standing) / 2
        # A sample can fall cap + mean short of this mean. Bets scale to that, so no factor is negative and the game
        # stays fair; the wealth then falls as the mean rises, so bisection finds the edge.
        with np.errstate(over="ignore"):
            wealth = float(pooled(counts @ np.log1p(np.outer((values - mean) / (cap + mean), BETS))))
            if adaptive is not None:
                wealth = _shared(wealth, np.log1p((samples - mean) / (cap + mean) * adaptive).sum())
        if wealth >= -math.log(risk):
            rejected = mean
        else:
            standing = mean
    return rejected + 0.0


def upper_bound(samples: np.ndarray, cap: float, risk: float, adaptive: np.ndarray | None = None) -> float:
    return 0.0 - lower_bound(-samples, cap, risk, adaptive=adaptive)


def samples_needed(mean: float, deviation: float, cap: float, stake: float) -> float:
    """About how many samples with this mean and standard deviation take the wealth to 1/stake. For planning only."""
    if mean <= 0 or cap <= 0:
        return math.inf
    bets = BETS / cap
    factor = 1 + bets * min(mean, cap)
    growth = np.max(np.log(factor) - (bets * deviation / factor) ** 2 / 2)
    # Where the largest bet is the best, the adaptive gambler makes it from the start. Elsewhere she must find it.
    handicap = 1 / ADAPTIVE_SHARE if mean * cap > BETS[0] * (deviation**2 + mean**2) else len(BETS) / 2
    return math.log(handicap / stake) / growth if growth > 0 else math.inf


def fewest_samples(log_gap: float) -> int:
    """No fewer samples can raise the log of the wealth by this much."""
    return math.ceil(log_gap / math.log1p(BETS[0]))


def _earlier(values: np.ndarray) -> np.ndarray:
    """The sum of the values before each."""
    return np.append(0.0, np.cumsum(values[:-1]))[: len(values)]


def _shared(log_fixed: float, log_adaptive: float) -> float:
    return float(np.logaddexp(log_fixed + math.log(1 - ADAPTIVE_SHARE), log_adaptive + math.log(ADAPTIVE_SHARE)))
