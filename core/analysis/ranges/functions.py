"""The range of each elementwise function, from the ranges of its operands."""

import math
from collections.abc import Callable

import numpy as np

from gradloom.core.analysis.ranges import interval as arithmetic
from gradloom.core.analysis.ranges.interval import INF, Interval, anything, padded, union
from gradloom.core.base.dtypes import INTEGERS, working_dtype

Rule = Callable[..., Interval]
"""Takes the result's dtype, and then the operands' ranges."""

# How far a library function may be off, in rounding errors. CUDA's are the looser ones.
_LIBRARY_ERROR = 16

_ANY_BOOL = Interval(0.0, 1.0)


def _rising(
    function: Callable[[float], float],
    domain_start: float = -INF,
    image: tuple[float, float] = (-INF, INF),
    is_exact: bool = False,
) -> Rule:
    """The rule of a function that never falls. Below `domain_start` it gives NaN."""

    def rule(dtype: str | None, x: Interval) -> Interval:
        low, high = (float(function(max(bound, domain_start))) for bound in (x.low, x.high))
        saturates = math.isfinite(image[0]) and math.isfinite(image[1])
        exact = Interval(low, high, x.nan or x.low < domain_start, x.free and not saturates)
        y = exact if is_exact else padded(exact, dtype, _LIBRARY_ERROR)
        # A bound that is a round number is reached exactly, so that exp(0) stays 1.
        low, high = (low if x.low == 0 else y.low), (high if x.high == 0 else y.high)
        peak = x.peak and (x.peak[0], float(function(x.peak[1])) * 0.99)  # with room for rounding
        y = y._replace(low=max(low, image[0]), high=min(high, image[1]), peak=peak)
        if x.attained and x.low >= domain_start:
            return y._replace(attained=_sides_of_one(y, dtype) == _sides_of_one(exact, dtype))
        return y

    return rule


def _sides_of_one(x: Interval, dtype: str | None) -> list[float]:
    """For each bound, whether its size is below, at or above 1: -1, 0 or 1.

    A bound that only padding has carried to 1 is not attained: 1 - x may never be 0.
    """
    x = arithmetic.computed(x, dtype)
    return [np.sign(abs(bound) - 1) for bound in (x.low, x.high)]


def _never_zero(rule: Rule) -> Rule:
    return lambda dtype, x: rule(dtype, x)._replace(underflows=x.free)


def _sigmoid(dtype: str | None, x: Interval) -> Interval:
    y = _rising(lambda v: 1 / (1 + np.exp(-v)), image=(0, 1))(dtype, x)
    # Once exp(-x) overflows, the result is 0 and not merely tiny.
    overflows = -x.low > math.log(arithmetic.limits(dtype and working_dtype(dtype))[1]) - 1
    return y._replace(low=0.0) if overflows else y


def _sqrt(dtype: str | None, x: Interval) -> Interval:
    return _rising(np.sqrt, 0, is_exact=True)(dtype, x)._replace(underflows=x.is_positive)


def _wave(dtype: str | None, x: Interval) -> Interval:
    return Interval(-1.0, 1.0, x.nan or x.may_be_infinite)


def _extreme(pick: Callable[[float, float], float]) -> Rule:
    def rule(dtype: str | None, p: Interval, q: Interval) -> Interval:
        low, high = pick(p.low, q.low), pick(p.high, q.high)
        is_positive = pick(p.is_positive, q.is_positive)
        return Interval(low, high, p.nan or q.nan, p.free or q.free, underflows=bool(is_positive))

    return rule


def _remainder(dtype: str | None, p: Interval, q: Interval) -> Interval:
    nan = p.nan or q.nan or q.may_be_zero or p.may_be_infinite
    low, high = max(min(p.low, 0), -q.magnitude), min(max(p.high, 0), q.magnitude)
    return Interval(low, high, nan and dtype not in INTEGERS, p.free and q.free)


def _integer_divide(dtype: str | None, p: Interval, q: Interval) -> Interval:
    keeps_sign = p.low >= 0 and q.low >= 0
    return Interval(0.0 if keeps_sign else -p.magnitude, p.magnitude, free=p.free)


def _power(dtype: str | None, base: Interval, exponent: Interval) -> Interval:
    number = exponent.number
    remainder = number % 2 if number is not None and math.isfinite(number) else None
    is_whole = remainder in (0, 1)
    size = arithmetic.absolute(base)
    corners = [
        np.float64(b) ** e for b in (size.low, size.high) for e in (exponent.low, exponent.high)
    ]
    low, high = float(min(corners)), float(max(corners))
    # A zero may have either sign, which a negative odd power turns into either infinity.
    may_flip = base.low < 0 or (exponent.low < 0 and not base.is_positive)
    if may_flip and remainder != 0:
        low = -high
    nan = base.nan or exponent.nan or (base.low < 0 and not is_whole)
    y = padded(Interval(low, high, nan, base.free or exponent.free), dtype, _LIBRARY_ERROR)
    return y._replace(underflows=base.is_positive and y.free)


def _binary_cross_entropy(dtype: str | None, p: Interval, target: Interval) -> Interval:
    if target.low < 0 or target.high > 1:
        return anything(dtype, finite=False)
    return Interval(0.0, 100.01, p.nan or target.nan or p.low < 0 or p.high > 1)


def _logit_cross_entropy(dtype: str | None, logit: Interval, target: Interval) -> Interval:
    scaled = arithmetic.multiplied(logit, target)
    most = (logit.magnitude + scaled.magnitude + 1) * 1.001
    low = 0.0 if target.low >= 0 and target.high <= 1 else -most
    return Interval(low, most, scaled.nan or most == INF or logit.may_be_infinite, logit.free)


def _bits(dtype: str | None, p: Interval, q: Interval) -> Interval:
    if min(p.low, q.low) < 0:
        return anything(dtype)
    return Interval(0.0, 2.0 ** int(max(p.high, q.high)).bit_length() - 1, free=p.free or q.free)


def _unknown(dtype: str | None, *operands: Interval) -> Interval:
    return anything(dtype, finite=False)


RULES: dict[str, Rule] = {
    "negate": lambda dtype, x: arithmetic.negated(x),
    "absolute": lambda dtype, x: arithmetic.absolute(x),
    "add": lambda dtype, p, q: arithmetic.added(p, q),
    "subtract": lambda dtype, p, q: arithmetic.added(p, arithmetic.negated(q)),
    "multiply": lambda dtype, p, q: arithmetic.multiplied(p, q),
    "divide": lambda dtype, p, q: arithmetic.divided(p, q),
    "remainder": _remainder,
    "integer_remainder": _remainder,
    "integer_divide": _integer_divide,
    "power": _power,
    "maximum": _extreme(max),
    "minimum": _extreme(min),
    "sign": _rising(np.sign, image=(-1, 1), is_exact=True),
    "floor": _rising(np.floor, is_exact=True),
    "nearest": _rising(np.round, is_exact=True),
    "relu": _rising(lambda x: max(x, 0.0), is_exact=True),
    "sqrt": _sqrt,
    "exp": _never_zero(_rising(np.exp)),
    "softplus": _never_zero(_rising(lambda x: np.logaddexp(0, x))),
    "expm1": _rising(np.expm1, image=(-1, INF)),
    "log": _rising(np.log, 0),
    "log1p": _rising(np.log1p, -1),
    "sigmoid": _sigmoid,
    "tanh": _rising(np.tanh, image=(-1, 1)),
    "erf": _rising(math.erf, image=(-1, 1)),
    "sin": _wave,
    "cos": _wave,
    "binary_cross_entropy": _binary_cross_entropy,
    "logit_cross_entropy": _logit_cross_entropy,
    "unit_interval": lambda dtype, bits: Interval(2.0**-24, 1.0),
    "select": lambda dtype, condition, p, q: union([p, q]),
    **dict.fromkeys(["equal", "less", "less_equal"], lambda dtype, p, q: _ANY_BOOL),
    **dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor"], _bits),
    **dict.fromkeys(["integer_power", "shift_left", "shift_right", "scramble"], _unknown),
    **dict.fromkeys(["relu_gradient", "sigmoid_gradient", "tanh_gradient"], _unknown),
}
