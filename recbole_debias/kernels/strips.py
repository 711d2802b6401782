"""Strips: 64 neighbouring numbers of a table's row, held in vector registers.

numba vectorises a loop over a row by itself, but it sums through memory and checks for overlap at every row.
A table is C-contiguous, of float32 or, as NumPy has no bfloat16, of int16 that holds bfloat16's bits.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import models, register_model

WIDTH = 64

intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS, _SHORTS = (ir.VectorType(kind, WIDTH) for kind in (_FLOAT, _INT, ir.IntType(16)))
_TABLES = (numba.float32[:, ::1], numba.int16[:, ::1])


class _Strip(numba.types.Type):
    pass


_STRIP = _Strip("strip")
register_model(_Strip)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _repeat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, WIDTH)(None), number, _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _locate(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any, Any]:
    """The strip's address, whether the row has a whole strip left, and which of its numbers are inside the row."""
    if signature.args[0] not in _TABLES:
        raise TypeError(f"Strips are not taken from {signature.args[0]}.")
    table, row, column = context.make_array(signature.args[0])(context, builder, args[0]), args[1], args[2]
    size = builder.extract_value(table.shape, 1)
    start = builder.gep(table.data, [builder.add(builder.mul(row, size), column)])
    start = builder.bitcast(start, (_FLOATS if signature.args[0].dtype == numba.float32 else _SHORTS).as_pointer())
    left = builder.trunc(builder.sub(size, column), _INT)
    inside = builder.icmp_signed("<", _INTS(list(range(WIDTH))), _repeat(builder, left))
    return start, builder.icmp_signed(">=", left, _INT(WIDTH)), inside


@intrinsic
def read(typing_context: Any, table: Any, row: Any, column: Any) -> Any:
    """`table[row, column : column + WIDTH]`, with zeros past the row's end. A bfloat16 row must hold whole strips."""

    def floats(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start, is_whole, inside = _locate(context, builder, signature, args)
        strip = cgutils.alloca_once(builder, _FLOATS)
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(start, align=4), strip)
            with part:
                name = f"llvm.masked.load.v{WIDTH}f32.p0"
                builder.store(_call(builder, name, _FLOATS, start, _INT(4), inside, _FLOATS(None)), strip)
        return builder.load(strip)

    def halves(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.load(_locate(context, builder, signature, args)[0], align=2)
        return builder.bitcast(builder.shl(builder.zext(bits, _INTS), _INTS(16)), _FLOATS)

    return _STRIP(table, numba.intp, numba.intp), floats if table.dtype == numba.float32 else halves


@intrinsic
def write(typing_context: Any, table: Any, row: Any, column: Any, strip: Any) -> Any:
    """Put a strip where `read` finds it."""

    def floats(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start, is_whole, inside = _locate(context, builder, signature, args)
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(args[3], start, align=4)
            with part:
                _call(builder, f"llvm.masked.store.v{WIDTH}f32.p0", ir.VoidType(), args[3], start, _INT(4), inside)

    def halves(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rounded = builder.lshr(builder.add(builder.bitcast(args[3], _INTS), _INTS(0x8000)), _INTS(16))
        builder.store(builder.trunc(rounded, _SHORTS), _locate(context, builder, signature, args)[0], align=2)

    return numba.void(table, numba.intp, numba.intp, _STRIP), floats if table.dtype == numba.float32 else halves


@intrinsic
def zeros(typing_context: Any) -> Any:
    return _STRIP(), lambda *_: _FLOATS(None)


@intrinsic
def add_scaled(typing_context: Any, total: Any, weight: Any, strip: Any) -> Any:
    """`total + weight * strip`"""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{WIDTH}f32", _FLOATS, _repeat(builder, args[1]), args[2], args[0])

    return _STRIP(_STRIP, numba.float32, _STRIP), build


@intrinsic
def dot(typing_context: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = builder.fmul(*args)
        while half := sums.type.count // 2:
            places = (ir.VectorType(_INT, half)(list(range(start, start + half))) for start in (0, half))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, some) for some in places))
        return builder.extract_element(sums, _INT(0))

    return numba.float32(_STRIP, _STRIP), build


@intrinsic
def signs(typing_context: Any, strip: Any) -> Any:
    """-1, 0 or 1 for each number."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        above, below = (builder.fcmp_ordered(side, args[0], _FLOATS(None)) for side in "><")
        return builder.select(above, _FLOATS(1.0), builder.select(below, _FLOATS(-1.0), _FLOATS(None)))

    return _STRIP(_STRIP), build


@intrinsic
def prefetch(typing_context: Any, table: Any, row: Any, column: Any) -> Any:
    """Start loading a strip that will be needed soon. Scattered rows are otherwise waited for one by one."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(_locate(context, builder, signature, args)[0], cgutils.voidptr_t)
        for_reading, keep_close, is_data = map(_INT, (0, 3, 1))
        for offset in range(0, WIDTH * table.dtype.bitwidth // 8, 64):
            line = builder.gep(start, [_INT(offset)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, for_reading, keep_close, is_data)

    return numba.void(table, numba.intp, numba.intp), build
