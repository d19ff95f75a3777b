"""The actions that greedy networks have chosen, kept for observations that are small whole numbers.

Stock levels, queue lengths and grid cells come round again and again, and looking one up costs far less than a network.
A key holds the whole observation, so a look-up gives just what the network would.
"""

from typing import Any

import numpy as np

from surefoot.native.jit import inner_kernel

# A cache is int64: these four numbers, and then a key and an action for each of its 2**size places.
_BITS, _SIZE, _TRIES, _HITS, _PLACES = range(5)
_MOST_SIZE = 14
_TRIAL = 16_384  # look-ups before the hit rate is judged
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, for Fibonacci hashing


def new_cache(width: int, components: int, steps: int, wanted: bool) -> np.ndarray:
    """For about `steps` look-ups of rows with `width` codes."""
    bits = min(30, (62 - components.bit_length()) // width) if wanted else 0
    size = min(_MOST_SIZE, steps.bit_length()) if bits else 0
    cache = np.zeros(_PLACES + 2 * 2**size, np.int64)
    cache[_BITS] = bits
    cache[_SIZE] = size
    return cache


@inner_kernel
def key_of(cache: Any, component: int, codes: Any, width: int) -> int:
    """A positive key for this component on these codes, or 0 if the cache cannot hold them."""
    bits = cache[_BITS]
    key = component + 1
    if bits == 0:
        return 0
    half = 1 << (bits - 1)
    for column in range(width):
        if not (abs(codes[column]) < half and codes[column] == int(codes[column])):
            return 0
        key = (key << bits) + int(codes[column]) + half
    return key


@inner_kernel
def look_up(cache: Any, key: int) -> int:
    """The action that was stored, or −1. A cache with a low hit rate turns itself off."""
    place = _place(cache, key)
    known = cache[place] == key
    cache[_TRIES] += 1
    cache[_HITS] += known
    if cache[_TRIES] > _TRIAL and cache[_TRIES] > 3 * cache[_HITS]:
        cache[_BITS] = 0
    return cache[place + 1] if known else -1


@inner_kernel
def store(cache: Any, key: int, action: int) -> None:
    place = _place(cache, key)
    cache[place] = key
    cache[place + 1] = action


@inner_kernel
def _place(cache: Any, key: int) -> Any:
    return _PLACES + 2 * np.int64((np.uint64(key) * _SCATTER) >> np.uint64(64 - cache[_SIZE]))
