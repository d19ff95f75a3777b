"""The pilot that picks one of the fitted trees, and measures what each further leaf buys. It certifies nothing."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from surefoot.algorithms.contest import Contest
from surefoot.algorithms.distillation import PILOT_SHARE
from surefoot.algorithms.trees.adjusting import Adjuster
from surefoot.algorithms.trees.lessons import Series, lessons
from surefoot.algorithms.trials import Estimate
from surefoot.cpi.mixing import best_mixing
from surefoot.cpi.parts import Round
from surefoot.policies.policy import Policy
from surefoot.policies.tree import tree_of

# Of the whole budget. Under a limit on steps alone, about half of it is used.
FITTING_SHARE = 0.45
MOST_SIZES = 16
# A further leaf must buy this share of the gain.
LEAF_SHARE = 0.003
# A tree that needs the user's rule is harder to ship, so it must buy this share more than one that stands alone.
DEFERRING_SHARE = 0.03
# Under constraints the pilot also adjusts trees. It has this share of what is left, and plans for so many trials.
ADJUSTING_SHARE = 0.6
ADJUSTING_TRIALS = 150
# A small tree is quick to adjust, so in picking the first one to adjust, a leaf must buy this share of the gain.
FIRST_LEAF_SHARE = 0.03


@dataclass(frozen=True)
class TreeSize:
    """A pilot's estimate of the gain over the baseline. It is not certified."""

    leaves: int | None  # None stands for the run's own policy
    gain: float
    error: float  # its standard error
    defers: bool  # it leaves some choices to the user's rule
    safe: bool  # it was far enough inside every constraint for an audit to prove that


@dataclass(frozen=True)
class PickedTree:
    policy: Policy
    sizes: tuple[TreeSize, ...] = ()


def pick_tree(round: Round, most: int, rule: Policy | None) -> PickedTree | None:
    """A tree of at most `most` leaves in place of the round's policy, or None if the budget bought none."""
    budget = round.runner.budget
    found = list[Series]()
    with budget.at_most(FITTING_SHARE):
        for series in lessons(round, most, rule):
            found.append(series)
    if not found:
        return None
    # Until episodes say otherwise, trust the latest fit that stands alone, and its largest tree.
    found.reverse()
    found.sort(key=lambda series: series.trees[-1].defers)
    contest = None
    if round.runner.constraints:
        deferring = [series for series in found[1:] if series.trees[-1].defers]
        field = [tree for series in (found[0], *deferring[:1]) for tree in _largest_first(series)]
        with budget.at_most(ADJUSTING_SHARE * budget.left):
            contest = Contest.within(round, ADJUSTING_TRIALS)
            _play(contest, [round.policy, *field])
            _add_adjusted(contest, found[0], field)
    else:
        field = _largest_first(_best_series(round, found))
        with budget.at_most(2 * PILOT_SHARE / 3):
            contest = Contest.within(round, len(field) + 2)
            _play(contest, [round.policy, *field])
    if contest is None:
        return PickedTree(field[0])
    winner = _best(contest, field, LEAF_SHARE)
    contest.note(winner)
    return PickedTree(winner, _sizes(contest, field, winner, round.policy))


def _best_series(round: Round, found: list[Series]) -> Series:
    finalists = {series.trees[-1]: series for series in _distinct(found)}
    with round.runner.budget.at_most(PILOT_SHARE / 3):
        if len(finalists) > 1:
            contest = Contest.within(round, len(finalists) + 1)
            _play(contest, finalists)
            return finalists[_best(contest, list(finalists), 0.0)]
    return found[0]


def _distinct(found: list[Series]) -> Iterable[Series]:
    firsts = dict[object, Series]()
    for series in found:
        firsts.setdefault(tree_of(series.trees[-1]).root, series)
    return firsts.values()


def _largest_first(series: Series) -> list[Policy]:
    """Of a long series, mostly the small trees, between which most changes."""
    trees = series.trees
    if len(trees) > MOST_SIZES:
        trees = [trees[place - 1] for place in np.unique(np.geomspace(1, len(trees), MOST_SIZES).round().astype(int))]
    return trees[::-1]


def _play(contest: Contest, policies: Iterable[Policy]) -> None:
    for policy in policies:
        contest.play(policy)


def _best(contest: Contest, field: list[Policy], leaf_share: float) -> Policy:
    return contest.best(field, [_handicap(policy, leaf_share) for policy in field])


def _handicap(policy: Policy, leaf_share: float) -> float:
    return leaf_share * tree_of(policy).leaves + DEFERRING_SHARE * policy.defers


def _add_adjusted(contest: Contest, series: Series, field: list[Policy]) -> None:
    """Adjust the trees that would be best if room to the limits could be bought and sold at its price."""
    round = contest.trials.round
    parts = [round.policy.with_only(part) for part in round.policy.components] if round.policy.is_mixture else []
    fitted = list(filter(contest.has_played, field))
    columns = [*fitted, round.policy, contest.trials.baseline, *filter(contest.play, parts)]
    gains = np.array([contest.gains(policy).mean() for policy in columns])
    rooms = np.array(list(map(contest.room, columns)))
    mixing = best_mixing(gains, rooms)
    worth = np.minimum(rooms, 0).sum(axis=1) if mixing is None else gains + rooms @ mixing.multipliers
    stake = 0 if mixing is None else abs(gains[len(fitted)])
    left = dict(zip(fitted, worth, strict=False))
    adjuster = Adjuster(contest, series.sample.codes, series.sample.taught, series.dimensions)
    for share in [FIRST_LEAF_SHARE, *[LEAF_SHARE] * len(left)][: len(left)]:
        scores = {tree: own - stake * _handicap(tree, share) for tree, own in left.items()}
        del left[start := max(scores, key=scores.__getitem__)]
        for policy in adjuster.adjusted(start):
            if policy not in field:
                field.append(policy)


def _sizes(contest: Contest, field: list[Policy], winner: Policy, own: Policy) -> tuple[TreeSize, ...]:
    """The best tree of each size, and last the run's own policy."""
    if not contest.has_played(winner):
        return ()
    by_size = dict[int, list[Policy]]()
    for policy in filter(contest.has_played, field):
        by_size.setdefault(tree_of(policy).leaves, []).append(policy)
    best: dict[int | None, Policy] = {
        leaves: winner if winner in trees else _best(contest, trees, 0.0) for leaves, trees in sorted(by_size.items())
    }
    found = []
    for leaves, policy in (best | {None: own}).items():
        gain = Estimate.of(contest.gains(policy))
        found.append(TreeSize(leaves, gain.mean, gain.error, policy.defers, not contest.shortfall(policy)))
    return tuple(found)
