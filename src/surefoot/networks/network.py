"""The built-in learner: a small ReLU network, trained by Adam on a loss that the caller supplies."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, fields, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from surefoot.native.matmul import aligned_zeros, padded
from surefoot.networks import forward, training
from surefoot.networks.losses import Loss, linear

# A finite column with more values than this enters as a number only.
MOST_CATEGORIES = 1_024
# Work is counted in rows times weights. Training returns to Python after this much, which takes about 20 ms.
CALL_WORK = 500_000_000
# Less than this is over before a second thread has woken.
SHARED_WORK = 80_000_000

# One of `losses`. Or, far slower, a function from a minibatch's outputs and rows to the gradient of its mean loss.
LossGradient = Loss | Callable[[np.ndarray, np.ndarray], np.ndarray]
# For each pass, a learning rate, or a row of them that take equal turns within it.
Rates = Sequence[float] | np.ndarray


@dataclass
class Network:
    """Every column of codes enters standardised, and a finite column also enters one-hot.

    With `repeats` above 1, a row of codes holds that many groups of columns, and each group gives one output.
    """

    sizes: np.ndarray  # (layers + 1,) inputs, hidden widths, outputs
    repeats: np.ndarray  # ()
    lows: np.ndarray  # (columns,)
    categories: np.ndarray  # (columns,) 0 where there is no one-hot
    centre: np.ndarray  # (columns,)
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
        exact = lows.astype(np.float32) == lows  # native code counts the levels from a float32
        categories = np.where((categories > 2) & (categories <= MOST_CATEGORIES) & exact, categories, 0)
        columns = len(categories)
        sizes = np.array([columns + categories.sum(), *widths])
        weights = np.zeros(weight_count(sizes), np.float32)
        centre = np.zeros(columns)
        scale = np.zeros(columns, np.float32)
        network = cls(sizes, np.array(repeats), lows, categories, centre, scale, weights)
        for depth, (matrix, bias) in enumerate(network.layers()[:-1]):
            active_inputs = len(matrix) if depth else columns + np.count_nonzero(categories)
            matrix[:] = generator.normal(0, math.sqrt((2 if depth else 1) / active_inputs), matrix.shape)
            bias[:] = generator.normal(0, 0 if depth else 0.5, bias.shape)
        return network

    @property
    def output_count(self) -> int:
        """The width of a row of `outputs`."""
        return int(self.repeats * self.sizes[-1])

    def arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        return {prefix + item.name: getattr(self, item.name) for item in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> "Network":
        """A copy of the network that `arrays` describes."""
        names = [item.name for item in fields(cls) if prefix + item.name in arrays]
        return cls(**{name: np.array(arrays[prefix + name]) for name in names})

    def copy(self) -> "Network":
        return Network.from_arrays(self.arrays())

    def frozen(self) -> "Network":
        """A copy without the optimiser's state."""
        return Network.from_arrays({k: v for k, v in self.arrays().items() if k not in ("moments", "updates")})

    def with_outputs(self, kept: slice) -> "Network":
        """A frozen copy with only these outputs."""
        *hidden, (matrix, bias) = self.layers()
        arrays = [*chain.from_iterable(hidden), matrix[:, kept], bias[kept]]
        sizes = np.append(self.sizes[:-1], len(bias[kept]))
        return replace(self.frozen(), sizes=sizes, weights=np.concatenate([array.ravel() for array in arrays]))

    def with_further_output(self, bias: float) -> "Network":
        """A frozen copy with one output more, which is always `bias`."""
        *hidden, (matrix, biases) = self.layers()
        arrays = [*chain.from_iterable(hidden), np.pad(matrix, ((0, 0), (0, 1))), np.append(biases, np.float32(bias))]
        sizes = np.append(self.sizes[:-1], self.sizes[-1] + 1)
        return replace(self.frozen(), sizes=sizes, weights=np.concatenate([array.ravel() for array in arrays]))

    def towards(self, latest: "Network", share: float) -> "Network":
        """A running average, moved `share` of the way to the `latest` weights. Both must scale their inputs alike."""
        weights = self.weights + np.float32(share) * (latest.weights - self.weights)
        return replace(self, weights=weights, updates=latest.updates)

    def in_units(self, units: np.ndarray, origins: np.ndarray) -> "Network":
        """A frozen copy whose outputs are `origins` plus `units` times these."""
        copy = self.frozen()
        matrix, bias = copy.layers()[-1]
        matrix *= units
        bias[:] = bias * units + origins
        return copy

    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each layer's matrix and bias."""
        flat = self.weights
        views = []
        start = 0
        for inputs, outputs in pairwise(self.sizes.tolist()):
            end = start + inputs * outputs
            views.append((flat[start:end].reshape(inputs, outputs), flat[end : end + outputs]))
            start = end + outputs
        return views

    def standardise(self, codes: np.ndarray) -> None:
        """Move the input scaling towards that of `codes`, and the first layer against it: outputs do not change."""
        centre, deviation = spread(self._columns(codes))
        if self.scale.any():
            known = self.scale > 0
            old_deviation = np.divide(1, self.scale, out=deviation.copy(), where=known)
            centre, deviation = blend(np.where(known, self.centre, centre), old_deviation, centre, deviation)
        varies = is_varying(centre, deviation)
        scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=varies).astype(np.float32)
        matrix, bias = self.layers()[0]
        numeric = matrix[: len(scale)]
        bias += (((centre - self.centre) * self.scale) @ numeric).astype(np.float32)
        if self.updates:
            numeric *= np.divide(self.scale, scale, out=np.zeros_like(scale), where=varies)[:, None]
        elif varies.any() and not self.scale.any():
            # The first weights were sized for every column. Among many constant ones, the rest would hardly be heard.
            one_hots = np.count_nonzero(self.categories)
            numeric *= math.sqrt((len(scale) + one_hots) / (varies.sum() + one_hots))
        self.centre = centre
        self.scale = scale

    def split_centre(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre as a float32 origin and a float32 remainder. One float32 would round away a small spread.

        The origin of a one-hot column is its lowest value.
        """
        origins = np.where(self.categories > 0, self.lows, self.centre).astype(np.float32)
        return origins, (self.centre.astype(np.float64) - origins).astype(np.float32)

    def packed(self) -> np.ndarray:
        """The network as native code reads it; see `forward`."""
        origins, remainders = self.split_centre()
        front = np.concatenate([self.sizes, origins, self.categories, remainders, self.scale])
        packed = aligned_zeros(len(front) + int((self.sizes[:-1] + 1) @ padded(self.sizes[1:])), len(front))
        packed[: len(front)] = front
        end = len(front)
        for matrix, bias in self.layers():
            start = end
            end = end + (len(matrix) + 1) * padded(len(bias))
            layer = packed[start:end].reshape(len(matrix) + 1, -1)
            layer[:-1, : len(bias)] = matrix
            layer[-1, : len(bias)] = bias
        layer[-1, len(bias) :] = -np.inf  # so that a padding column never scores highest
        return packed

    def outputs(self, codes: np.ndarray) -> np.ndarray:
        """(batch, outputs)"""
        columns = self._columns(codes)
        outputs = np.empty((len(columns), self.sizes[-1]), np.float32)
        space = aligned_zeros(forward.room(self.sizes, len(self.centre), 1))
        forward.fill_outputs(self.packed(), len(self.sizes) - 1, columns, outputs, space)
        return outputs.reshape(len(codes), self.output_count)

    def input_slopes(self, codes: np.ndarray, output_weights: np.ndarray) -> np.ndarray:
        """(batch, columns) the slope in each column of the outputs' sum under `output_weights` (batch, outputs)."""
        columns = self._columns(codes)
        (matrix, bias), *later = self.layers()
        numeric = matrix[: len(self.scale)]
        values = ((columns - self.centre) * self.scale).astype(np.float32) @ numeric
        values += bias
        first = len(numeric)
        for column in np.flatnonzero(self.categories):
            values += matrix[first + (columns[:, column] - self.lows[column]).astype(np.int64)]
            first += self.categories[column]
        gates = [values > 0]
        for matrix, bias in later[:-1]:
            values = np.maximum(values, 0, out=values) @ matrix
            values += bias
            gates.append(values > 0)
        slopes = output_weights.astype(np.float32)
        for (matrix, _), gate in zip(reversed(later), reversed(gates), strict=False):
            slopes = slopes @ matrix.T
            slopes *= gate
        return np.asarray(slopes @ numeric.T * self.scale)

    def train(
        self,
        codes: np.ndarray,
        loss: LossGradient,
        rates: Rates,
        batch: int,
        generator: np.random.Generator,
        helper: Executor | None = None,
    ) -> Iterator[None]:
        """One pass over `codes` for each of the `rates`. It yields now and then, so that the caller can stop it.

        A thread of the `helper` may share the work, which changes no result.
        """
        if not self.moments.size:
            self.moments = np.zeros((2, len(self.weights)), np.float32)
        columns = self._columns(codes)
        packed = self.packed()
        work = training.workspaces(self.sizes, len(self.centre), int(self.repeats), len(packed), 2 if helper else 1)
        step_work = min(batch, len(codes)) * len(self.weights) * int(self.repeats)
        most_steps = max(1, CALL_WORK // max(1, step_work)) if isinstance(loss, Loss) else 1

        def descend(columns: np.ndarray, loss: Loss, rows: np.ndarray, rates: np.ndarray) -> None:
            shape = (len(columns) // int(self.repeats), self.output_count)
            if (len(loss.starts) - 1, loss.outputs) != shape:  # native code trusts it
                raise ValueError(f"The loss does not fit outputs of the shape {shape}.")
            counts = self.updates + np.arange(1, len(rates) + 1)
            corrected = (rates * np.sqrt(1 - 0.999**counts) / (1 - 0.9**counts)).astype(np.float32)
            terms = (packed, len(self.sizes) - 1, columns, loss, rows, corrected, self.weights, self.moments)
            training.descend(terms, work, helper if len(rates) * step_work >= SHARED_WORK else None)
            self.updates = np.array(counts[-1])

        for rows, own_rates in _minibatches(len(codes), rates, batch, most_steps, generator):
            if isinstance(loss, Loss):
                descend(columns, loss, rows, own_rates)
            else:
                slopes = linear(len(rows) * loss(self.outputs(codes[rows]), rows))
                descend(self._columns(codes[rows]), slopes, np.arange(len(rows)), own_rates)
            yield

    def _columns(self, codes: np.ndarray) -> np.ndarray:
        """(batch × repeats, columns)"""
        used = np.require(codes[:, : int(self.repeats) * len(self.centre)], np.float64, ["C", "W"])
        return used.reshape(len(codes) * int(self.repeats), len(self.centre))


def _minibatches(
    count: int, rates: Rates, batch: int, most_steps: int, generator: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows and the rates of up to `most_steps` minibatches at a time, from shuffled passes over `count` rows."""
    steps = math.ceil(count / batch)
    turns = np.reshape(rates, (len(rates), -1))
    table = turns[:, np.arange(steps) * turns.shape[1] // steps]
    passes = max(1, most_steps // steps)
    for first in range(0, len(table), passes):
        own = table[first : first + passes]
        rows = np.concatenate([generator.permutation(count) for _ in own])
        for start in range(0, own.size, most_steps):
            stop = start + most_steps
            yield rows[start * count // steps : stop * count // steps], own.ravel()[start:stop]


def spread(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation: as NumPy's own, but several times quicker on a tall, narrow array."""
    sums = np.zeros((2, columns.shape[1]))
    forward.add_moments(np.require(columns, np.float64, ["C", "W"]), sums)
    return sums[0], np.sqrt(sums[1] / len(columns))


def is_varying(centre: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Which columns vary by more than the rounding of a float64."""
    return np.asarray(deviation > 1e-14 * np.abs(centre) + 1e-30)


def blend(centre: Any, deviation: Any, new_centre: Any, new_deviation: Any) -> tuple[Any, Any]:
    """The mean and deviation of mostly old data and a little new. What a policy now avoids so keeps a sane scale."""
    share = 0.1
    shift = new_centre - centre
    variance = (1 - share) * deviation**2 + share * new_deviation**2 + share * (1 - share) * shift**2
    return centre + share * shift, variance**0.5


def weight_count(sizes: np.ndarray) -> int:
    return int(((sizes[:-1] + 1) * sizes[1:]).sum())
