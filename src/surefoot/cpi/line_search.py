"""Step rules: how far to move towards a candidate."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surefoot.certify.evidence import PairedRollouts
from surefoot.cpi.parts import PATIENCE, Decision, Round
from surefoot.estimation.paired import Pairs
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import RESET_COST, Returns
from surefoot.simulators.episodes import join

MOST_HALVINGS = 10
# It is early until learning has played this many episodes, or quanta of steps, since the last test.
EARLY_EPISODES, EARLY_QUANTA = 1_000, 10


@dataclass(frozen=True)
class Certified:
    """Search α by halving from 1 on paired pilot episodes, and ask for a test if the gain can pay for one.

    Nothing here touches the test's strictness. It decides only which step is tested, and how long the test may run.
    """

    def decide(self, round: Round, candidate: Policy, advantage: float | None) -> Decision:
        runner, pace = round.runner, round.runner.pace(round.policy, candidate)
        # Near the end a hint of a gain is enough: a failed test costs only steps and a little of δ.
        last_call = round.stalls == PATIENCE - 1 or runner.budget.left < 0.35 * runner.budget.ceiling
        pilot = _Pilot(round, candidate)
        # Where episodes are played in batches, a pilot is cheap beside the learning.
        early = not last_call and pace.grain == 1 and _is_early(round, pilot.length, pace.quantum)
        if early and not (_is_best_yet(round, pilot.glimpse) and _is_best_yet(round, pilot.full.new)):
            return Decision(None, "not yet worth a test", doubtful=True)
        alpha, pairs = 1.0, (full := pilot.sharpen(1.0, pilot.full))
        if full.mean <= full.error and full.differences.any():
            # A full step that loses although 𝔸 is positive is the paper's warning case: a small enough α must gain.
            ruinous = full.mean < -3 * full.error and (advantage is None or advantage > 0)
            alpha, pairs = pilot.search(round.stalls + ruinous * (4 + round.stalls if pace.grain > 1 else 1))
            pairs = full if alpha == 1 else pilot.sharpen(alpha, pairs)
        refusal = Decision(None, gain=pairs.mean, current_return=float(pairs.old.values.mean()))
        if pairs.mean <= max(
            round.epsilon, (1.25 if (last_call or round.stalls == PATIENCE - 2) and alpha == 1 else 2) * pairs.error
        ):
            # Candidates that play just as an improved policy does will not change with the largest round of data.
            if round.accepted and round.stalls >= PATIENCE - 2 and not (round.starved or full.differences.any()):
                return replace(refusal, reason="no change", halt=True)
            doubtful = full.mean + 2 * full.error > round.epsilon
            return replace(refusal, reason="no clear gain" if doubtful else "no gain", doubtful=doubtful)

        needed = round.pairs_needed(pairs.mean - pairs.error / 2, pairs.deviation)
        if needed > 64 and PairedRollouts(
            runner, round.policy.mix(candidate, alpha), round.policy, round.stream
        ).is_exact(pairs):
            return replace(refusal, alpha=alpha, reason="worth a test", test_pairs=64)
        affordable = min(pace.most_pairs, runner.budget.affords(*pairs.cost))
        if needed > affordable:
            return replace(refusal, reason="too small a gain to prove on this budget", doubtful=True)
        # A pilot that picks its moment flatters the gain, so waiting is weighed against a gloomier estimate.
        feared = round.pairs_needed(pairs.mean - pairs.error, pairs.deviation)
        if not last_call and _can_wait(round, pairs, min(feared, 4 * needed) * pairs.cost[0], pace.quantum):
            return replace(refusal, reason="not yet worth a test", doubtful=True)
        most_pairs = math.ceil(min(affordable, max(64, 4 * needed)))
        return replace(refusal, alpha=alpha, reason="worth a test", test_pairs=most_pairs)


def _is_early(round: Round, length: float, quantum: int) -> bool:
    """Whether to learn on before any test. One large gain is far cheaper to prove than its parts, one by one."""
    return not round.stalls and round.untested_steps < min(EARLY_EPISODES * length, EARLY_QUANTA * quantum)


def _is_best_yet(round: Round, returns: Returns) -> bool:
    """Whether every one of these returns is as good as any seen, so that no better candidate is in sight."""
    seen = round.runner.seen
    return bool(returns.values.min() >= (seen.greatest_return or 0.0) - 0.001 * seen.span)


def _can_wait(round: Round, pairs: Pairs, test_steps: float, quantum: int) -> bool:
    """A small gain waits for a larger one until learning has cost as much as its test, or less if none is in sight."""
    room = ((round.runner.seen.greatest_return or 0.0) - pairs.new.values.mean()) / pairs.mean
    waited = max(2 * quantum * round.effort, (1 + round.stalls / 2) * round.untested_steps)
    return bool(waited < min(room, 1) * test_steps)


@dataclass(frozen=True)
class Fixed:
    """Always step by `alpha`, with no test. At 1.0 this is approximate policy iteration."""

    alpha: float

    def decide(self, round: Round, candidate: Policy, advantage: float | None) -> Decision:
        pairs = _Pilot(round, candidate).trial(self.alpha)
        stalled = pairs.mean <= max(self.alpha * round.epsilon, pairs.error)
        return Decision(self.alpha, "fixed step", 0, pairs.mean, float(pairs.new.values.mean()), stalled=stalled)


class _Pilot:
    """Paired episodes that pick α. Every α meets the same noise, so the held policy is played only once."""

    def __init__(self, round: Round, candidate: Policy) -> None:
        self.round, self.candidate, self.runner = round, candidate, round.runner
        runner, quantum = self.runner, round.runner.pace(round.policy, candidate).quantum
        steps = min(quantum * round.effort, runner.affordable_steps(0.25))
        self._steps, self._last_step = steps, runner.budget.steps + steps
        # A candidate's episodes can be far longer than the held policy's, so two of them price the pilot.
        held_length, self.glimpse = runner.mean_length, runner.returns(candidate, round.stream.keys(2))
        self.length = (held_length + self.glimpse.lengths.mean()) / 2
        count = int(np.clip(steps / (4 + round.stalls) / (self.length + RESET_COST), 4, quantum / 256 * round.effort))
        self._keys = round.stream.keys(count)

    @cached_property
    def _held(self) -> Returns:
        return self.runner.returns(self.round.policy, self._keys)

    @cached_property
    def full(self) -> Pairs:
        return self.trial(1.0)

    def trial(self, alpha: float) -> Pairs:
        held = self._held
        return Pairs(self.runner.returns(self.round.policy.mix(self.candidate, alpha), self._keys), held)

    def search(self, depth: int) -> tuple[float, Pairs]:
        """Halve until the gain has peaked. The gain need not be concave, so a loss at ½ does not end the search.

        Past `depth` halvings it goes on only while the pilot's steps last.
        """
        best = 1.0, self.full
        for halvings in range(1, MOST_HALVINGS + 1):
            if not self._can_play(len(self.full) * self.length, self._last_step) and halvings > depth:
                break
            pairs = self.trial(0.5**halvings)
            # A larger step is kept unless this one is clearly ahead of it.
            if pairs.mean > max(0.0, best[1].mean + Pairs(pairs.new, best[1].new).error):
                best = 0.5**halvings, pairs
            elif best[1].mean > 0 or not pairs.differences.any():
                break
        return best

    def sharpen(self, alpha: float, pairs: Pairs) -> Pairs:
        """Double the pairs while it is unclear whether the step gains more than ε."""
        mixture, epsilon = self.round.policy.mix(self.candidate, alpha), self.round.epsilon
        last_step = self.runner.budget.steps + max(
            self._steps, 3 * len(pairs) * pairs.cost[0], self.round.untested_steps / 4
        )
        for _ in range(6):
            clear = pairs.mean > 3 * pairs.error or pairs.mean + 2 * pairs.error <= epsilon
            if clear or pairs.mean <= pairs.error / 2 or not self._can_play(len(pairs) * pairs.cost[0], last_step):
                break
            more = Pairs.play(self.runner, mixture, self.round.policy, self.round.stream.keys(len(pairs)))
            pairs = join([pairs, more])
        return pairs

    def _can_play(self, steps: float, last_step: float) -> bool:
        return bool(steps <= min(last_step - self.runner.budget.steps, self.runner.affordable_steps(0.25)))
