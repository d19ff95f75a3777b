"""Counters that threads share inside native code. Each is a pointer to an int64.

A thread that reads a count also sees all that the thread which raised it had written before.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def read(typing: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(arguments[0], "acquire", 8)

    return types.int64(counter), generate


@intrinsic
def increment(typing: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", arguments[0], context.get_constant(types.int64, 1), "acq_rel")

    return types.int64(counter), generate


@intrinsic
def claim(typing: Any, counter: Any, count: Any) -> Any:
    """Raise the counter by one if it still stands at `count`. Says whether it did."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        counter, count = arguments
        outcome = builder.cmpxchg(counter, count, builder.add(count, count.type(1)), "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(counter, types.int64), generate
