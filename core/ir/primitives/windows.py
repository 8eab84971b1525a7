"""Convolution and pooling: a window slides over the last two axes of N,C,H,W."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.differentiate import Differentiable, HasBackward
from gradloom.core.ir.program import NonDifferentiable, Op, Value
from gradloom.core.ir.types import (
    UNKNOWN_LENGTH,
    Dim,
    Shape,
    ShapeError,
    TensorType,
    require_dtype,
)

Pair: TypeAlias = tuple[int, int]


@dataclass(frozen=True)
class Window:
    kernel: Pair
    stride: Pair
    padding: Pair
    dilation: Pair = (1, 1)

    def span(self, axis: int) -> int:
        return self.dilation[axis] * (self.kernel[axis] - 1) + 1

    def positions(self, image: Shape) -> Shape:
        """How often it fits down and across an N,C,H,W image."""
        counts: list[Dim] = []
        for axis, length in enumerate(image[2:]):
            if not isinstance(length, int):
                counts.append(UNKNOWN_LENGTH)
                continue
            padded = length + 2 * self.padding[axis]
            if padded < self.span(axis) or length == 0:
                raise ShapeError(
                    f"a kernel that spans {self.span(axis)} does not fit an axis of length "
                    f"{length} with a padding of {self.padding[axis]}"
                )
            counts.append((padded - self.span(axis)) // self.stride[axis] + 1)
        return tuple(counts)


@dataclass(frozen=True)
class Convolution(Differentiable):
    """[image, weight], with a weight of (filters, channels / groups, *kernel)."""

    window: Window
    groups: int

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        image, weight = operands
        shape = (image.shape[0], weight.shape[0], *self.window.positions(image.shape))
        return TensorType(shape, image.dtype)

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        image, weight = op.operands
        if operand == 0:
            return b.emit(
                TransposedConvolution(self.window, self.groups, image.shape), upstream, weight
            )
        return b.emit(
            ConvolutionWeightGradient(self.window, self.groups, weight.shape), image, upstream
        )


@dataclass(frozen=True)
class TransposedConvolution(Differentiable):
    """[features, weight]: spreads each feature over the window of an image of `shape`."""

    window: Window
    groups: int
    shape: Shape
    output_padding: Pair = (0, 0)
    """For the exports, since `shape` may leave it open."""

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        return TensorType(self.shape, operands[0].dtype)

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        features, weight = op.operands
        if operand == 0:
            return b.emit(Convolution(self.window, self.groups), upstream, weight)
        primitive = ConvolutionWeightGradient(self.window, self.groups, weight.shape, True)
        return b.emit(primitive, upstream, features)


@dataclass(frozen=True)
class ConvolutionWeightGradient(NonDifferentiable):
    """[image, features]: the gradient of a convolution's weight, of `shape`."""

    window: Window
    groups: int
    shape: Shape
    is_transposed: bool = False
    """Whether the weight is a transposed convolution's, which lies the other way in memory."""

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (TensorType(self.shape, operands[0].dtype),)


def _pooled(window: Window, image: TensorType) -> TensorType:
    require_dtype(image.dtype, FLOATS)
    return TensorType((*image.shape[:2], *window.positions(image.shape)), image.dtype)


@dataclass(frozen=True)
class SumPool(Differentiable):
    window: Window

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        return _pooled(self.window, operands[0])

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        return b.emit(PoolGradient(self.window, op.operands[0].shape), upstream)


@dataclass(frozen=True)
class MaxPool(HasBackward):
    """Yields each window's maximum, and its argmax: the first of its taps that held that."""

    window: Window

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        pooled = _pooled(self.window, operands[0])
        return pooled, TensorType(pooled.shape, "int32")

    def gradient_paths(self, op: Op) -> Sequence[tuple[Value, Value]]:
        return [(op.operands[0], op.result)]

    def backward(
        self, b: Builder, op: Op, upstream: Sequence[Value | None], wanted: Sequence[bool]
    ) -> Sequence[Value | None]:
        assert upstream[0] is not None
        return [b.emit(PoolGradient(self.window, op.operands[0].shape), upstream[0], op.results[1])]


@dataclass(frozen=True)
class PoolGradient(NonDifferentiable):
    """[pooled] or [pooled, argmax]: adds each value to its whole window, or at its argmax."""

    window: Window
    shape: Shape

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (TensorType(self.shape, operands[0].dtype),)
