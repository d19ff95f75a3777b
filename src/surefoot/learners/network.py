"""The built-in learner: a small ReLU network, trained by Adam on a loss that the caller supplies."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from itertools import pairwise
from typing import Any

import numpy as np

# A finite column with more values than this enters as a number only.
MOST_CATEGORIES = 1_024

# The gradient of a minibatch's mean loss with respect to its outputs, given the outputs and the rows they belong to.
LossGradient = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass
class Network:
    """Every column of codes enters standardised, and a finite column also enters one-hot.

    With `repeats` above 1, a row of codes holds that many groups of columns, and each group gives one output.
    """

    sizes: np.ndarray  # (layers + 1,) inputs, hidden widths, outputs
    repeats: np.ndarray  # ()
    lows: np.ndarray  # (columns,)
    categories: np.ndarray  # (columns,) 0 where there is no one-hot
    centre: np.ndarray  # (columns,) float32
    scale: np.ndarray  # (columns,) float32
    weights: np.ndarray  # float32: each layer's (inputs, outputs) matrix and then its bias, end to end
    moments: np.ndarray = field(default_factory=lambda: np.zeros((2, 0), np.float32))  # Adam's, once it has run
    updates: np.ndarray = field(default_factory=lambda: np.array(0))

    @classmethod
    def new(
        cls,
        lows: np.ndarray,
        categories: np.ndarray,
        widths: tuple[int, ...],
        generator: np.random.Generator,
        repeats: int = 1,
    ) -> "Network":
        """A network with the hidden and output `widths`, whose outputs start at zero."""
        categories = np.where((categories > 2) & (categories <= MOST_CATEGORIES), categories, 0)
        columns = len(categories)
        sizes = np.array([columns + categories.sum(), *widths])
        weights = np.zeros(weight_count(sizes), np.float32)
        centre, scale = np.zeros(columns, np.float32), np.zeros(columns, np.float32)
        network = cls(sizes, np.array(repeats), lows, categories, centre, scale, weights)
        for depth, (matrix, bias) in enumerate(network.layers()[:-1]):
            active_inputs = len(matrix) if depth else columns + np.count_nonzero(categories)
            matrix[:] = generator.normal(0, math.sqrt((2 if depth else 1) / active_inputs), matrix.shape)
            bias[:] = generator.normal(0, 0 if depth else 0.5, bias.shape)
        return network

    def arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        return {prefix + item.name: getattr(self, item.name) for item in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> "Network":
        """A copy of the network that `arrays` describes."""
        names = [item.name for item in fields(cls) if prefix + item.name in arrays]
        return cls(**{name: np.array(arrays[prefix + name]) for name in names})

    def frozen(self) -> "Network":
        """A copy without the optimiser's state."""
        return Network.from_arrays({k: v for k, v in self.arrays().items() if k not in ("moments", "updates")})

    def layers(self, flat: np.ndarray | None = None) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each layer's matrix and bias, in the weights or in another array laid out like them."""
        flat = self.weights if flat is None else flat
        views, start = [], 0
        for inputs, outputs in pairwise(self.sizes.tolist()):
            end = start + inputs * outputs
            views.append((flat[start:end].reshape(inputs, outputs), flat[end : end + outputs]))
            start = end + outputs
        return views

    def standardise(self, codes: np.ndarray) -> None:
        """Move the input scaling towards that of `codes`, and the first layer against it: outputs do not change."""
        columns = self._columns(codes)
        centre, deviation = columns.mean(axis=0), columns.std(axis=0)
        if self.scale.any():
            known = self.scale > 0
            old_deviation = np.divide(1, self.scale, out=deviation.copy(), where=known)
            centre, deviation = blend(np.where(known, self.centre, centre), old_deviation, centre, deviation)
        varies = deviation > 1e-7 * np.abs(centre) + 1e-30
        scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=varies).astype(np.float32)
        matrix, bias = self.layers()[0]
        numeric = matrix[: len(scale)]
        bias += (((centre.astype(np.float32) - self.centre) * self.scale) @ numeric).astype(np.float32)
        if self.updates:
            numeric *= np.divide(self.scale, scale, out=np.zeros_like(scale), where=varies)[:, None]
        self.centre, self.scale = centre.astype(np.float32), scale

    def inputs(self, codes: np.ndarray) -> np.ndarray:
        """(batch, repeats, inputs) what the first layer sees."""
        columns = self._columns(codes)
        inputs = np.zeros((len(columns), self.sizes[0]), np.float32)
        offset = len(self.centre)
        inputs[:, :offset] = (columns - self.centre) * self.scale
        for column in np.flatnonzero(self.categories):
            inputs[np.arange(len(columns)), offset + columns[:, column].astype(np.int64) - self.lows[column]] = 1
            offset += self.categories[column]
        return inputs.reshape(len(codes), int(self.repeats), -1)

    def outputs(self, codes: np.ndarray) -> np.ndarray:
        """(batch, outputs), computed in blocks so that memory does not grow with the batch."""
        block, layers = max(1, 4_096 // int(self.repeats)), self.layers()
        parts = [_forward(layers, self.inputs(codes[at : at + block]))[-1] for at in range(0, len(codes), block)]
        return np.concatenate(parts).reshape(len(codes), -1)

    def gradient(self, inputs: np.ndarray, loss_gradient: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The loss's gradient with respect to the weights."""
        gradient = np.empty_like(self.weights)
        _backward(self.layers(), self.layers(gradient), inputs, loss_gradient)
        return gradient

    def train(
        self, codes: np.ndarray, loss: LossGradient, rates: list[float], batch: int, generator: np.random.Generator
    ) -> Iterator[None]:
        """One pass over `codes` for each learning rate. It yields now and then, so that the caller can stop it."""
        if not self.moments.size:
            self.moments = np.zeros((2, len(self.weights)), np.float32)
        gradient = np.empty_like(self.weights)
        layers, gradients = self.layers(), self.layers(gradient)
        for rate in rates:
            order = generator.permutation(len(codes))
            for block in np.array_split(order, math.ceil(len(order) / (16 * batch))):
                inputs = self.inputs(codes[block])
                for part in np.array_split(np.arange(len(block)), math.ceil(len(block) / batch)):
                    rows = block[part]
                    _backward(layers, gradients, inputs[part], lambda outputs: loss(outputs, rows))  # noqa: B023
                    self._adam(gradient, rate)
                yield

    def _adam(self, gradient: np.ndarray, rate: float) -> None:
        self.updates = self.updates + 1
        first, second = self.moments
        first += 0.1 * (gradient - first)
        # The floor keeps idle weights' moments out of the denormal range, where arithmetic is very slow.
        first += 1e-20
        second += 0.001 * (gradient * gradient + 1e-20 - second)
        count = int(self.updates)
        self.weights -= (rate * math.sqrt(1 - 0.999**count) / (1 - 0.9**count)) * first / (np.sqrt(second) + 1e-6)

    def _columns(self, codes: np.ndarray) -> np.ndarray:
        return codes[:, : int(self.repeats) * len(self.centre)].reshape(-1, len(self.centre))


def blend(centre: Any, deviation: Any, new_centre: Any, new_deviation: Any) -> tuple[Any, Any]:
    """The mean and deviation of mostly old data and a little new. What a policy now avoids so keeps a sane scale."""
    share, shift = 0.1, new_centre - centre
    variance = (1 - share) * deviation**2 + share * new_deviation**2 + share * (1 - share) * shift**2
    return centre + share * shift, variance**0.5


def weight_count(sizes: np.ndarray) -> int:
    return int(((sizes[:-1] + 1) * sizes[1:]).sum())


def _forward(layers: list[tuple[np.ndarray, np.ndarray]], inputs: np.ndarray) -> list[np.ndarray]:
    activations = [inputs.reshape(-1, inputs.shape[-1])]
    for depth, (matrix, bias) in enumerate(layers, 1):
        values = activations[-1] @ matrix
        values += bias
        activations.append(values if depth == len(layers) else np.maximum(values, 0, out=values))
    return activations


def _backward(
    layers: list[tuple[np.ndarray, np.ndarray]],
    gradients: list[tuple[np.ndarray, np.ndarray]],
    inputs: np.ndarray,
    loss_gradient: Callable[[np.ndarray], np.ndarray],
) -> None:
    *activations, outputs = _forward(layers, inputs)
    error = loss_gradient(outputs.reshape(len(inputs), -1)).astype(outputs.dtype, copy=False).reshape(outputs.shape)
    for depth in reversed(range(len(layers))):
        np.matmul(activations[depth].T, error, out=gradients[depth][0])
        error.sum(axis=0, out=gradients[depth][1])
        if depth:
            error = error @ layers[depth][0].T
            error *= activations[depth] > 0
