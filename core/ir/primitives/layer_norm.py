"""LayerNorm as one primitive."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.ir.builder import Builder
from gradloom.core.ir.composite import Composite
from gradloom.core.ir.program import NonDifferentiable, Op, Value
from gradloom.core.ir.types import TensorType


@dataclass(frozen=True)
class LayerNorm(Composite):
    """[x, weight, bias]: standardises each row, and then scales and shifts it.

    It saves three numbers for each row: a rough mean, what the true mean exceeds that by, and the
    reciprocal of the standard deviation. One float32 could not hold a mean that dwarfs the spread.
    """

    eps: float

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return operands[0], TensorType((*operands[0].shape[:-1], 3), "float32")

    def expand(self, b: Builder, /, *operands: Value) -> Sequence[Value]:
        x, weight, bias = operands
        centred = x - b.mean(x, [-1], keepdims=True)
        variance = b.mean(centred * centred, [-1], keepdims=True)
        return [centred * (1 / b.apply("sqrt", variance + self.eps)) * weight + bias]

    def backward(
        self, b: Builder, op: Op, upstream: Sequence[Value | None], wanted: Sequence[bool]
    ) -> Sequence[Value | None]:
        assert upstream[0] is not None
        x, weight, _ = op.operands
        return b.emit_all(LayerNormGradient(), upstream[0], x, weight, op.results[1])


@dataclass(frozen=True)
class LayerNormGradient(NonDifferentiable):
    """[upstream, x, weight, what LayerNorm saved]: the gradients of x, the weight and the bias."""

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        _, x, weight, _ = operands
        return x, weight, weight
