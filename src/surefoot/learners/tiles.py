"""A dense layer for native code, a tile of 4 rows by 16 columns at a time, and the search for its greatest output.

Both are spelled out in LLVM's vector instructions, because neither alternative serves: Numba does not keep a plain
loop's sums in registers, and BLAS is slow to compile against and may round a row differently in another batch. Here a
row's result never depends on the rows beside it, so a policy acts the same wherever it runs.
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


@intrinsic
def first_greatest(typing: Any, values: Any, start: Any, width: Any) -> Any:
    """The place of the first greatest of values[start : start + width], or −1. `width` is a multiple of 16."""
    flat, whole = types.float32[::1], types.int64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, start, width = arguments
        data, vector = context.make_array(flat)(context, builder, values).data, ir.VectorType(ir.FloatType(), COLUMNS)
        number, bits, lane = width.type, ir.IntType(COLUMNS), ir.IntType(32)

        def load(column: Any) -> Any:
            pointer = builder.gep(data, [builder.add(start, column)])
            return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=4)

        def greater(first: Any, second: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", first, second), first, second)

        tops = cgutils.alloca_once_value(builder, load(number(0)))
        with cgutils.for_range_slice(builder, number(COLUMNS), width, number(COLUMNS)) as (column, _):
            builder.store(greater(load(column), builder.load(tops)), tops)
        top = builder.load(tops)
        for distance in (8, 4, 2, 1):  # after these swaps every lane holds the greatest
            partners = ir.VectorType(lane, COLUMNS)([lane(place ^ distance) for place in range(COLUMNS)])
            top = greater(top, builder.shuffle_vector(top, top, partners))
        found = cgutils.alloca_once_value(builder, number(-1))
        with cgutils.for_range_slice(builder, number(0), width, number(COLUMNS)) as (column, _):
            matches = builder.bitcast(builder.fcmp_ordered("==", load(column), top), bits)
            place = builder.add(column, builder.zext(builder.cttz(matches, ir.IntType(1)(0)), number))
            so_far = builder.load(found)
            first = builder.and_(
                builder.icmp_signed("<", so_far, number(0)), builder.icmp_unsigned("!=", matches, bits(0))
            )
            builder.store(builder.select(first, place, so_far), found)
        return builder.load(found)

    return whole(flat, whole, whole), generate
