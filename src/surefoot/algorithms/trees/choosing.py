"""The pilot that picks one of the fitted trees, and measures what each further leaf buys. It certifies nothing."""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms.distillation import LEARNING_SHARE, PILOT_SHARE
from surefoot.algorithms.trees.lessons import lessons
from surefoot.algorithms.trials import Estimate
from surefoot.cpi.parts import Round
from surefoot.policies.policy import Policy
from surefoot.policies.tree import Tree, tree_of

MOST_EPISODES = 2_048
MOST_SIZES = 16
# A further leaf must buy this share of the gain.
LEAF_SHARE = 0.003
# A tree that needs the user's rule is harder to ship, so it must buy this share more than one that stands alone.
DEFERRING_SHARE = 0.03


@dataclass(frozen=True)
class TreeSize:
    """A pilot's estimate of the gain over the baseline. It is not certified."""

    leaves: int | None  # None stands for the run's own policy
    gain: float
    error: float | None  # its standard error, unless there was only one episode


@dataclass(frozen=True)
class PickedTree:
    policy: Policy
    sizes: tuple[TreeSize, ...] = ()


def pick_tree(round: Round, most: int, baseline: Policy, rule: Policy | None) -> PickedTree | None:
    """A tree of at most `most` leaves in place of the round's policy, or None if the budget bought none."""
    runner = round.runner
    found = list[list[Policy]]()
    with runner.budget.at_most(LEARNING_SHARE):
        for series in lessons(round, most, rule):
            found.append(series)
    if not found:
        return None
    # Until episodes say otherwise, trust the latest fit that stands alone.
    found.sort(key=lambda series: not series[-1].defers)
    by_root = {tree_of(series[-1]).root: series for series in reversed(found)}
    finalists = list(by_root.values())
    gains = _gains(round, [series[-1] for series in finalists], baseline, PILOT_SHARE / 3)[0]
    series = finalists[_best(gains, [DEFERRING_SHARE * series[-1].defers for series in finalists])]

    places = np.linspace(0, 1, MOST_SIZES) ** 2 * (len(series) - 1) if len(series) > MOST_SIZES else range(len(series))
    field = [series[place] for place in np.unique(np.round(places).astype(int))[::-1]]
    trees: list[Tree] = list(map(tree_of, field))
    gains, old = _gains(round, [*field, round.policy], baseline, 2 * PILOT_SHARE / 3)
    if not len(old):
        return PickedTree(field[0])
    best = _best(gains[:-1], [LEAF_SHARE * tree.leaves + DEFERRING_SHARE * tree.defers for tree in trees])
    # Only the winner's returns count towards the cap, since no other tree is ever handed over.
    runner.note(old + gains[best])
    sizes = [_size(tree.leaves, own) for tree, own in zip(trees, gains, strict=False)]
    return PickedTree(field[best], (*reversed(sizes), _size(None, gains[-1])))


def _gains(round: Round, field: list[Policy], baseline: Policy, share: float) -> tuple[np.ndarray, np.ndarray]:
    """(field, episodes) the gains over the baseline on shared episodes, and (episodes,) the baseline's returns."""
    runner = round.runner
    returns = np.zeros((len(field) + 1, 0))
    count = 2
    with runner.budget.at_most(share):
        while count:
            keys = round.stream.keys(count)
            new = [runner.scores(runner.play(policy, keys, warmup=runner.objective.warmup)) for policy in field]
            returns = np.hstack([returns, [*new, runner.returns(baseline, keys).values]])
            played = returns.shape[1]
            affordable = runner.affordable_steps(0.6) / (len(returns) * runner.mean_length)
            count = int(min(max(4 * played, runner.pace(*field).min_batch), MOST_EPISODES - played, affordable))
    return returns[:-1] - returns[-1], returns[-1]


def _best(gains: np.ndarray, handicaps: list[float]) -> int:
    """The first row, unless another beats it by more than noise. A handicap is a share of the greatest gain."""
    if gains.shape[1] < 2:
        return 0
    leads = [Estimate.of(own - gains[0]) for own in gains]
    most = np.abs(gains.mean(axis=1).max())
    return int(np.argmax([lead.mean - lead.error - share * most for lead, share in zip(leads, handicaps, strict=True)]))


def _size(leaves: int | None, gains: np.ndarray) -> TreeSize:
    gain = Estimate.of(gains)
    return TreeSize(leaves, gain.mean, gain.error if len(gains) > 1 else None)
