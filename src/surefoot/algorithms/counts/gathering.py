"""Filling the counts of a finite problem with episodes from μ. Nothing here needs to restore a state."""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms import learning
from surefoot.cpi.parts import Round
from surefoot.errors import SurefootError
from surefoot.limits import require_at_most
from surefoot.models.counts import Counts
from surefoot.models.from_arrays import MOST_COUNTED_PAIRS
from surefoot.models.transitions import Transitions
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import RESET_COST
from surefoot.simulators.episodes import Episodes
from surefoot.spaces.interface import Interface

# The steps of a round before any stall, unless the table is large.
ROUND_STEPS = 32_768


def require_finite(chooser: str, interface: Interface) -> None:
    if not interface.observations.count:
        raise SurefootError(
            f"The chooser {chooser!r} counts visits, so it needs finite observations: Discrete, MultiDiscrete or "
            "MultiBinary. For continuous ones, explore with restarts='archive', or wrap the env in "
            "gymnasium.wrappers.DiscretizeObservation."
        )
    pairs = min(interface.observations.count * interface.actions.count, 2**63)
    advice = f"The chooser {chooser!r} cannot count so many; explore with restarts='archive'."
    require_at_most(pairs, MOST_COUNTED_PAIRS, "or more pairs of an observation and an action", advice)


def transitions_of(interface: Interface, episodes: Episodes) -> Transitions:
    trace = episodes.recorded
    size = interface.observations.size
    ended = episodes.endings()
    codes = trace.codes[:, :size]
    following = np.where(ended[:, None], codes, episodes.next_codes()[:, :size])
    return Transitions(
        interface, codes, trace.actions, trace.rewards, following, ended, episodes.times == 0, trace.masks
    )


def round_steps(round: Round) -> float:
    """Enough to try each pair of a large table several times, where steps come that cheap."""
    interface = round.policy.interface
    work_steps = round.runner.pace(round.policy).work_steps
    pairs = interface.observations.count * interface.actions.count
    return min(max(ROUND_STEPS, min(64 * pairs, work_steps)) * round.effort, round.affordable_steps())


@dataclass
class Gathering:
    """One round's batches. They are small while new pairs turn up, so that a plan soon leads on from each of them."""

    round: Round
    counts: Counts
    steps: float

    def __post_init__(self) -> None:
        self.before = self.counts
        self.just_discovered = False
        self._quiet_since = 0
        self.spent = 0  # steps, with each reset counted as a few
        self._length = self.round.runner.mean_length
        # A batch must outweigh the planning before it, and an array simulator is slow on a few rows.
        in_lockstep = self.round.runner.simulator.capabilities.lockstep
        self._least = max(self.counts.offered.size / 16, self.steps / 16 if in_lockstep else 64)
        self._batch = self._least

    @property
    def unfinished(self) -> bool:
        # While every pair has always done the same, repeating it teaches little.
        predictable = len(self.counts.keys) == self.counts.pairs_tried
        exhausted = predictable and self.spent - self._quiet_since > self.steps / 8
        return not self.spent or (self.spent < self.steps and not exhausted and not self.round.overdue)

    @property
    def discovered(self) -> bool:
        return self.counts.pairs_tried > self.before.pairs_tried

    def play(self, policy: Policy) -> None:
        steps = max(1, min(self._batch, self.steps - self.spent))
        episodes = learning.collect(self.round, policy, steps, length=self._length)
        tried = self.counts.pairs_tried
        self._length = float(episodes.lengths.mean())
        self.counts = self.counts.after(transitions_of(policy.interface, episodes))
        self.spent += int(episodes.lengths.sum()) + RESET_COST * len(episodes)
        self.just_discovered = self.counts.pairs_tried > tried
        if self.just_discovered:
            self._quiet_since = self.spent
        self._batch = max(self._least, self._batch / 4) if self.just_discovered else 1.5 * self._batch
