"""Formulas for integers and bits. None can trap, whatever its operands.

Constants take the operands' own type, since numba mixes uint64 and int64 as float64.
"""

import numpy as np

from gradloom.core.engine.formulas.registry import Scalar, formula

# The increment and multipliers of the SplitMix64 generator.
_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MIX, _SECOND_MIX = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_UNIT = np.float32(2.0**-24)


@formula
def integer_divide(left: Scalar, right: Scalar) -> Scalar:
    """Rounds towards zero. The plan reports a zero divisor."""
    zero, one = type(left)(0), type(left)(1)
    if right == zero or (right < zero and right + one == zero):  # 0 and -1 can trap
        return type(left)(left * right)
    floored = left // right
    return type(left)(floored + one if floored < zero and floored * right != left else floored)


@formula
def integer_remainder(left: Scalar, right: Scalar) -> Scalar:
    """Has the sign of `left`."""
    zero, one = type(left)(0), type(left)(1)
    if right == zero or (right < zero and right + one == zero):  # 0 and -1 can trap
        return zero
    rest = left % right
    return type(left)(rest - right if rest != zero and (left < zero) != (right < zero) else rest)


@formula
def integer_power(base: Scalar, exponent: Scalar) -> Scalar:
    """A negative exponent rounds towards zero, as division does."""
    zero, one = type(base)(0), type(base)(1)
    if exponent < zero:
        is_unit = base == one or base + one == zero
        return zero if not is_unit else base if exponent & one else one
    result, square, bits = one, base, exponent
    while bits > zero:
        if bits & one:
            result = type(base)(result * square)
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
    """As in NumPy, too many places, or a negative number of them, shift everything out."""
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
