"""Fixed episodes on which policies are compared from round to round. They certify nothing."""

from dataclasses import dataclass, field

import numpy as np

from surefoot.cpi.parts import Round
from surefoot.estimation.scenarios import replays_for, scenario_returns
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Returns, Runner
from surefoot.simulators.episodes import join

FEWEST_EPISODES = 32
# A round plays about this many policies on the panel.
TRIALS = 4


@dataclass(frozen=True)
class Panel:
    """On a finite history these are the scenarios kept for judging steps, which no learner meets.

    A policy is played on it only once. It is not stored, so a resumed run makes a new one.
    """

    keys: np.ndarray  # (episodes,), or on a history (scenarios, replays)
    played: dict[Policy, Returns] = field(default_factory=dict)

    @classmethod
    def for_round(cls, round: Round, earlier: "Panel | None", candidate: Policy, steps: float) -> "Panel":
        """One on which a round's trials take about `steps`. It holds the earlier one's episodes, and never shrinks."""
        runner = round.runner
        episodes = min(steps, runner.affordable_steps(round.schedule.pilot_share)) / TRIALS / runner.mean_length
        if runner.scenarios is not None:
            if earlier is not None:
                return earlier
            places = runner.scenarios.validation
            replays = replays_for(runner, [round.policy, candidate], places, episodes, round.stream)
            return cls(round.stream.keys(len(places) * replays).reshape(len(places), replays))
        if earlier is None:
            return cls(round.stream.keys(int(max(FEWEST_EPISODES, episodes))))
        if episodes < 2 * len(earlier.keys):
            return earlier
        return cls(np.append(earlier.keys, round.stream.keys(int(episodes) - len(earlier.keys))), earlier.played)

    def returns(self, runner: Runner, policy: Policy) -> Returns:
        known = self.played.get(policy)
        if known is not None and len(known) == len(self.keys):
            return known
        if runner.scenarios is not None:
            found = scenario_returns(runner, policy, np.array(runner.scenarios.validation), self.keys)
        else:
            more, _ = runner.tried(policy, self.keys[0 if known is None else len(known) :])
            found = more if known is None else join([known, more])
        self.played[policy] = found
        return found

    def keeping(self, policies: list[Policy]) -> "Panel":
        """The panel without the returns of any other policy."""
        return Panel(self.keys, {policy: self.played[policy] for policy in policies if policy in self.played})
