"""The shared scalar formulas as CPU kernels call them, with a `math` that vectorises.

For float32, exp, log and their kin are polynomials, since the C library's do not vectorise. Each is
within a few units in the last place, and gives NaN, infinity and 0 where the real one does.
"""

import math
from collections.abc import Callable
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import overload

from gradloom.core.engine.cpu.intrinsics import INLINE_OPTIONS, inline, intrinsic
from gradloom.core.engine.cpu.llvm import Code, call_llvm
from gradloom.core.engine.formulas import FORMULAS, ONE, TWO, ZERO, Formula, Scalar
from gradloom.core.engine.update_rules import UPDATE_RULES

_single = np.float32

_LOG2_E, _INFINITY, _NAN = map(_single, (1 / math.log(2), math.inf, math.nan))
# The first part of ln 2 has so few bits that its multiples are exact.
_LN2_HIGH = _single(355 / 512)
_LN2_LOW = _single(math.log(2) - 355 / 512)
# Adding this rounds to a whole number, which is then the sum's last bits.
_ROUNDER = _single(1.5 * 2**23)
_ROUNDER_BITS = int(_ROUNDER.view(np.int32))
_UNDERFLOW, _OVERFLOW = _single(-150 * math.log(2)), _single(89)
_SATURATED = _single(20)
_SMALLEST_NORMAL, _DENORMAL_SCALE = np.finfo(np.float32).tiny, _single(2**23)
_ROOT_HALF_BITS = int(_single(math.sqrt(0.5)).view(np.int32))

# Coefficients, from the highest power down.
_EXP_TAIL = tuple(_single(1 / math.factorial(n)) for n in range(7, 1, -1))
_ATANH = tuple(_single(2 / n) for n in range(9, 0, -2))
_ERF_NEAR_ZERO = tuple(
    _single(2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)))
    for n in range(9, -1, -1)
)
_ERF_END = _single(4)
# Chebyshev nodes, at which a fit spreads its error evenly.
_NODES = 1.5 + 1.5 * np.cos(np.pi * (np.arange(9) + 0.5) / 9)
_LOG_ERFC = tuple(map(_single, np.polyfit(_NODES, [math.log(math.erfc(1 + x)) for x in _NODES], 8)))
"""log(erfc(x)) as a polynomial in x - 1, for x from 1 to _ERF_END."""


@intrinsic
def _polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule, in fused multiply-adds."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        value, *rest = cgutils.unpack_tuple(builder, args[1])
        for coefficient in rest:
            value = call_llvm(builder, "fmuladd.f32", value.type, value, args[0], coefficient)
        return value

    return x(x, coefficients), generate


def _bitcast(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        return builder.bitcast(args[0], context.get_value_type(target))

    return intrinsic(lambda typing, x: (target(source), generate))


_bits = _bitcast(types.float32, types.int32)
_from_bits = _bitcast(types.int32, types.float32)


@inline
def _power_of_two(exponent: Scalar) -> Scalar:
    return _from_bits(np.int32((exponent + 127) << 23))


@inline
def _range_reduce(x: Scalar) -> Scalar:
    """Cody-Waite range reduction: n and q, where exp(x) = 2 ** n * (1 + q)."""
    shifted = x * _LOG2_E + _ROUNDER
    n = shifted - _ROUNDER
    rest = x - n * _LN2_HIGH - n * _LN2_LOW
    q = rest + rest * rest * _polynomial(rest, _EXP_TAIL)
    return np.int32(_bits(shifted) - _ROUNDER_BITS), q


@inline
def _exp(x: Scalar) -> Scalar:
    vanishes = x < _UNDERFLOW
    n, q = _range_reduce(ZERO if vanishes else _OVERFLOW if x > _OVERFLOW else x)
    half = np.int32(n >> 1)  # two factors reach the denormals and infinity
    return ZERO if vanishes else (ONE + q) * _power_of_two(half) * _power_of_two(n - half)


@inline
def _moderate_expm1(x: Scalar) -> Scalar:
    n, q = _range_reduce(-_SATURATED if x < -_SATURATED else _SATURATED if x > _SATURATED else x)
    scale = _power_of_two(n)
    return scale * q + (scale - ONE)


def _expm1(x: Scalar) -> Scalar:
    large, moderate = _exp(x), _moderate_expm1(x)
    return large if x > _SATURATED else math.copysign(moderate, x)


def _tanh(x: Scalar) -> Scalar:
    grown = _moderate_expm1(TWO * abs(x))
    return math.copysign(grown / (grown + TWO), x)


@inline
def _log(x: Scalar) -> Scalar:
    is_denormal = x < _SMALLEST_NORMAL
    bits = _bits(x * _DENORMAL_SCALE if is_denormal else x)
    exponent = np.int32(np.int32(bits - _ROOT_HALF_BITS) >> 23)
    near_one = _from_bits(np.int32(bits - (exponent << 23)))
    ratio = (near_one - ONE) / (near_one + ONE)
    n = _single(np.int32(exponent - (23 if is_denormal else 0)))
    value = ratio * _polynomial(ratio * ratio, _ATANH) + n * _LN2_LOW + n * _LN2_HIGH
    special = -_INFINITY if x == ZERO else _NAN if x < ZERO else x
    return value if (x > ZERO) & (x < _INFINITY) else special


def _log1p(x: Scalar) -> Scalar:
    rounded = ONE + x
    value = _log(rounded)
    corrected = value + (x - (rounded - ONE)) / rounded
    return corrected if abs(value) < _INFINITY else value


def _erf(x: Scalar) -> Scalar:
    size = _ERF_END if abs(x) > _ERF_END else abs(x)
    near = size * _polynomial(size * size, _ERF_NEAR_ZERO)
    n, q = _range_reduce(_polynomial(size - ONE, _LOG_ERFC))
    far = ONE - (ONE + q) * _power_of_two(n)
    return math.copysign(near if size < ONE else far, x)


def _by_dtype(exact: Callable[[float], float], single: Callable[[Scalar], Scalar]) -> Any:
    """A function that kernels compile as `single` for float32, and as `exact` for the rest."""

    def function(x: Scalar) -> Scalar:
        return exact(x)

    def choose(x: Scalar) -> Scalar:
        return single if x == types.float32 else function

    function.__qualname__ = exact.__name__
    overload(function, jit_options=INLINE_OPTIONS)(choose)
    return function


# numba has `math.fmod` for the GPU only.
overload(math.fmod, target="cpu")(lambda x, y: lambda x, y: np.fmod(x, y))

vector_math: Any = ModuleType("vector_math")
"""Stands in for `math` in CPU kernels."""
vars(vector_math).update(
    {name: member for name, member in vars(math).items() if not name.startswith("_")},
    exp=_by_dtype(math.exp, _exp),
    expm1=_by_dtype(math.expm1, _expm1),
    tanh=_by_dtype(math.tanh, _tanh),
    log=_by_dtype(math.log, _log),
    log1p=_by_dtype(math.log1p, _log1p),
    erf=_by_dtype(math.erf, _erf),
)


@cache
def cpu_formula(name: str) -> Formula:
    """A formula or an update rule, whose `math` is the one that vectorises."""
    shared = FORMULAS.get(name) or UPDATE_RULES[name]
    names = {**shared.__globals__, "math": vector_math}
    own = FunctionType(shared.__code__, names, name, shared.__defaults__, shared.__closure__)
    own.__qualname__ = name
    return inline(own)
