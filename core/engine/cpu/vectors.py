"""A SIMD vector type for kernels whose inner loops are too short for LLVM to vectorise."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from gradloom.core.engine.cpu.intrinsics import Address, Item, intrinsic
from gradloom.core.engine.cpu.llvm import INDEX, Code, VectorBuilder
from gradloom.core.engine.cpu.target import VECTOR_BYTES

LANES = VECTOR_BYTES // 4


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
def multiply_add(typing: Any, first: Any, second: Any, total: Any) -> Any:
    """first * second + total, rounded once where the processor can."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        return _vector_builder(context, builder, total).multiply_add(*args)

    return total(total, total, total), generate


@intrinsic
def where(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    return if_true(condition, if_true, if_true), lambda _, builder, __, args: builder.select(*args)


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
    function: Any, generate: Callable[[Any, Code, Code], Code], compares: bool = False
) -> None:
    def infer(first: Any, second: Any) -> Any:
        if isinstance(first, Vector) and first == second:
            return Vector(types.boolean) if compares else first
        return None

    type_callable(function)(lambda _: infer)
    lower_builtin(function, Vector, Vector)(lambda _, builder, __, args: generate(builder, *args))


# Each is for the one kind of element that kernels use it on: floats, but for == and |.
_define(operator.add, lambda b, first, second: b.fadd(first, second))
_define(operator.sub, lambda b, first, second: b.fsub(first, second))
_define(operator.mul, lambda b, first, second: b.fmul(first, second))
_define(operator.truediv, lambda b, first, second: b.fdiv(first, second))
_define(operator.le, lambda b, first, second: b.fcmp_ordered("<=", first, second), compares=True)
_define(operator.gt, lambda b, first, second: b.fcmp_ordered(">", first, second), compares=True)
_define(operator.ne, lambda b, first, second: b.fcmp_unordered("!=", first, second), compares=True)
_define(operator.eq, lambda b, first, second: b.icmp_signed("==", first, second), compares=True)
_define(operator.or_, lambda b, first, second: b.or_(first, second))
