"""Where a test or an audit gets its pairs."""

import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import numpy as np

from surefoot.checks.noiseless import plays_without_noise
from surefoot.estimation.paired import Pairs, next_block
from surefoot.estimation.scenarios import scenario_returns
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Runner, Seen
from surefoot.seeding import Stream

# Identical pairs after which it is worth asking whether any noise is drawn at all.
FEW_PAIRS = 4


class Evidence(Protocol):
    """Independent pairs of returns of two policies. It never gives the same pair twice."""

    @property
    def seen(self) -> Seen:
        """The extremes met so far, which bound the rewards after a cut-off."""

    def draw(self, count: int) -> Pairs: ...

    def block(self, played: int, fewest: int = FEW_PAIRS) -> int:
        """How many pairs are worth drawing at once, after `played` of them, if `fewest` more are needed in any case."""

    def is_exact(self, pairs: Pairs) -> bool:
        """Whether every further pair is certain to equal these."""


class FreshKeys:
    """Episode keys that no other policy is given.

    They depend on what the policies hold, and on every return so far, since a function can be known only by what it
    does. So a policy that was tuned against one audit meets other episodes in the next, and the same call repeats.
    """

    def __init__(self, stream: Stream, *policies: Policy) -> None:
        self._stream = stream.child(*(tuple(lineage(policy)) for policy in policies))
        self._history = 0

    def take(self, count: int) -> np.ndarray:
        return self._stream.child(self._history, self._stream.seed()).keys(count)

    def note(self, returns: np.ndarray) -> None:
        self._history = zlib.crc32(returns.tobytes(), self._history)


class PairedRollouts:
    """Both policies play from the same start on the same noise."""

    def __init__(self, runner: Runner, new: Policy, old: Policy, stream: Stream) -> None:
        self.runner = runner
        self.new = new
        self.old = old
        self._keys = FreshKeys(stream, new, old)

    @property
    def seen(self) -> Seen:
        return self.runner.seen

    def draw(self, count: int) -> Pairs:
        pairs = self._play(self._keys.take(count))
        self._keys.note(pairs.new.values)
        self._keys.note(pairs.old.values)
        return pairs

    def block(self, played: int, fewest: int = FEW_PAIRS) -> int:
        return _block(self.runner, played, fewest, self.new, self.old)

    def is_exact(self, pairs: Pairs) -> bool:
        identical = np.ptp(pairs.new.values) == 0 and np.ptp(pairs.old.values) == 0
        return bool(len(pairs) >= FEW_PAIRS and identical and self._noiseless)

    def _play(self, keys: np.ndarray) -> Pairs:
        return Pairs.play(self.runner, self.new, self.old, keys)

    @cached_property
    def _noiseless(self) -> bool:
        return all(plays_without_noise(self.runner, policy) for policy in (self.new, self.old))


class StepRollouts(PairedRollouts):
    """Those of a step's test, in which a loss that builds up does not widen later caps."""

    def _play(self, keys: np.ndarray) -> Pairs:
        return Pairs.of_step(self.runner, self.new, self.old, keys)


class ScenarioPairs:
    """One pair for each of these scenarios, in order: the mean over its replays."""

    def __init__(self, runner: Runner, new: Policy, old: Policy, stream: Stream, places: range, replays: int) -> None:
        self.runner = runner
        self.replays = replays
        self._policies = (new, old)
        self._stream = stream
        self._places = places

    @property
    def seen(self) -> Seen:
        return self.runner.seen

    def draw(self, count: int) -> Pairs:
        places = np.array(self._places[:count])
        self._places = self._places[count:]
        keys = self._stream.keys(len(places) * self.replays).reshape(len(places), self.replays)
        return Pairs(*(scenario_returns(self.runner, policy, places, keys) for policy in self._policies))

    def block(self, played: int, fewest: int = FEW_PAIRS) -> int:
        return max(1, _block(self.runner, played, fewest, *self._policies) // self.replays)

    def is_exact(self, pairs: Pairs) -> bool:
        return False


def lineage(policy: Policy) -> Iterator[float]:
    """Numbers that tell this policy from others, as far as its weights, tables and networks can."""
    yield from map(float, policy.weights[1:])
    for component in policy.components:
        if (fingerprint := component.fingerprint()) is not None:
            yield fingerprint


def _block(runner: Runner, played: int, fewest: int, *policies: Policy) -> int:
    """Blocks grow with the pairs played, so that a long test takes few looks and overshoots by little."""
    return next_block(runner, max(fewest, played // 8), *policies)
