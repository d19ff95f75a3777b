"""Step rules: how far to move towards a candidate."""

import math
from dataclasses import dataclass, replace

from surefoot.certify.evidence import PairedRollouts
from surefoot.cpi.one_proof import OneProof
from surefoot.cpi.parts import Decision, Leader, Round, Search
from surefoot.cpi.pilot import FEWEST_PAIRS, Pilot
from surefoot.estimation.paired import Pairs
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Returns

NOT_YET = "not yet worth a test"


@dataclass(frozen=True)
class Certified:
    """Search α by halving from 1 on paired pilot episodes, and ask for a test if the gain can pay for one.

    Nothing here touches the test's strictness. It decides only which step is tested, and how long the test may run.
    """

    def decide(self, round: Round, candidate: Policy, advantage: float | None) -> Decision:
        held = round.search.held
        leader = round.search.leader
        # A candidate is compared with the leader on the very same episodes.
        pilot = Pilot(round, candidate, held if held is None or leader else held.renewed(FEWEST_PAIRS))
        is_urgent = _is_urgent(round, OneProof.of(round, pilot.first_look))
        if not (pilot.is_cheap or is_urgent) and (waiting := _waiting(round, pilot)):
            return waiting
        # The leader has had less learning, so it takes over only if the candidate has clearly fallen back.
        doubt = round.schedule.test_errors * pilot.first_look.error
        if leader is not None and _is_ahead(round, leader.gain, pilot.first_look.mean + doubt):
            pilot = Pilot(round, leader.candidate, None)  # it may owe its lead to the luck of those episodes
        decision = self._searched(round, pilot, advantage if pilot.candidate is candidate else None)
        search = Search(held=pilot.held, is_waiting=decision.reason == NOT_YET)
        return replace(decision, candidate=pilot.candidate, search=search)

    def _searched(self, round: Round, pilot: Pilot, advantage: float | None) -> Decision:
        full = pilot.sharpen(1.0, pilot.full)
        alpha, pairs = _best_step(round, pilot, full, advantage)
        refusal = Decision(None, gain=pairs.mean, current_return=float(pairs.old.values.mean()))
        is_late = (round.is_last_call or round.second_last_chance) and alpha == 1
        errors = round.schedule.late_test_errors if is_late else round.schedule.test_errors
        if pairs.mean <= max(round.epsilon, errors * pairs.error):
            return _without_gain(round, refusal, full)
        return weigh_test(round, pilot.candidate, replace(refusal, alpha=alpha), pairs)


@dataclass(frozen=True)
class Fixed:
    """Always step by `alpha`, with no test. At 1.0 this is approximate policy iteration."""

    alpha: float

    def decide(self, round: Round, candidate: Policy, advantage: float | None) -> Decision:
        pairs = Pilot(round, candidate, None).trial(self.alpha)
        stalled = pairs.mean <= max(self.alpha * round.epsilon, pairs.error)
        return Decision(self.alpha, "fixed step", 0, pairs.mean, float(pairs.new.values.mean()), stalled=stalled)


def _is_urgent(round: Round, proof: OneProof | None) -> bool:
    """Whether there is no time left to wait for a better candidate."""
    return round.is_last_call or (proof is not None and proof.is_due)


def _waiting(round: Round, pilot: Pilot) -> Decision | None:
    """The decision to learn on, if the first pairs say so. One large gain is far cheaper to prove than its parts."""
    schedule = round.schedule
    pairs = pilot.first_look
    leader = round.search.leader
    waiting = Decision(None, NOT_YET, gain=pairs.mean, doubtful=True, search=Search(held=pilot.held, leader=leader))
    if pairs.mean > max(round.epsilon, schedule.test_errors * pairs.error):
        if _is_best_yet(round, pairs.new):
            return None
        if leader is None or _is_ahead(round, pairs.mean, leader.gain):
            ahead = Leader(pilot.candidate, pairs.mean, round.untested_steps)
            search = replace(waiting.search, leader=ahead, is_waiting=True)
            return replace(waiting, gaining=leader is not None, search=search)
        # A level stretch may be only a pause, and the likelier the more there is left to gain.
        share = min(1.0, schedule.room_patience * _room(round, pairs))
        patience = share * leader.untested_steps if round.reuses_steps else 0.0
        return replace(waiting, gaining=True) if round.untested_steps < leader.untested_steps + patience else None
    early_steps = min(schedule.early_episodes * pilot.length, schedule.early_work * pilot.pace.work_steps)
    return waiting if not round.stalls and round.untested_steps < early_steps else None


def _room(round: Round, pairs: Pairs) -> float:
    """How far the best return seen lies above the step's mean, in multiples of its gain."""
    return float(((round.runner.seen.greatest_return or 0.0) - pairs.new.values.mean()) / pairs.mean)


def _is_ahead(round: Round, gain: float, other: float) -> bool:
    return (1 - round.schedule.lead_share) * gain > other


def _is_best_yet(round: Round, returns: Returns) -> bool:
    """Whether every one of these returns is as good as any seen, so that no better candidate is in sight."""
    seen = round.runner.seen
    return bool(returns.values.min() >= (seen.greatest_return or 0.0) - round.schedule.best_yet_share * seen.span)


def _best_step(round: Round, pilot: Pilot, full: Pairs, advantage: float | None) -> tuple[float, Pairs]:
    """α and its pairs. Shorter steps are tried only if the full one does not seem to gain."""
    if full.mean > full.error or not full.differences.any():
        return 1.0, full
    halvings = round.stalls
    # A full step that loses although 𝔸 is positive is the paper's warning case: a small enough α must gain.
    if full.mean < -round.schedule.clear_errors * full.error and (advantage is None or advantage > 0):
        halvings += round.schedule.ruinous_halvings + round.stalls if pilot.is_cheap else 1
    alpha, pairs = pilot.search(halvings)
    return alpha, full if alpha == 1 else pilot.sharpen(alpha, pairs)


def _without_gain(round: Round, refusal: Decision, full: Pairs) -> Decision:
    # If a late candidate plays exactly as the improved policy does, one more doubling of the data will not change it.
    is_late = round.second_last_chance or round.last_chance
    if round.accepted and is_late and not round.starved and not full.differences.any():
        return replace(refusal, reason="no change", halt=True, doubtful=True)
    doubtful = full.mean + round.schedule.test_errors * full.error > round.epsilon
    lost = full.mean + round.schedule.clear_errors * full.error < -round.epsilon
    return replace(refusal, reason="no clear gain" if doubtful else "no gain", doubtful=doubtful, lost=lost)


def weigh_test(round: Round, candidate: Policy, step: Decision, pairs: Pairs) -> Decision:
    """Ask for a test of a step that seems to gain, unless that test is out of reach or a better step may soon come."""
    assert step.alpha is not None
    runner = round.runner
    schedule = round.schedule
    pace = runner.pace(round.policy, candidate)
    needed = round.pairs_to_prove(pairs)
    evidence = PairedRollouts(runner, round.policy.mix(candidate, step.alpha), round.policy, round.stream)
    if needed > schedule.least_test_pairs and evidence.is_exact(pairs):
        return replace(step, reason="worth a test", test_pairs=schedule.least_test_pairs)
    proof = OneProof.of(round, pairs)
    if proof is not None and proof.is_needed:
        if not proof.is_due:
            return replace(step, alpha=None, reason=NOT_YET, doubtful=True)
        now = float(pairs.new.values.mean())
        return replace(step, reason="left to the audit", current_return=now, provisional=True, last=True)
    budget = runner.budget
    borrowed = budget.max_steps / pairs.cost[0] if round.may_stretch else 0
    affordable = min(pace.most_pairs, budget.affords(*pairs.cost) + borrowed)
    if needed > affordable:
        return replace(step, alpha=None, reason="too small a gain to prove on this budget", doubtful=True)
    # The pilot stopped on a good result, so its mean is biased upward. Waiting is weighed against a lower one.
    feared = min(round.pairs_to_prove(pairs, doubt=1.0), schedule.test_slack * needed)
    if not _is_urgent(round, proof) and _can_wait(round, pairs, feared * pairs.cost[0], pace.work_steps):
        return replace(step, alpha=None, reason=NOT_YET, doubtful=True)
    most_pairs = math.ceil(min(affordable, max(schedule.least_test_pairs, schedule.test_slack * needed)))
    return replace(step, reason="worth a test", test_pairs=most_pairs, pilot_low=pairs.low)


def _can_wait(round: Round, pairs: Pairs, test_steps: float, work_steps: int) -> bool:
    """A small gain waits for a larger one until learning has cost as much as its test, or less if none is in sight."""
    waited = (1 + round.stalls / 2) * round.untested_steps
    if round.reuses_steps:  # its rounds are short, and each of their steps teaches much
        waited /= round.schedule.replay_waiting
    else:
        waited = max(waited, 2 * min(work_steps * round.effort, round.most_judging_steps))
    return bool(waited < min(_room(round, pairs), 1) * test_steps)
