"""Conversions between dtypes. A kernel's store does whatever else a cast needs."""

import math

import numpy as np

from gradloom.core.base.dtypes import INTEGERS
from gradloom.core.engine.formulas.registry import Scalar, formula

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
    """Processors disagree about floats that an integer cannot hold: saturate, and send NaN to 0."""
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
