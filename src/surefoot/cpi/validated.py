"""The step rule on a finite history, where a test on replays would only show that the past has been memorised."""

from dataclasses import dataclass, replace

from surefoot.cpi.panel import Panel
from surefoot.cpi.parts import Decision, Round, Search
from surefoot.estimation.paired import Pairs
from surefoot.policies.policy import Policy

STEPS = (1.0, 0.5, 0.25)
# Standard errors, over scenarios, by which a step must gain. The audit alone vouches for the result.
ERRORS = 1.0


@dataclass(frozen=True)
class Validated:
    """Step only as far as gains on scenarios that no learner has met."""

    def decide(self, round: Round, candidate: Policy, advantage: float | None) -> Decision:
        runner = round.runner
        panel = Panel.for_round(round, round.search.panel, candidate, runner.pace(candidate).work_steps)
        held = panel.returns(runner, round.policy)
        for alpha in STEPS:
            pairs = Pairs(panel.returns(runner, round.policy.mix(candidate, alpha)), held)
            decision = on_unseen_scenarios(round, alpha, pairs)
            if decision.alpha is not None or not pairs.differences.any():
                break
        return replace(decision, search=Search(panel.keeping([round.policy])))


def on_unseen_scenarios(round: Round, alpha: float, pairs: Pairs) -> Decision:
    if pairs.mean > max(round.epsilon, ERRORS * pairs.error):
        now = float(pairs.new.values.mean())
        return Decision(alpha, "gains on unseen scenarios", gain=pairs.mean, current_return=now, provisional=True)
    return Decision(None, "no gain on unseen scenarios", gain=pairs.mean, current_return=float(pairs.old.values.mean()))
