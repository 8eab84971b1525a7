"""Activations of several primitives that run as one formula, and whose gradient is one more.

So nothing but their input has to be kept for the backward pass.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.ir.composite import Composite
from gradloom.core.ir.primitives.elementwise import Elementwise, ElementwiseFunction
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.types import TensorType

if TYPE_CHECKING:
    from gradloom.core.ir.builder import Builder


class Activation(Composite):
    formula: ClassVar[str]
    """It takes x and the settings. The one named `..._gradient` takes the upstream first."""

    @property
    def settings(self) -> tuple[float, ...]:
        return ()

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (operands[0],)

    def backward(
        self, b: Builder, op: Op, upstream: Sequence[Value | None], wanted: Sequence[bool]
    ) -> Sequence[Value | None]:
        (gradient,), (x,) = upstream, op.operands
        assert gradient is not None
        operands = gradient, x, *(b.constant(setting, x.dtype) for setting in self.settings)
        function = ElementwiseFunction(f"{self.formula}_gradient", FLOATS, (None,) * len(operands))
        return [b.emit(Elementwise(function), *operands)]


@dataclass(frozen=True)
class Clip(Activation):
    low: float
    high: float
    formula = "clip"

    @property
    def settings(self) -> tuple[float, ...]:
        return self.low, self.high

    def expand(self, b: Builder, /, *operands: Value) -> Sequence[Value]:
        (x,) = operands
        if self.low != -math.inf:
            x = b.where(x < self.low, self.low, x)
        if self.high != math.inf:
            x = b.where(x > self.high, self.high, x)
        return [x]


@dataclass(frozen=True)
class Gelu(Activation):
    formula = "gelu"

    def expand(self, b: Builder, /, *operands: Value) -> Sequence[Value]:
        (x,) = operands
        return [x * (0.5 * b.apply("erf", x * math.sqrt(0.5)) + 0.5)]


@dataclass(frozen=True)
class Swish(Activation):
    formula = "swish"

    def expand(self, b: Builder, /, *operands: Value) -> Sequence[Value]:
        (x,) = operands
        return [x * b.apply("sigmoid", x)]
