"""A matrix product in register tiles, of floats or of bytes.

The right-hand matrix is packed into panels two vectors wide, and the last may be one. Bytes travel in
fours, as one int32, and each lane sums four of their products at a time.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.types.containers import UniTuple
from numpy.typing import NDArray

from oddwatch.kernels.jit import inline, lean_kernel
from oddwatch.kernels.simd import FEATURES, LANES, NEON_DOT, REGISTERS, load
from oddwatch.kernels.vectors import Vector, call, operation, widen

Matrix = NDArray[Any]

ROWS = min(8, REGISTERS // 2 - 2)
"""The rows of a tile. With two vectors to a row, its sums leave at least four registers free."""

_VNNI = "+avx512vnni" in FEATURES if LANES == 16 else "+avxvnni" in FEATURES
_PAIRS = "+avx512bw" in FEATURES if LANES == 16 else "+avx2" in FEATURES
BYTE_GAIN = 4 if _VNNI or NEON_DOT else 2 if _PAIRS else 0
"""How many times faster bytes are multiplied than floats, or 0 if this processor is not asked to."""
BYTE_ZERO = 0 if NEON_DOT else 128
"""What stands for 0 in the left-hand matrix, since x86 takes one side unsigned."""
BYTE_LIMIT = 127 if _VNNI or NEON_DOT else 63
"""The largest size in the right-hand matrix. Without VNNI, two products must add up within 16 bits."""


def panels(matrix: Matrix) -> Matrix:
    """Return the right-hand matrix (depth, columns), flat and with its columns padded to whole vectors."""
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % LANES)))
    return np.concatenate(
        [padded[:, at : at + 2 * LANES].ravel() for at in range(0, padded.shape[1], 2 * LANES)]
    )


def _add_byte_products(builder: Any, left: Any, right: Any, sums: Any) -> Any:
    as_bytes = [builder.bitcast(side, ir.VectorType(ir.IntType(8), 4 * LANES)) for side in (left, right)]
    if NEON_DOT:
        return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, *as_bytes)
    if _VNNI:
        sides = as_bytes if binding.llvm_version_info >= (22,) else (left, right)
        return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", sums.type, sums, *sides)
    first, second = (
        ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512")
        if LANES == 16
        else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
    )
    pairs = call(builder, f"llvm.x86.{first}", ir.VectorType(ir.IntType(16), 2 * LANES), *as_bytes)
    return builder.add(sums, call(builder, f"llvm.x86.{second}", sums.type, pairs, pairs.type(1)))


@operation
def _zeros(_: Any, like: Any, rows: Any, vectors: Any) -> Any:
    """`_zeros(like, rows, vectors)`: the sums of a tile, row after row, in an array's type."""
    sums = UniTuple(UniTuple(Vector(like.dtype, LANES), vectors.literal_value), rows.literal_value)
    return sums(like, rows, vectors), lambda context, *_: context.get_constant_null(sums)


def _row_start(builder: Any, array: Any, row: Any, offset: Any) -> Any:
    start = builder.gep(array.data, [builder.mul(row, builder.extract_value(array.shape, 1))])
    return builder.gep(start, [offset])


@operation
def _add_products(_: Any, left: Any, offset: Any, last: Any, right: Any, sums: Any) -> Any:
    """Add to each row's sums its element of `left` times the vectors `right`. Rows past `last` repeat it."""
    vector = right.dtype

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        array, at, top = context.make_array(left)(context, builder, values[0]), values[1], values[2]
        add = partial(call, builder, f"llvm.fmuladd.{vector.suffix}", context.get_value_type(vector))
        if not vector.is_float:
            add = partial(_add_byte_products, builder)
        columns, rows = cgutils.unpack_tuple(builder, values[3]), []
        for number, before in enumerate(cgutils.unpack_tuple(builder, values[4])):
            row = builder.select(builder.icmp_signed("<", top, top.type(number)), top, top.type(number))
            x = widen(context, builder, builder.load(_row_start(builder, array, row, at)), left.dtype, vector)
            pairs = zip(columns, cgutils.unpack_tuple(builder, before), strict=True)
            rows.append(cgutils.pack_array(builder, [add(x, *pair) for pair in pairs]))
        return cgutils.pack_array(builder, rows)

    return sums(left, types.intp, types.intp, right, sums), build


@operation
def _store_tile(_: Any, out: Any, offset: Any, sums: Any) -> Any:
    """Write each row's sums to a row of `out`, from that offset on."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        array = context.make_array(out)(context, builder, values[0])
        for number, row in enumerate(cgutils.unpack_tuple(builder, values[2])):
            start = _row_start(builder, array, cgutils.intp_t(number), values[1])
            builder.store(row, builder.bitcast(start, row.type.as_pointer()), align=1)

    return types.void(out, types.intp, sums), build


@inline
def _fill_tile(
    left: Matrix,
    start: int,
    last: int,
    right: Matrix,
    panel: int,
    wide: bool,
    zeros: Any,
    out: Matrix,
    at: int,
) -> None:
    one, two = zeros
    if wide:
        for j in range(left.shape[1]):
            both = load(right, panel + 2 * j * LANES, LANES), load(right, panel + (2 * j + 1) * LANES, LANES)
            two = _add_products(left, start + j, last, both, two)
        _store_tile(out, at, two)
    else:
        for j in range(left.shape[1]):
            one = _add_products(left, start + j, last, (load(right, panel + j * LANES, LANES),), one)
        _store_tile(out, at, one)


@lean_kernel
def multiply(left: Matrix, first: int, count: int, right: Matrix, columns: int, out: Matrix) -> None:
    """Fill `out` with the product of `count` rows of `left`, from `first`, and the panels `right`.

    `columns` counts the padding too. `out` needs that many, and its rows rounded up to whole tiles.
    """
    depth, stride = left.shape[1], out.shape[1]
    tile, single = (_zeros(out, ROWS, 1), _zeros(out, ROWS, 2)), (_zeros(out, 1, 1), _zeros(out, 1, 2))
    tiled = count - count % ROWS if count % ROWS <= ROWS // 4 else count
    for column in range(0, columns, 2 * LANES):
        panel, wide = column * depth, column + LANES < columns
        for row in range(0, tiled, ROWS):
            start, at = (first + row) * depth, row * stride + column
            _fill_tile(left, start, count - row - 1, right, panel, wide, tile, out, at)
        for row in range(tiled, count):
            start, at = (first + row) * depth, row * stride + column
            _fill_tile(left, start, 0, right, panel, wide, single, out, at)
