"""Portable vectors for kernels. LLVM lowers them to AVX-512, AVX2, SSE2 or NEON.

A vector has an element type and a lane count that is known at compile time. Arithmetic, shifts and
comparisons work lane by lane, and a scalar operand is repeated in the vector's own element type.
Offsets count elements from an array's first, whatever its shape, and nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, config, types
from numba.core.types.misc import unliteral
from numba.extending import overload

from oddwatch.kernels.vectors import INDEX, Vector, address_of, call, concatenate, operation, pick, widen

ARM = binding.get_process_triple().startswith(("aarch64", "arm64"))
FEATURES = frozenset(
    (binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(
        ","
    )
)
"""What Numba compiles for, in LLVM's words, such as "+avx2"."""
LANES = 16 if "+avx512f" in FEATURES else 8 if "+avx" in FEATURES else 4
"""How many float32 numbers a vector register holds."""
REGISTERS = 32 if ARM or LANES == 16 else 16
# On ARM, LLVM does not list every feature that it knows a core to have.
_DOT_CORES = "cortex-a55", "cortex-a76", "cortex-a78", "neoverse-n1"
NEON_DOT = ARM and ("+dotprod" in FEATURES or (config.CPU_NAME or binding.get_host_cpu_name()) in _DOT_CORES)
"""Whether NEON has its dot product of bytes, as on a Pi 5."""


@operation
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`load(array, offset, lanes)`: consecutive elements."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = address_of(context, builder, array, values[0], values[1], lanes.literal_value)
        return builder.load(address, align=1)

    return Vector(array.dtype, lanes.literal_value)(array, types.intp, lanes), build


@operation
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """`prefetch(array, offset)`: start to bring an element into the cache. It may lie outside the array."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = builder.bitcast(
            address_of(context, builder, array, values[0], values[1], 1), cgutils.voidptr_t
        )
        for_reading, in_all_caches, as_data = INDEX(0), INDEX(3), INDEX(1)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, in_all_caches, as_data)

    return types.void(array, types.intp), build


@operation
def patch(_: Any, array: Any, offset: Any, stride: Any, side: Any) -> Any:
    """`patch(array, offset, stride, side)`: a square, row after row; `side` is a power of two."""
    length = side.literal_value

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        at, stride = values[1:3]
        starts = [address_of(context, builder, array, values[0], at, 1)]
        for y in range(1, length):
            # ARM would keep each multiple of the stride on the stack, so there a row follows from the last.
            origin, step = (starts[-1], stride) if ARM else (starts[0], builder.mul(stride, stride.type(y)))
            starts.append(builder.gep(origin, [step]))
        row = context.get_value_type(Vector(array.dtype, length)).as_pointer()
        rows = [builder.load(builder.bitcast(start, row), align=1) for start in starts]
        return concatenate(builder, rows)

    return Vector(array.dtype, length * length)(array, types.intp, types.intp, side), build


@operation
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """`store(array, offset, vector)`: write consecutive elements of the array's own type."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(
            values[2], address_of(context, builder, array, values[0], values[1], vector.lanes), align=1
        )

    return (types.void(array, types.intp, vector), build) if array.dtype == vector.element else None


@operation
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    """`splat(scalar, lanes)`: the scalar in every lane."""
    vector = Vector(unliteral(scalar), lanes.literal_value)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return widen(context, builder, values[0], scalar, vector)

    return vector(scalar, lanes), build


@operation
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """`convert(vector, np.int16)`: each lane as C would cast it. Floats must be float32."""
    result = Vector(dtype.instance_type, vector.lanes)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if vector.is_float:
            name = "bitcast" if result.is_float else "fptosi" if result.element.signed else "fptoui"
        elif result.is_float:
            name = "sitofp" if vector.element.signed else "uitofp"
        elif result.element.bitwidth > vector.element.bitwidth:
            name = "sext" if vector.element.signed else "zext"
        else:
            name = "trunc" if result.element.bitwidth < vector.element.bitwidth else "bitcast"
        return getattr(builder, name)(values[0], context.get_value_type(result))

    return result(vector, dtype), build


@operation
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """`reinterpret(vector, np.int32)`: the same bits, as lanes of another type."""
    element = dtype.instance_type
    result = Vector(element, vector.lanes * vector.element.bitwidth // element.bitwidth)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(vector, dtype), build


@operation
def part(_: Any, vector: Any, start: Any, lanes: Any) -> Any:
    """`part(vector, start, lanes)`: consecutive lanes, from one that is known at compile time."""
    chosen = range(start.literal_value, start.literal_value + lanes.literal_value)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return pick(builder, values[0], values[0], chosen)

    return Vector(vector.element, len(chosen))(vector, start, lanes), build


@operation
def root(_: Any, vector: Any) -> Any:
    """`root(vector)`: the square root of each lane."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return call(builder, f"llvm.sqrt.{vector.suffix}", values[0].type, values[0])

    return vector(vector), build


@operation
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`fma(a, b, c)`: a * b + c, fused where the processor can. `a` or `b` may be a scalar."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        wide = [widen(context, builder, *pair, c) for pair in zip(values, (a, b, c), strict=True)]
        return call(builder, f"llvm.fmuladd.{c.suffix}", wide[2].type, *wide)

    return c(a, b, c), build


@operation
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`where(mask, yes, no)`: choose lane by lane. One of `yes` and `no` may be a scalar."""
    vector = yes if isinstance(yes, Vector) else no

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        wide = [widen(context, builder, *pair, vector) for pair in zip(values[1:], (yes, no), strict=True)]
        return builder.select(values[0], *wide)

    return vector(mask, yes, no), build


@operation
def first(_: Any, mask: Any) -> Any:
    """`first(mask)`: the index of the first true lane, or the lane count when there is none."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(mask.lanes))
        return builder.zext(builder.cttz(bits, cgutils.false_bit), cgutils.intp_t)

    return types.intp(mask), build


@operation
def bits(_: Any, mask: Any) -> Any:
    """`bits(mask)`: a uint64 whose bit i is lane i."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.uint64(mask), build


@operation
def count_bits(_: Any, integer: Any) -> Any:
    """`count_bits(integer)`: how many bits of a 64-bit integer are set."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(integer), build


@operation
def lowest_bit(_: Any, integer: Any) -> Any:
    """`lowest_bit(integer)`: the index of the lowest bit that is set in a 64-bit integer."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return types.int64(integer), build


def _reduction(for_floats: str, for_signed: str, for_unsigned: str) -> Callable[..., Any]:
    def reduce(_: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
            name = for_floats if vector.is_float else for_signed if vector.element.signed else for_unsigned
            element = values[0].type.element
            start = [element(-0.0)] if name == "fadd" else []
            result = call(builder, f"llvm.vector.reduce.{name}.{vector.suffix}", element, *start, *values)
            if vector.is_float:
                result.fastmath.add("reassoc" if start else "nnan")
            return result

        return vector.element(vector), build

    return operation(reduce)


total = _reduction("fadd", "add", "add")
"""`total(vector)`: the sum of the lanes, in their own type."""
least = _reduction("fmin", "smin", "umin")
"""`least(vector)`: the smallest lane."""


def _lanewise(emit: Callable[[Any, Vector, Any, Any], Any], *, mask: bool = False) -> Callable[..., Any]:
    def binary(_: Any, a: Any, b: Any) -> Any:
        vector = a if isinstance(a, Vector) else b

        def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
            wide = [widen(context, builder, *pair, vector) for pair in zip(values, (a, b), strict=True)]
            return emit(builder, vector, *wide)

        return (Vector(types.boolean, vector.lanes) if mask else vector)(a, b), build

    return operation(binary)


def _instruction(for_floats: str, for_integers: str) -> Callable[..., Any]:
    return _lanewise(
        lambda builder, vector, a, b: getattr(builder, for_floats if vector.is_float else for_integers)(a, b)
    )


def _compare(builder: Any, vector: Vector, a: Any, b: Any, symbol: str) -> Any:
    if vector.is_float:
        return builder.fcmp_ordered(symbol, a, b)
    return (builder.icmp_signed if vector.element.signed else builder.icmp_unsigned)(symbol, a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    return _lanewise(lambda builder, vector, a, b: _compare(builder, vector, a, b, symbol), mask=True)


def _extreme(symbol: str) -> Callable[..., Any]:
    return _lanewise(
        lambda builder, vector, a, b: builder.select(_compare(builder, vector, a, b, symbol), a, b)
    )


minimum = _extreme("<")
maximum = _extreme(">")


def _bind(symbol: Any, function: Callable[..., Any]) -> None:
    def choose(a: Any, b: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            return function(a, b)

        return apply if isinstance(a, Vector) or isinstance(b, Vector) else None

    overload(symbol, jit_options={"forceinline": True})(choose)


for _symbols, _function in {
    (operator.add, operator.iadd): _instruction("fadd", "add"),
    (operator.sub, operator.isub): _instruction("fsub", "sub"),
    (operator.mul, operator.imul): _instruction("fmul", "mul"),
    (operator.truediv,): _lanewise(lambda builder, _, a, b: builder.fdiv(a, b)),
    (operator.lshift,): _lanewise(lambda builder, _, a, b: builder.shl(a, b)),
    (operator.rshift,): _lanewise(
        lambda builder, vector, a, b: (builder.ashr if vector.element.signed else builder.lshr)(a, b)
    ),
    (operator.lt,): _comparison("<"),
    (operator.le,): _comparison("<="),
    (operator.gt,): _comparison(">"),
}.items():
    for _symbol in _symbols:
        _bind(_symbol, _function)
