"""The trees of each size that lose least on a sample.

A tree grows by its best split, and is then pruned back. After each change every node is chosen again given the others,
which undoes many of the mistakes of greedy growth (alternating optimisation; Carreira-Perpiñán and Tavallali, 2018).
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from surefoot.algorithms.trees import leaves, splits
from surefoot.algorithms.trees.leaves import LeafFitter
from surefoot.algorithms.trees.splits import Splitter
from surefoot.policies.tree_nodes import RULE, Formula, Leaf, Node, Split, Test, leaves_of
from surefoot.seeding import spread_picks

# What a term costs, as a share of the regret that there is to be saved. So of two equal trees the plainer wins.
TERM_CHARGE = 0.001
# Splits choose among a pool of leaves. It starts with the commonest actions, and with fits to small regions.
COMMON_ACTIONS = 32
REGIONS = 32
MOST_POOLED = 256
OVERGROWTH = 1.5


class Grower:
    """`stake` is the regret that there is to be saved. `check` is called often, and raises if time is up."""

    def __init__(
        self, fitter: LeafFitter, splitter: Splitter, stake: float, defers: bool, check: Callable[[], None]
    ) -> None:
        self.fitter = fitter
        self.splitter = splitter
        self.sample = fitter.sample
        self.charge = TERM_CHARGE * stake
        self.defers = defers
        self.check = check
        self.everything = np.arange(len(self.sample))
        self._costs = dict[Leaf, np.ndarray]()
        self._answers = dict[Test, np.ndarray]()
        self._leaves = dict[bytes, Leaf]()
        self._stumps = dict[bytes, Node]()
        self._pool = list[Leaf]()
        self._pooled_costs = np.zeros((len(self.sample), 0), np.float32)
        self._pooled_charges = np.zeros(0)

    def trees(self, most: int, earlier: Iterable[Node] = ()) -> list[Node]:
        """Of at most `most` leaves, in order of size, each better than the last. `earlier` trees are tried too."""
        best = dict[int, tuple[float, Node]]()

        def keep(tree: Node) -> Node:
            found = (self.cost(tree, self.everything), tree)
            size = len(leaves_of(tree))
            best[size] = min(best.get(size, found), found, key=lambda pair: pair[0])
            return tree

        earlier = list(earlier)
        self._add_to_pool([*self._first_leaves(), *(leaf for tree in earlier for leaf in leaves_of(tree))])
        for old in earlier:
            keep(self._improved(old, self.everything))
        keep(self._leaf(self.everything))
        for size in range(1, round(OVERGROWTH * most)):
            if size in best and (grown := self._best_of(self._grown(best[size][1], self.everything))) is not None:
                keep(grown)
        for size in range(max(best), 2, -1):
            if size in best and (pruned := self._best_of(self._pruned(best[size][1], self.everything))) is not None:
                keep(pruned)
        found = list[tuple[float, Node]]()
        for size in sorted(best):
            if size <= most and (not found or best[size][0] < found[-1][0]):
                found.append(best[size])
        return [tree for _, tree in found]

    def cost(self, node: Node, rows: np.ndarray) -> float:
        """The weighted regret in these states, plus the charges for all that there is to read."""
        if isinstance(node, Leaf):
            return float(self._costs_of(node)[rows].sum(dtype=np.float64)) + self._charge_of(node)
        yes, no = self._sides(node.test, rows)
        return self.charge * (1 + splits.length_of(node.test)) + self.cost(node.yes, yes) + self.cost(node.no, no)

    def _best_of(self, changes: Iterator[tuple[float, Node]]) -> Node | None:
        self.check()
        _, tree = min(changes, key=lambda pair: pair[0], default=(0.0, None))
        return None if tree is None else self._improved(self._improved(tree, self.everything), self.everything)

    def _grown(self, node: Node, rows: np.ndarray) -> Iterator[tuple[float, Node]]:
        """The node with each of its leaves split in turn, and by how much that changes the cost."""
        if isinstance(node, Split):
            yield from self._below(node, rows, self._grown)
        elif isinstance(stump := self._stump(rows), Split):
            yield self.cost(stump, rows) - self.cost(node, rows), stump

    def _pruned(self, node: Node, rows: np.ndarray) -> Iterator[tuple[float, Node]]:
        """As `_grown`, with each leaf removed in turn."""
        if isinstance(node, Split):
            yield from self._below(node, rows, self._pruned)
            for dropped, kept in ((node.yes, node.no), (node.no, node.yes)):
                if isinstance(dropped, Leaf):
                    smaller = self._leaf(rows) if isinstance(kept, Leaf) else kept
                    yield self.cost(smaller, rows) - self.cost(node, rows), smaller

    def _below(
        self, node: Split, rows: np.ndarray, changes: Callable[[Node, np.ndarray], Iterator[tuple[float, Node]]]
    ) -> Iterator[tuple[float, Node]]:
        yes, no = self._sides(node.test, rows)
        yield from ((change, Split(node.test, side, node.no)) for change, side in changes(node.yes, yes))
        yield from ((change, Split(node.test, node.yes, side)) for change, side in changes(node.no, no))

    def _improved(self, node: Node, rows: np.ndarray) -> Node:
        """From the top down, each test and each leaf chosen again given all the rest. The cost never rises."""
        if isinstance(node, Leaf):
            return self._cheapest(rows, node, self._leaf(rows))
        costs = np.zeros((len(self.sample), 2), np.float32)
        for option, side in enumerate((node.yes, node.no)):
            self._fill_costs(side, rows, costs[:, option])
        offers: list[Node] = [node]
        if (test := self.splitter.best(rows, costs, np.zeros(2), self.charge)) not in (None, node.test):
            assert test is not None
            offers += [Split(test, node.yes, node.no), Split(test, node.no, node.yes)]
        if isinstance(node.yes, Leaf) and isinstance(node.no, Leaf) and isinstance(stump := self._stump(rows), Split):
            offers.append(stump)
        split = self._cheapest(rows, *offers)
        assert isinstance(split, Split)
        yes, no = self._sides(split.test, rows)
        if not len(yes) or not len(no):
            return self._improved(split.yes if len(yes) else split.no, rows)
        sides = self._improved(split.yes, yes), self._improved(split.no, no)
        return sides[0] if sides[0] == sides[1] else Split(split.test, *sides)

    def _stump(self, rows: np.ndarray) -> Node:
        """The best split into two leaves, or one leaf if nothing parts the states."""
        if (key := rows.tobytes()) not in self._stumps:
            self._stumps[key] = self._leaf(rows)
            test = self.splitter.best(rows, self._pooled_costs, self._pooled_charges, self.charge)
            if test is not None and all(map(len, sides := self._sides(test, rows))):
                self._stumps[key] = Split(test, *map(self._leaf, sides))
        return self._stumps[key]

    def _leaf(self, rows: np.ndarray) -> Leaf:
        if (key := rows.tobytes()) not in self._leaves:
            totals = self._pooled_costs[rows].sum(axis=0, dtype=np.float64) + self._pooled_charges
            pooled = self._pool[int(totals.argmin())]
            leaf = self._cheapest(rows, pooled, self._fitted(rows))
            assert isinstance(leaf, Leaf)
            self._add_to_pool([leaf])
            self._leaves[key] = leaf
        return self._leaves[key]

    def _fitted(self, rows: np.ndarray) -> Leaf:
        self.check()
        leaf = self.fitter.fit(rows, self.charge, self.defers)
        return RULE if all(formula == Formula(0.0, from_rule=True) for formula in leaf.formulas) else leaf

    def _first_leaves(self) -> Iterator[Leaf]:
        sample = self.sample
        yield from [RULE] * self.defers
        actions, places = np.unique(sample.taught, axis=0, return_inverse=True)
        if self.fitter.dimensions.whole.all():
            for place in np.argsort(-np.bincount(places.ravel(), sample.weights), kind="stable")[:COMMON_ACTIONS]:
                yield Leaf(tuple(map(Formula, actions[place].tolist())))
        yield self._fitted(self.everything)
        generator = self.fitter.generator
        bins = self.splitter.bins
        for centre in spread_picks(sample.weights, REGIONS, generator) if len(bins) else ():
            # A region is the states on one state's side of a few random cuts.
            rows = self.everything
            for own in bins[generator.integers(len(bins), size=generator.integers(1, 5))]:
                cut = own[generator.choice(rows)]
                rows = rows[(own[rows] <= cut) == (own[centre] <= cut)]
            yield self._fitted(rows)

    def _add_to_pool(self, offered: list[Leaf]) -> None:
        new = [leaf for leaf in dict.fromkeys(offered) if leaf not in self._pool][: MOST_POOLED - len(self._pool)]
        if new:
            self._pool += new
            self._pooled_costs = np.column_stack([self._pooled_costs, *map(self._costs_of, new)])
            self._pooled_charges = np.append(self._pooled_charges, list(map(self._charge_of, new)))

    def _cheapest(self, rows: np.ndarray, *nodes: Node) -> Node:
        return nodes[0] if len(set(nodes)) == 1 else min(nodes, key=lambda node: self.cost(node, rows))

    def _fill_costs(self, node: Node, rows: np.ndarray, costs: np.ndarray) -> None:
        if isinstance(node, Leaf):
            costs[rows] = self._costs_of(node)[rows]
            return
        for side, own in zip((node.yes, node.no), self._sides(node.test, rows), strict=True):
            self._fill_costs(side, own, costs)

    def _costs_of(self, leaf: Leaf) -> np.ndarray:
        if leaf not in self._costs:
            regrets = self.fitter.regrets.of(self.everything, self.fitter.actions(leaf))
            self._costs[leaf] = np.minimum(self.sample.weights * regrets, 1e30).astype(np.float32)
        return self._costs[leaf]

    def _charge_of(self, leaf: Leaf) -> float:
        return self.charge * sum(map(leaves.length_of, leaf.formulas))

    def _sides(self, test: Test, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if test not in self._answers:
            self._answers[test] = test.holds(self.sample.codes)
        holds = self._answers[test][rows]
        return rows[holds], rows[~holds]
