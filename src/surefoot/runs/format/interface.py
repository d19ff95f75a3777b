"""The stored form of a problem's observations and actions."""

from typing import Literal

from surefoot.runs.format import Pinned


class Encoding(Pinned, frozen=True, omit_defaults=True):
    kind: Literal["discrete", "array", "tuple", "dict"]
    shape: tuple[int, ...] = ()
    dtype: str = "int64"
    starts: tuple[int, ...] = ()
    counts: tuple[int, ...] = ()
    keys: tuple[str | int, ...] = ()
    parts: tuple["Encoding", ...] = ()
    values: tuple[str | bool | int | float, ...] = ()


class Form(Pinned, frozen=True, omit_defaults=True):
    kind: Literal["number", "scalar", "choice", "array", "series", "frame", "list", "tuple", "deque", "dict"]
    first: int = 0
    shape: tuple[int, ...] = ()
    dtype: str = "float64"
    labels: tuple[str | int, ...] = ()
    parts: tuple["Form", ...] = ()


class Interface(Pinned, frozen=True):
    observations: Encoding
    actions: Encoding
    masked: bool = False
    per_action: bool = False
    timed: bool = False
    mask_path: tuple[str | int, ...] = ()
    form: Form | None = None
    action_bounds: tuple[tuple[float, float], ...] = ()
    projected: bool = False
