"""The whole loop inside a model, as a way to find a candidate. Nothing is claimed of such steps, so none is tested."""

from contextlib import suppress
from dataclasses import dataclass, replace

from surefoot.certify.certifier import Certifier
from surefoot.cpi.line_search import Certified
from surefoot.cpi.loop import Loop
from surefoot.cpi.parts import Chooser, Decision, Round
from surefoot.cpi.schedule import Schedule
from surefoot.cpi.state import State
from surefoot.errors import OutOfBudget
from surefoot.policies.policy import Policy
from surefoot.records import Proposed
from surefoot.rollouts.runner import Runner
from surefoot.simulators.protocol import Restarts

# The search for α still asks what a test would need, and this is the δ that it then reckons with.
_NOMINAL_DELTA = 0.5


def plan(
    runner: Runner, chooser: Chooser, restarts: Restarts, round: Round, epsilon_share: float, patience: int
) -> tuple[Policy, float | None]:
    """Where CPI leads from the round's policy under `runner`, and the policy advantage of its first candidate."""
    seed = (*round.stream.address, "planning")
    certifier = Certifier(runner, _NOMINAL_DELTA)
    loop = Loop(
        runner,
        chooser,
        _Untested(),
        restarts,
        certifier,
        seed,
        schedule=Schedule(epsilon_share=epsilon_share),
        baseline=round.policy,
    )
    state = State(round.policy)
    advantages: list[float | None] = []
    with suppress(OutOfBudget):
        while state.ledger.stop_reason is None and state.ledger.stalls < patience:
            [(state, records)] = loop.advance(state)
            advantages += [record.advantage for record in records if isinstance(record, Proposed)]
    return state.policy, next(iter(advantages), None)


@dataclass(frozen=True)
class _Untested:
    """The usual search for α, on the pilot's word alone."""

    def decide(self, round: Round, candidate: Policy, advantage: float | None) -> Decision:
        return replace(Certified().decide(round, candidate, advantage), test_pairs=0)
