"""Paired episodes that pick α. They certify nothing."""

from functools import cached_property

import numpy as np

from surefoot.cpi.parts import HeldReturns, Round
from surefoot.estimation.paired import Pairs
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import RESET_COST
from surefoot.simulators.episodes import join

FEWEST_PAIRS = 4
# However short the episodes, a pilot takes each to cost this many steps.
LEAST_EPISODE_STEPS = 256
# A cheap pilot grows to this share of the steps since the last test, or it would overlook what long learning has found.
LEARNING_SHARE = 1 / 8
# A learner that trains on a pilot's episodes has short rounds. The pilot then takes at most this share of their steps.
REUSED_SHARE = 1 / 2


class Pilot:
    """Every α meets the same noise, and so does every candidate, so the held policy is played only once."""

    def __init__(self, round: Round, candidate: Policy, held: HeldReturns | None) -> None:
        self.round = round
        self.candidate = candidate
        self.runner = runner = round.runner
        self.held = held if held is not None and held.policy is round.policy else None
        self.pace = runner.pace(round.policy, candidate)
        # Where episodes are played in batches, a pilot is cheap beside the learning.
        self.is_cheap = self.pace.min_batch > 1
        work_steps = max(self.pace.work_steps * round.effort, self.is_cheap * LEARNING_SHARE * round.untested_steps)
        if round.reuses_steps and not self.is_cheap:
            work_steps = min(work_steps, REUSED_SHARE * round.learning_steps)
        self._steps = min(work_steps, runner.affordable_steps(round.schedule.pilot_share))
        self._last_step = runner.budget.steps + self._steps

        # A candidate's episodes can be far longer than the held policy's, so the first few price the pilot.
        self.first_look = self._pairs(candidate, 0, FEWEST_PAIRS)
        self.length = self.first_look.cost[0] / 2
        expected_trials = 4 + round.stalls
        steps = min(self._steps, round.most_judging_steps)
        count = steps / expected_trials / (self.length + RESET_COST)
        self._count = int(max(FEWEST_PAIRS, min(count, work_steps / LEAST_EPISODE_STEPS)))

    @cached_property
    def full(self) -> Pairs:
        if self._count == FEWEST_PAIRS:
            return self.first_look
        pairs: Pairs = join([self.first_look, self._pairs(self.candidate, FEWEST_PAIRS, self._count)])
        return pairs

    def trial(self, alpha: float) -> Pairs:
        return self.full if alpha == 1 else self._pairs(self.round.policy.mix(self.candidate, alpha), 0, self._count)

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
            gains = pairs.mean > schedule.clear_errors * pairs.error and not self._is_slight(pairs)
            hopeless = pairs.mean + schedule.test_errors * pairs.error <= round.epsilon or pairs.mean <= pairs.error / 2
            if gains or hopeless or not self._can_play(len(pairs) * pairs.cost[0], last_step):
                break
            pairs = join([pairs, self._pairs(mixture, len(pairs), 2 * len(pairs))])
        return pairs

    def _pairs(self, policy: Policy, first: int, last: int) -> Pairs:
        """Those at these places among the keys. The held policy has played all the earlier ones."""
        held = self.held
        keys = np.zeros(0, np.uint64) if held is None else held.keys
        keys = np.append(keys, self.round.stream.keys(max(0, last - len(keys))))
        known = held.returns[first:last] if held is not None and first < len(held.keys) else None
        pairs = Pairs.of_step(self.runner, policy, self.round.policy, keys[first:last], known)
        if held is None or len(keys) > len(held.keys):
            returns = pairs.old if held is None else join([held.returns[:first], pairs.old])
            self.held = HeldReturns(self.round.policy, keys, returns)
        return pairs

    def _is_slight(self, pairs: Pairs) -> bool:
        """Whether these are too few to show their own spread, and far fewer than a test on their word would play."""
        return len(pairs) < min(4 * FEWEST_PAIRS, self.round.pairs_to_prove(pairs, doubt=0.0) / 4)

    def _can_play(self, steps: float, last_step: float) -> bool:
        affordable = self.runner.affordable_steps(self.round.schedule.pilot_share)
        return bool(steps <= min(last_step - self.runner.budget.steps, affordable))
