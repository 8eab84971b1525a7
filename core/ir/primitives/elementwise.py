"""Functions applied to each element, with NumPy's broadcasting, and casts."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gradloom.core.base.dtypes import DTYPES, FLOATS, HALVES, INTEGERS, LOGICALS, NUMBERS
from gradloom.core.ir.differentiate import Differentiable
from gradloom.core.ir.program import NonDifferentiable, Op, Value
from gradloom.core.ir.types import TensorType, broadcast_shapes, common_dtype, require_dtype

if TYPE_CHECKING:
    from gradloom.core.ir.builder import Builder

# Takes the builder, the upstream gradient g, the result y and the operands.
Partial = Callable[..., Value]


@dataclass(frozen=True)
class ElementwiseFunction:
    """A scalar function. The engine's formula has the same name."""

    name: str
    dtypes: tuple[str, ...]
    partials: tuple[Partial | None, ...]
    """One for each operand; None where no gradient flows."""
    yields: str | None = None
    """The result's dtype, if it is not the operands'."""
    takes_condition: bool = False
    """Whether the first operand is a bool, whatever the others are."""


def _clamped_log(b: Builder, x: Value) -> Value:
    log = b.apply("log", x)
    return b.where(log < -100, -100, log)


def _probability_partial(b: Builder, g: Value, y: Value, p: Value, target: Value) -> Value:
    # The floor is PyTorch's; it keeps the gradient finite where p is exactly 0 or 1.
    variance = p * (1 - p)
    return g * (p - target) / b.where(variance < 1e-12, 1e-12, variance)


def _base_partial(b: Builder, g: Value, y: Value, base: Value, exponent: Value) -> Value:
    slope = exponent * b.apply("power", base, exponent - 1)
    return g * b.where(b.apply("equal", exponent, 0), 0, slope)


def _exponent_partial(b: Builder, g: Value, y: Value, base: Value, exponent: Value) -> Value:
    is_flat = b.apply("bitwise_and", b.apply("equal", base, 0), exponent >= 0)
    return g * b.where(is_flat, 0, y * b.apply("log", base))


def _extreme_partial(b: Builder, g: Value, loses: Value, p: Value, q: Value) -> Value:
    """The operand that a maximum or minimum picks gets the gradient; a tie splits it."""
    return b.where(loses, 0, b.where(b.apply("equal", p, q), g * 0.5, g))


def _erf_partial(b: Builder, g: Value, y: Value, x: Value) -> Value:
    return g * (2 / math.sqrt(math.pi)) * b.apply("exp", -x * x)


_FUNCTIONS = (
    ElementwiseFunction("negate", NUMBERS, (lambda b, g, y, x: -g,)),
    ElementwiseFunction("add", NUMBERS, (lambda b, g, y, p, q: g, lambda b, g, y, p, q: g)),
    ElementwiseFunction("subtract", NUMBERS, (lambda b, g, y, p, q: g, lambda b, g, y, p, q: -g)),
    ElementwiseFunction(
        "multiply", NUMBERS, (lambda b, g, y, p, q: g * q, lambda b, g, y, p, q: g * p)
    ),
    ElementwiseFunction(
        "divide", FLOATS, (lambda b, g, y, p, q: g / q, lambda b, g, y, p, q: -g * y / q)
    ),
    ElementwiseFunction(
        "remainder",
        FLOATS,
        (lambda b, g, y, p, q: g, lambda b, g, y, p, q: -g * b.apply("nearest", (p - y) / q)),
    ),
    ElementwiseFunction("power", FLOATS, (_base_partial, _exponent_partial)),
    ElementwiseFunction("integer_divide", INTEGERS, (None, None)),
    ElementwiseFunction("integer_remainder", INTEGERS, (None, None)),
    ElementwiseFunction("integer_power", INTEGERS, (None, None)),
    ElementwiseFunction(
        "maximum",
        NUMBERS,
        (
            lambda b, g, y, p, q: _extreme_partial(b, g, p < q, p, q),
            lambda b, g, y, p, q: _extreme_partial(b, g, q < p, p, q),
        ),
    ),
    ElementwiseFunction(
        "minimum",
        NUMBERS,
        (
            lambda b, g, y, p, q: _extreme_partial(b, g, q < p, p, q),
            lambda b, g, y, p, q: _extreme_partial(b, g, p < q, p, q),
        ),
    ),
    ElementwiseFunction("absolute", NUMBERS, (lambda b, g, y, x: g * b.apply("sign", x),)),
    ElementwiseFunction("sign", NUMBERS, (None,)),
    ElementwiseFunction("floor", FLOATS, (None,)),
    ElementwiseFunction("nearest", FLOATS, (None,)),
    ElementwiseFunction("sin", FLOATS, (lambda b, g, y, x: g * b.apply("cos", x),)),
    ElementwiseFunction("cos", FLOATS, (lambda b, g, y, x: -g * b.apply("sin", x),)),
    ElementwiseFunction("erf", FLOATS, (_erf_partial,)),
    ElementwiseFunction("log1p", FLOATS, (lambda b, g, y, x: g / (x + 1),)),
    ElementwiseFunction("softplus", FLOATS, (lambda b, g, y, x: g * b.apply("sigmoid", x),)),
    ElementwiseFunction("sqrt", FLOATS, (lambda b, g, y, x: g / (y + y),)),
    ElementwiseFunction("exp", FLOATS, (lambda b, g, y, x: g * y,)),
    ElementwiseFunction("expm1", FLOATS, (lambda b, g, y, x: g * b.apply("exp", x),)),
    ElementwiseFunction("log", FLOATS, (lambda b, g, y, x: g / x,)),
    ElementwiseFunction("relu", NUMBERS, (lambda b, g, y, x: b.apply("relu_gradient", g, y),)),
    ElementwiseFunction("sigmoid", FLOATS, (lambda b, g, y, x: b.apply("sigmoid_gradient", g, y),)),
    ElementwiseFunction("tanh", FLOATS, (lambda b, g, y, x: b.apply("tanh_gradient", g, y),)),
    ElementwiseFunction("relu_gradient", FLOATS, (None, None)),
    ElementwiseFunction("sigmoid_gradient", FLOATS, (None, None)),
    ElementwiseFunction("tanh_gradient", FLOATS, (None, None)),
    ElementwiseFunction(
        "binary_cross_entropy",
        FLOATS,
        (
            _probability_partial,
            lambda b, g, y, p, target: g * (_clamped_log(b, 1 - p) - _clamped_log(b, p)),
        ),
    ),
    ElementwiseFunction(
        "logit_cross_entropy",
        FLOATS,
        (
            lambda b, g, y, logit, target: g * (b.apply("sigmoid", logit) - target),
            lambda b, g, y, logit, target: -g * logit,
        ),
    ),
    ElementwiseFunction("bitwise_and", LOGICALS, (None, None)),
    ElementwiseFunction("bitwise_or", LOGICALS, (None, None)),
    ElementwiseFunction("bitwise_xor", LOGICALS, (None, None)),
    ElementwiseFunction("shift_left", INTEGERS, (None, None)),
    ElementwiseFunction("shift_right", INTEGERS, (None, None)),
    ElementwiseFunction("scramble", ("uint64",), (None, None)),
    ElementwiseFunction("unit_interval", ("uint64",), (None,), yields="float32"),
    ElementwiseFunction("equal", DTYPES, (None, None), yields="bool"),
    ElementwiseFunction("less", DTYPES, (None, None), yields="bool"),
    ElementwiseFunction("less_equal", DTYPES, (None, None), yields="bool"),
    ElementwiseFunction(
        "select",
        DTYPES,
        (
            None,
            lambda b, g, y, condition, p, q: b.where(condition, g, 0),
            lambda b, g, y, condition, p, q: b.where(condition, 0, g),
        ),
        takes_condition=True,
    ),
)
FUNCTIONS = {function.name: function for function in _FUNCTIONS}


@dataclass(frozen=True)
class Elementwise(Differentiable):
    function: ElementwiseFunction

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        shape = broadcast_shapes(*[operand.shape for operand in operands])
        if self.function.takes_condition:
            require_dtype(operands[0].dtype, ("bool",), "the condition")
            operands = operands[1:]
        dtype = common_dtype(*operands)
        require_dtype(dtype, self.function.dtypes)
        return TensorType(shape, self.function.yields or dtype)

    def carries_gradient(self, operand: int) -> bool:
        return self.function.partials[operand] is not None

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        partial = self.function.partials[operand]
        assert partial is not None
        return b.sum_to(partial(b, upstream, op.result, *op.operands), op.operands[operand].shape)


@dataclass(frozen=True)
class Cast(Differentiable):
    """A conversion. To a 16-bit float it rounds, even from that same dtype: see `working_dtype`."""

    dtype: str | None

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        return TensorType(operands[0].shape, self.dtype)

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        dtype = op.operands[0].dtype
        return b.emit(Cast(dtype), upstream) if dtype in HALVES else b.cast(upstream, dtype)


@dataclass(frozen=True)
class Detach(NonDifferentiable):
    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (operands[0],)
