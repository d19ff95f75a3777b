"""The part of an ONNX model that gives a vector action. It mirrors `Correction` and `Tree`."""

from functools import partial, reduce

import numpy as np

from surefoot.exports.lookup import named_leaves
from surefoot.exports.onnx_graph import Graph
from surefoot.exports.onnx_inputs import Inputs, choice_values, network_outputs, read_inputs
from surefoot.exports.onnx_trees import tree_values
from surefoot.policies.correction import Correction
from surefoot.policies.heads import Head
from surefoot.policies.policy import Policy
from surefoot.policies.tree import Tree
from surefoot.spaces.vectors import Vectors

_LOWEST = np.finfo(np.float64).min


def give_vector_action(graph: Graph, policy: Policy, space: Vectors) -> None:
    """The policy is one network or tree that stands free."""
    [component] = policy.components
    inputs = read_inputs(graph, policy.interface)
    mask = graph.input("mask", bool, [space.mask_width]) if space.mask_width else None
    inputs = inputs.with_time(graph, policy.interface)
    if isinstance(component, Tree):
        head = Head(space, np.ones(space.size, bool))
        outputs = settled(graph, tree_values(graph, inputs, component), space.lows, space.highs, space.whole)
    else:
        assert isinstance(component, Correction)
        head = Head(space, component.ordered)
        outputs = _summed_networks(graph, inputs, component)
    clipped = head.ordered & ((space.counts == 0) | (mask is None))
    pieces = [_clipped(graph, head, outputs, np.flatnonzero(clipped))] if clipped.any() else []
    order = np.flatnonzero(clipped).tolist()
    valid = inputs.valid
    # Choices with as many values as each other, and read alike, are decided together.
    for count, ordered in sorted({*zip(space.counts[~clipped].tolist(), head.ordered[~clipped].tolist(), strict=True)}):
        group = np.flatnonzero(~clipped & (space.counts == count) & (head.ordered == ordered))
        scores = _scores(graph, head, outputs, group)
        if mask is not None:
            legal = graph("Gather", mask, space.first_flags[group, None] + np.arange(count), axis=1)
            scores = graph("Where", legal, graph("Max", scores, _LOWEST), np.float64(-np.inf))
            fewest = graph(
                "ReduceMin", graph("ReduceMax", graph.cast(legal, np.float32), axes=[2], keepdims=0), axes=[1]
            )
            valid = graph("And", valid, graph.cast(fewest, bool))
        pieces.append(
            graph("Add", graph.cast(graph("ArgMax", scores, axis=2, keepdims=0), np.float64), space.lows[group])
        )
        order += group.tolist()
    _give(graph, space, graph("Concat", *pieces, axis=1), np.argsort(order))
    graph.output("valid", graph.reshape(valid, -1), bool, [])


def _summed_networks(graph: Graph, inputs: Inputs, component: Correction) -> str:
    terms = [
        graph("Mul", graph.cast(network_outputs(graph, inputs, network), np.float64), np.float64(np.float32(share)))
        for network, share in zip(component.networks, component.shares, strict=True)
    ]
    # An observation that is not valid still gets an action in the space.
    outputs = graph("Where", inputs.valid, reduce(partial(graph, "Add"), terms), np.float64(0))
    if component.reach is None:
        return outputs
    reach = component.reach.astype(np.float32).astype(np.float64)
    return graph("Max", graph("Min", outputs, reach), -reach)


def _clipped(graph: Graph, head: Head, outputs: str, group: np.ndarray) -> str:
    space = head.space
    values = graph("Gather", outputs, head.firsts[group], axis=1)
    return settled(graph, values, space.lows[group], space.highs[group], space.whole[group])


def settled(graph: Graph, values: str, lows: np.ndarray, highs: np.ndarray, whole: np.ndarray) -> str:
    """(batch, dimensions) clipped, and rounded where they are `whole`. NaN becomes the lowest."""
    values = graph("Min", graph("Where", graph("Greater", values, lows), values, lows), highs)
    if not whole.any():
        return values
    # Some runtimes have no Floor in float64. A cast cuts towards zero, which is one too many below it.
    halves = graph("Add", graph("Where", whole, values, np.float64(0)), np.float64(0.5))
    cut = graph.cast(graph.cast(halves, np.int64), np.float64)
    return graph("Where", whole, graph("Sub", cut, graph.cast(graph("Greater", cut, halves), np.float64)), values)


def _scores(graph: Graph, head: Head, outputs: str, group: np.ndarray) -> str:
    """(batch, group, values) an ordered choice's values score by how near they are to its output."""
    places = np.arange(head.space.counts[group[0]])
    if not head.ordered[group[0]]:
        return graph("Gather", outputs, head.firsts[group, None] + places, axis=1)
    values = graph("Gather", outputs, head.firsts[group, None], axis=1)
    return graph("Neg", graph("Abs", graph("Sub", values, head.space.lows[group, None] + places)))


def _give(graph: Graph, space: Vectors, codes: str, places: np.ndarray) -> None:
    """An output for each leaf of the space. `places` says which column of the `codes` holds each dimension."""
    first = 0
    for name, leaf in named_leaves("action", space.encoding):
        own = graph("Gather", codes, places[first : first + leaf.size], axis=1)
        value = graph.reshape(graph.cast(own, leaf.dtype), -1, *leaf.shape)
        if leaf.values:
            values = choice_values(name, leaf)
            graph.output(name, graph("Gather", values, value), values.dtype, ())
        else:
            graph.output(name, value, leaf.dtype, leaf.shape)
        first += leaf.size
