"""Processor instructions for bitboards that Numba has no names for. They work only inside compiled code."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

SCRATCH_WORDS = 32


@intrinsic
def bit_count(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


@intrinsic
def bit_length(typing: Any, bits: Any) -> Any:
    """As Python's, except that a negative number has all 64 bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(arguments[0].type(64), builder.ctlz(arguments[0], cgutils.false_bit))

    return types.int64(types.int64), generate


@intrinsic
def scratch(typing: Any) -> Any:
    """Room for SCRATCH_WORDS integers on the stack. It is not zeroed, and is gone when the calling function returns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(types.int64), size=SCRATCH_WORDS)

    return types.CPointer(types.int64)(), generate
