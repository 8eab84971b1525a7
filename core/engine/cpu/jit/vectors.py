"""A SIMD vector type for kernels whose inner loops are too short for LLVM to vectorise.

Where a vector meets a plain number, that stands for itself in every lane, as the vector's dtype.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from gradloom.core.engine.cpu.jit.intrinsics import Address, Item, intrinsic
from gradloom.core.engine.cpu.jit.llvm import INDEX, Code, VectorBuilder, call_llvm
from gradloom.core.engine.cpu.jit.target import VECTOR_BYTES

FLOAT_BYTES = 4
LANES = VECTOR_BYTES // FLOAT_BYTES
"""In a Vector of any dtype: as many as a register has of float32."""


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        super().__init__(f"Vector({element})")
        self.element = element


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def _vector_builder(context: Any, builder: Any, vector: Vector) -> VectorBuilder:
    return VectorBuilder(builder, context.get_value_type(vector.element), LANES)


@intrinsic
def splat(typing: Any, scalar: Any) -> Any:
    """splat(x): x in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        return _vector_builder(context, builder, signature.return_type).splat(args[0])

    return Vector(scalar)(scalar), generate


def _load(typing: Any, address: Any, count: Any, rest: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        return _vector_builder(context, builder, rest).load(*args)

    return rest(types.int64, types.int64, rest), generate


def _store(typing: Any, address: Any, count: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        _vector_builder(context, builder, vector).store(args[0], args[2], args[1])
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, vector), generate


load: Callable[[Address, int, Any], Any] = intrinsic(_load)
"""(address, count, rest): a masked load of up to `count` elements, with `rest` in other lanes."""
store: Callable[[Address, int, Any], None] = intrinsic(_store)
"""(address, count, vector): a masked store of up to `count` lanes."""


def _load_all(typing: Any, address: Any, item: Any) -> Any:
    vector = Vector(item.instance_type)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        return _vector_builder(context, builder, vector).load(args[0])

    return vector(types.int64, item), generate


def _store_all(typing: Any, address: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        _vector_builder(context, builder, vector).store(*args)
        return context.get_dummy_value()

    return types.void(types.int64, vector), generate


load_all: Callable[[Address, Item], Any] = intrinsic(_load_all)
"""(address, item): a whole vector."""
store_all: Callable[[Address, Any], None] = intrinsic(_store_all)


@intrinsic
def lane_numbers(typing: Any, item: Any) -> Any:
    """lane_numbers(item): 0, 1, 2 and so on."""
    vector = Vector(item.instance_type)

    def generate(context: Any, *_: Any) -> Code:
        return ir.Constant(context.get_value_type(vector), list(range(LANES)))

    return vector(item), generate


def _common_type(kinds: Sequence[Any]) -> Any:
    """The type of the first vector among these, or else of the first number."""
    return next((kind for kind in kinds if isinstance(kind, Vector)), kinds[0])


def _as_common_type(
    context: Any, builder: Any, kinds: Sequence[Any], values: Sequence[Code]
) -> list[Code]:
    common = _common_type(kinds)

    def converted(kind: Any, value: Code) -> Code:
        if isinstance(kind, Vector) or not isinstance(common, Vector):
            return context.cast(builder, value, kind, common)
        number = context.cast(builder, value, kind, common.element)
        return _vector_builder(context, builder, common).splat(number)

    return list(map(converted, kinds, values))


def _llvm_function(name: str) -> Callable[..., Code]:
    """The generator of a call of one of LLVM's functions, on floats or on vectors of them."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        operands = _as_common_type(context, builder, signature.args, args)
        kind = operands[0].type
        is_vector = isinstance(kind, ir.VectorType)
        suffix = f"v{LANES}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
        return call_llvm(builder, f"{name}.{suffix}", kind, *operands)

    return generate


@intrinsic
def multiply_add(typing: Any, first: Any, second: Any, total: Any) -> Any:
    """first * second + total, rounded once where the processor can."""
    return _common_type((first, second, total))(first, second, total), _llvm_function("fmuladd")


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return x(x), _llvm_function("sqrt")


# The update rules, which CUDA shares, call Python's own.
type_callable(math.sqrt)(lambda _: lambda x: x if isinstance(x, Vector) else None)
lower_builtin(math.sqrt, Vector)(_llvm_function("sqrt"))


@intrinsic
def absolute(typing: Any, x: Any) -> Any:
    return x(x), _llvm_function("fabs")


@intrinsic
def copysign(typing: Any, size: Any, sign: Any) -> Any:
    return _common_type((size, sign))(size, sign), _llvm_function("copysign")


@intrinsic
def where(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        choices = _as_common_type(context, builder, signature.args[1:], args[1:])
        return builder.select(args[0], *choices)

    return _common_type((if_true, if_false))(condition, if_true, if_false), generate


def _horizontal(combine: Callable[[Any, Code, Code], Code]) -> Callable[..., Any]:
    """A horizontal reduction, which combines a vector's halves until one number is left."""

    def reduce(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
            simd, value, half = _vector_builder(context, builder, vector), args[0], LANES // 2
            while half:
                low, high = (list(range(start, start + half)) for start in (0, half))
                halves = simd.shuffle(value, value, low), simd.shuffle(value, value, high)
                value, half = combine(builder, *halves), half // 2
            return builder.extract_element(value, INDEX(0))

        return vector.element(vector), generate

    return intrinsic(reduce)


reduce_sum = _horizontal(lambda b, first, second: b.fadd(first, second))
reduce_max = _horizontal(
    lambda b, first, second: b.select(b.fcmp_ordered(">", first, second), first, second)
)


def _define(
    functions: Sequence[Any], generate: Callable[[Any, Code, Code], Code], compares: bool = False
) -> None:
    def infer(first: Any, second: Any) -> Any:
        common = _common_type((first, second))
        fits = all(kind == common or isinstance(kind, types.Number) for kind in (first, second))
        if isinstance(common, Vector) and fits:
            return Vector(types.boolean) if compares else common
        return None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        return generate(builder, *_as_common_type(context, builder, signature.args, args))

    for function in functions:
        type_callable(function)(lambda _: infer)
        for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(function, *kinds)(lower)


def _comparison(symbol: str) -> Callable[[Any, Code, Code], Code]:
    def compare(builder: Any, first: Code, second: Code) -> Code:
        if isinstance(first.type.element, ir.IntType):
            return builder.icmp_signed(symbol, first, second)
        floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return floats(symbol, first, second)

    return compare


# Arithmetic is for floats alone.
_define((operator.add, operator.iadd), ir.IRBuilder.fadd)
_define((operator.sub, operator.isub), ir.IRBuilder.fsub)
_define((operator.mul, operator.imul), ir.IRBuilder.fmul)
_define((operator.truediv,), ir.IRBuilder.fdiv)
_define((operator.or_,), ir.IRBuilder.or_)
_define((operator.and_,), ir.IRBuilder.and_)
_define((operator.lt,), _comparison("<"), compares=True)
_define((operator.le,), _comparison("<="), compares=True)
_define((operator.gt,), _comparison(">"), compares=True)
_define((operator.ge,), _comparison(">="), compares=True)
_define((operator.eq,), _comparison("=="), compares=True)
_define((operator.ne,), _comparison("!="), compares=True)
