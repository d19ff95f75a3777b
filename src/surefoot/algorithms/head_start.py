"""Before any learning in the simulator, offer the plan that the user's logs give."""

from dataclasses import dataclass
from functools import cached_property

from surefoot.cpi.parts import Chooser, Proposal, Round
from surefoot.estimation.paired import Pairs
from surefoot.logs.cross_fitting import CrossFit
from surefoot.models.transitions import Transitions
from surefoot.objective import Objective
from surefoot.policies.policy import Policy
from surefoot.seeding import Stream

# Pairs of episodes that show whether the plan is worth a round.
TRIAL_PAIRS = 64
TRIAL_SHARE = 0.05  # of what is left of the budget


@dataclass(frozen=True)
class HeadStart:
    """The plan is a candidate like any other, so misleading logs cost a few episodes and never a false certificate."""

    chooser: Chooser
    logs: Transitions
    objective: Objective
    seed: int

    def propose(self, round: Round) -> Proposal:
        # A first candidate may be put off as too early to test, so the plan is offered twice.
        if not round.accepted and not round.memory and round.stalls < 2:
            runner = round.runner
            plan = Policy(round.policy.interface, self._plan.components)
            count = int(min(TRIAL_PAIRS, runner.affordable_steps(TRIAL_SHARE) / (2 * runner.mean_length)))
            trial = Pairs.play(runner, plan, round.policy, round.stream.keys(max(2, count)))
            if trial.mean > trial.error * round.stalls:
                return Proposal(plan, method="logs")
        return self.chooser.propose(round)

    @cached_property
    def _plan(self) -> Policy:
        fit = CrossFit(self.logs, None, self.objective, Stream(self.seed, "logs").generator())
        return fit.plans.policy(fit.best_plan())
