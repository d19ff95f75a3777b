"""Conservative Policy Iteration: choose π′, pick α, move to απ′ + (1−α)π, and halt when that stops paying.

`advance` makes one move and does no I/O. A round that wants a test ends by staking it, and the test is the next move,
so the caller can store the stake before any pair is played.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from surefoot.cpi.parts import PATIENCE, Decision, Memory, Parts, Round
from surefoot.errors import SurefootError
from surefoot.policies.adapting import as_policy
from surefoot.policies.policy import Policy
from surefoot.records import Accepted, AnyRecord, Proposed, Refused, Staked, StepTest, StopReason
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream

# The default ε, as a share of the span of the returns seen.
EPSILON_SHARE = 0.0005
# A chooser may use this share of the remaining budget in one round.
ROUND_SHARE = 0.3


@dataclass(frozen=True)
class Ledger:
    """The run's counters: the address of its streams, and how near it is to halting."""

    attempt: int = 0  # raised at every resume, so no stream is ever used twice
    rounds: int = 0
    accepted: int = 0
    stalls: int = 0
    doubts: int = 0  # stalls in a row that ended in doubt
    tested_at: int = 0  # the simulator steps spent by the end of the last test
    current_return: float | None = None
    stop_reason: StopReason | None = None


@dataclass(frozen=True)
class Move:
    candidate: Policy
    alpha: float
    advantage: float | None
    progress: bool = False
    starved: bool = False
    stake: float = 0.0
    most_pairs: int = 0


@dataclass(frozen=True)
class State:
    policy: Policy
    ledger: Ledger = Ledger()
    memory: Memory = field(default_factory=dict)
    pending: Move | None = None  # staked, and waiting for its test
    taken: Move | None = None  # the move that made `policy`

    def counting(self, **changes: Any) -> "State":
        return replace(self, ledger=replace(self.ledger, **changes))


def advance(state: State, parts: Parts, runner: Runner) -> tuple[State, list[AnyRecord]]:
    if state.pending is not None:
        return _test(state, state.pending, parts, runner)
    state = state.counting(rounds=state.ledger.rounds + 1)
    if parts.target is not None and (state := _check_target(state, parts, runner)).ledger.stop_reason:
        return state, []

    round = _round(state, parts, runner)
    for explorer in parts.explorers:
        explorer.explore(round)
    began = runner.budget.used
    proposal = parts.chooser.propose(round)
    starved = runner.budget.used - began > (round.until - began) / 2
    candidate = as_policy(proposal.policy, runner.simulator)
    # While a scout is gaining, a better candidate is on its way, so this one is not worth a long look.
    stalls, untested = 0 if proposal.progress else round.stalls, runner.budget.steps - state.ledger.tested_at
    round = replace(round, stalls=stalls, untested_steps=untested, starved=starved)
    decision = parts.step_rule.decide(round, candidate, proposal.advantage)

    state = replace(state, memory=proposal.memory)
    if decision.current_return is not None:
        state = state.counting(current_return=decision.current_return)
    advantage = proposal.advantage if decision.advantage is None else decision.advantage
    record = _proposed(state, runner, proposal.method, advantage, decision)
    if decision.halt:
        return state.counting(stop_reason="no_gain_found"), [record]
    if decision.alpha is None:
        return _tally(state, runner, proposal.progress, decision.doubtful, starved), [record]
    move = Move(candidate, float(decision.alpha), record.advantage, proposal.progress, starved)
    if decision.test_pairs:
        move = replace(move, stake=parts.certifier.step_stake, most_pairs=decision.test_pairs)
        return replace(state, pending=move), [record, Staked("step", move.stake)]
    state, accepted = _take(state, move, None, runner)
    return _tally(state, runner, gained=proposal.progress or not decision.stalled), [record, accepted]


def out_of_budget(ledger: Ledger) -> StopReason:
    """Why a run stops when its budget is gone: was it still finding gains, or only failing to prove one?"""
    return "too_noisy" if ledger.doubts >= 2 else "out_of_budget"


def _test(state: State, move: Move, parts: Parts, runner: Runner) -> tuple[State, list[AnyRecord]]:
    stream = Stream(*parts.seed, "test", state.ledger.attempt, state.ledger.rounds)
    mixture = state.policy.mix(move.candidate, move.alpha)
    test, mean = parts.certifier.test_step(mixture, state.policy, stream, move.stake, move.most_pairs)
    state = replace(state, pending=None).counting(tested_at=runner.budget.steps)
    if not test.accepted:
        doubtful = test.estimate > _epsilon(parts, runner)
        return _tally(state, runner, move.progress, doubtful, move.starved), [Refused(move.alpha, test)]
    state = state.counting(current_return=mean)
    state, accepted = _take(state, move, test, runner)
    return _tally(state, runner, gained=True), [accepted]


def _take(state: State, move: Move, test: StepTest | None, runner: Runner) -> tuple[State, Accepted]:
    state = replace(state, policy=state.policy.mix(move.candidate, move.alpha), taken=move)
    record = Accepted(move.alpha, move.advantage, test, _shown_return(state, runner))
    return state.counting(accepted=state.ledger.accepted + 1), record


def _tally(state: State, runner: Runner, gained: bool, doubtful: bool = False, starved: bool = False) -> State:
    """Count a round towards halting. A gain takes back two stalls, so the last rounds always double their data."""
    ledger = state.ledger
    if gained:
        return state.counting(stalls=max(0, ledger.stalls - 2), doubts=0)
    state = state.counting(stalls=ledger.stalls + 1, doubts=ledger.doubts + 1 if doubtful else 0)
    if state.ledger.stalls < PATIENCE:
        return state
    # With so little left, the last rounds did not get the data that would justify "no gain".
    if runner.budget.left < 0.1 * runner.budget.ceiling:
        return state.counting(stop_reason=out_of_budget(state.ledger))
    if starved:
        return state.counting(stalls=PATIENCE - 1)
    return state.counting(stop_reason="too_noisy" if doubtful else "no_gain_found")


def _round(state: State, parts: Parts, runner: Runner) -> Round:
    ledger, budget = state.ledger, runner.budget
    return Round(
        runner,
        state.policy,
        parts.restarts,
        Stream(*parts.seed, "round", ledger.attempt, ledger.rounds),
        state.memory,
        _epsilon(parts, runner),
        ledger.stalls,
        ledger.accepted,
        ledger.current_return,
        parts.certifier.pairs_needed,
        budget.steps - ledger.tested_at,
        budget.used + max(ROUND_SHARE * budget.left, 0.02),
    )


def _epsilon(parts: Parts, runner: Runner) -> float:
    return EPSILON_SHARE * runner.seen.span if parts.epsilon is None else parts.epsilon


def _check_target(state: State, parts: Parts, runner: Runner) -> State:
    """Stop if fresh episodes put the held policy two standard errors above the target."""
    estimate, target = state.ledger.current_return, parts.target
    assert target is not None
    if estimate is not None and estimate < target:
        return state
    stream = Stream(*parts.seed, "target", state.ledger.attempt, state.ledger.rounds)
    steps = min(8 * runner.pace(state.policy).quantum, runner.affordable_steps(0.3))
    values = runner.returns(state.policy, stream.keys(2)).values
    while 2 * len(values) * runner.mean_length <= steps and len(values) < 2**14:
        values = np.concatenate([values, runner.returns(state.policy, stream.keys(len(values))).values])
        margin = 2 * values.std(ddof=1) / math.sqrt(len(values))
        if values.mean() + margin < target:
            break
        if values.mean() - margin >= target and (len(values) >= 64 or 2 * len(values) * runner.mean_length > steps):
            return state.counting(current_return=float(values.mean()), stop_reason="target_reached")
    return state.counting(current_return=float(values.mean()))


def _proposed(state: State, runner: Runner, method: str, advantage: float | None, decision: Decision) -> Proposed:
    if decision.alpha is not None and not 0 < decision.alpha <= 1:
        raise SurefootError(f"A step rule must give an alpha above 0 and at most 1, or None; got {decision.alpha!r}.")
    advantage, alpha, gain = (None if x is None else float(x) for x in (advantage, decision.alpha, decision.gain))
    return Proposed(state.ledger.rounds, method, advantage, alpha, decision.reason, gain, _shown_return(state, runner))


def _shown_return(state: State, runner: Runner) -> float | None:
    value = state.ledger.current_return
    return None if value is None else runner.objective.shown(value)
