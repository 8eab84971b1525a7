"""The Builder, with which node expansions and gradient rules both write programs."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from gradloom.core.base.dtypes import convert, working_dtype
from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import MAX_RANK
from gradloom.core.ir.composite import Composite
from gradloom.core.ir.primitives.elementwise import FUNCTIONS, Cast, Elementwise
from gradloom.core.ir.primitives.indexing import Gather, Iota, Length
from gradloom.core.ir.primitives.reductions import MatMul, Mean, Sum
from gradloom.core.ir.primitives.storage import Constant, Read, Variable
from gradloom.core.ir.primitives.views import Broadcast, Concat, Reshape, Slice, Transpose
from gradloom.core.ir.program import Op, Operand, Origin, Primitive, Program, Value, live_ops
from gradloom.core.ir.types import (
    Dim,
    DtypeError,
    Shape,
    ShapeError,
    TensorType,
    normalize_axis,
    require_dtype,
)


class Builder:
    def __init__(self, fuses: bool = False) -> None:
        self.fuses = fuses
        """Whether composites stay whole. That runs faster, but hides what is inside them."""
        self.ops: list[Op] = []
        self.origin: Origin | None = None
        """Stamped on each new operation."""

    def finish(self, outputs: Mapping[Any, Value]) -> Program:
        """The program that yields these outputs and has the effects emitted so far."""
        return Program(live_ops(self.ops, list(outputs.values())), outputs)

    @contextmanager
    def writing_to(self, ops: list[Op]) -> Iterator[list[Op]]:
        """Send new operations to another list for a while, such as a loop's body."""
        outer, self.ops = self.ops, ops
        try:
            yield ops
        finally:
            self.ops = outer

    def emit_all(self, primitive: Primitive, *operands: Value) -> tuple[Value, ...]:
        types = primitive.result_types([operand.type for operand in operands])
        results: tuple[Value, ...] = ()
        for result in types:
            if len(result.shape) > MAX_RANK:
                raise ShapeError(f"that makes {result.rank} axes, and the limit is {MAX_RANK}")
            results += (Value(result, self),)
        self.ops.append(Op(primitive, operands, results, self.origin))
        return results

    def emit(self, primitive: Primitive, *operands: Value) -> Value:
        return self.emit_all(primitive, *operands)[0]

    def composite(self, composite: Composite, *operands: Value) -> Sequence[Value]:
        """Emit a composite, whole or as its definition. Gives the definition's results first."""
        if self.fuses and composite.is_fusible([operand.type for operand in operands]):
            return self.emit_all(composite, *operands)
        return composite.expand(self, *operands)

    def read(self, variable: Variable) -> Value:
        return self.emit(Read(variable))

    def constant(self, values: object, dtype: str | None) -> Value:
        if type(values) is int or type(values) is float:
            return self.emit(_number(values, values == 0 and math.copysign(1, values) < 0, dtype))
        return self.emit(_constant(values, dtype))

    def full(self, shape: Shape, value: float, dtype: str | None) -> Value:
        return self.broadcast(self.constant(value, dtype), shape)

    def zeros_like(self, x: Value) -> Value:
        return self.full(x.shape, 0, x.dtype)

    def iota(self, length: Dim, dtype: str | None = "int64") -> Value:
        return self.emit(Iota(TensorType((length,), dtype)))

    def alias(self, x: Value) -> Value:
        """The same tensor as a value of its own, whose gradient is kept apart."""
        return self.emit(Reshape(x.shape), x)

    def length(self, length: Dim, dtype: str | None) -> Value:
        """An axis length as a number."""
        return self.constant(length, dtype) if isinstance(length, int) else self.emit(Length(dtype))

    def apply(self, name: str, *operands: Operand) -> Value:
        """An elementwise function. Plain numbers take the dtype of the other operands."""
        function = FUNCTIONS[name]
        typed = operands[1:] if function.takes_condition else operands
        dtype = next(operand.dtype for operand in typed if isinstance(operand, Value))
        require_dtype(dtype, function.dtypes)
        values = [o if isinstance(o, Value) else self.constant(o, dtype) for o in operands]
        return self.emit(Elementwise(function), *values)

    def where(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        return self.apply("select", condition, if_true, if_false)

    def cast(self, x: Value, dtype: str | None) -> Value:
        return x if x.dtype == dtype else self.emit(Cast(dtype), x)

    def reshape(self, x: Value, shape: Iterable[Dim]) -> Value:
        shape = tuple(shape)
        return x if x.shape == shape else self.emit(Reshape(shape), x)

    def broadcast(self, x: Value, shape: Shape) -> Value:
        return x if x.shape == shape else self.emit(Broadcast(shape), x)

    def transpose(self, x: Value, axes: Iterable[int]) -> Value:
        axes = tuple(axes)
        return x if axes == tuple(range(x.rank)) else self.emit(Transpose(axes), x)

    def move_axis(self, x: Value, source: int, destination: int) -> Value:
        axes = list(range(x.rank))
        moved = axes.pop(normalize_axis(source, x.rank))
        axes.insert(normalize_axis(destination, x.rank), moved)
        return self.transpose(x, axes)

    def swap_last_axes(self, x: Value) -> Value:
        return self.move_axis(x, -1, -2)

    def drop_axes(self, x: Value, axes: Sequence[int]) -> Value:
        """Remove axes of length 1."""
        return self.reshape(x, (length for axis, length in enumerate(x.shape) if axis not in axes))

    def narrow(self, x: Value, axis: int, start: int, length: Dim, step: int = 1) -> Value:
        return self.emit(Slice(normalize_axis(axis, x.rank), start, length, step), x)

    def split(self, x: Value, parts: int) -> list[Value]:
        """Equal pieces of the last axis."""
        length = x.type.lengths[-1] // parts
        return [self.narrow(x, -1, part * length, length) for part in range(parts)]

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return self.emit(Concat(normalize_axis(axis, parts[0].rank)), *parts)

    def matmul(self, left: Value, right: Value) -> Value:
        return self.emit(MatMul(), left, right)

    def gather(self, source: Value, indices: Value, axis: int = 0) -> Value:
        return self.emit(Gather(normalize_axis(axis, source.rank)), source, indices)

    def sum(self, x: Value, axes: Iterable[int] | None = None, keepdims: bool = False) -> Value:
        reduced = reduced_axes(axes, x.rank)
        total = self.emit(Sum(reduced), x)
        return total if keepdims else self.drop_axes(total, reduced)

    def mean(self, x: Value, axes: Iterable[int] | None = None, keepdims: bool = False) -> Value:
        reduced = reduced_axes(axes, x.rank)
        mean = self.emit(Mean(reduced), x)
        return mean if keepdims else self.drop_axes(mean, reduced)

    def sum_to(self, x: Value, shape: Shape) -> Value:
        """Undo a broadcast: add up the axes along which `shape` was repeated."""
        if x.shape == shape:
            return x
        padded = (1,) * (x.rank - len(shape)) + shape
        repeated = [axis for axis, length in enumerate(x.shape) if length != padded[axis]]
        return self.reshape(self.sum(x, repeated, keepdims=True) if repeated else x, shape)


def _constant(values: object, dtype: str | None) -> Constant:
    try:
        # A bound such as 1e300 is as good as infinity.
        array = convert(values, working_dtype(dtype or "float64"), "a constant", may_overflow=True)
    except DataError:
        raise DtypeError(f"{dtype} cannot hold {values!s:.60}") from None
    return Constant(array, dtype)


@lru_cache(1024, typed=True)
def _number(value: float, is_minus_zero: bool, dtype: str | None) -> Constant:
    """A constant that programs share. As a key, -0.0 alone would pass for 0.0."""
    constant = _constant(value, dtype)
    constant.array.flags.writeable = False
    return constant


def reduced_axes(axes: Iterable[int] | None, rank: int) -> tuple[int, ...]:
    """Sorted, non-negative axes; None means all of them."""
    if axes is None:
        return tuple(range(rank))
    normalized = sorted(normalize_axis(axis, rank) for axis in axes)
    if len(set(normalized)) < len(normalized):
        raise ShapeError("an axis is named twice")
    return tuple(normalized)
