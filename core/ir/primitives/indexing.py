"""Primitives whose positions come from data. The engine checks every one of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gradloom.core.base.dtypes import INTEGERS
from gradloom.core.ir.differentiate import Differentiable
from gradloom.core.ir.program import NonDifferentiable, Op, Value
from gradloom.core.ir.types import (
    Shape,
    ShapeError,
    TensorType,
    common_dtype,
    format_shape,
    require_dtype,
    shapes_match,
)

if TYPE_CHECKING:
    from gradloom.core.ir.builder import Builder


@dataclass(frozen=True)
class Gather(Differentiable):
    """[source, indices]: NumPy's `take` along an axis, without negative indices."""

    axis: int

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        source, indices = operands
        require_dtype(indices.dtype, INTEGERS, "the index")
        shape = (*source.shape[: self.axis], *indices.shape, *source.shape[self.axis + 1 :])
        return TensorType(shape, source.dtype)

    def carries_gradient(self, operand: int) -> bool:
        return operand == 0

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        source, indices = op.operands
        return b.emit(ScatterAdd(self.axis, source.shape), upstream, indices)


@dataclass(frozen=True)
class ScatterAdd(NonDifferentiable):
    """[values, indices]: the reverse of a Gather from `shape`, adding up repeated indices."""

    axis: int
    shape: Shape

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (TensorType(self.shape, operands[0].dtype),)


@dataclass(frozen=True)
class SetRow(Differentiable):
    """[source, row, index]: a copy of the source with one entry of axis 0 replaced."""

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        source, row, _ = operands
        if not shapes_match(source.shape[1:], row.shape):
            raise ShapeError(f"the updates must have shape {format_shape(source.shape[1:])}")
        return TensorType(source.shape, common_dtype(source, row))

    def carries_gradient(self, operand: int) -> bool:
        return operand < 2

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        _, row, index = op.operands
        if operand == 1:
            return b.gather(upstream, index)
        return b.emit(SetRow(), upstream, b.full(row.shape, 0, row.dtype), index)


@dataclass(frozen=True)
class Iota(NonDifferentiable):
    """The positions along one axis, from 0."""

    type: TensorType

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (self.type,)


@dataclass(frozen=True)
class Length(NonDifferentiable):
    """The length of a named axis. Only analysis meets it; a program that runs has a constant."""

    dtype: str | None

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (TensorType((), self.dtype),)
