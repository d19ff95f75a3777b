"""A learner's own trials of its candidate, which tell it why a round failed. They certify nothing."""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms.labels import visit
from surefoot.cpi.parts import Round
from surefoot.estimation.advantages import branch_returns
from surefoot.networks.network import Network
from surefoot.policies.policy import Policy
from surefoot.spaces.actions import action_flags

# A trial takes at most this share of the budget that is left.
BUDGET_SHARE = 0.03
FEWEST_SAMPLES = 8
MOST_STATES = 2**15
# An estimate is clear once it is this many standard errors from zero.
CLEAR_ERRORS = 2.0
# A lookahead may leave out this share of the difference between two actions.
TOLERATED_SHARE = 0.1


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float

    @classmethod
    def of(cls, samples: np.ndarray) -> "Estimate":
        return cls(float(samples.mean()), float(samples.std(ddof=1) / len(samples) ** 0.5))

    @property
    def clear_sign(self) -> int:
        """1 or −1, or 0 if noise could explain it."""
        return int(np.sign(self.mean)) if abs(self.mean) > CLEAR_ERRORS * self.error else 0


def paired_gain(round: Round, candidate: Policy, steps: float) -> Estimate | None:
    """The candidate's gain over the round's policy on whole episodes, if `steps` buy enough of them."""
    runner = round.runner
    steps = min(steps, runner.affordable_steps(BUDGET_SHARE))
    if steps < 2 * FEWEST_SAMPLES * runner.mean_length:
        return None
    began = runner.budget.steps
    differences = np.zeros(0)
    count = FEWEST_SAMPLES
    # The candidate's episodes can be far longer than any seen so far, so the first few price the rest.
    while count >= FEWEST_SAMPLES:
        keys = round.stream.keys(count)
        new, old = (runner.play(policy, keys, warmup=runner.objective.warmup) for policy in (candidate, round.policy))
        differences = np.append(differences, runner.scores(new) - runner.scores(old))
        spent = runner.budget.steps - began
        count = int(len(differences) * min(steps / spent - 1, FEWEST_SAMPLES))
    return Estimate.of(differences)


def is_short_sighted(round: Round, scorer: Network, horizon: int, longer: int, steps: float) -> bool:
    """Whether the scorer's favourite and its nearest rival clearly differ in what they earn between two lookaheads.

    Noise hides a late effect in each single state. But a scorer that has learned to ignore it errs in one direction,
    so the effect shows in the mean over many states.
    """
    runner = round.runner
    count = int(min(steps, runner.affordable_steps(BUDGET_SHARE)) / (2 * (horizon + longer)))
    if count < FEWEST_SAMPLES or round.policy.interface.action_space.outputs < 2:
        return False
    visits = visit(round, min(count, MOST_STATES))
    rows = np.arange(len(visits))
    ranking = np.argsort(np.where(visits.masks, -scorer.outputs(visits.codes), np.inf), axis=1)
    favourite = ranking[:, 0]
    rival = np.where(favourite == visits.actions, ranking[:, 1], visits.actions)
    width = visits.masks.shape[1]
    tried = (action_flags(favourite, width) | action_flags(rival, width)) & visits.masks[rows, rival][:, None]

    def margins(lookahead: int) -> np.ndarray:
        stream = round.stream.child("same for both lookaheads")
        returns = branch_returns(runner, round.policy, visits, tried, 1, lookahead, stream)[:, :, 0]
        return np.asarray(returns[rows, favourite] - returns[rows, rival])

    early = margins(horizon)
    late = Estimate.of(margins(longer) - early)
    return bool(abs(late.mean) - CLEAR_ERRORS * late.error > TOLERATED_SHARE * abs(early.mean()))
