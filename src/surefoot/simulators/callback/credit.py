"""Spreading a total that comes only at an episode's end over the steps that earned it.

The last observation does not show what has built up, so a critic can learn little from such a total. Instead, totals
are regressed on sums of features of the steps, and each step is credited with its own term. This is known as return
decomposition. The last step keeps what the fit misses, but not its intercept: no policy can change that, and it would
only add noise wherever an episode's end is hard to foresee.
"""

from dataclasses import replace

import numpy as np

from surefoot.simulators.episodes import Episodes, Trace
from surefoot.spaces.actions import one_hot
from surefoot.spaces.interface import Interface

# Costs are seldom linear, so the inputs are joined by this many random hinges.
HINGES = 128
MOST_LINEAR_INPUTS = 256
MOST_FLAGGED_ACTIONS = 32  # more are known only by their numbers
LEAST_EPISODES = 8
MOST_EPISODES = 4_096  # the latest are kept
REFIT_SHARE = 0.1  # of the kept episodes, which must be new
_PENALTIES = np.logspace(-3, 4, 15)
_BLOCK = 8_192  # steps whose features are held at once


class Credit:
    """It learns from all the episodes that it is shown. Only learners use it, so a poor fit can cost only gain."""

    def __init__(self, interface: Interface) -> None:
        self._interface = interface
        self._scaling: tuple[np.ndarray, np.ndarray] | None = None
        self._sums: list[np.ndarray] = []
        self._totals: list[float] = []
        self._unfitted = 0
        self._weights: np.ndarray | None = None
        self._intercept = 0.0

    def spread(self, episodes: Episodes) -> Episodes:
        """The recorded episodes with rewards at every step. Those that have any already stay as they are."""
        trace = episodes.recorded
        lasts = np.cumsum(episodes.lengths) - 1
        if np.delete(trace.rewards, lasts).any():
            return episodes
        blocks = np.array_split(self._inputs(trace), -(-len(trace.rewards) // _BLOCK))
        if not episodes.replayed:  # a restored episode's total also holds steps that are not here
            self._learn(episodes, blocks, trace.rewards[lasts])
        if self._weights is None:
            return episodes
        rewards = np.concatenate([self._features(block) @ self._weights for block in blocks])
        missed = trace.rewards[lasts] - self._intercept - np.add.reduceat(rewards, lasts + 1 - episodes.lengths)
        rewards[lasts] += missed * episodes.ended
        return replace(episodes, trace=replace(trace, rewards=rewards))

    def _inputs(self, trace: Trace) -> np.ndarray:
        """(steps, inputs) observations and actions, scaled as the first ones were."""
        interface = self._interface
        if interface.vectors:
            actions = trace.actions
        elif interface.actions.count <= MOST_FLAGGED_ACTIONS:
            actions = one_hot(trace.actions, interface.actions.count)
        else:
            actions = interface.actions.codes_at(trace.actions)
        inputs = np.hstack([trace.codes, actions])
        if self._scaling is None:
            self._scaling = inputs.mean(axis=0), np.where(np.ptp(inputs, axis=0), inputs.std(axis=0), 1.0)
            generator = np.random.default_rng(0)
            self._slopes = generator.normal(size=(inputs.shape[1], HINGES)) / np.sqrt(inputs.shape[1])
            self._offsets = generator.normal(size=HINGES)
        centre, scale = self._scaling
        return np.asarray((inputs - centre) / scale)

    def _features(self, inputs: np.ndarray) -> np.ndarray:
        """(steps, features) with a constant first."""
        hinges = np.maximum(0, inputs @ self._slopes + self._offsets)
        return np.column_stack([np.ones(len(inputs)), inputs[:, :MOST_LINEAR_INPUTS], hinges])

    def _learn(self, episodes: Episodes, blocks: list[np.ndarray], totals: np.ndarray) -> None:
        numbers = np.array_split(np.repeat(np.arange(len(episodes)), episodes.lengths), len(blocks))
        sums = np.zeros((len(episodes), self._features(blocks[0][:1]).shape[1]))
        for own, block in zip(numbers, blocks, strict=True):
            present, firsts = np.unique(own, return_index=True)
            sums[present] += np.add.reduceat(self._features(block), firsts)
        self._sums = [*self._sums, *sums[episodes.ended]][-MOST_EPISODES:]
        self._totals = [*self._totals, *totals[episodes.ended]][-MOST_EPISODES:]
        self._unfitted += int(episodes.ended.sum())
        if len(self._sums) >= LEAST_EPISODES and self._unfitted >= REFIT_SHARE * len(self._sums):
            self._fit()

    def _fit(self) -> None:
        from sklearn.linear_model import RidgeCV  # slow to import

        sums = np.array(self._sums)
        # The spread of a sum grows as the root of its length, and the penalties should not depend on that.
        unit = np.sqrt(sums[:, 0].mean())
        ridge = RidgeCV(_PENALTIES).fit(sums / unit, self._totals)
        self._weights = ridge.coef_ / unit
        self._intercept = float(ridge.intercept_)
        self._unfitted = 0
