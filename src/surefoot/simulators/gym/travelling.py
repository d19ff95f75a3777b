"""Snapshots that another process can restore, although they were taken in an env that only this one has.

A snapshot by replay travels as its seeds and actions. Any other travels as a pickle of the env in that state.
"""

import pickle
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot.simulators.gym.replay import RandomAgent
from surefoot.simulators.gym.restoring import self_check
from surefoot.simulators.gym.snapshots import ByReplay, Restorable

Dumps = Callable[[Any], bytes]
# An env that holds more than this, as with a large table, would take longer to send than to play.
MOST_BYTES = 2**18


class Arriving(ByReplay):
    """A worker's env, which restores snapshots of both kinds."""

    def restore(self, snapshot: Any, seed: int) -> None:
        if not isinstance(snapshot, bytes):
            super().restore(snapshot, seed)
            return
        self.env = pickle.loads(snapshot)
        self._actions.clear()
        Restorable.renew_noise(self, seed)

    def cost(self, snapshot: Any) -> int:
        return 0 if isinstance(snapshot, bytes) else super().cost(snapshot)


class _ByPickle(Restorable):
    def __init__(self, env: gym.Env, dumps: Dumps) -> None:
        super().__init__(env)
        self._dumps = dumps

    def save(self) -> bytes:
        return self._dumps(self.env)

    def restore(self, snapshot: bytes, seed: int) -> None:
        self.env = pickle.loads(snapshot)
        self.renew_noise(seed)


def can_travel(restorable: Restorable, dumps: Dumps, agent: RandomAgent) -> bool:
    """Pickles must pass the same self-check as any other method of restoring."""
    if isinstance(restorable, ByReplay):
        return True
    return self_check(_ByPickle(restorable.env, dumps), agent) is None and len(dumps(restorable.env)) <= MOST_BYTES


def packed(restorable: Restorable, starts: np.ndarray, dumps: Dumps) -> np.ndarray:
    """The starts, for `Arriving`. One that comes many times is packed once."""
    if isinstance(restorable, ByReplay):
        return starts
    found = {None: None}
    for start in starts:
        if start not in found:
            restorable.restore(start.saved, seed=0)
            found[start] = replace(start, saved=dumps(restorable.env))
    return np.fromiter((found[start] for start in starts), object)
