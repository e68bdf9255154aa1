"""The Numba type of a vector, and what the code generators of its operations share."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

INDEX = ir.IntType(32)


class Vector(types.Type):
    """The Numba type of `lanes` numbers held in registers."""

    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element}, {lanes})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.element, types.Float)

    @property
    def suffix(self) -> str:
        """The type's name within the names of LLVM's intrinsics."""
        return f"v{self.lanes}{'f' if self.is_float else 'i'}{self.element.bitwidth}"


def _model(manager: Any, vector: Vector) -> Any:
    element = manager.lookup(vector.element).get_value_type()
    return models.PrimitiveModel(manager, vector, ir.VectorType(element, vector.lanes))


register_model(Vector)(_model)


def operation(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Make a kernel-only function from one that returns its signature and its code generator."""
    made: Callable[..., Any] = intrinsic(prefer_literal=True)(typer)
    return made


def call(builder: Any, name: str, returns: Any, *values: Any) -> Any:
    """Call one of LLVM's intrinsics."""
    signature = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def pick(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    """Return these lanes of two vectors laid end to end."""
    order = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INDEX, len(order)), order))


def concatenate(builder: Any, parts: list[Any]) -> Any:
    """Return vectors of one type end to end. Their number is a power of two."""
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [pick(builder, *pair, both) for pair in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def widen(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    """Return `value` if it is a vector, else the scalar in every lane."""
    if isinstance(given, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    one = builder.insert_element(empty, context.cast(builder, value, given, vector.element), INDEX(0))
    return pick(builder, one, one, [0] * vector.lanes)


def address_of(context: Any, builder: Any, array: Any, value: Any, offset: Any, lanes: int) -> Any:
    """Return a pointer to the vector that starts at an array's element."""
    data = context.make_array(array)(context, builder, value).data
    vector = context.get_value_type(Vector(array.dtype, lanes))
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())
