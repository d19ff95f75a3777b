"""A policy of networks and tables as an ONNX model, from the env's own observation to its own action."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from surefoot.exports.lookup import named_leaves
from surefoot.exports.onnx_graph import Graph
from surefoot.exports.onnx_inputs import Inputs, choice_values, network_outputs, read_inputs
from surefoot.exports.onnx_trees import tree_defers, tree_values
from surefoot.exports.onnx_vectors import give_vector_action, settled
from surefoot.policies.components import Component
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Ranking, Table, Uniform
from surefoot.policies.tree import Tree
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.interface import Interface

_ZERO = np.float32(0)
_LOWEST = np.finfo(np.float32).min
_NEVER = np.float32(-np.inf)
_BELOW_ONE = np.nextafter(np.float32(1), _ZERO)


def onnx_model(policy: Policy, description: str, metadata: Mapping[str, str]) -> bytes:
    """docs/deploying.md lists the inputs and outputs."""
    graph = Graph()
    interface = policy.interface
    if interface.vectors:
        give_vector_action(graph, policy, interface.vectors)
        return graph.serialised(description, metadata)
    batch = _read(graph, interface)
    shares = [
        graph("Mul", batch.probabilities(component, policy.anchor), np.float32(weight))
        for component, weight in zip(policy.components, policy.weights, strict=True)
    ]
    probabilities = reduce(partial(graph, "Add"), shares)
    graph.output("probabilities", probabilities, np.float32, [interface.action_space.outputs])
    scores = probabilities
    valid = batch.valid
    if not policy.is_deterministic:
        # A runtime seeds its own generator alike each time that it opens a model, so the caller brings the draw.
        draw = graph.reshape(graph.input("draw", np.float32, []), -1, 1)
        scores = _past_the_draw(graph, probabilities, draw)
        valid = graph("And", valid, _is_unit(graph, draw))
    _give_action(graph, interface.actions, graph("ArgMax", scores, axis=1, keepdims=0))
    graph.output("valid", graph.reshape(valid, -1), bool, [])
    return graph.serialised(description, metadata)


@dataclass(frozen=True)
class _Batch:
    """The graph's counterpart of a `View`. Each method mirrors a component's `probabilities`."""

    graph: Graph
    interface: Interface
    inputs: Inputs
    mask: str  # (batch, actions) flags
    legal: str  # the same as numbers
    valid: str  # (batch, 1)
    options: int  # the width of the mask

    def probabilities(self, component: Component, anchor: Component) -> str:
        graph = self.graph
        if isinstance(component, Uniform):
            return self._normalised(self.legal)
        if isinstance(component, Table):
            weights = graph("Mul", graph("Gather", component.weights, self._state()), self.legal)
            return self._normalised(graph("Where", graph.any(graph("Greater", weights, _ZERO)), weights, self.legal))
        if isinstance(component, Ranking):
            return self._greedy(graph("Gather", component.ranks.astype(np.float32), self._state()))
        if isinstance(component, Tree):
            return self._by_tree(component, anchor)
        assert isinstance(component, Neural)
        scores = network_outputs(graph, self.inputs, component.network)
        if not component.defers:
            return self._by_scores(scores, component.soft)
        # Deferring is one more action, which is always legal.
        actions = self.options
        legal = graph("Pad", self.legal, np.array([0, 0, 0, 1]), np.float32(1))
        wider = replace(self, legal=legal, mask=graph("Greater", legal, _ZERO), options=actions + 1)
        chances = wider._by_scores(scores, component.soft)
        own = graph("Gather", chances, np.arange(actions), axis=1)
        deferring = graph("Gather", chances, np.array([actions]), axis=1)
        return graph("Add", own, graph("Mul", deferring, self.probabilities(anchor, anchor)))

    def _by_tree(self, tree: Tree, anchor: Component) -> str:
        """The nearer an action is to the leaf's, the higher it scores."""
        graph = self.graph
        actions = self.interface.actions
        codes = actions.codes_at(np.arange(actions.count))
        wanted = settled(graph, tree_values(graph, self.inputs, tree), codes[0], codes[-1], np.ones(actions.size, bool))
        misses = graph.cast(graph("Sub", graph.reshape(wanted, -1, 1, actions.size), codes), np.float32)
        own = self._greedy(graph("Neg", graph("ReduceSum", graph("Abs", misses), np.array([2]), keepdims=0)))
        if not tree.defers:
            return own
        defers = graph("Greater", tree_defers(graph, self.inputs, tree), _ZERO)
        return graph("Where", defers, self.probabilities(anchor, anchor), own)

    def _by_scores(self, scores: str, soft: bool) -> str:
        if not soft:
            return self._greedy(scores)
        return self.graph(
            "Mul", self.graph("Softmax", self.graph("Where", self.mask, scores, _NEVER), axis=1), self.legal
        )

    def _normalised(self, weights: str) -> str:
        return self.graph("Div", weights, self.graph.row_sums(weights))

    def _greedy(self, scores: str) -> str:
        graph = self.graph
        best = graph("ArgMax", graph("Where", self.mask, graph("Max", scores, _LOWEST), _NEVER), axis=1)
        return graph.cast(graph("Equal", best, np.arange(self.options, dtype=np.int64)), np.float32)

    def _state(self) -> str:
        """(batch,) each observation's row in a table. One that is not valid gets the first."""
        graph = self.graph
        encoding = self.interface.observations
        strides = encoding.count // np.cumprod(encoding.categories)
        digits = graph("Sub", graph.cast(self.inputs.first(graph, encoding.size), np.int64), encoding.lows)
        state = graph.row_sums(graph("Mul", digits, strides))
        return graph.reshape(graph("Mul", state, graph.cast(self.valid, np.int64)), -1)


def _read(graph: Graph, interface: Interface) -> _Batch:
    actions = interface.action_space.outputs
    inputs = read_inputs(graph, interface)
    valid = inputs.valid
    if interface.masked:
        mask = graph.input("mask", bool, [actions])
        valid = graph("And", valid, graph.any(mask))
    else:
        mask = graph("Or", valid, np.ones((1, actions), bool))  # all true, with a row for each observation
    inputs = inputs.with_time(graph, interface)
    return _Batch(graph, interface, inputs, mask, graph.cast(mask, np.float32), valid, actions)


def _past_the_draw(graph: Graph, probabilities: str, draw: str) -> str:
    """(batch, actions) 1 for each possible action whose cumulative probability exceeds the draw. The first is drawn."""
    cumulative = graph("CumSum", probabilities, np.int64(1))
    # The total is 1 only to rounding, and a float64 draw just below 1 rounds up to it.
    goal = graph("Mul", graph("Min", draw, _BELOW_ONE), graph("ReduceMax", cumulative, axes=[1]))
    past = graph("And", graph("Greater", cumulative, goal), graph("Greater", probabilities, _ZERO))
    return graph.cast(past, np.float32)


def _is_unit(graph: Graph, draw: str) -> str:
    """(batch, 1) whether the draw is between 0 and 1. NaN is not."""
    return graph("And", graph("GreaterOrEqual", draw, _ZERO), graph("LessOrEqual", draw, np.float32(1)))


def _give_action(graph: Graph, actions: Encoding, index: str) -> None:
    codes = actions.codes_at(np.arange(actions.count))
    start = 0
    for name, leaf in named_leaves("action", actions):
        values = codes[:, start : start + leaf.size].astype(leaf.dtype).reshape(-1, *leaf.shape)
        if leaf.values:
            values = choice_values(name, leaf)[values]
        graph.output(name, graph("Gather", values, index), values.dtype, leaf.shape)
        start += leaf.size
