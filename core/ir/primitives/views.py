"""Primitives that rearrange, select or join elements without arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gradloom.core.ir.differentiate import Differentiable
from gradloom.core.ir.program import NonDifferentiable, Op, Value
from gradloom.core.ir.types import (
    Dim,
    Shape,
    ShapeError,
    TensorType,
    can_match,
    common_dtype,
    format_shape,
    product,
    quotient,
    shapes_match,
    total_length,
)

if TYPE_CHECKING:
    from gradloom.core.ir.builder import Builder


def _can_fill(source: Shape, shape: Shape) -> bool:
    """Whether two shapes hold, or may turn out to hold, equally many elements."""
    before, after = product(source), product(shape)
    if isinstance(before, int) and isinstance(after, int):
        return before == after
    ratio = quotient(source, shape)
    return can_match(before, after) and (ratio == 1 or isinstance(ratio, str))


@dataclass(frozen=True)
class Reshape(Differentiable):
    shape: Shape

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        if operands[0].shape == self.shape:  # even an empty one with a named axis
            return operands[0]
        if not _can_fill(operands[0].shape, self.shape):
            raise ShapeError(f"those elements do not fill the shape {format_shape(self.shape)}")
        return TensorType(self.shape, operands[0].dtype)

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        return b.reshape(upstream, op.operands[0].shape)


@dataclass(frozen=True)
class Transpose(Differentiable):
    axes: tuple[int, ...]

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        (source,) = operands
        if sorted(self.axes) != list(range(source.rank)):
            raise ShapeError(f"the axes {self.axes} must name each of its {source.rank} axes once")
        return TensorType(tuple(source.shape[axis] for axis in self.axes), source.dtype)

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        return b.transpose(upstream, [self.axes.index(axis) for axis in range(len(self.axes))])


@dataclass(frozen=True)
class Broadcast(Differentiable):
    """Repeat along new leading axes and along axes of length 1."""

    shape: Shape

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        (source,) = operands
        pairs = zip(reversed(source.shape), reversed(self.shape), strict=False)
        if source.rank > len(self.shape) or any(a != 1 and not can_match(a, c) for a, c in pairs):
            raise ShapeError(f"that does not broadcast to {format_shape(self.shape)}")
        return TensorType(self.shape, source.dtype)

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        return b.sum_to(upstream, op.operands[0].shape)


@dataclass(frozen=True)
class Slice(Differentiable):
    """`length` entries of an axis, from `start` in strides of `step`, which may be negative."""

    axis: int
    start: int
    length: Dim
    step: int = 1

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        shape = operands[0].shape
        sliced = (*shape[: self.axis], self.length, *shape[self.axis + 1 :])
        return TensorType(sliced, operands[0].dtype)

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        return b.emit(SliceGradient(self, op.operands[0].shape), upstream)


@dataclass(frozen=True)
class SliceGradient(NonDifferentiable):
    """Zeros of `shape`, with the operand where the slice lies."""

    place: Slice
    shape: Shape

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (TensorType(self.shape, operands[0].dtype),)


@dataclass(frozen=True)
class Concat(Differentiable):
    axis: int

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        axis, first = self.axis, operands[0].shape
        for operand in operands:
            joinable = (*first[:axis], *operand.shape[axis : axis + 1], *first[axis + 1 :])
            if operand.rank != len(first) or not shapes_match(operand.shape, joinable):
                raise ShapeError(f"all axes but axis {axis} must be equally long")
        length = total_length([operand.shape[axis] for operand in operands])
        return TensorType((*first[:axis], length, *first[axis + 1 :]), common_dtype(*operands))

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        lengths = [value.type.lengths[self.axis] for value in op.operands[: operand + 1]]
        return b.emit(Slice(self.axis, sum(lengths[:-1]), lengths[-1]), upstream)
