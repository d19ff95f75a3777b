"""Before any learning in the simulator, offer the plan that the user's logs give."""

from dataclasses import dataclass
from functools import cached_property

from surefoot.algorithms.trials import paired_gain
from surefoot.cpi.parts import Chooser, Proposal, Round
from surefoot.logs.cross_fitting import CrossFit
from surefoot.models.transitions import Transitions
from surefoot.objective import Objective
from surefoot.policies.policy import Policy
from surefoot.seeding import Stream

# Pairs of episodes that show whether the plan is worth a round.
TRIAL_PAIRS = 64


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
            plan = Policy(round.policy.interface, self._plan.components)
            trial = paired_gain(round, plan, 2 * TRIAL_PAIRS * round.runner.mean_length)
            # Where the budget buys no trial, the pilot is the judge.
            is_worth_it = round.stalls == 0 if trial is None else trial.mean > trial.error * round.stalls
            if is_worth_it:
                return Proposal(plan, method="logs")
        return self.chooser.propose(round)

    @cached_property
    def _plan(self) -> Policy:
        fit = CrossFit(self.logs, None, self.objective, Stream(self.seed, "logs").generator())
        return fit.plans.policy(fit.best_plan())
