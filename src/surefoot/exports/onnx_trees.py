"""The part of an ONNX model that walks a decision tree. It mirrors `tree_kernels`, in float64 and in the same order."""

from collections.abc import Callable, Sequence

import numpy as np

from surefoot.exports.onnx_graph import Graph
from surefoot.exports.onnx_inputs import Inputs
from surefoot.policies.tree import Tree
from surefoot.policies.tree_nodes import Among, Formula, Leaf, Node, Test


def tree_values(graph: Graph, inputs: Inputs, tree: Tree) -> str:
    """(batch, dimensions) the formulas of each observation's leaf. They are 0 where the rule decides."""
    codes = graph.cast(inputs.codes, np.float64)
    nothing = [Formula(0.0)] * tree.interface.actions.size
    return _by_leaf(graph, codes, tree.root, lambda leaf: _values(graph, codes, leaf.formulas or nothing))


def tree_defers(graph: Graph, inputs: Inputs, tree: Tree) -> str:
    """(batch, 1) 1 where the leaf leaves the choice to the rule, and else 0."""
    codes = graph.cast(inputs.codes, np.float64)
    flags = _by_leaf(graph, codes, tree.root, lambda leaf: _values(graph, codes, [Formula(float(leaf.defers))]))
    return graph.cast(flags, np.float32)


def _by_leaf(graph: Graph, codes: str, node: Node, of_leaf: Callable[[Leaf], str]) -> str:
    if isinstance(node, Leaf):
        return of_leaf(node)
    sides = (_by_leaf(graph, codes, side, of_leaf) for side in (node.yes, node.no))
    return graph("Where", _holds(graph, codes, node.test), *sides)


def _holds(graph: Graph, codes: str, test: Test) -> str:
    """(batch, 1)"""
    if isinstance(test, Among):
        seen = graph.cast(graph("Gather", codes, np.array([test.column]), axis=1), np.int64)
        return graph.any(graph("Equal", seen, np.array(test.values, np.int64)))
    total = _values(graph, codes, [Formula(0.0, test.terms)])
    return graph("Not", graph("Greater", total, np.float64(test.threshold)))


def _values(graph: Graph, codes: str, formulas: Sequence[Formula]) -> str:
    """(batch, formulas). A formula with fewer terms than another adds zeros, and one at least gives the batch axis."""
    total: str | np.ndarray = np.array([formula.constant for formula in formulas], np.float64)
    for place in range(max(1, *(len(formula.terms) for formula in formulas))):
        terms = [formula.terms[place] if place < len(formula.terms) else (0, 0.0) for formula in formulas]
        seen = graph("Gather", codes, np.array([column for column, _ in terms], np.int64), axis=1)
        total = graph("Add", total, graph("Mul", seen, np.array([factor for _, factor in terms], np.float64)))
    return str(total)
