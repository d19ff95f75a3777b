"""Policies played on shared episodes, to pick among them. It certifies nothing."""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms.screening import Screen
from surefoot.cpi.constrained import Constrained, Trials
from surefoot.cpi.panel import Panel
from surefoot.cpi.parts import Round
from surefoot.policies.policy import Policy

FEWEST_EPISODES = 2
MEASURED_EPISODES = 32  # show how long an episode is
MOST_EPISODES = 2_048
# Room to a limit is set aside for the noise of these episodes, so more of them are worth playing under constraints.
MOST_CONSTRAINED_EPISODES = 8_192


@dataclass(frozen=True)
class Contest:
    trials: Trials
    screen: Screen

    @classmethod
    def within(cls, round: Round, policies: float) -> "Contest":
        """With as many episodes as the budget that is left buys for this many policies."""
        runner = round.runner
        count = int(np.clip(runner.affordable_steps(0.05) / runner.mean_length, FEWEST_EPISODES, MEASURED_EPISODES))
        lengths = [runner.tried(policy, round.stream.keys(count))[0].lengths.mean() for policy in _references(round)]
        most = MOST_CONSTRAINED_EPISODES if runner.constraints else MOST_EPISODES
        episodes = int(np.clip(runner.affordable_steps(0.7) / (policies * max(lengths)), FEWEST_EPISODES, most))
        return cls(Trials(round, Panel(round.stream.keys(episodes)), Constrained.margin_errors), Screen(round))

    def play(self, policy: Policy) -> bool:
        """False if it runs away, and so is left out."""
        if self.screen.passes(policy):
            self.gains(policy)
        return self.has_played(policy)

    def has_played(self, policy: Policy) -> bool:
        return policy in self.trials.panel.played

    def gains(self, policy: Policy) -> np.ndarray:
        """(episodes,) over the baseline."""
        old = self.trials.returns(self.trials.baseline)
        return np.asarray(self.trials.returns(policy).values - old.values)

    def room(self, policy: Policy) -> np.ndarray:
        """(constraints,) how far it is inside what an audit could prove, in each constraint's natural unit."""
        return self.trials.room(policy) / self.trials.units if self.trials.round.runner.constraints else np.zeros(0)

    def shortfall(self, policy: Policy) -> float:
        return float(-np.minimum(self.room(policy), 0).sum())

    def best(self, field: list[Policy], handicaps: list[float]) -> Policy:
        """Of those that fall least short of the limits, the first, unless another beats it by more than noise.

        A handicap is a share of the greatest gain. Policies that have not played are passed over.
        """
        played = [pair for pair in zip(field, handicaps, strict=True) if self.has_played(pair[0])]
        if not played:
            return field[0]
        least = min(self.shortfall(policy) for policy, _ in played)
        safe, shares = zip(*(pair for pair in played if self.shortfall(pair[0]) == least), strict=True)
        gains = np.array(list(map(self.gains, safe)))
        leads = gains - gains[0]
        lowest = leads.mean(axis=1) - leads.std(axis=1, ddof=1) / leads.shape[1] ** 0.5
        winner: Policy = safe[int(np.argmax(lowest - np.array(shares) * abs(gains.mean(axis=1).max())))]
        return winner

    def note(self, winner: Policy) -> None:
        """Only the winner's returns count towards the cap, since no other policy is ever handed over."""
        for policy in filter(self.has_played, (self.trials.baseline, winner)):
            self.trials.round.runner.note(self.trials.returns(policy).values)


def _references(round: Round) -> list[Policy]:
    assert round.baseline is not None
    return [round.baseline, round.policy]
