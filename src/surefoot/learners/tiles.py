"""A dense layer for native code, a tile of 4 rows by 16 columns at a time.

It is spelled out in LLVM's vector instructions because neither alternative serves: Numba does not keep a plain loop's
sums in registers, and BLAS is slow to compile against and may round a row differently in another batch. Here a row's
result never depends on the rows beside it, so a policy acts the same wherever it runs.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

ROWS, COLUMNS = 4, 16


def padded(width: Any) -> Any:
    return -(-width // COLUMNS) * COLUMNS


@intrinsic
def dense_tile(
    typing: Any, values: Any, source: Any, target: Any, stride: Any, weights: Any, first: Any, shape: Any, floor: Any
) -> Any:
    """values[target…] = max(floor, values[source…] @ matrix + bias), on flat float32 arrays, with no bounds checks.

    Rows of `values` are `stride` apart. The matrix has `shape` (inputs, padded outputs), with the bias as one more row,
    and the tile's columns begin at `weights[first]`.
    """
    flat, whole = types.float32[::1], types.int64
    signature = types.none(flat, whole, whole, whole, flat, whole, types.UniTuple(whole, 2), types.float32)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, source, target, stride, weights, first, shape, floor = arguments
        values, weights = (context.make_array(flat)(context, builder, array).data for array in (values, weights))
        inputs, outputs = cgutils.unpack_tuple(builder, shape)
        vector, lane = ir.VectorType(ir.FloatType(), COLUMNS), ir.IntType(32)
        kind = ir.FunctionType(vector, [vector] * 3)
        multiply_add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{COLUMNS}f32")

        def at(array: Any, start: Any, row: Any, step: Any) -> Any:
            return builder.gep(array, [builder.add(start, builder.mul(row, step))])

        def wide(pointer: Any) -> Any:
            return builder.bitcast(pointer, vector.as_pointer())

        def spread(number: Any) -> Any:
            single = builder.insert_element(vector(None), number, lane(0))
            return builder.shuffle_vector(single, single, ir.VectorType(lane, COLUMNS)(None))

        rows = [stride.type(row) for row in range(ROWS)]
        bias = builder.load(wide(at(weights, first, inputs, outputs)), align=4)
        sums = [cgutils.alloca_once_value(builder, bias) for _ in rows]
        with cgutils.for_range(builder, inputs) as loop:
            line = builder.load(wide(at(weights, first, loop.index, outputs)), align=4)
            for row, total in zip(rows, sums, strict=True):
                value = spread(builder.load(at(values, builder.add(source, loop.index), row, stride)))
                builder.store(builder.call(multiply_add, [value, line, builder.load(total)]), total)
        for row, total in zip(rows, sums, strict=True):
            value, least = builder.load(total), spread(floor)
            result = builder.select(builder.fcmp_ordered(">", value, least), value, least)
            builder.store(result, wide(at(values, target, row, stride)), align=4)
        return context.get_dummy_value()

    return signature, generate
