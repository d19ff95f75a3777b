"""A learner's own trials of its candidate, which tell it why a round failed. They certify nothing."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from surefoot.algorithms.deferring import as_candidate
from surefoot.algorithms.labels import Labelling
from surefoot.algorithms.visits import visit
from surefoot.cpi.parts import Round
from surefoot.estimation.advantages import Visits
from surefoot.networks.network import Network
from surefoot.policies.policy import Policy
from surefoot.spaces.actions import action_flags

# A trial takes at most this share of the budget that is left.
BUDGET_SHARE = 0.03
FEWEST_SAMPLES = 8
MOST_STATES = 2**15
# An estimate is clear once it is this many standard errors from zero.
CLEAR_ERRORS = 2.0
RUNAWAY_SPANS = 10
# The search for a runaway plays up to this many walks of this many steps. The other policy plays one in so many.
MOST_WALKS = 4_096
WALK_STEPS = 64
WALKS_PER_CONTROL = 8
WALKING_SHARE = 1 / 3  # of a trial's steps, at most
# A lookahead may leave out this share of the difference between two actions.
TOLERATED_SHARE = 0.1


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float

    @classmethod
    def of(cls, samples: np.ndarray) -> "Estimate":
        return cls(
            float(samples.mean()), float(samples.std(ddof=1) / len(samples) ** 0.5) if len(samples) > 1 else np.inf
        )

    @property
    def clear_sign(self) -> int:
        """1 or −1, or 0 if noise could explain it."""
        return int(np.sign(self.mean)) if abs(self.mean) > CLEAR_ERRORS * self.error else 0

    def is_gain_of(self, least: float) -> bool:
        """Whether it is clearly positive, and its mean is over `least`."""
        return self.clear_sign > 0 and self.mean > least

    def is_clearly_above(self, other: "Estimate") -> bool:
        """The two must come from independent samples."""
        return Estimate(self.mean - other.mean, math.hypot(self.error, other.error)).clear_sign > 0


@dataclass(frozen=True)
class Trial(Estimate):
    runs_away: bool = False  # in some episode it lost far more than the other policy's returns vary


def paired_gain(round: Round, candidate: Policy, steps: float) -> Trial | None:
    """The candidate's gain over the round's policy on whole episodes, if `steps` buy enough of them."""
    runner = round.runner
    steps = min(steps, runner.affordable_steps(BUDGET_SHARE))
    if steps < 2 * FEWEST_SAMPLES * runner.mean_length:
        return None
    last_step = runner.budget.steps + steps
    runs_away = _runs_away_from_a_restart(round, candidate, WALKING_SHARE * steps)
    began = runner.budget.steps
    differences = np.zeros(0)
    returns = np.zeros(0)
    count = FEWEST_SAMPLES
    # The candidate's episodes can be far longer than any seen so far, so the first few price the rest.
    while count >= FEWEST_SAMPLES:
        keys = round.stream.keys(count)
        # An average forgets its start, so restarts from μ change it only where a policy never recovers from one.
        starts = round.starts(count) if runner.objective.kind == "average" else None
        new, old = (
            runner.play(policy, keys, starts=starts, warmup=runner.objective.warmup)
            for policy in (candidate, round.policy)
        )
        returns = np.append(returns, runner.scores(old))
        differences = np.append(differences, runner.scores(new) - runner.scores(old))
        spent = runner.budget.steps - began
        count = int(len(differences) * min((last_step - began) / spent - 1, FEWEST_SAMPLES))
    gain = Estimate.of(differences)
    return Trial(gain.mean, gain.error, runs_away or _lies_far_below(differences.min(), returns))


def offer(round: Round, scorer: Network, steps: float) -> tuple[Network, Trial | None]:
    """The network to offer, and its gain over the round's policy.

    It goes without its output for deferring where it can, since it then needs no code of the user's.
    """
    deferring = as_candidate(round, scorer)
    alone = scorer.with_outputs(slice(-1)) if deferring.defers else scorer.frozen()
    gain = paired_gain(round, as_candidate(round, alone), steps)
    if gain is None or gain.clear_sign > 0 or not deferring.defers or round.policy.anchor.is_plain:
        return alone, gain
    other = paired_gain(round, deferring, steps)
    if other is not None and (other.is_clearly_above(gain) or (gain.runs_away and not other.runs_away)):
        return scorer.frozen(), other
    return alone, gain


def _runs_away_from_a_restart(round: Round, candidate: Policy, steps: float) -> bool:
    """A runaway may need one restart state in a thousand, but it shows soon. So many short walks look for it."""
    runner = round.runner
    length = min(WALK_STEPS, runner.objective.steps)
    count = int(min(steps / length, MOST_WALKS))
    controls = count // WALKS_PER_CONTROL
    if runner.objective.kind != "average" or controls < FEWEST_SAMPLES:
        return False
    starts = round.starts(count)

    def late_totals(policy: Policy, starts: np.ndarray) -> np.ndarray:
        return runner.play(
            policy, round.stream.keys(len(starts)), starts=starts, limits=length, warmup=length // 2
        ).totals

    new = late_totals(candidate, starts)
    # The other policy also plays the candidate's worst starts, which may be bad for any policy.
    old = late_totals(round.policy, np.concatenate([starts[:controls], starts[np.argsort(new)[:FEWEST_SAMPLES]]]))
    return _lies_far_below(new.min() - old.min(), old)


def _lies_far_below(difference: float, returns: np.ndarray) -> bool:
    return bool(difference < -RUNAWAY_SPANS * np.ptp(returns) < 0)


def branched_advantage(round: Round, candidate: Policy, labelling: Labelling, steps: float) -> Estimate:
    """𝔸 from fresh states, since those of the fit would bias it upward. Only the lookahead still biases it."""

    def advantages(visits: Visits) -> np.ndarray:
        theirs = candidate.choose(visits.view, *round.stream.generator().random((2, len(visits))))
        tried = action_flags(theirs, visits.masks.shape[1])
        return np.asarray(replace(labelling, repeats=1).advantages(round, visits, tried)[tried])

    return Estimate.of(_sampled(round, advantages, steps, 2 * labelling.horizon))


def is_short_sighted(round: Round, scorer: Network, labelling: Labelling, longer: int, steps: float) -> bool:
    """Whether the scorer's favourite and its nearest rival clearly differ in what they earn between two lookaheads.

    Noise hides a late effect in each single state. But a scorer that has learned to ignore it errs in one direction,
    so the effect shows in the mean over many states.
    """
    cost = 2 * longer
    width = round.policy.interface.action_space.outputs
    if min(steps, round.runner.affordable_steps(BUDGET_SHARE)) < FEWEST_SAMPLES * cost or width < 2:
        return False

    def margins(visits: Visits) -> np.ndarray:
        """(visits, 2) of the favourite over its rival, at each lookahead."""
        rows = np.arange(len(visits))
        ranking = np.argsort(np.where(visits.masks, -scorer.outputs(visits.codes)[:, :width], np.inf), axis=1)
        favourite = ranking[:, 0]
        rival = np.where(favourite == visits.actions, ranking[:, 1], visits.actions)
        tried = (action_flags(favourite, width) | action_flags(rival, width)) & visits.masks[rows, rival][:, None]
        tables = replace(labelling, repeats=1).advantages_at(round, visits, tried, [labelling.horizon, longer])
        return np.column_stack([table[rows, favourite] - table[rows, rival] for table in tables])

    early, whole = _sampled(round, margins, steps, cost).T
    late = Estimate.of(whole - early)
    return bool(abs(late.mean) - CLEAR_ERRORS * late.error > TOLERATED_SHARE * abs(early.mean()))


def _sampled(round: Round, measure: Callable[[Visits], np.ndarray], steps: float, most_cost: float) -> np.ndarray:
    """The `measure` of as many states as `steps` buy. The first batch shows how far below `most_cost` each one is."""
    budget = round.runner.budget
    steps = min(steps, round.runner.affordable_steps(BUDGET_SHARE))
    began = budget.steps
    count = int(np.clip(steps / most_cost, 1, MOST_STATES))
    first = measure(visit(round, count))
    spent = budget.steps - began
    more = int(min(MOST_STATES - count, count * (steps / spent - 1)))
    return np.concatenate([first, measure(visit(round, more))]) if more > count else first
