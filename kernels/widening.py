"""Sums of small unsigned lanes into wider ones.

NEON has instructions for these that LLVM does not find by itself, so they are asked for by name.
"""

import functools
from typing import Any

from llvmlite import ir
from numba.core import types

from oddwatch.kernels.simd import ARM, NEON_DOT
from oddwatch.kernels.vectors import INDEX, Vector, call, concatenate, operation, pick


def _registers(builder: Any, value: Any) -> list[Any]:
    lanes = 128 // value.type.element.width
    return [pick(builder, value, value, range(at, at + lanes)) for at in range(0, value.type.count, lanes)]


def _neon_pair_sums(builder: Any, value: Any) -> list[Any]:
    width = value.type.element.width
    wide = ir.VectorType(ir.IntType(2 * width), 64 // width)
    name = f"llvm.aarch64.neon.uaddlp.v{wide.count}i{2 * width}.v{2 * wide.count}i{width}"
    return [call(builder, name, wide, register) for register in _registers(builder, value)]


def _widened(builder: Any, value: Any, width: int) -> Any:
    return builder.zext(value, ir.VectorType(ir.IntType(width), value.type.count))


def _total(builder: Any, value: Any) -> Any:
    return call(builder, f"llvm.vector.reduce.add.v{value.type.count}i32", INDEX, value)


@operation
def pair_sums(_: Any, vector: Any) -> Any:
    """`pair_sums(vector)`: add neighbours among 16 or more bytes of unsigned lanes, at twice the width."""
    width = vector.element.bitwidth
    result = Vector(types.Integer.from_bitwidth(2 * width, signed=False), vector.lanes // 2)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if ARM:
            return concatenate(builder, _neon_pair_sums(builder, values[0]))
        wide = context.get_value_type(result)
        both = builder.bitcast(values[0], wide)
        return builder.add(builder.and_(both, wide(2**width - 1)), builder.lshr(both, wide(width)))

    return result(vector), build


@operation
def byte_total(_: Any, vector: Any) -> Any:
    """`byte_total(vector)`: the sum of 16 to 128 lanes of uint8, as an int32."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        summed = functools.reduce(builder.add, _neon_pair_sums(builder, values[0])) if ARM else values[0]
        return _total(builder, _widened(builder, summed, 32))

    return types.int32(vector), build


@operation
def byte_dot(_: Any, a: Any, b: Any) -> Any:
    """`byte_dot(a, b)`: the sum of the products of 16 to 128 lanes of uint8, as an int32."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if NEON_DOT:
            summed = ir.VectorType(INDEX, 4)(0)
            for pair in zip(*(_registers(builder, value) for value in values), strict=True):
                summed = call(builder, "llvm.aarch64.neon.udot.v4i32.v16i8", summed.type, summed, *pair)
            return _total(builder, summed)
        products = builder.mul(*(_widened(builder, value, 16 if ARM else 32) for value in values))
        if ARM:
            products = functools.reduce(builder.add, _neon_pair_sums(builder, products))
        return _total(builder, products)

    return types.int32(a, b), build
