"""The start that several bundled problems share."""

from typing import Any

from surefoot.native.jit import cached_njit


@cached_njit(nogil=True)
def start_empty(state: Any, noise: Any, parameters: Any) -> None:
    """A new state is all zeros already."""
