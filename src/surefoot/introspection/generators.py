"""Reading and seeding random generators in place, so that every alias of one follows."""

import hashlib
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_NUMPY_GLOBAL: Any = np.random.mtrand._rand
_PYTHON_GLOBAL: Any = random.random.__self__  # type: ignore[attr-defined]


def is_generator_type(kind: type) -> bool:
    if issubclass(kind, random.SystemRandom):
        return False
    known = np.random.Generator | np.random.BitGenerator | np.random.RandomState | random.Random
    return issubclass(kind, known) or (kind.__name__ == "Generator" and kind.__module__.startswith("torch"))


def global_generators() -> list[Any]:
    """NumPy's and Python's, and PyTorch's if the user has loaded it."""
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    return [_NUMPY_GLOBAL, _PYTHON_GLOBAL] + ([] if torch is None else [torch])


def is_global(generator: Any) -> bool:
    return generator is _NUMPY_GLOBAL or generator is _PYTHON_GLOBAL


def reseed(generators: Iterable[Any], seed: int) -> None:
    """Give each generator a stream of its own, fixed by `seed` and its place in the list."""
    for place, generator in enumerate(generators):
        digest = hashlib.blake2b(b"%d %d" % (seed, place), digest_size=32).digest()
        _seed(getattr(generator, "bit_generator", generator), int.from_bytes(digest))


def generator_states(generators: Iterable[Any]) -> list[Any]:
    """A value that changes when any of the generators is drawn from or seeded."""
    return [_comparable(_state(generator)) for generator in generators]


@contextmanager
def preserving_states(generators: list[Any]) -> Iterator[None]:
    """Put the generators back afterwards: left seeded, they would repeat their noise in episodes that count."""
    states = saved_states(generators)
    try:
        yield
    finally:
        set_states(generators, states)


def saved_states(generators: Iterable[Any]) -> list[Any]:
    return [_state(generator) for generator in generators]


def set_states(generators: Iterable[Any], states: list[Any]) -> None:
    """Generators past the last state, as of a library that was loaded since, are left alone."""
    for generator, state in zip(generators, states, strict=False):
        _set_state(generator, state)


def _seed(source: Any, entropy: int) -> None:
    if type(source) is np.random.PCG64:  # Gymnasium's kind: ten times quicker than seeding a new one
        words: Any = {"state": entropy >> 128, "inc": entropy & (2**128 - 1) | 1}
        source.state = {"bit_generator": "PCG64", "state": words, "has_uint32": 0, "uinteger": 0}
    elif isinstance(source, np.random.BitGenerator):
        source.state = type(source)(entropy).state
    elif isinstance(source, np.random.RandomState | random.Random):
        source.seed(entropy % 2**32)
    else:
        source.manual_seed(entropy % 2**63)


def _state(generator: Any) -> Any:
    source = getattr(generator, "bit_generator", generator)
    if isinstance(source, np.random.BitGenerator):
        return source.state
    if isinstance(source, np.random.RandomState):
        return source.get_state(legacy=False)
    return source.getstate() if isinstance(source, random.Random) else source.get_state()


def _set_state(generator: Any, state: Any) -> None:
    source = getattr(generator, "bit_generator", generator)
    if isinstance(source, np.random.BitGenerator):
        source.state = state
    elif isinstance(source, random.Random):
        source.setstate(state)
    else:
        source.set_state(state)


def _comparable(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _comparable(part) for key, part in state.items()}
    return np.asarray(state).tobytes() if hasattr(state, "shape") else state
