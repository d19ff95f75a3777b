"""Random streams addressed by what they are for, never by who draws from them.

Every episode has a 64-bit key. All of its noise is a function of (key, step, channel), so two policies given one key
meet the same noise, however many draws each step takes and wherever the episode runs.
"""

import hashlib
from typing import Any

import numpy as np

# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)

# Channels of one step. A simulator's draws count up from NOISE.
PICK = 0
DRAW = 1
NOISE = 2
# The step number of whatever happens before an episode's first action.
BEFORE_START = 2**40


def derive(key: Any, index: Any) -> Any:
    """The `index`-th child of `key`. Works on uint64 arrays, and on scalars in compiled code."""
    bits = key + (index + np.uint64(1)) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return bits ^ (bits >> np.uint64(31))


def to_unit(bits: Any) -> Any:
    """A uniform number strictly between 0 and 1 from 64 random bits."""
    return ((bits >> np.uint64(12)) + 0.5) * 2.0**-52


def uniforms(keys: np.ndarray, step: int, channel: int) -> np.ndarray:
    """One uniform number for each of `keys` (episodes,)."""
    step_keys = derive(keys, np.array([step], np.uint64))
    return to_unit(derive(step_keys, np.array([channel], np.uint64)))


def reset_seed(key: int) -> int:
    """The seed that a Gymnasium env gets. It has 31 bits, because many envs pass it on to code that takes no more."""
    return key >> 33


def with_shared_seeds(keys: np.ndarray, group: int) -> np.ndarray:
    """The keys, changed so that each run of `group` of them has the first one's `reset_seed`."""
    own_bits = np.uint64(2**33 - 1)
    return np.asarray((np.repeat(keys[::group], group) & ~own_bits) | (keys & own_bits))


def spread_picks(weights: np.ndarray, count: int, generator: np.random.Generator, jitter: bool = False) -> np.ndarray:
    """`count` indices in random order, each as likely as its weight.

    The draws are evenly spaced, so every index gets its share even of a few, and repeats only when it must. With
    `jitter` each is anywhere in its own part, or they could fall in step with a cycle, such as episodes of one length.
    """
    spots = (generator.random(count if jitter else None) + generator.permutation(count)) / count * weights.sum()
    return np.searchsorted(np.cumsum(weights)[:-1], spots, side="right")


class Stream:
    """The keys of one purpose, such as ("audit", 2), handed out in order and never twice."""

    def __init__(self, *address: object) -> None:
        self.address = address
        self._root = np.frombuffer(hashlib.blake2b(repr(address).encode(), digest_size=8).digest(), "<u8")
        self._used = 0

    def child(self, *address: object) -> "Stream":
        return Stream(*self.address, *address)

    def keys(self, count: int) -> np.ndarray:
        """The next `count` episode keys."""
        self._used += count
        return derive(self._root, np.arange(self._used - count, self._used, dtype=np.uint64))

    def seed(self) -> int:
        return reset_seed(int(self.keys(1)[0]))

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(int(self.keys(1)[0]))
