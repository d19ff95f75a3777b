"""Noticing early that a policy runs away, as one does that orders too much on every day.

Every outcome that is seen must be answered before anything is certified. So one whole episode of such a policy could
widen the cap until no gain is provable. Ever longer openings of one episode show it while the loss is still small.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from surefoot.cpi.parts import Round
from surefoot.policies.policy import Policy

# The openings, as shares of an episode.
OPENINGS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)
SHORTEST_OPENING = 8
# A policy that merely acts a little sooner or later may trail by this many steps' rewards.
SLACK_STEPS = 4


@dataclass
class Screen:
    """It holds a policy against the round's, on the same noise."""

    round: Round
    _passed: dict[Policy, bool] = field(default_factory=dict)

    def passes(self, policy: Policy) -> bool:
        """False if it soon trails by more than all the returns that were seen so far differ."""
        if policy not in self._passed:
            lengths = [int(share * len(self._rewards)) for share in OPENINGS]
            self._passed[policy] = not any(self._trails(policy, x) for x in lengths if x >= SHORTEST_OPENING)
        return self._passed[policy]

    def _trails(self, policy: Policy, steps: int) -> bool:
        runner = self.round.runner
        objective = runner.objective
        span = runner.seen.span / objective.step_weight
        [earned] = runner.play(policy, self._keys, limits=steps).totals
        return bool(self._rewards[:steps].sum() - earned > span + SLACK_STEPS * np.ptp(self._rewards))

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.round.stream.keys(1)

    @cached_property
    def _rewards(self) -> np.ndarray:
        """(steps,) of the round's policy, discounted."""
        episode = self.round.runner.play(self.round.policy, self._keys, record=True)
        return np.asarray(episode.recorded.rewards * self.round.runner.objective.gamma**episode.times)
