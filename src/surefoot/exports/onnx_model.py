"""A policy of networks and tables as an ONNX model, from the env's own observation to its own action."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from surefoot.errors import SurefootError
from surefoot.exports.lookup import named_leaves
from surefoot.exports.onnx_graph import Graph
from surefoot.networks.network import Network
from surefoot.policies.components import Component
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Ranking, Table, Uniform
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
    codes: str  # (batch, width)
    dtype: type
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
        assert isinstance(component, Neural)
        scores = self._scores(component.network)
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

    def _first(self, columns: int) -> str:
        return self.graph("Gather", self.codes, np.arange(columns, dtype=np.int64), axis=1)

    def _state(self) -> str:
        """(batch,) each observation's row in a table. One that is not valid gets the first."""
        graph = self.graph
        encoding = self.interface.observations
        strides = encoding.count // np.cumprod(encoding.categories)
        digits = graph("Sub", graph.cast(self._first(encoding.size), np.int64), encoding.lows)
        state = graph.row_sums(graph("Mul", digits, strides))
        return graph.reshape(graph("Mul", state, graph.cast(self.valid, np.int64)), -1)

    def _scores(self, network: Network) -> str:
        graph = self.graph
        width = len(network.centre)
        columns = graph.reshape(self._first(int(network.repeats) * width), -1, width)
        origins, remainders = network.split_centre()
        centred = graph("Sub", graph("Sub", columns, origins.astype(self.dtype)), remainders.astype(self.dtype))
        values = graph.cast(graph("Mul", centred, network.scale.astype(self.dtype)), np.float32)
        if network.categories.any():
            sources = np.repeat(np.arange(width, dtype=np.int64), network.categories)
            levels = np.concatenate([np.arange(count, dtype=np.int64) for count in network.categories])
            repeated = graph.cast(graph("Gather", columns, sources, axis=1), np.int64)
            hot = graph.cast(graph("Equal", repeated, levels + network.lows[sources]), np.float32)
            values = graph("Concat", values, hot, axis=1)
        for depth, (matrix, bias) in enumerate(network.layers()):
            values = graph("Gemm", graph("Relu", values) if depth else values, matrix, bias)
        return graph.reshape(values, -1, int(network.repeats * network.sizes[-1]))


def _read(graph: Graph, interface: Interface) -> _Batch:
    encoding = interface.observations
    actions = interface.action_space.outputs
    dtype = np.float32 if _fits_float32(encoding) else np.float64
    parts = [
        graph.reshape(graph.cast(_input_codes(graph, name, leaf), dtype), -1, leaf.size)
        for name, leaf in named_leaves("observation", encoding)
    ]
    codes = graph("Concat", *parts, axis=1)
    valid = graph("Not", graph.any(graph("Not", _inside(graph, encoding, codes, dtype))))
    if interface.masked:
        mask = graph.input("mask", bool, [actions])
        valid = graph("And", valid, graph.any(mask))
    else:
        mask = graph("Or", valid, np.ones((1, actions), bool))  # all true, with a row for each observation
    if interface.timed:
        time_left = graph.reshape(graph.cast(graph.input("time_left", np.int64, []), dtype), -1, 1)
        codes = graph("Concat", codes, time_left, axis=1)
    return _Batch(graph, interface, codes, dtype, mask, graph.cast(mask, np.float32), valid, actions)


def _input_codes(graph: Graph, name: str, leaf: Encoding) -> str:
    """The input as it is, or for `Choices` each value's position, with −1 for one that is not among them."""
    if not leaf.values:
        return graph.input(name, leaf.dtype, leaf.shape)
    values = _choices(name, leaf)
    given = graph.input(name, values.dtype, [])
    positions = list(range(len(values)))
    if values.dtype == object:
        # Opset 13 cannot compare strings.
        return graph.label_encoder(given, keys_strings=list(values), values_int64s=positions, default_int64=-1)
    matches = graph("Equal", graph.reshape(given, -1, 1), values)
    return graph("Sub", graph.row_sums(graph("Mul", graph.cast(matches, np.int64), np.add(positions, 1))), np.int64(1))


def _choices(name: str, leaf: Encoding) -> np.ndarray:
    """The values of `Choices` as one tensor: of strings, flags, int64 or float64."""
    words = [isinstance(value, str) for value in leaf.values]
    if any(words) and not all(words):
        raise SurefootError(
            f"The values of {name} mix words and numbers, which one ONNX tensor cannot hold. Make them all words, or "
            "export to CSV."
        )
    return np.array(leaf.values, object if all(words) else None)


def _fits_float32(encoding: Encoding) -> bool:
    """Some runtimes have no float64, so it is used only where an observation would lose digits without it."""
    small = (np.abs(encoding.lows) + encoding.categories).max() < 2**24
    return bool(small) and all(leaf.counts or np.can_cast(leaf.dtype, np.float32) for leaf in encoding.leaves())


def _inside(graph: Graph, encoding: Encoding, codes: str, dtype: type) -> str:
    """(batch, size) whether each number is finite and, in a finite column, one of its values."""
    finite = encoding.categories > 0
    below: np.ndarray = np.where(finite, encoding.lows - 1, -np.inf).astype(dtype)
    above: np.ndarray = np.where(finite, encoding.lows + encoding.categories, np.inf).astype(dtype)
    return graph("And", graph("Greater", codes, below), graph("Less", codes, above))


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
            values = _choices(name, leaf)[values]
        graph.output(name, graph("Gather", values, index), values.dtype, leaf.shape)
        start += leaf.size
