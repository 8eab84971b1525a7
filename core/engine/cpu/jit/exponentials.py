"""exp, sigmoid and tanh of a float32 or of a Vector of them, as polynomials.

Each is within a few units in the last place, and keeps NaN. Chains use them too.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from gradloom.core.engine.cpu.jit.intrinsics import inline, intrinsic
from gradloom.core.engine.cpu.jit.llvm import INDEX, Code
from gradloom.core.engine.cpu.jit.vectors import absolute, copysign, multiply_add, where

_single = np.float32

_ZERO, _ONE, _TWO, _LOG2_E = map(_single, (0, 1, 2, 1 / math.log(2)))
# The first part of ln 2 has so few bits that its multiples are exact.
_LN2_HIGH = _single(355 / 512)
_LN2_LOW = _single(math.log(2) - 355 / 512)
_ROUNDER = _single(1.5 * 2**23 + 127)
"""Adding this rounds to a whole number n. The sum's last bits are then the exponent of 2 ** n."""
OVERFLOW = _single(89)
SATURATED = _single(20)
"""Beyond this, exp(-x) is lost beside 1."""
_DENORMAL = _single(-126 * math.log(2))


def _fit_tail() -> list[Any]:
    """(exp(x) - 1 - x) / x ** 2 as a polynomial, fitted at Chebyshev nodes."""
    nodes = math.log(2) / 2 * np.cos(np.pi * (np.arange(6) + 0.5) / 6)
    return list(map(_single, np.polyfit(nodes, (np.expm1(nodes) - nodes) / nodes**2, 4)))


_C6, _C5, _C4, _C3, _C2 = _fit_tail()


@intrinsic
def power_of_two(typing: Any, rounded: Any) -> Any:
    """2 ** n, from n + _ROUNDER."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        floats = args[0].type
        words = ir.VectorType(INDEX, floats.count) if isinstance(floats, ir.VectorType) else INDEX
        return builder.bitcast(builder.shl(builder.bitcast(args[0], words), words(23)), floats)

    return rounded(rounded), generate


@inline
def range_reduce(x: Any) -> tuple[Any, Any]:
    """Cody-Waite range reduction: n + _ROUNDER and q, where exp(x) = 2 ** n * (1 + q)."""
    rounded = multiply_add(x, _LOG2_E, _ROUNDER)
    n = rounded - _ROUNDER
    r = multiply_add(n, -_LN2_LOW, multiply_add(n, -_LN2_HIGH, x))
    tail = multiply_add(multiply_add(multiply_add(r, _C6, _C5), r, _C4), r, _C3)
    return rounded, multiply_add(multiply_add(tail, r, _C2), r, _ONE) * r


@inline
def exp_above(x: Any, floor: Any) -> Any:
    """exp(x) for x up to OVERFLOW, and 0 below `floor`, which is -87 or more."""
    rounded, q = range_reduce(x)
    return where(x < floor, _ZERO, (q + _ONE) * power_of_two(rounded))


@inline
def exp(x: Any) -> Any:
    """It gives 0 for a denormal, and infinity from 2 ** 127.5."""
    return exp_above(where(x > OVERFLOW, OVERFLOW, x), _DENORMAL)


@inline
def moderate_expm1(x: Any) -> Any:
    """exp(x) - 1, for x above -SATURATED. It stops growing at SATURATED."""
    rounded, q = range_reduce(where(x > SATURATED, SATURATED, x))
    scale = power_of_two(rounded)
    return multiply_add(scale, q, scale - _ONE)


@inline
def sigmoid(x: Any) -> Any:
    return _ONE / (_ONE + exp(x * -_ONE))


@inline
def tanh(x: Any) -> Any:
    grown = moderate_expm1(_TWO * absolute(x))
    return copysign(grown / (grown + _TWO), x)
