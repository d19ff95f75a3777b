"""Moving a tree's thresholds and constants by trial, until it sits just inside the constraints.

The best policy under constraints mixes actions at random, which a tree cannot do. So a tree that imitates it lands on
one side of a limit or the other. Each number is moved a step each way, an integer programme picks the moves that would
be best together if their effects added up, and the search goes on from the best tree so far.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from surefoot.algorithms.contest import Contest
from surefoot.algorithms.trees.leaves import Dimensions
from surefoot.algorithms.trees.sums import plain_number
from surefoot.cpi.mixing import best_mixing
from surefoot.policies.policy import Policy
from surefoot.policies.tree import Tree, tree_of
from surefoot.policies.tree_nodes import Among, Leaf, Node, Split, summed

MOST_SWEEPS = 10
# A number's first step, in deviations of what it is compared with or stands for.
FIRST_STEP = 0.2
FIRST_PENALTY = 2.0
PENALTY_GROWTH = 4.0  # whenever a sweep finds nothing better

# The sides taken from the root to a node, and for a leaf which dimension.
Place = tuple[tuple[str, ...], int]
Move = tuple[Place, float]


@dataclass(frozen=True)
class Adjuster:
    contest: Contest
    codes: np.ndarray  # (states, width) a sample, which gives steps their size
    actions: np.ndarray  # (states, dimensions) likewise
    dimensions: Dimensions

    def adjusted(self, start: Policy) -> Iterator[Policy]:
        """Every tree that is tried, once it has played."""
        known = {tree_of(start).root: start}
        centre = start
        scale = FIRST_STEP
        penalty = FIRST_PENALTY

        def moved(moves: list[Move]) -> Policy:
            root = tree_of(centre).root
            for (sides, dimension), value in moves:
                root = _with_number(root, sides, dimension, value)
            return known.setdefault(root, start.with_only(Tree(start.interface, root)))

        for _ in range(MOST_SWEEPS):
            singles = {}
            for move in self._moves(tree_of(centre).root, (), scale):
                if self.contest.play(policy := moved([move])):
                    singles[move] = policy
                    yield policy
            yield from filter(self.contest.play, map(moved, self._combinations(centre, singles)))
            best = self._best(list(filter(self.contest.has_played, known.values())), penalty)
            if best is centre:
                scale /= 2
                penalty *= PENALTY_GROWTH
            centre = best

    def _best(self, trees: list[Policy], penalty: float) -> Policy:
        """A shortfall costs `penalty` times what room is worth. Putting safety first would leap to a poor tree."""
        columns = [*trees, self.contest.trials.baseline, self.contest.trials.round.policy]
        gains = np.array([self.contest.gains(policy).mean() for policy in columns])
        rooms = np.array(list(map(self.contest.room, columns)))
        shortfalls = -np.minimum(rooms, 0)
        mixing = best_mixing(gains, rooms)
        merits = -shortfalls.sum(axis=1) if mixing is None else gains - penalty * shortfalls @ mixing.multipliers
        return trees[int(merits[: len(trees)].argmax())]

    def _combinations(self, centre: Policy, singles: dict[Move, Policy]) -> Iterator[list[Move]]:
        """The best sets of moves, of two and of any number. Effects add up less well the more there are."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        if not (moves := list(singles)):
            return
        contest = self.contest
        gains = np.array([(contest.gains(policy) - contest.gains(centre)).mean() for policy in singles.values()])
        rooms = np.array([contest.room(policy) - contest.room(centre) for policy in singles.values()])
        places = list(dict.fromkeys(place for place, _ in moves))
        one_each = LinearConstraint([[place == own for own, _ in moves] for place in places], ub=1)
        inside = LinearConstraint(rooms.T, lb=-contest.room(centre))
        # Each move costs a trifle, so that those which change nothing are left out.
        costs = 1e-3 - gains / (np.abs(gains).max() or 1)
        for most in (2, 3, len(moves)):
            limits = [one_each, inside, LinearConstraint(np.ones(len(moves)), ub=most)]
            options = {"node_limit": 1_000}
            found = milp(costs, integrality=1, bounds=Bounds(0, 1), constraints=limits, options=options).x
            if found is not None:
                yield [move for move, chosen in zip(moves, found, strict=True) if chosen > 0.5]

    def _moves(self, node: Node, sides: tuple[str, ...], scale: float) -> Iterator[Move]:
        space = self.dimensions
        if isinstance(node, Leaf):
            for dimension, formula in enumerate(node.formulas):
                fixed = not (formula.terms or formula.from_rule)
                whole = space.whole[dimension] and _is_whole(summed(formula.terms, self.codes))
                for value in _beside(formula.constant, scale * self.actions[:, dimension].std(), whole):
                    if not fixed or space.lows[dimension] <= value <= space.highs[dimension]:
                        yield (sides, dimension), value
            return
        if not isinstance(node.test, Among):
            values = summed(node.test.terms, self.codes)
            yield from (((sides, 0), x) for x in _beside(node.test.threshold, scale * values.std(), _is_whole(values)))
        yield from self._moves(node.yes, (*sides, "yes"), scale)
        yield from self._moves(node.no, (*sides, "no"), scale)


def _is_whole(values: np.ndarray) -> bool:
    return bool((values == np.round(values)).all())


def _beside(value: float, step: float, whole: bool) -> list[float]:
    step = max(1, round(step)) if whole else step
    return [plain_number(value + side * step, min(step, 1) if whole else step / 2) for side in (-1, 1)] if step else []


def _with_number(node: Node, sides: tuple[str, ...], dimension: int, value: float) -> Node:
    if sides:
        return replace(node, **{sides[0]: _with_number(getattr(node, sides[0]), sides[1:], dimension, value)})
    if isinstance(node, Split):
        return replace(node, test=replace(node.test, threshold=value))
    formulas = list(node.formulas)
    formulas[dimension] = replace(formulas[dimension], constant=value)
    return Leaf(tuple(formulas))
