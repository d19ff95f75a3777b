"""Paired episodes that pick α. They certify nothing."""

from functools import cached_property

import numpy as np

from surefoot.cpi.parts import Round
from surefoot.estimation.paired import Pairs
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import RESET_COST, Returns
from surefoot.simulators.episodes import join

FEWEST_PAIRS = 4
# However short the episodes, a pilot takes each to cost this many steps.
LEAST_EPISODE_STEPS = 256
# A cheap pilot grows to this share of the steps since the last test, or it would overlook what long learning has found.
LEARNING_SHARE = 1 / 8


class Pilot:
    """Every α meets the same noise, so the held policy is played only once."""

    def __init__(self, round: Round, candidate: Policy) -> None:
        self.round = round
        self.candidate = candidate
        self.runner = runner = round.runner
        self.pace = runner.pace(round.policy, candidate)
        # Where episodes are played in batches, a pilot is cheap beside the learning.
        self.is_cheap = self.pace.min_batch > 1
        work_steps = max(self.pace.work_steps * round.effort, self.is_cheap * LEARNING_SHARE * round.untested_steps)
        self._steps = min(work_steps, runner.affordable_steps(round.schedule.pilot_share))
        self._last_step = runner.budget.steps + self._steps

        # A candidate's episodes can be far longer than the held policy's, so two of them price the pilot.
        held_length = runner.mean_length
        self.first_look = self._first_look(round.stream.keys(2))
        self.length = (held_length + self.first_look.lengths.mean()) / 2
        expected_trials = 4 + round.stalls
        count = self._steps / expected_trials / (self.length + RESET_COST)
        self._keys = round.stream.keys(int(np.clip(count, FEWEST_PAIRS, work_steps / LEAST_EPISODE_STEPS)))

    @cached_property
    def _held(self) -> Returns:
        return self.runner.returns(self.round.policy, self._keys)

    @cached_property
    def full(self) -> Pairs:
        return self.trial(1.0)

    def trial(self, alpha: float) -> Pairs:
        return Pairs.of_step(self.runner, self.round.policy.mix(self.candidate, alpha), self._held, self._keys)

    def search(self, depth: int) -> tuple[float, Pairs]:
        """Halve until the gain has peaked. The gain need not be concave, so a loss at ½ does not end the search.

        Past `depth` halvings it goes on only while the pilot's steps last.
        """
        alpha = 1.0
        best = self.full
        for halvings in range(1, self.round.schedule.most_halvings + 1):
            if not self._can_play(len(self.full) * self.length, self._last_step) and halvings > depth:
                break
            pairs = self.trial(0.5**halvings)
            # A larger step is kept unless this one is clearly ahead of it.
            if pairs.mean > max(0.0, best.mean + Pairs(pairs.new, best.new).error):
                alpha = 0.5**halvings
                best = pairs
            elif best.mean > 0 or not pairs.differences.any():
                break
        return alpha, best

    def sharpen(self, alpha: float, pairs: Pairs) -> Pairs:
        """Double the pairs while it is unclear whether the step gains more than ε."""
        round = self.round
        schedule = self.round.schedule
        mixture = round.policy.mix(self.candidate, alpha)
        steps = max(self._steps, 3 * len(pairs) * pairs.cost[0], round.untested_steps / 4)
        last_step = self.runner.budget.steps + steps
        for _ in range(schedule.most_sharpenings):
            gains = pairs.mean > schedule.clear_errors * pairs.error
            hopeless = pairs.mean + schedule.test_errors * pairs.error <= round.epsilon or pairs.mean <= pairs.error / 2
            if gains or hopeless or not self._can_play(len(pairs) * pairs.cost[0], last_step):
                break
            keys = round.stream.keys(len(pairs))
            pairs = join([pairs, Pairs.of_step(self.runner, mixture, self.runner.returns(round.policy, keys), keys)])
        return pairs

    def _first_look(self, keys: np.ndarray) -> Returns:
        """Of the candidate's returns here, only a new best counts as seen."""
        returns, _ = self.runner.tried(self.candidate, keys)
        best = self.runner.seen.greatest_return
        if best is not None and returns.values.max() > best:
            self.runner.note(returns.values.max(keepdims=True))
        return returns

    def _can_play(self, steps: float, last_step: float) -> bool:
        affordable = self.runner.affordable_steps(self.round.schedule.pilot_share)
        return bool(steps <= min(last_step - self.runner.budget.steps, affordable))
