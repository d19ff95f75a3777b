"""When a run stops, and why."""

import math

import numpy as np

from surefoot.cpi.parts import Decision, Proposal, Round
from surefoot.cpi.schedule import Schedule
from surefoot.cpi.state import Ledger, State
from surefoot.records import StopReason
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream


def after_no_step(state: State, round: Round, proposal: Proposal, decision: Decision) -> State:
    if decision.halt and not (decision.doubtful and proposal.has_advantage(round.schedule)):
        return state.counting(stop_reason="no_gain_found")
    if decision.gaining:
        return after_round(state, round, gained=True)
    return after_refusal(state, round, proposal, decision.doubtful, decision.lost)


def after_refusal(state: State, round: Round, proposal: Proposal, doubtful: bool, lost: bool = False) -> State:
    """Such a round cannot end the run while 𝔸 is clearly positive, since some step must then gain.

    Nor can it if it was short of data, or while the user has given time that is not used up, unless it has shown that
    the candidate changes little.
    """
    promising = proposal.has_advantage(round.schedule)
    has_time = math.isfinite(round.runner.budget.max_seconds)
    goes_on = round.starved or promising or (has_time and (doubtful or lost))
    return after_round(state, round, proposal.progress, doubtful or promising, may_halt=not goes_on)


def after_round(state: State, round: Round, gained: bool, doubtful: bool = False, may_halt: bool = True) -> State:
    """Count a round towards halting. Unless it `may_halt`, only a spent budget ends the run."""
    ledger = state.ledger
    schedule = round.schedule
    budget = round.runner.budget
    if gained:
        return state.counting(stalls=max(0, ledger.stalls - schedule.forgiven_stalls), doubts=0)
    state = state.counting(stalls=ledger.stalls + 1, doubts=ledger.doubts + 1 if doubtful else 0)
    if state.ledger.stalls < schedule.patience:
        return state
    if budget.left < schedule.spent_share * budget.ceiling:
        return state.counting(stop_reason=out_of_budget(state.ledger, schedule))
    if not may_halt:
        return state.counting(stalls=schedule.patience - 1)
    return state.counting(stop_reason="too_noisy" if doubtful else "no_gain_found")


def out_of_budget(ledger: Ledger, schedule: Schedule) -> StopReason:
    """Why a run stops when its budget is gone: was it still finding gains, or only failing to prove one?"""
    return "too_noisy" if ledger.doubts >= schedule.noisy_doubts else "out_of_budget"


def check_target(state: State, runner: Runner, target: float, stream: Stream, schedule: Schedule) -> State:
    """Stop if fresh episodes put the held policy clearly above the target."""
    estimate = state.ledger.current_return
    if estimate is not None and estimate < target:
        return state
    work_steps = runner.pace(state.policy).work_steps
    steps = min(schedule.target_work * work_steps, runner.affordable_steps(schedule.round_share))
    values = runner.returns(state.policy, stream.keys(2)).values

    def can_double() -> bool:
        return bool(2 * len(values) * runner.mean_length <= steps)

    while can_double() and len(values) < schedule.most_target_episodes:
        values = np.concatenate([values, runner.returns(state.policy, stream.keys(len(values))).values])
        margin = schedule.target_errors * values.std(ddof=1) / math.sqrt(len(values))
        if values.mean() + margin < target:
            break
        if values.mean() - margin >= target and (len(values) >= schedule.least_target_episodes or not can_double()):
            return state.counting(current_return=float(values.mean()), stop_reason="target_reached")
    return state.counting(current_return=float(values.mean()))
