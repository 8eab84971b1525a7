"""The scalar formulas that both back ends compile into their kernels.

Each is self-contained, uses `math`, and takes its constants as float32, because a plain literal
would turn float32 arithmetic into float64. NaN passes through every one, as the diagnostics need.
cpu/chains/translation.py says which statements they may hold.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gradloom.core.base.dtypes import INTEGERS

Scalar: TypeAlias = Any
Formula: TypeAlias = Callable[..., Any]

FORMULAS: dict[str, Formula] = {}


def formula(function: Formula) -> Formula:
    FORMULAS[function.__name__] = function
    return function


# Arithmetic, activations, losses and comparisons.

ZERO: Scalar = np.float32(0)
HALF: Scalar = np.float32(0.5)
ONE: Scalar = np.float32(1)
TWO: Scalar = np.float32(2)
LOG_FLOOR: Scalar = np.float32(-100)
_ROOT_HALF: Scalar = np.float32(math.sqrt(0.5))
_NORMAL_PEAK: Scalar = np.float32(1 / math.sqrt(math.tau))


@formula
def negate(x: Scalar) -> Scalar:
    return -x


@formula
def add(left: Scalar, right: Scalar) -> Scalar:
    return left + right


@formula
def subtract(left: Scalar, right: Scalar) -> Scalar:
    return left - right


@formula
def multiply(left: Scalar, right: Scalar) -> Scalar:
    return left * right


@formula
def divide(left: Scalar, right: Scalar) -> Scalar:
    return left / right


@formula
def remainder(left: Scalar, right: Scalar) -> Scalar:
    return math.fmod(left, right)


@formula
def power(base: Scalar, exponent: Scalar) -> Scalar:
    return math.pow(base, exponent)


@formula
def maximum(left: Scalar, right: Scalar) -> Scalar:
    return left if left > right or left != left else right


@formula
def minimum(left: Scalar, right: Scalar) -> Scalar:
    return left if left < right or left != left else right


@formula
def absolute(x: Scalar) -> Scalar:
    return abs(x)


@formula
def sign(x: Scalar) -> Scalar:
    zero, one = type(x)(0), type(x)(1)
    return one if x > zero else type(x)(zero - one) if x < zero else x


@formula
def floor(x: Scalar) -> Scalar:
    """The floor as a float, where `math.floor` would go through an integer."""
    fraction = math.fmod(x, ONE)
    if not abs(fraction) > ZERO:
        return x
    return x - fraction - (ONE if fraction < ZERO else ZERO)


@formula
def nearest(x: Scalar) -> Scalar:
    """The nearest whole number, with ties to even."""
    fraction = math.fmod(abs(x), ONE)
    if not fraction > ZERO:
        return x
    below = abs(x) - fraction
    rounds_up = fraction > HALF or (fraction == HALF and math.fmod(below, TWO) == ONE)
    return math.copysign(below + ONE if rounds_up else below, x)


@formula
def sin(x: Scalar) -> Scalar:
    return math.sin(x)


@formula
def cos(x: Scalar) -> Scalar:
    return math.cos(x)


@formula
def erf(x: Scalar) -> Scalar:
    return math.erf(x)


@formula
def log1p(x: Scalar) -> Scalar:
    return math.log1p(x)


@formula
def softplus(x: Scalar) -> Scalar:
    return (ZERO if x <= ZERO else x) + math.log1p(math.exp(-abs(x)))


@formula
def sqrt(x: Scalar) -> Scalar:
    return math.sqrt(x)


@formula
def exp(x: Scalar) -> Scalar:
    return math.exp(x)


@formula
def expm1(x: Scalar) -> Scalar:
    return math.expm1(x)


@formula
def log(x: Scalar) -> Scalar:
    return math.log(x)


@formula
def relu(x: Scalar) -> Scalar:
    zero = type(x)(0)
    return zero if x <= zero else x


@formula
def sigmoid(x: Scalar) -> Scalar:
    return ONE / (ONE + math.exp(-x))


@formula
def tanh(x: Scalar) -> Scalar:
    return math.tanh(x)


@formula
def clip(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    raised = low if x < low else x
    return high if raised > high else raised


@formula
def gelu(x: Scalar) -> Scalar:
    return x * (HALF * math.erfc(x * -_ROOT_HALF))


@formula
def swish(x: Scalar) -> Scalar:
    return x / (ONE + math.exp(-x))


@formula
def clip_gradient(upstream: Scalar, x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    return ZERO if (x < low) | (x > high) else upstream


@formula
def gelu_gradient(upstream: Scalar, x: Scalar) -> Scalar:
    z = x * -_ROOT_HALF
    return upstream * (HALF * math.erfc(z) + x * _NORMAL_PEAK * math.exp(-z * z))


@formula
def swish_gradient(upstream: Scalar, x: Scalar) -> Scalar:
    gate = ONE / (ONE + math.exp(-x))
    return upstream * gate * (ONE + x * (ONE - gate))


@formula
def relu_gradient(upstream: Scalar, y: Scalar) -> Scalar:
    return ZERO if y <= ZERO else upstream


@formula
def sigmoid_gradient(upstream: Scalar, y: Scalar) -> Scalar:
    return upstream * y * (ONE - y)


@formula
def tanh_gradient(upstream: Scalar, y: Scalar) -> Scalar:
    return upstream * (ONE - y * y)


@formula
def binary_cross_entropy(probability: Scalar, target: Scalar) -> Scalar:
    log_yes, log_no = math.log(probability), math.log1p(-probability)
    log_yes = LOG_FLOOR if log_yes < LOG_FLOOR else log_yes
    log_no = LOG_FLOOR if log_no < LOG_FLOOR else log_no
    return (target - ONE) * log_no - target * log_yes


@formula
def logit_cross_entropy(logit: Scalar, target: Scalar) -> Scalar:
    return (ZERO if logit <= ZERO else logit) - logit * target + math.log1p(math.exp(-abs(logit)))


@formula
def equal(left: Scalar, right: Scalar) -> Scalar:
    return left == right


@formula
def less(left: Scalar, right: Scalar) -> Scalar:
    return left < right


@formula
def less_equal(left: Scalar, right: Scalar) -> Scalar:
    return left <= right


@formula
def select(condition: Scalar, if_true: Scalar, if_false: Scalar) -> Scalar:
    return if_true if condition else if_false


@formula
def is_new_max(candidate: Scalar, best: Scalar) -> Scalar:
    return (candidate > best) | ((candidate != candidate) & (best == best))


@formula
def is_new_min(candidate: Scalar, best: Scalar) -> Scalar:
    return (candidate < best) | ((candidate != candidate) & (best == best))


# Integers and bits. None can trap, whatever its operands. Constants take the operands' own type,
# since numba mixes uint64 and int64 as float64.

# The increment and multipliers of the SplitMix64 generator.
_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MIX, _SECOND_MIX = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_UNIT = np.float32(2.0**-24)


@formula
def integer_divide(left: Scalar, right: Scalar) -> Scalar:
    """Division that rounds towards zero. The plan reports a zero divisor."""
    zero, one = type(left)(0), type(left)(1)
    if right == zero or (right < zero and right + one == zero):  # 0 and -1 can trap
        return type(left)(left * right)
    floored = left // right
    return type(left)(floored + one if floored < zero and floored * right != left else floored)


@formula
def integer_remainder(left: Scalar, right: Scalar) -> Scalar:
    """A remainder with the sign of `left`."""
    zero, one = type(left)(0), type(left)(1)
    if right == zero or (right < zero and right + one == zero):  # 0 and -1 can trap
        return zero
    rest = left % right
    return type(left)(rest - right if rest != zero and (left < zero) != (right < zero) else rest)


@formula
def integer_power(base: Scalar, exponent: Scalar) -> Scalar:
    """A power by squaring. A negative exponent rounds towards zero, as division does."""
    zero, one = type(base)(0), type(base)(1)
    if exponent < zero:
        is_unit = base == one or base + one == zero
        return zero if not is_unit else base if exponent & one else one
    result, square, bits = one, base, exponent
    for _ in range(64):
        result = type(base)(result * square) if bits & one else result
        square, bits = type(base)(square * square), type(base)(bits >> one)
    return result


@formula
def bitwise_and(left: Scalar, right: Scalar) -> Scalar:
    return left & right


@formula
def bitwise_or(left: Scalar, right: Scalar) -> Scalar:
    return left | right


@formula
def bitwise_xor(left: Scalar, right: Scalar) -> Scalar:
    return left ^ right


@formula
def shift_left(x: Scalar, places: Scalar) -> Scalar:
    """A left shift. As in NumPy, too many places, or a negative number, shift everything out."""
    if not np.uint64(places) < np.uint64(64):
        return type(x)(0)
    return type(x)(np.uint64(x) << np.uint64(places))


@formula
def shift_right(x: Scalar, places: Scalar) -> Scalar:
    zero = type(x)(0)
    # A negative number is shifted as its complement, so that ones come in from the left.
    magnitude = np.uint64(~x if x < zero else x)
    in_range = np.uint64(places) < np.uint64(64)
    shifted = type(x)(magnitude >> np.uint64(places)) if in_range else zero
    return type(x)(~shifted) if x < zero else shifted


@formula
def scramble(key: Scalar, counter: Scalar) -> Scalar:
    """Output number `counter` of a SplitMix64 generator whose state is `key`."""
    bits = key + (counter + np.uint64(1)) * _GAMMA
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MIX
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MIX
    return bits ^ (bits >> np.uint64(31))


@formula
def unit_interval(bits: Scalar) -> Scalar:
    """The top 24 bits as a float32 in (0, 1]."""
    return np.float32(np.int32(bits >> np.uint64(40)) + 1) * _UNIT


# Conversions between dtypes. A link's dtype does whatever else a cast needs.

_FLOAT16_SMALLEST_NORMAL = np.float32(2.0**-14)
_FLOAT16_OVERFLOW = np.float32(65520)
_INFINITY = np.float32(np.inf)
# Next to 0.75, float32 has the spacing of float16's subnormals.
_SUBNORMAL_GRID = np.float32(0.75)


@formula
def identity(x: Scalar) -> Scalar:
    return x


@formula
def is_nonzero(x: Scalar) -> Scalar:
    return x != type(x)(0)


def _declare_truncation(dtype: str) -> None:
    """Declares a cast that saturates and sends NaN to 0, since processors disagree about those."""
    integer = np.dtype(dtype).type
    lowest, highest = integer(np.iinfo(dtype).min), integer(np.iinfo(dtype).max)
    floor, ceiling = np.float32(lowest), np.float32(int(highest) + 1)

    def truncate(x: Scalar) -> Scalar:
        if x != x:
            return integer(0)
        return lowest if x <= floor else highest if x >= ceiling else integer(x)

    # Kernel caches find a formula again by its module and name.
    truncate.__name__ = truncate.__qualname__ = f"truncate_to_{dtype}"
    globals()[truncate.__name__] = formula(truncate)


for _dtype in INTEGERS:
    _declare_truncation(_dtype)


@formula
def round_to_bfloat16(x: Scalar) -> Scalar:
    """The nearest float32 whose last 16 bits are 0, with ties to even."""
    bits = np.int64(np.float32(x).view(np.uint32))
    rounded = np.uint32((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000).view(np.float32)
    return x if x != x else rounded


@formula
def round_to_float16(x: Scalar) -> Scalar:
    """The nearest float32 that float16 can hold, with ties to even."""
    if not abs(x) < _FLOAT16_OVERFLOW:
        return x * _INFINITY
    if abs(x) < _FLOAT16_SMALLEST_NORMAL:
        return math.copysign((x + _SUBNORMAL_GRID) - _SUBNORMAL_GRID, x)
    bits = np.int64(np.float32(x).view(np.uint32))
    return np.uint32((bits + 0xFFF + ((bits >> 13) & 1)) & 0xFFFFE000).view(np.float32)
