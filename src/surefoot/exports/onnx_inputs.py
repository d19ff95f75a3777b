"""An ONNX model's way from the env's own observation to the outputs of a network."""

from dataclasses import dataclass, replace

import numpy as np

from surefoot.errors import SurefootError
from surefoot.exports.lookup import named_leaves
from surefoot.exports.onnx_graph import Graph
from surefoot.networks.network import Network
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.interface import Interface


@dataclass(frozen=True)
class Inputs:
    codes: str  # (batch, width)
    dtype: type
    valid: str  # (batch, 1)

    def first(self, graph: Graph, columns: int) -> str:
        return graph("Gather", self.codes, np.arange(columns, dtype=np.int64), axis=1)

    def with_time(self, graph: Graph, interface: Interface) -> "Inputs":
        if not interface.timed:
            return self
        time_left = graph.reshape(graph.cast(graph.input("time_left", np.int64, []), self.dtype), -1, 1)
        return replace(self, codes=graph("Concat", self.codes, time_left, axis=1))


def read_inputs(graph: Graph, interface: Interface) -> Inputs:
    encoding = interface.observations
    dtype = np.float32 if _fits_float32(encoding) else np.float64
    parts = [
        graph.reshape(graph.cast(_input_codes(graph, name, leaf), dtype), -1, leaf.size)
        for name, leaf in named_leaves("observation", encoding)
    ]
    codes = graph("Concat", *parts, axis=1)
    return Inputs(codes, dtype, graph("Not", graph.any(graph("Not", _inside(graph, encoding, codes, dtype)))))


def network_outputs(graph: Graph, inputs: Inputs, network: Network) -> str:
    width = len(network.centre)
    columns = graph.reshape(inputs.first(graph, int(network.repeats) * width), -1, width)
    origins, remainders = network.split_centre()
    centred = graph("Sub", graph("Sub", columns, origins.astype(inputs.dtype)), remainders.astype(inputs.dtype))
    values = graph.cast(graph("Mul", centred, network.scale.astype(inputs.dtype)), np.float32)
    if network.categories.any():
        sources = np.repeat(np.arange(width, dtype=np.int64), network.categories)
        levels = np.concatenate([np.arange(count, dtype=np.int64) for count in network.categories])
        repeated = graph.cast(graph("Gather", columns, sources, axis=1), np.int64)
        hot = graph.cast(graph("Equal", repeated, levels + network.lows[sources]), np.float32)
        values = graph("Concat", values, hot, axis=1)
    for depth, (matrix, bias) in enumerate(network.layers()):
        values = graph("Gemm", graph("Relu", values) if depth else values, matrix, bias)
    return graph.reshape(values, -1, int(network.repeats * network.sizes[-1]))


def _input_codes(graph: Graph, name: str, leaf: Encoding) -> str:
    """The input as it is, or for `Choices` each value's position, with −1 for one that is not among them."""
    if not leaf.values:
        return graph.input(name, leaf.dtype, leaf.shape)
    values = choice_values(name, leaf)
    given = graph.input(name, values.dtype, [])
    positions = list(range(len(values)))
    if values.dtype == object:
        # Opset 13 cannot compare strings.
        return graph.label_encoder(given, keys_strings=list(values), values_int64s=positions, default_int64=-1)
    matches = graph("Equal", graph.reshape(given, -1, 1), values)
    return graph("Sub", graph.row_sums(graph("Mul", graph.cast(matches, np.int64), np.add(positions, 1))), np.int64(1))


def choice_values(name: str, leaf: Encoding) -> np.ndarray:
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
