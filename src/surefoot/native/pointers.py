"""Raw pointers for native loops. Nothing here checks bounds."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def at(typing: Any, values: Any, offset: Any) -> Any:
    """A pointer `offset` items into a contiguous array, or past another pointer. Loops over pointers vectorise."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, offset = arguments
        if isinstance(values, types.Array):
            first = context.make_array(values)(context, builder, first).data
        return builder.gep(first, [offset])

    # Numba cannot read a flag through a pointer, but it can read the flag's byte.
    return types.CPointer(types.uint8 if values.dtype == types.boolean else values.dtype)(values, types.int64), generate


@intrinsic
def pointer(typing: Any, address: Any, kind: Any) -> Any:
    """A pointer to numbers of this NumPy `kind`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(kind.dtype)(types.int64, kind), generate


@intrinsic
def uncounted(typing: Any, value: Any) -> Any:
    """An array or a generator without its reference count, for a loop that ends before its owner lets go of it.

    Otherwise every row handed to a simulator's function is counted up and down, atomically.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = cgutils.create_struct_proxy(value)(context, builder, value=arguments[0])
        fields.meminfo = fields.meminfo.type(None)
        return fields._getvalue()

    return value(value), generate
