"""Intervals over rounded floats, and the arithmetic on them."""

import math
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import FLOATS, HALVES, Array, dtype_name, numpy_dtype, working_dtype

INF = math.inf
LONGEST_AXIS = 2**40
"""Stands in for a length that is not known."""


class Interval(NamedTuple):
    """The range of a tensor's elements: from `low` to `high`, or NaN if flagged.

    The bounds may be infinite.
    """

    low: float
    high: float
    nan: bool = False
    free: bool = False
    """The bounds come from weights or from data that is not known, so they are far-fetched."""
    attained: bool = False
    """Both bounds are values that really occur."""
    nonzero: bool = False
    """0 is ruled out, although it lies between the bounds."""
    underflows: bool = False
    """In exact arithmetic it is positive; it reaches 0 only by way of huge weights."""
    peak: tuple[tuple[int, ...], float] | None = None
    """Axes, and a value that the largest element along them is sure to reach."""

    @property
    def may_be_zero(self) -> bool:
        return self.low <= 0 <= self.high and not self.nonzero

    @property
    def is_positive(self) -> bool:
        """Whether every element is above 0, leaving aside far-fetched underflow."""
        return self.low > 0 or (self.low == 0 and (self.underflows or self.nonzero))

    @property
    def may_be_infinite(self) -> bool:
        return self.low == -INF or self.high == INF

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    @property
    def number(self) -> float | None:
        """Its one value, if it has just one."""
        return self.low if self.low == self.high and not self.nan else None

    def loosened(self) -> "Interval":
        """The range of some of its elements, among which the extremes need not be."""
        return self._replace(attained=False, peak=None) if self.attained or self.peak else self


ZERO = Interval(0.0, 0.0)


def array_range(array: Array) -> Interval:
    if array.size == 0:
        return ZERO
    if dtype_name(array.dtype) in HALVES:
        array = array.astype(np.float32)
    low, high = float(array.min()), float(array.max())
    if not math.isnan(low):
        return Interval(low, high, attained=True)
    numbers = array[~np.isnan(array)]
    return array_range(numbers)._replace(nan=True)


def are_probabilities(x: Interval) -> bool:
    """Whether it lies from 0 to 1, allowing for rounding, which carries a mean a little past 1."""
    return x.low >= 0 and x.high <= (1 if x.attained else 1.001)


@cache
def limits(dtype: str | None) -> tuple[float, float]:
    """The lowest and highest finite value."""
    if dtype == "bool":
        return 0.0, 1.0
    if dtype == "bfloat16":
        return -float.fromhex("0x1.FEp127"), float.fromhex("0x1.FEp127")
    kind = numpy_dtype(dtype or "float64")
    info = np.finfo(kind) if kind.kind == "f" else np.iinfo(kind)
    return float(info.min), float(info.max)


@cache
def precision(dtype: str | None) -> tuple[float, float]:
    """The relative spacing of the dtype in which this one is computed, and its smallest step."""
    info = np.finfo(working_dtype(dtype) if dtype in FLOATS else "float64")
    return float(info.eps), float(info.smallest_subnormal)


@cache
def anything(dtype: str | None, finite: bool = True) -> Interval:
    if finite or (dtype is not None and dtype not in FLOATS):
        return Interval(*limits(dtype), free=True)
    return Interval(-INF, INF, nan=True, free=True)


def union(intervals: Iterable[Interval]) -> Interval:
    parts = list(intervals)
    low, high = min(part.low for part in parts), max(part.high for part in parts)
    return Interval(
        low,
        high,
        nan=any(part.nan for part in parts),
        free=any(part.free for part in parts),
        nonzero=low <= 0 <= high and not any(part.may_be_zero for part in parts),
        underflows=low == 0 and all(part.is_positive for part in parts),
    )


def rounded(interval: Interval, dtype: str | None) -> Interval:
    """Exact bounds as the dtype rounds them. Rounding never reorders, so they stay bounds."""
    if dtype is not None and dtype not in FLOATS:
        lowest, highest = limits(dtype)
        # Integers wrap around, and float64 cannot follow the largest ones exactly.
        if interval.low < lowest or interval.high > highest or interval.magnitude > 2**53:
            return anything(dtype)
        return interval
    if dtype in (None, "float64"):
        return interval
    scalar = numpy_dtype(dtype).type
    low, high = float(scalar(interval.low)), float(scalar(interval.high))
    return (
        interval
        if (low, high) == (interval.low, interval.high)
        else interval._replace(low=low, high=high)
    )


def computed(interval: Interval, dtype: str | None) -> Interval:
    """The interval rounded to the dtype in which this one is computed."""
    return rounded(interval, dtype and working_dtype(dtype))


def padded(interval: Interval, dtype: str | None, roundings: float) -> Interval:
    """The interval widened by that many rounding errors, but never across 0."""
    if dtype is not None and dtype not in FLOATS:
        return interval
    eps, tiny = precision(dtype)
    slack = min(roundings * eps, 1.0)

    def outward(bound: float, direction: float) -> float:
        if bound == 0 or math.isinf(bound):
            return bound
        moved = bound + direction * (abs(bound) * slack + roundings * tiny)
        return moved if (moved > 0) == (bound > 0) else 0.0

    return interval._replace(low=outward(interval.low, -1), high=outward(interval.high, 1))


def negated(x: Interval) -> Interval:
    return Interval(-x.high, -x.low, x.nan, x.free, x.attained, x.nonzero)


def _spanning(corners: list[float], p: Interval, q: Interval, nan: bool) -> Interval:
    """The result of an operation that is monotone in each operand."""
    known = [corner for corner in corners if not math.isnan(corner)] or [0.0]
    attained = (p.attained and q.number is not None) or (q.attained and p.number is not None)
    return Interval(min(known), max(known), nan or p.nan or q.nan, p.free or q.free, attained)


def added(p: Interval, q: Interval) -> Interval:
    clash = (p.low == -INF and q.high == INF) or (p.high == INF and q.low == -INF)
    corners = [a + b for a in (p.low, p.high) for b in (q.low, q.high)]
    total = _spanning(corners, p, q, clash)
    if total.low == 0 and min(p.low, q.low) == 0 and (p.is_positive or q.is_positive):
        return total._replace(underflows=True)
    return total


def multiplied(p: Interval, q: Interval) -> Interval:
    clash = (p.may_be_zero and q.may_be_infinite) or (q.may_be_zero and p.may_be_infinite)
    corners = [a * b if a and b else 0.0 for a in (p.low, p.high) for b in (q.low, q.high)]
    return _keeping_sign(_spanning(corners, p, q, clash), p, q)


def divided(p: Interval, q: Interval) -> Interval:
    clash = (p.may_be_zero and q.may_be_zero) or (p.may_be_infinite and q.may_be_infinite)
    if q.low <= 0 <= q.high:
        # A zero may have either sign, so only a surely positive divisor keeps the dividend's.
        low = 0.0 if q.is_positive and p.low >= 0 else -INF
        high = 0.0 if q.is_positive and p.high <= 0 else INF
        quotient = Interval(low, high, clash or p.nan or q.nan, p.free or q.free)
        return _keeping_sign(quotient, p, q)
    corners = [a / b for a in (p.low, p.high) for b in (q.low, q.high)]
    quotient = _spanning(corners + [0.0] * q.may_be_infinite, p, q, clash)
    # A dividend over an overflowing divisor, as in a sigmoid, really does round to 0.
    return _keeping_sign(quotient, p, q) if p.underflows or p.free else quotient


def _keeping_sign(result: Interval, p: Interval, q: Interval) -> Interval:
    is_far_fetched = result.free and p.is_positive and q.is_positive
    return result._replace(underflows=True) if is_far_fetched else result


def squared(x: Interval) -> Interval:
    size = absolute(x)
    return multiplied(size, size)._replace(nan=x.nan)


def absolute(x: Interval) -> Interval:
    if x.low >= 0:
        return x
    return (
        negated(x) if x.high <= 0 else Interval(0.0, x.magnitude, x.nan, x.free, nonzero=x.nonzero)
    )


def summed(x: Interval, count: int | None, dtype: str | None) -> Interval:
    """The sum of `count` such elements; None stands for any number of them."""
    if count == 0:
        return ZERO
    fewest, most = (1, LONGEST_AXIS) if count is None else (count, count)
    low, high = min(x.low * fewest, x.low * most), max(x.high * fewest, x.high * most)
    total = Interval(low, high, x.nan, x.free or count is None, underflows=x.is_positive)
    total = padded(total, dtype, most)
    if x.low >= 0 or x.high <= 0:  # terms of one sign add up to at least each of them
        total = total._replace(low=max(total.low, x.low)) if x.low >= 0 else total
        return total._replace(high=min(total.high, x.high)) if x.high <= 0 else total
    overflowed = computed(total, dtype)
    return total._replace(nan=x.nan or (overflowed.low == -INF and overflowed.high == INF))
