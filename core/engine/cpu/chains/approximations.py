"""`math`'s functions for float32 as polynomials, since the C library's take one number at a time.

Each is within a few units in the last place, and gives NaN, infinity and 0 where the real one does.
They are written for translation.py, and Python cannot run them.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gradloom.core.engine.cpu.jit.exponentials import (
    OVERFLOW,
    SATURATED,
    moderate_expm1,
    power_of_two,
    range_reduce,
    tanh,
)
from gradloom.core.engine.cpu.jit.vectors import multiply_add
from gradloom.core.engine.formulas import Formula, Scalar

_single, _double = np.float32, np.float64

_INFINITY, _NAN = _single(math.inf), _single(math.nan)
_UNDERFLOW = -150 * math.log(2)
_SMALLEST_NORMAL, _DENORMAL_SCALE = 2.0**-126, 2.0**23
_ROOT_HALF_BITS = _single(math.sqrt(0.5)).view(np.int32)
_FOUR_BITS = _single(4).view(np.int32)
_EXPONENT_MASK = -1 << 23
_LN2_PER_BIT = math.log(2) / 2**23

_WIDE_ROOT_HALF_BITS = _double(math.sqrt(0.5)).view(np.int64)
_WIDE_ROUNDER = 1.5 * 2**52
_LN2 = math.log(2)
# The first part of pi has so few bits that its multiples are exact, up to the largest angle.
_PI_HIGH, _PI_LOW = 3.1415926218032837, 3.1786509547056392e-08
_MAX_ANGLE = 2.0**26
_MAX_EXPONENT = 2.0**24
_BEYOND_FLOAT32: Scalar = 160.0
"""2 to this power, or to its negative, is out of range."""

_ERF_END, _ERFC_END, _ERFC_SCALE = 4.0, 10.2, 0.4


def _fit(function: Callable[[float], float], low: float, high: float, degree: int) -> list[float]:
    """Coefficients from the highest power down. Chebyshev nodes spread the error evenly."""
    angles = np.pi * (np.arange(2 * degree) + 0.5) / (2 * degree)
    nodes = (high + low) / 2 + (high - low) / 2 * np.cos(angles)
    return [*map(float, np.polyfit(nodes, [*map(function, nodes)], degree))]


def _scaled_erfc(t: float) -> float:
    x = (1 / t - 1) / _ERFC_SCALE
    return math.erfc(x) * math.exp(x * x) / t


_LOG_TAIL = _fit(lambda x: (math.log1p(x) / x - 1) / x, math.sqrt(0.5) - 1, math.sqrt(2) - 1, 8)
_ERF_NEAR_ZERO = _fit(lambda square: math.erf(square**0.5) / square**0.5, 0, 1, 6)
_LOG_ERFC = _fit(lambda x: math.log(math.erfc(1 + x)), 0, _ERF_END - 1, 8)
_SCALED_ERFC = _fit(_scaled_erfc, 1 / (1 + _ERFC_SCALE * _ERFC_END), 1, 8)
_SINE = _fit(lambda square: math.sin(square**0.5) / square**0.5, 0, math.pi**2 / 4, 5)
_LOG2_SERIES = [2 / n / _LN2 for n in range(13, 0, -2)]
_EXP2_SERIES = [_LN2**n / math.factorial(n) for n in range(9, -1, -1)]


def _polynomial(x: Scalar, coefficients: list[float]) -> Scalar:
    """Horner's rule."""
    remaining = iter(coefficients)
    value = next(remaining)
    for coefficient in remaining:
        value = multiply_add(value, x, coefficient)
    return value


def _power_of_two(biased: Scalar) -> Scalar:
    """2 ** n, from a number whose last bits are n + 127."""
    return (biased.view(np.int32) << 23).view(_single)


def _exp(x: Scalar) -> Scalar:
    """Unlike the kernels' quicker one, it covers the whole range of float32."""
    vanishes = x < _UNDERFLOW
    rounded, q = range_reduce(0 if vanishes else OVERFLOW if x > OVERFLOW else x)
    biased_twice = rounded.view(np.int32) + 127
    half = biased_twice >> 1  # two factors reach the denormals and infinity
    first, second = _power_of_two(half), _power_of_two(biased_twice - half)
    return 0 if vanishes else multiply_add(q, first, first) * second


def _expm1(x: Scalar) -> Scalar:
    moderate = moderate_expm1(-SATURATED if x < -SATURATED else x)
    return _exp(x) if x > SATURATED else math.copysign(moderate, x)


def _exponent_bits(x: Scalar) -> Scalar:
    """n << 23, for the n that brings x / 2 ** n nearest to 1."""
    return (x.view(np.int32) - _ROOT_HALF_BITS) & _EXPONENT_MASK


def _log_from_parts(x: Scalar, exponent_bits: Scalar, fraction: Scalar) -> Scalar:
    """log(x), where x = 2 ** n * (1 + fraction)."""
    near_one = fraction * multiply_add(fraction, _polynomial(fraction, _LOG_TAIL), 1)
    value = multiply_add(_single(exponent_bits), _LN2_PER_BIT, near_one)
    return (value if x < _INFINITY else x) if x > 0 else -_INFINITY if x == 0 else _NAN


def _log(x: Scalar) -> Scalar:
    is_denormal = x < _SMALLEST_NORMAL
    normal = x * _DENORMAL_SCALE if is_denormal else x
    bits = _exponent_bits(normal)
    fraction = (normal.view(np.int32) - bits).view(_single) - 1
    return _log_from_parts(x, bits - (23 << 23) if is_denormal else bits, fraction)


def _log1p(x: Scalar) -> Scalar:
    bits = _exponent_bits(1 + x)
    # x and 1 are scaled apart, so that none of x is rounded away. 1 alone could underflow.
    scaled, scaled_four = (x.view(np.int32) - bits).view(_single), (_FOUR_BITS - bits).view(_single)
    return _log_from_parts(1 + x, bits, scaled + multiply_add(scaled_four, 0.25, -1))


def _erf(x: Scalar) -> Scalar:
    size = _ERF_END if abs(x) > _ERF_END else abs(x)
    near = size * _polynomial(size * size, _ERF_NEAR_ZERO)
    rounded, q = range_reduce(_polynomial(size - 1, _LOG_ERFC))
    far = 1 - (1 + q) * _power_of_two(rounded)
    return math.copysign(near if size < 1 else far, x)


def _erfc(x: Scalar) -> Scalar:
    """In the tail its error grows with x * x, as that of x itself would."""
    t = 1 / multiply_add(abs(x), _ERFC_SCALE, 1)
    tail = _exp(-x * x) * (t * _polynomial(t, _SCALED_ERFC))
    return 2 - tail if x < 0 else tail


def _shifted_sine(x: Scalar, half_turns: float) -> Scalar:
    """sin(x + half_turns * pi), by way of float64."""
    rounded = multiply_add(_double(x), 1 / math.pi, half_turns) + _WIDE_ROUNDER
    n = rounded - _WIDE_ROUNDER - half_turns
    rest = multiply_add(n, -_PI_LOW, multiply_add(n, -_PI_HIGH, _double(x)))
    value = _single(rest * _polynomial(rest * rest, _SINE))
    return -value if np.int32(rounded.view(np.int64)) & 1 else value


def _sin(x: Scalar) -> Scalar:
    if abs(x) > _MAX_ANGLE:
        return _single(math.sin(_double(x)))
    return x if x == 0 else _shifted_sine(x, 0)


def _cos(x: Scalar) -> Scalar:
    if abs(x) > _MAX_ANGLE:
        return _single(math.cos(_double(x)))
    return _shifted_sine(x, 0.5)


def _wide_log2(x: Scalar) -> Scalar:
    n = (x.view(np.int64) - _WIDE_ROOT_HALF_BITS) >> 52
    near_one = (x.view(np.int64) - (n << 52)).view(_double)
    ratio = (near_one - 1) / (near_one + 1)
    return multiply_add(ratio, _polynomial(ratio * ratio, _LOG2_SERIES), _double(np.int32(n)))


def _wide_exp2(x: Scalar) -> Scalar:
    raised = -_BEYOND_FLOAT32 if x < -_BEYOND_FLOAT32 else x
    held = _BEYOND_FLOAT32 if raised > _BEYOND_FLOAT32 else raised
    rounded = held + _WIDE_ROUNDER
    scale = ((rounded.view(np.int64) + 1023) << 52).view(_double)
    return _polynomial(held - (rounded - _WIDE_ROUNDER), _EXP2_SERIES) * scale


def _pow(base: Scalar, exponent: Scalar) -> Scalar:
    if not (abs(base) < _INFINITY and abs(exponent) < _MAX_EXPONENT):
        return _single(math.pow(_double(base), _double(exponent)))
    # A finite logarithm of 0 lets 0 ** 0 be 1.
    log = -1e200 if base == 0 else _wide_log2(_double(abs(base)))
    size, whole = _single(_wide_exp2(log * _double(exponent))), np.int32(exponent)
    if _single(whole) != exponent:
        return _NAN if base < 0 else size
    return math.copysign(size, base) if whole & 1 else size


APPROXIMATIONS: dict[Any, Formula] = {
    math.exp: _exp,
    math.expm1: _expm1,
    math.tanh: tanh,
    math.log: _log,
    math.log1p: _log1p,
    math.erf: _erf,
    math.erfc: _erfc,
    math.sin: _sin,
    math.cos: _cos,
    math.pow: _pow,
    power_of_two: _power_of_two,
}
