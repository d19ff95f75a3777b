"""The component that acts by a decision tree."""

from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from surefoot.policies import kernels, tree_kernels
from surefoot.policies.components import Arrays, Component, View
from surefoot.policies.policy import Policy
from surefoot.policies.tree_nodes import MOST_LEAVES, Among, AtMost, Leaf, Node, Terms, leaves_of, walk
from surefoot.spaces.actions import ActionSpace, one_hot
from surefoot.spaces.interface import Interface


@dataclass(frozen=True, eq=False)
class Tree(Component):
    """A leaf's values are clipped to the space, and rounded where it holds whole numbers."""

    interface: Interface
    root: Node

    kind = "tree"
    is_plain = True

    @cached_property
    def leaves(self) -> int:
        return len(leaves_of(self.root))

    @cached_property
    def defers(self) -> bool:
        return any(leaf.defers for leaf in leaves_of(self.root))

    @cached_property
    def corrects(self) -> bool:
        return self.defers and self.interface.vectors is not None

    @cached_property
    def program(self) -> np.ndarray:
        actions = self.interface.actions
        body = tree_kernels.entries(self.root, actions.lows, actions.categories)
        return kernels.as_program((kernels.TREE, self.defers), body)

    def is_deterministic(self, interface: Interface) -> bool:
        return True

    def probabilities(self, view: View) -> np.ndarray:
        actions = kernels.choose(self.program, view.codes, view.masks, np.zeros(len(view)))
        return one_hot(actions, view.masks.shape[1])

    def act(self, space: ActionSpace, memory: np.ndarray | None, view: View, draws: np.ndarray) -> np.ndarray:
        vectors = self.interface.vectors
        if vectors is None:
            return kernels.choose(self.program, view.codes, view.masks, draws)
        actions = np.array(view.proposed, np.float64, order="C") if self.defers else space.empty(len(view))
        codes = np.require(view.codes, np.float64, ["C", "W"])
        masks = np.require(view.masks, bool, ["C", "W"])
        tree_kernels.fill_vector_actions(self.program, codes, masks, vectors.table, actions)
        return actions

    def to_arrays(self) -> Arrays:
        return {"root": np.frombuffer(msgspec.json.encode(self.root), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Arrays, interface: Interface) -> "Tree":
        """Native code trusts a tree's columns and sizes, so they are checked against the spaces first."""
        root: Node = msgspec.json.decode(arrays["root"].tobytes(), type=Node)
        nodes = [node for _, node in walk(root)]
        if len(nodes) >= 2 * MOST_LEAVES or not all(_fits(node, interface) for node in nodes):
            raise ValueError("a tree for other observations or actions")
        return cls(interface, root)


def tree_of(policy: Policy) -> Tree:
    assert isinstance(policy.heaviest, Tree)
    return policy.heaviest


def _fits(node: Node, interface: Interface) -> bool:
    def reads_codes(terms: Terms) -> bool:
        return len(terms) <= interface.width and all(0 <= column < interface.width for column, _ in terms)

    if isinstance(node, Leaf):
        return len(node.formulas) in (0, interface.actions.size) and all(
            reads_codes(formula.terms) and (interface.vectors is not None or not formula.from_rule)
            for formula in node.formulas
        )
    match node.test:
        case AtMost(terms):
            return reads_codes(terms)
        case Among(column, values):
            return (
                0 <= column < interface.observations.size and len(values) <= interface.observations.categories[column]
            )
