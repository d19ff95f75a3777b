"""Matrix products for native code, a tile of rows and columns at a time, and the search for a row's greatest value.

Both are spelled out in LLVM's vector instructions, because neither alternative serves: Numba does not keep a plain
loop's sums in registers, and BLAS is slow to compile against and may round a row differently in another batch. Here a
row's result never depends on the rows beside it, so a policy acts the same wherever it runs.

Matrices are passed as pointers to float32, and nothing checks bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

ROWS = 4
COLUMNS = 16
_FLOATS = types.CPointer(types.float32)
_WHOLE = types.int64
_LANE = ir.IntType(32)


@register_jitable
def padded(width: Any) -> Any:
    return (width + COLUMNS - 1) & -COLUMNS


def aligned_zeros(size: int, start: int = 0) -> np.ndarray:
    """Float32 zeros, of which the one at `start` begins a cache line."""
    room = np.zeros(size + COLUMNS, np.float32)
    skipped = -(room.__array_interface__["data"][0] // 4 + start) % COLUMNS
    return room[skipped : skipped + size]


@intrinsic
def multiply(typing: Any, out: Any, start: Any, left: Any, right: Any, shape: Any, floor: Any) -> Any:
    """out = max(floor, start + left @ right), where `shape` is (rows, depth, columns).

    Rows of `out` and `right` are `padded(columns)` apart. `start` is a pointer with the step between its rows, and
    `left` is a pointer with the steps between its rows and between its columns.
    """
    start = types.Tuple((_FLOATS, _WHOLE))
    left = types.Tuple((_FLOATS, _WHOLE, _WHOLE))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, kind, "surefoot_multiply")
        if function.is_declaration:
            function.linkage = "linkonce_odr"
            function.attributes.add("noinline")
            wide = "+avx512f" in context.codegen().magic_tuple()[2]
            _write_product(ir.IRBuilder(function.append_basic_block()), wide, *function.args)
        builder.call(function, arguments)
        return context.get_dummy_value()

    return types.none(_FLOATS, start, left, _FLOATS, types.UniTuple(_WHOLE, 3), types.float32), generate


def _write_product(
    builder: Any, wide: bool, out: Any, start: Any, left: Any, right: Any, shape: Any, floor: Any
) -> None:
    """`wide` says that the processor has registers for tiles of 64 columns. The results are the same either way."""
    start, start_step = cgutils.unpack_tuple(builder, start)
    left, row_step, depth_step = cgutils.unpack_tuple(builder, left)
    rows, depth, columns = cgutils.unpack_tuple(builder, shape)
    number = rows.type

    def rounded(value: Any, added: int, unit: int) -> Any:
        return builder.and_(builder.add(value, number(added)), number(-unit))

    def place(matrix: Any, row: Any, step: Any, column: Any) -> Any:
        return builder.gep(matrix, [builder.add(builder.mul(row, step), column)])

    def tile(rows: list[Any], column: Any, width: int) -> None:
        vector = ir.VectorType(ir.FloatType(), width)
        kind = ir.FunctionType(vector, [vector] * 3)
        multiply_add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{width}f32")
        firsts = [_load(builder, place(start, row, start_step, column), width) for row in rows]
        sums = [cgutils.alloca_once_value(builder, first) for first in firsts]
        with cgutils.for_range(builder, depth) as loop:
            line = _load(builder, place(right, loop.index, stride, column), width)
            inward = loop.index
            for row, total in zip(rows, sums, strict=True):
                factor = builder.load(place(left, row, row_step, builder.mul(inward, depth_step)))
                terms = [_spread(builder, factor, width), line, builder.load(total)]
                builder.store(builder.call(multiply_add, terms), total)
        for row, total in zip(rows, sums, strict=True):
            target = builder.bitcast(place(out, row, stride, column), vector.as_pointer())
            builder.store(_greater(builder, builder.load(total), _spread(builder, floor, width)), target, align=4)

    def cover(first: Any, last: Any, height: int, ends: dict[int, Any]) -> None:
        """These rows, with tiles of each width in turn up to that width's end."""
        with cgutils.for_range_slice(builder, first, last, number(height)) as (top, _):
            group = [builder.add(top, number(row)) for row in range(height)]
            begin = number(0)
            for width, end in ends.items():
                with cgutils.for_range_slice(builder, begin, end, number(width)) as (column, _):
                    tile(group, column, width)
                begin = end

    stride = rounded(columns, COLUMNS - 1, COLUMNS)
    grouped = rounded(rows, 0, ROWS)
    broad = {64: rounded(columns, 7, 64), 32: rounded(columns, 7, 32)} if wide else {}
    cover(number(0), grouped, ROWS, {**broad, 16: rounded(columns, 7, 16), 8: columns})
    # A row on its own needs wider tiles to keep as many sums in flight.
    cover(grouped, rows, 1, {64: rounded(stride, 0, 64), 32: rounded(stride, 0, 32), 16: stride})
    builder.ret_void()


def _load(builder: Any, address: Any, width: int) -> Any:
    return builder.load(builder.bitcast(address, ir.VectorType(ir.FloatType(), width).as_pointer()), align=4)


def _spread(builder: Any, number: Any, width: int) -> Any:
    single = builder.insert_element(ir.VectorType(number.type, width)(None), number, _LANE(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_LANE, width)(None))


def _greater(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@intrinsic
def first_greatest(typing: Any, values: Any, count: Any) -> Any:
    """The place of the first greatest of `count` values, or −1. It reads on to the next multiple of 8."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, count = arguments
        bits = ir.IntType(8)
        number = count.type

        def load(column: Any) -> Any:
            return _load(builder, builder.gep(values, [column]), 8)

        tops = cgutils.alloca_once_value(builder, load(number(0)))
        with cgutils.for_range_slice(builder, number(8), count, number(8)) as (column, _):
            builder.store(_greater(builder, load(column), builder.load(tops)), tops)
        top = builder.load(tops)
        for distance in (4, 2, 1):  # after these swaps every lane holds the greatest
            partners = ir.VectorType(_LANE, 8)([_LANE(place ^ distance) for place in range(8)])
            top = _greater(builder, top, builder.shuffle_vector(top, top, partners))
        found = cgutils.alloca_once_value(builder, number(-1))
        last = builder.and_(builder.sub(count, number(1)), number(-8))
        with cgutils.for_range_slice(builder, last, number(-1), number(-8), inc=False) as (column, _):
            matches = builder.bitcast(builder.fcmp_ordered("==", load(column), top), bits)
            place = builder.add(column, builder.zext(builder.cttz(matches, ir.IntType(1)(0)), number))
            matched = builder.icmp_unsigned("!=", matches, bits(0))
            builder.store(builder.select(matched, place, builder.load(found)), found)
        return builder.load(found)

    return _WHOLE(_FLOATS, _WHOLE), generate
