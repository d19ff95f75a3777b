"""Outcomes far outside the cap, from every episode that a run plays: learning, restarts, pilots and tests.

One outlier is kept for each kind, side and octave of size, so a run holds a few dozen at most. `hazards.py` decides
which of them a certificate must cover.
"""

import math
from dataclasses import dataclass, field
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np

from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Runner
from surefoot.simulators.episodes import Episodes, Job

# An outcome is an outlier once it is this many caps in size. An interval's own width allows for smaller ones.
FAR = 2.0

Kind = Literal["reward", "return"]
# The first two need a cap that covers them. `hazards.py` explains the others.
Finding = Literal["unexamined", "rare", "routine", "explored", "shared"]


@dataclass
class Outlier:
    """A single reward, or an episode's return, with what is needed to play that episode again."""

    kind: Kind
    side: int  # −1 for a loss, and 1 for a windfall
    size: float  # how far from ordinary, in the objective's units; the largest of its octave
    threshold: float  # a reward or a total beyond this is the same outcome again
    key: int = 0
    start: list[float] | None = None  # an array simulator's restart state
    time_left: int = 0
    gamma: float = 1.0
    warmup: int = 0
    actions: list[Any] = field(default_factory=list)  # up to the outcome; empty if they are not known
    observation: list[float] = field(default_factory=list)  # before the last of those actions
    made_of: float = 0.0  # of a return: the size of the repeated reward that makes up most of it, if there is one
    finding: Finding = "unexamined"

    @property
    def group(self) -> tuple[Kind, int, int]:
        return self.kind, self.side, _octave(self.size)

    @property
    def own_keys(self) -> np.ndarray:
        """The keys of a job that plays one episode on this outlier's own noise."""
        return np.array([self.key], np.uint64)

    def recurs(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self.side * (values - self.threshold) >= 0)


@dataclass
class Outliers:
    typical_reward: float | None = None
    kept: list[Outlier] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._groups = {outlier.group: outlier for outlier in self.kept}
        # A stored run cannot hold a policy's job or an env's snapshot. Without them an outlier is harder to clear.
        self.sources: dict[tuple[Kind, int, int], tuple[Policy, Job]] = {}
        # How many whole episodes each policy has played from real starts, and their least and greatest reward.
        self.reward_ranges: WeakKeyDictionary[Policy, tuple[int, float, float]] = WeakKeyDictionary()

    def beyond(self, cap: float) -> list[Outlier]:
        """Those that this cap does not answer, the largest first."""
        found = [
            outlier for outlier in self.kept if outlier.size > FAR * cap and outlier.finding in ("unexamined", "rare")
        ]
        return sorted(found, key=lambda outlier: -outlier.size)

    def part_of(self, outlier: Outlier) -> Outlier | None:
        """The reward that makes up most of this return."""
        return self._groups.get(("reward", outlier.side, _octave(outlier.made_of))) if outlier.made_of else None

    def reopen(self) -> None:
        """What was harmless to one policy need not be to the next."""
        for outlier in self.kept:
            outlier.finding = "unexamined"

    def note(self, runner: Runner, cap: float, policy: Policy, job: Job, episodes: Episodes) -> None:
        """Look through a job's episodes, before their returns have widened the cap."""
        if self.typical_reward is None and episodes.trace is not None:
            self.typical_reward = float(np.median(episodes.trace.rewards))
        if job.is_whole(runner.objective.steps):
            played, *extremes = self.reward_ranges.get(policy, (0, math.inf, -math.inf))
            least = min(extremes[0], float(episodes.reward_ranges.min()))
            greatest = max(extremes[1], float(episodes.reward_ranges.max()))
            self.reward_ranges[policy] = (played + len(episodes), least, greatest)
        weight = runner.objective.step_weight
        found = self._odd_rewards(episodes, weight, FAR * cap)
        # A return that one reward explains needs no entry of its own.
        explained = {side: max((odd[2] for odd in found if odd[1] == side), default=0.0) for side in (-1, 1)}
        found += [
            odd for odd in _odd_returns(runner, job, episodes, weight, FAR * cap) if odd[2] > 2 * explained[odd[1]]
        ]
        for kind, side, size, value, episode in found:
            outlier = Outlier(kind, side, size, value - side * size / weight / 2)
            first = self.add(outlier)
            # One whose episode is not known gives way to one that can be played again.
            if first is outlier or not (first.actions or first.group in self.sources):
                first.threshold = outlier.threshold
                outlier = first
                source = job.part(episode, episode + 1)
                self.sources[outlier.group] = policy, source
                _locate_job(outlier, source)
                if episodes.trace is not None:
                    self.locate(outlier, episodes, episode, weight)

    def note_reward(self, reward: float, weight: float, cap: float) -> None:
        """A reward from an episode that cannot be played again."""
        excess = reward - (self.typical_reward or 0.0)
        if abs(excess) * weight > FAR * cap:
            self.add(Outlier("reward", 1 if excess > 0 else -1, abs(excess) * weight, reward - excess / 2))

    def locate(self, outlier: Outlier, episodes: Episodes, episode: int, weight: float) -> None:
        """Take the outlier's actions from a recorded episode, if that episode holds it."""
        trace = episodes.recorded
        first = int(episodes.lengths[:episode].sum())
        rewards = trace.rewards[first : first + episodes.lengths[episode]]
        excess = outlier.side * (rewards - (self.typical_reward or 0.0)) * weight
        last = int(excess.argmax()) if outlier.kind == "reward" else len(rewards) - 1
        if not outlier.recurs(rewards[last] if outlier.kind == "reward" else episodes.totals[episode]):
            return
        outlier.actions = trace.actions[first : first + last + 1].tolist()
        outlier.observation = trace.codes[first + last].tolist()
        if outlier.kind == "return" and excess[excess > excess.max() / 2].sum() > outlier.size / 2:
            outlier.made_of = float(excess.max())

    def __reduce__(self) -> tuple[Any, ...]:
        return Outliers, (self.typical_reward, self.kept)

    def add(self, outlier: Outlier) -> Outlier:
        """The one that stands for its group."""
        first = self._groups.setdefault(outlier.group, outlier)
        first.size = max(first.size, outlier.size)
        if first is outlier:
            self.kept.append(outlier)
        return first

    def _odd_rewards(self, episodes: Episodes, weight: float, far: float) -> list[Any]:
        typical = self.typical_reward or 0.0
        if episodes.trace is not None:
            rewards = episodes.trace.rewards
            ends = np.cumsum(episodes.lengths)
            odd = _largest_of_each_octave((rewards - typical) * weight, far)
            return [
                ("reward", side, size, rewards[at], int(np.searchsorted(ends, at, "right"))) for side, size, at in odd
            ]
        # Only the extremes are known, and the episode with the most extreme total is the likeliest to hold each.
        extremes = np.array([episodes.reward_ranges.min(), episodes.reward_ranges.max()])
        odd = _largest_of_each_octave((extremes - typical) * weight * (extremes != 0), far)
        return [("reward", side, size, extremes[at], int((side * episodes.totals).argmax())) for side, size, at in odd]


def _locate_job(outlier: Outlier, job: Job) -> None:
    outlier.key = int(job.keys[0])
    outlier.time_left = int(job.time_left[0])
    outlier.gamma = job.gamma
    outlier.warmup = job.warmup
    if job.starts is not None and job.starts.dtype != object:
        outlier.start = job.starts[0].tolist()


def _odd_returns(runner: Runner, job: Job, episodes: Episodes, weight: float, far: float) -> list[Any]:
    seen = runner.seen
    steps = runner.objective.steps
    if seen.least_return is None or seen.greatest_return is None or job.limits.max() > steps:
        return []
    # One far return widens the range seen, and must not hide the next.
    low = max(seen.least_return, seen.greatest_return - far)
    high = seen.greatest_return
    if job.limits.min() < steps:  # a part of an episode ordinarily earns between nothing and a whole return
        low = min(low, 0.0)
        high = max(high, 0.0)
    scores = episodes.totals * weight
    odd = _largest_of_each_octave(scores - scores.clip(low, high), far)
    return [("return", side, size, episodes.totals[at], at) for side, size, at in odd]


def _largest_of_each_octave(excess: np.ndarray, far: float) -> list[tuple[int, float, int]]:
    """The side, size and place of the largest excess in each octave beyond `far`."""
    places = np.flatnonzero(np.abs(excess) > far)
    if not len(places):
        return []
    places = places[np.argsort(-np.abs(excess[places]), kind="stable")]
    groups = 2 * np.frexp(excess[places])[1] + (excess[places] > 0)
    firsts = places[np.unique(groups, return_index=True)[1]]
    return [(1 if excess[at] > 0 else -1, float(abs(excess[at])), int(at)) for at in firsts]


def _octave(size: float) -> int:
    return math.frexp(size)[1]
