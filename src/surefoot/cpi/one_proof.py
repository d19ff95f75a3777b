"""A budget that can prove a gain once, but not twice.

A first step's test and the audit compare the same two policies. So where the budget cannot pay for both, the step is
taken without its test, learning ends, and the audit gets all that is left.
"""

from dataclasses import dataclass

from surefoot.cpi.parts import Round
from surefoot.estimation.paired import Pairs


@dataclass(frozen=True)
class OneProof:
    """Its figures are shares of the whole budget."""

    round: Round
    pairs: float  # that a test would need
    test: float

    @classmethod
    def of(cls, round: Round, pilot: Pairs) -> "OneProof | None":
        """None where the step could not be left to the audit, or where even the audit would fall short."""
        runner = round.runner
        budget = runner.budget
        if round.accepted or budget.elastic or runner.constraints or runner.simulator.capabilities.model:
            return None
        pairs = round.pairs_to_prove(pilot)
        test = pairs * budget.share(*pilot.cost)
        return cls(round, pairs, test) if test <= 1 - budget.used else None

    @property
    def is_needed(self) -> bool:
        budget = self.round.runner.budget
        return self.test > budget.left or self.test + self._audit > 1 - budget.used

    @property
    def is_due(self) -> bool:
        """Whether another round would leave too little for the audit, or would be too small to be worth having."""
        round = self.round
        schedule = round.schedule
        budget = round.runner.budget
        another = budget.used - round.began
        if round.last_chance or round.settled or budget.left - another < schedule.spent_share * budget.ceiling:
            return True
        # Learning may yet make a small gain far cheaper to prove, but not one that needs only a few pairs.
        may_hope = self.pairs > schedule.few_pairs and not round.is_last_call
        return not may_hope and budget.used + another + self._audit > 1

    @property
    def _audit(self) -> float:
        return self.round.schedule.audit_slack * self.test + self.round.inquiry_share
