"""Parts with no learning in them, so that tests of certificates and stored runs do not depend on a learner."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from hostile import Gamble

import surefoot
from surefoot import Decision, Proposal, Round


class Offer:
    """Offers one candidate for each step accepted so far, and then the last again."""

    def __init__(self, *candidates: Any) -> None:
        self.candidates = candidates

    def propose(self, round: Round) -> Proposal:
        candidate = self.candidates[min(round.accepted, len(self.candidates) - 1)]
        return Proposal(candidate, memory={"accepted": np.array(round.accepted)})


@dataclass(frozen=True)
class AlwaysTest:
    """Tests every candidate, however poor, and halts after `steps` accepted steps or `stalls` stalls."""

    alpha: float = 1.0
    pairs: int = 512
    steps: int = 1
    stalls: int = 2

    def decide(self, round: Round, candidate: surefoot.Policy, advantage: float | None) -> Decision:
        if round.accepted >= self.steps or round.stalls >= self.stalls:
            return Decision(None, halt=True)
        for policy in (round.policy, candidate):  # so that the cap spans the returns of both
            round.runner.returns(policy, round.stream.keys(16))
        return Decision(self.alpha, test_pairs=self.pairs)


def ladder(states: int = 2) -> Gamble:
    """Action a pays a, and a coin adds a little."""
    payoffs = np.tile(np.arange(3)[:, None] + np.array([0, 0.25]), (states, 1, 1))
    return Gamble(payoffs, np.array([0.5, 0.5]), np.arange(states))


def improve_on(gamble: Gamble, *candidates: Any, **settings: Any) -> surefoot.Result:
    settings = {
        "baseline": gamble.baseline,
        "chooser": Offer(*candidates),
        "restarts": "start",
        "workers": 1,
    } | settings
    return surefoot.improve(gamble.problem, **settings)


def of_kind(result: surefoot.Result, kind: str) -> list[Any]:
    return [record for record in result.records if record.kind == kind]


def interrupt_at(kind: str, **fields: Any) -> Any:
    """A callback that presses Ctrl-C at the first such record."""

    def callback(record: Any) -> None:
        if record.kind == kind and all(getattr(record, name) == value for name, value in fields.items()):
            raise KeyboardInterrupt

    return callback


def as_learned(simulator: surefoot.BatchedSimulator, note: str) -> surefoot.BatchedSimulator:
    """The same simulator, declaring that it was learned from data."""
    capabilities = replace(simulator.capabilities, model="fitted", notes=(note,))
    simulator.__class__ = type("Learned", (type(simulator),), {"capabilities": capabilities})
    return simulator
