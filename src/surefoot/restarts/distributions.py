"""μ as a part of the loop, and the distributions that need no exploring."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.seeding import Stream, spread_picks
from surefoot.simulators.protocol import Restarts, Simulator


@dataclass(frozen=True)
class Start:
    """D itself."""

    def draw(self, simulator: Simulator, count: int, stream: Stream) -> np.ndarray:
        return simulator.start_states(stream.keys(count))


@dataclass(frozen=True)
class Uniform:
    """The whole state space, as the simulator samples it."""

    def draw(self, simulator: Simulator, count: int, stream: Stream) -> np.ndarray:
        return simulator.sample_states(stream.keys(count))


@dataclass(frozen=True, eq=False)
class Sampler:
    """The user's own: a function from a NumPy Generator to one state.

    For a Gymnasium env a state is what the user's `set_state` takes, and `set_state` returns its observation.
    """

    sample: Callable[[np.random.Generator], Any]

    def draw(self, simulator: Simulator, count: int, stream: Stream) -> np.ndarray:
        generator = stream.generator()
        try:
            states = [self.sample(generator) for _ in range(count)]
        except Exception as error:
            raise SurefootError(f"The restart sampler raised {error!r}.") from error
        return simulator.own_states(states, stream)


@dataclass(frozen=True, eq=False)
class States:
    """The user's own list of states, each as likely as the next."""

    states: Sequence[Any]

    def draw(self, simulator: Simulator, count: int, stream: Stream) -> np.ndarray:
        places = stream.generator().integers(len(self.states), size=count)
        return simulator.own_states([self.states[place] for place in places], stream)


@dataclass(frozen=True)
class Mixture:
    parts: tuple[Restarts, ...]
    weights: tuple[float, ...]  # positive; they need not sum to 1

    def draw(self, simulator: Simulator, count: int, stream: Stream) -> np.ndarray:
        picked = spread_picks(np.array(self.weights), count, stream.generator())
        counts = np.bincount(picked, minlength=len(self.parts))
        drawn = [part.draw(simulator, int(n), stream) for part, n in zip(self.parts, counts, strict=True) if n]
        return np.concatenate(drawn)[np.argsort(np.argsort(picked, kind="stable"))]
