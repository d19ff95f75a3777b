"""Importance-weighted returns that can only err against the policy, and that are bounded below.

At each step of an episode, the worst that its return can still be is known, and each step can only raise that. A rise
is weighted by the product so far of the policy's chances over the propensities. The sum has a mean of at most the
policy's value: whatever the logs never show the policy doing counts as the worst. So a rare large weight is never
clipped, and missing it is never to the policy's credit.

Where the logs tell the chances of the actions that were not taken, a control variate with a mean of exactly 0 takes out
most of the weights' noise. It is scaled down wherever it could take the sum too far below the least return.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefoot.logs.chances import KnownChances
from surefoot.logs.episodes import LoggedEpisodes, distribution, in_blocks, of_logged
from surefoot.policies.policy import Policy

LARGEST_LOG = 100.0
_LEAST_RATIO = 1e-300


@dataclass(frozen=True)
class Weights:
    """Of one policy. Each array has an entry for each step."""

    episodes: LoggedEpisodes
    ratios: np.ndarray  # its chance of the logged action, over the propensity
    surprises: np.ndarray  # the ratio less its mean, over the actions whose chances are known
    largest: np.ndarray  # the most that the surprise could have been

    @classmethod
    def of(cls, policy: Policy, episodes: LoggedEpisodes, known: KnownChances | None) -> "Weights":
        parts = []
        for block in in_blocks(episodes.steps, 8 * episodes.steps.interface.actions.count):
            chances = distribution(policy, block)
            least = np.zeros_like(chances) if known is None else known(block)
            trusted = chances * (least > 0)
            surprises = of_logged(trusted, block) / block.propensities - trusted.sum(axis=1)
            largest = (trusted / np.where(least > 0, least, 1)).max(axis=1) - trusted.sum(axis=1)
            parts.append([of_logged(chances, block) / block.propensities, surprises, largest])
        return cls(episodes, *np.hstack(parts))

    @classmethod
    def foreseen(cls, ratios: np.ndarray, episodes: LoggedEpisodes) -> "Weights":
        """For planning an audit: as if every action's chance were known."""
        return cls(episodes, ratios, ratios - 1, np.full(len(ratios), ratios.max() - 1))

    @cached_property
    def products(self) -> np.ndarray:
        """Of the ratios of the episode so far, this step's included."""
        logs = self.episodes.running(np.log(np.maximum(self.ratios, _LEAST_RATIO)))
        return np.asarray(np.exp(np.minimum(logs, LARGEST_LOG)))

    @property
    def whole(self) -> np.ndarray:
        """(episodes,)"""
        return np.asarray(self.products[self.episodes.lasts])

    def at_least(self, worst: "Worst", allowance: float) -> np.ndarray:
        """(episodes,) samples with a mean of at most the value, none more than `allowance` below the least return."""
        episodes = self.episodes
        rises = self.products * worst.rises
        if not allowance:
            return np.asarray(worst.least + np.add.reduceat(rises, episodes.firsts))
        wanted = np.where(episodes.steps.first, 1, np.roll(self.products, 1)) * worst.hopes
        totals = np.zeros(len(episodes))
        for going, rows in episodes.by_step:
            # The coefficient depends only on what came before the action, so the control's mean stays 0.
            affordable = (totals[going] + allowance) / np.maximum(self.largest[rows], 1e-9)
            totals[going] += rises[rows] - np.minimum(wanted[rows], affordable) * self.surprises[rows]
        return np.asarray(worst.least + totals)


@dataclass(frozen=True)
class Worst:
    """The worst that each episode's return can still be, step by step."""

    least: float  # before the first step
    rises: np.ndarray  # (steps,) by how much the step raises it
    hopes: np.ndarray  # (steps,) how far above it the return is expected to be, before the step

    @classmethod
    def of(cls, episodes: LoggedEpisodes, sign: int, least: float, least_reward: float, guesses: np.ndarray) -> "Worst":
        """Of the rewards times `sign`. `guesses` (steps,) are of what each episode earns from that step on."""
        earned = sign * episodes.earned
        so_far = episodes.running(earned)
        after = np.full(len(earned), least)
        if np.isfinite(least_reward):
            after = np.maximum(least, so_far + min(0.0, least_reward) * episodes.weight_left)
        after[episodes.lasts] = sign * episodes.returns
        before = np.where(episodes.steps.first, least, np.roll(after, 1))
        return cls(least, np.maximum(after - before, 0), np.maximum(so_far - earned + sign * guesses - before, 0))
