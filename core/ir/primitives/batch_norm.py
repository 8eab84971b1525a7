"""BatchNorm in training, and its gradient, each as one primitive."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.ir.builder import Builder
from gradloom.core.ir.composite import Composite
from gradloom.core.ir.program import NonDifferentiable, Op, Value
from gradloom.core.ir.types import TensorType, product

STATISTICS = 4
"""The rows that the gradient keeps: each channel's mean, scale, shift and inverse deviation."""


def per_channel(b: Builder, vector: Value, x: Value) -> Value:
    """The vector in a shape that broadcasts along x's channels."""
    return b.reshape(vector, (*vector.shape, *[1] * (x.rank - 2)))


@dataclass(frozen=True)
class BatchNorm(Composite):
    """[x, weight, bias, running_mean, running_var]: standardises each channel over the batch.

    It also yields the next running_mean and running_var, unless the batch has no spread.
    """

    momentum: float
    eps: float

    def expand(self, b: Builder, /, *operands: Value) -> Sequence[Value]:
        x, weight, bias, *running = operands
        scale, shift = per_channel(b, weight, x), per_channel(b, bias, x)
        axes = [0, *range(2, x.rank)]
        mean = b.mean(x, axes, keepdims=True)
        centred = x - mean
        variance = b.mean(centred * centred, axes, keepdims=True)
        count, updated = product(x.shape[axis] for axis in axes), []
        if isinstance(count, int) and count > 1:  # a lone row says nothing about the spread
            for old, seen in zip(running, (mean, variance * (count / (count - 1))), strict=True):
                updated.append(old + self.momentum * (b.reshape(seen, old.shape) - old))
        return [centred * (scale / b.apply("sqrt", variance + self.eps)) + shift, *updated]

    def is_fusible(self, operands: Sequence[TensorType]) -> bool:
        x, weight = operands[:2]
        return super().is_fusible(operands) and x.size > weight.size

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        x, weight, _, *running = operands
        return x, *running, TensorType((STATISTICS, *weight.shape), "float32")

    def gradient_paths(self, op: Op) -> Sequence[tuple[Value, Value]]:
        return [(operand, op.result) for operand in op.operands[:3]]

    def backward(
        self, b: Builder, op: Op, upstream: Sequence[Value | None], wanted: Sequence[bool]
    ) -> Sequence[Value | None]:
        assert upstream[0] is not None
        gradients = b.emit_all(BatchNormGradient(), upstream[0], op.operands[0], op.results[-1])
        return *gradients, None, None


@dataclass(frozen=True)
class BatchNormGradient(NonDifferentiable):
    """[upstream, x, statistics]: the gradients of x, the weight and the bias."""

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        x = operands[1]
        vector = TensorType(x.shape[1:2], x.dtype)
        return x, vector, vector
