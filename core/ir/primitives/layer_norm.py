"""LayerNorm as one primitive."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.ir.builder import Builder
from gradloom.core.ir.program import Value


@dataclass(frozen=True)
class LayerNorm:
    """[x, weight, bias]: standardises each row, and then scales and shifts it."""

    eps: float

    def expand(self, b: Builder, /, *operands: Value) -> Sequence[Value]:
        x, weight, bias = operands
        centred = x - b.mean(x, [-1], keepdims=True)
        variance = b.mean(centred * centred, [-1], keepdims=True)
        return [centred * (1 / b.apply("sqrt", variance + self.eps)) * weight + bias]
