"""Strips: 64 neighbouring numbers of a table's row, held in vector registers.

numba vectorises a loop over a row by itself, but it sums through memory, checks for overlap at every row and cannot
prefetch. These functions emit LLVM's vector instructions instead; `docs/speed.md` says what that is worth.

Only compiled code can call them. Each is a numba intrinsic: it takes the types of its arguments, and returns its
signature and a function that emits its instructions. Callers leave out the first argument, `typing_context`.

A table is C-contiguous, `[rows, size]`, of float32 or, as NumPy has no bfloat16, of int16 that holds bfloat16's bits.
The latter is only for `read` and `write`: in it, number n of a strip shares a word with number n + 32.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import models, register_model

WIDTH = 64
_CACHE_LINE_BYTES = 64

intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic

# LLVM's types. Calling one makes a constant, and `None` makes zeros.
_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_FLOATS = ir.VectorType(_FLOAT, WIDTH)
_INTS = ir.VectorType(_INT, WIDTH)
_WORDS = ir.VectorType(_INT, WIDTH // 2)  # A strip of bfloat16.
_UPPER_HALF = -(2**16)  # As a mask of a word.

_TABLES = (numba.float32[:, ::1], numba.int16[:, ::1])


class _Strip(numba.types.Type):
    """numba's type of a strip, which is stored as `_FLOATS`."""


_STRIP = _Strip("strip")
register_model(_Strip)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


class _Location(NamedTuple):
    """Where a strip lies in a table, as LLVM values."""

    address: Any
    is_whole: Any  # Whether the row has a whole strip left.
    is_inside: Any  # For each of the strip's numbers, whether it lies inside the row.


def _call(builder: Any, name: str, result_type: Any, *args: Any) -> Any:
    """Emit a call of one of LLVM's own functions."""
    function_type = ir.FunctionType(result_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _repeat(builder: Any, number: Any) -> Any:
    """Emit a vector that holds `number` in every place."""
    in_first_place = builder.insert_element(ir.VectorType(number.type, WIDTH)(None), number, _INT(0))
    return builder.shuffle_vector(in_first_place, in_first_place, _INTS(None))


def _locate(context: Any, builder: Any, signature: Any, args: Any) -> _Location:
    """Emit the location of a strip, for an intrinsic whose arguments begin with a table, a row and a column."""
    table_type = signature.args[0]
    if table_type not in _TABLES:
        raise TypeError(f"Strips are not taken from {table_type}.")
    table_value, row, column = args[:3]
    table = context.make_array(table_type)(context, builder, table_value)
    size = builder.extract_value(table.shape, 1)
    first_number = builder.gep(table.data, [builder.add(builder.mul(row, size), column)])
    stored_type = _FLOATS if table_type.dtype == numba.float32 else _WORDS
    numbers_left = builder.trunc(builder.sub(size, column), _INT)
    return _Location(
        address=builder.bitcast(first_number, stored_type.as_pointer()),
        is_whole=builder.icmp_signed(">=", numbers_left, _INT(WIDTH)),
        is_inside=builder.icmp_signed("<", _INTS(list(range(WIDTH))), _repeat(builder, numbers_left)),
    )


@intrinsic
def read(typing_context: Any, table: Any, row: Any, column: Any) -> Any:
    """`table[row, column : column + WIDTH]`, with zeros past the row's end. A bfloat16 row must hold whole strips."""

    def emit_float32(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, is_whole, is_inside = _locate(context, builder, signature, args)
        strip = cgutils.alloca_once(builder, _FLOATS)
        with builder.if_else(is_whole, likely=True) as (if_whole, if_partial):
            with if_whole:
                builder.store(builder.load(address, align=4), strip)
            with if_partial:
                name = f"llvm.masked.load.v{WIDTH}f32.p0"
                builder.store(_call(builder, name, _FLOATS, address, _INT(4), is_inside, _FLOATS(None)), strip)
        return builder.load(strip)

    def emit_bfloat16(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # A bfloat16 is the upper half of a float32, so one shift and one mask unpack a word.
        words = builder.load(_locate(context, builder, signature, args).address, align=2)
        first, second = builder.shl(words, _WORDS(16)), builder.and_(words, _WORDS(_UPPER_HALF))
        return builder.bitcast(builder.shuffle_vector(first, second, _INTS(list(range(WIDTH)))), _FLOATS)

    emit = emit_float32 if table.dtype == numba.float32 else emit_bfloat16
    return _STRIP(table, numba.intp, numba.intp), emit


@intrinsic
def write(typing_context: Any, table: Any, row: Any, column: Any, strip: Any) -> Any:
    """`table[row, column : column + WIDTH] = strip`, up to the row's end. A bfloat16 row must hold whole strips."""

    def emit_float32(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, is_whole, is_inside = _locate(context, builder, signature, args)
        numbers = args[3]
        with builder.if_else(is_whole, likely=True) as (if_whole, if_partial):
            with if_whole:
                builder.store(numbers, address, align=4)
            with if_partial:
                name = f"llvm.masked.store.v{WIDTH}f32.p0"
                _call(builder, name, ir.VoidType(), numbers, address, _INT(4), is_inside)

    def emit_bfloat16(context: Any, builder: Any, signature: Any, args: Any) -> None:
        # Adding half of the last kept bit rounds to the nearest bfloat16.
        bits = builder.add(builder.bitcast(args[3], _INTS), _INTS(0x8000))
        first, second = (
            builder.shuffle_vector(bits, bits, _WORDS(list(range(n, n + WIDTH // 2)))) for n in (0, WIDTH // 2)
        )
        words = builder.or_(builder.lshr(first, _WORDS(16)), builder.and_(second, _WORDS(_UPPER_HALF)))
        builder.store(words, _locate(context, builder, signature, args).address, align=2)

    emit = emit_float32 if table.dtype == numba.float32 else emit_bfloat16
    return numba.void(table, numba.intp, numba.intp, _STRIP), emit


@intrinsic
def zeros(typing_context: Any) -> Any:
    """A strip of zeros."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _FLOATS(None)

    return _STRIP(), emit


@intrinsic
def filled(typing_context: Any, number: Any) -> Any:
    """A strip that holds one number in every place."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _repeat(builder, args[0])

    return _STRIP(numba.float32), emit


@intrinsic
def multiply(typing_context: Any, left: Any, right: Any) -> Any:
    """The strip `left * right`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fmul(*args)

    return _STRIP(_STRIP, _STRIP), emit


@intrinsic
def divide(typing_context: Any, left: Any, right: Any) -> Any:
    """The strip `left / right`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fdiv(*args)

    return _STRIP(_STRIP, _STRIP), emit


@intrinsic
def add_scaled(typing_context: Any, total: Any, weight: Any, strip: Any) -> Any:
    """The strip `total + weight * strip`, where `weight` is one number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, weight, strip = args
        return _call(builder, f"llvm.fmuladd.v{WIDTH}f32", _FLOATS, _repeat(builder, weight), strip, total)

    return _STRIP(_STRIP, numba.float32, _STRIP), emit


@intrinsic
def dot(typing_context: Any, left: Any, right: Any) -> Any:
    """The inner product of two strips, as a float32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Adding one half to the other, until one number is left, fixes the order of the sum.
        sums = builder.fmul(*args)
        while sums.type.count > 1:
            half = sums.type.count // 2
            places = ir.VectorType(_INT, half)
            lower = builder.shuffle_vector(sums, sums, places(list(range(half))))
            upper = builder.shuffle_vector(sums, sums, places(list(range(half, 2 * half))))
            sums = builder.fadd(lower, upper)
        return builder.extract_element(sums, _INT(0))

    return numba.float32(_STRIP, _STRIP), emit


@intrinsic
def signs(typing_context: Any, strip: Any) -> Any:
    """The strip of each number's sign: -1, 0 or 1."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        [numbers] = args
        is_positive = builder.fcmp_ordered(">", numbers, _FLOATS(None))
        is_negative = builder.fcmp_ordered("<", numbers, _FLOATS(None))
        return builder.select(is_positive, _FLOATS(1.0), builder.select(is_negative, _FLOATS(-1.0), _FLOATS(None)))

    return _STRIP(_STRIP), emit


@intrinsic
def prefetch(typing_context: Any, table: Any, row: Any, column: Any) -> Any:
    """Start loading a strip that will be needed soon. Scattered rows are otherwise waited for one by one.

    It is only a hint to the processor, so a row outside the table does no harm.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_locate(context, builder, signature, args).address, cgutils.voidptr_t)
        for_reading, keep_close, is_data = _INT(0), _INT(3), _INT(1)
        strip_bytes = WIDTH * table.dtype.bitwidth // 8
        for offset in range(0, strip_bytes, _CACHE_LINE_BYTES):
            line = builder.gep(address, [_INT(offset)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, for_reading, keep_close, is_data)

    return numba.void(table, numba.intp, numba.intp), emit
