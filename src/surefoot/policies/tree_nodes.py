"""A decision tree as plain data. These structs are also its stored form, so only add fields, with defaults."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

MOST_LEAVES = 64
MOST_DIMENSIONS = 64  # of an action, each of which has a formula in every leaf

# The terms of a sum: a column of the codes, and the factor that it is multiplied by.
Terms = tuple[tuple[int, float], ...]


class _Data(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Formula(_Data, frozen=True):
    """One dimension of an action: the rule's value if `from_rule`, plus the constant, plus each term in turn."""

    constant: float
    terms: Terms = ()
    from_rule: bool = False  # only vector actions can start from the rule's


class AtMost(_Data, frozen=True, tag=True):
    terms: Terms
    threshold: float

    @property
    def columns(self) -> set[int]:
        return {column for column, _ in self.terms}

    def holds(self, codes: np.ndarray) -> np.ndarray:
        return np.asarray(summed(self.terms, codes) <= self.threshold)


class Among(_Data, frozen=True, tag=True):
    column: int
    values: tuple[float, ...]

    @property
    def columns(self) -> set[int]:
        return {self.column}

    def holds(self, codes: np.ndarray) -> np.ndarray:
        return np.isin(codes[:, self.column], self.values)


Test = AtMost | Among


class Leaf(_Data, frozen=True, tag=True):
    """A formula for each dimension of the action. With none, the leaf leaves the choice to the user's rule."""

    formulas: tuple[Formula, ...] = ()

    @property
    def columns(self) -> set[int]:
        return {column for formula in self.formulas for column, _ in formula.terms}

    @property
    def defers(self) -> bool:
        return not self.formulas or any(formula.from_rule for formula in self.formulas)


class Split(_Data, frozen=True, tag=True):
    test: Test
    yes: "Leaf | Split"
    no: "Leaf | Split"


Node = Leaf | Split
RULE = Leaf()
# The tests on the way to a node, each with its answer.
Path = tuple[tuple[Test, bool], ...]


def summed(terms: Terms, codes: np.ndarray) -> np.ndarray:
    """(batch,) added in order, so that it rounds as native code and exported files do."""
    total = np.zeros(len(codes))
    for column, factor in terms:
        total += factor * codes[:, column]
    return total


def walk(node: Node, path: Path = ()) -> Iterator[tuple[Path, Node]]:
    """Every node, each before those below it, and the side of "yes" first."""
    yield path, node
    if isinstance(node, Split):
        yield from walk(node.yes, (*path, (node.test, True)))
        yield from walk(node.no, (*path, (node.test, False)))


def leaves_of(root: Node) -> list[Leaf]:
    return [node for _, node in walk(root) if isinstance(node, Leaf)]
