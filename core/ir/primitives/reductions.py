"""Primitives that combine elements along axes: reductions and matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from gradloom.core.base.dtypes import FLOATS, NUMBERS
from gradloom.core.ir.differentiate import Differentiable
from gradloom.core.ir.program import NonDifferentiable, Op, Value
from gradloom.core.ir.types import (
    Shape,
    ShapeError,
    TensorType,
    broadcast_shapes,
    can_match,
    common_dtype,
    product,
    require_dtype,
)

if TYPE_CHECKING:
    from gradloom.core.ir.builder import Builder


def _collapsed(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else length for axis, length in enumerate(shape))


@dataclass(frozen=True)
class Sum(Differentiable):
    """A sum, whose axes stay with length 1."""

    axes: tuple[int, ...]

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        (source,) = operands
        require_dtype(source.dtype, NUMBERS)
        return TensorType(_collapsed(source.shape, self.axes), source.dtype)

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        return b.broadcast(upstream, op.operands[0].shape)


@dataclass(frozen=True)
class Mean(Sum):
    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        require_dtype(operands[0].dtype, FLOATS)
        return super().infer(operands)

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        count = product(op.operands[0].shape[axis] for axis in self.axes)
        return super().gradient(b, op, upstream / b.length(count, upstream.dtype), operand)


def _searched(source: TensorType, axes: Sequence[int]) -> Shape:
    require_dtype(source.dtype, NUMBERS)
    if any(source.shape[axis] == 0 for axis in axes):
        raise ShapeError("an empty axis has no largest or smallest element")
    return _collapsed(source.shape, axes)


@dataclass(frozen=True)
class Extreme(Differentiable):
    """A maximum or minimum, whose axes stay with length 1. Tied elements share the gradient."""

    kind: Literal["maximum", "minimum"]
    axes: tuple[int, ...]

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        return TensorType(_searched(operands[0], self.axes), operands[0].dtype)

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        is_extreme = b.cast(b.apply("equal", op.operands[0], op.result), upstream.dtype)
        return is_extreme * (upstream / b.sum(is_extreme, self.axes, keepdims=True))


@dataclass(frozen=True)
class ArgExtreme(NonDifferentiable):
    """The first position of the largest or smallest element. The axis stays, with length 1."""

    kind: Literal["max", "min"]
    axis: int

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (TensorType(_searched(operands[0], (self.axis,)), "int64"),)


@dataclass(frozen=True)
class MatMul(Differentiable):
    """(..., rows, depth) by (..., depth, columns); the leading axes broadcast."""

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        left, right = operands
        if not can_match(left.shape[-1], right.shape[-2]):
            raise ShapeError(f"the inner sizes {left.shape[-1]} and {right.shape[-2]} differ")
        batch = broadcast_shapes(left.shape[:-2], right.shape[:-2])
        dtype = common_dtype(left, right)
        require_dtype(dtype, NUMBERS)
        return TensorType((*batch, left.shape[-2], right.shape[-1]), dtype)

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        left, right = op.operands
        if operand == 0:
            return b.sum_to(b.matmul(upstream, b.swap_last_axes(right)), left.shape)
        if right.rank == 2:
            # One product over all rows, instead of one a batch entry and then their sum.
            rows = product(left.shape[:-1])
            left = b.reshape(left, (rows, left.shape[-1]))
            upstream = b.reshape(upstream, (rows, upstream.shape[-1]))
        return b.sum_to(b.matmul(b.swap_last_axes(left), upstream), right.shape)
