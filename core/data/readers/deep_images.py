"""Brings deep pictures, those with floats or over 8 bits a value, to bytes on one scale."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.readers.request import PixelScale
from gradloom.core.document.sources import PixelRange

_WHITE_OF_16_BITS = 2**16 - 1
_SENSOR_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, _WHITE_OF_16_BITS)
_LEAST_SHARE_OF_RANGE = 0.25
# Filters overshoot a little, which must not darken the whole picture.
_OVERSHOOT = 1.5


class Extent(NamedTuple):
    """A deep picture's lowest and highest finite values, and how they are stored."""

    low: float
    high: float
    dtype: np.dtype[np.generic]

    @classmethod
    def of(cls, values: Array) -> "Extent":
        finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
        low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
        return cls(float(low), float(high), values.dtype)


def shared_range(extents: Collection[Extent], scale: PixelScale) -> PixelRange | None:
    """The one for all of a folder. None leaves each format its usual one."""
    if not extents or scale == "usual":
        return None
    if scale != "fitted":
        return scale
    low, high = min(e.low for e in extents), max(e.high for e in extents)
    floats = [e.high for e in extents if e.dtype.kind == "f"]
    are_shares_beside_counts = floats and max(floats) <= _OVERSHOOT < high
    if low == high or are_shares_beside_counts:
        return None
    white = next((white for white in _SENSOR_WHITES if high <= white), None)
    if white is not None and low >= 0 and high - low >= _LEAST_SHARE_OF_RANGE * white:
        return 0.0, float(white)
    return (0.0 if 0 <= 2 * low <= high else low), high


def usual_range(dtype: np.dtype[np.generic], extents: Collection[Extent]) -> PixelRange:
    """Floats and 32-bit integers have no agreed white, so they take the first usual one to fit."""
    if dtype == np.uint16:
        return 0, _WHITE_OF_16_BITS
    alike = [extent for extent in extents if extent.dtype == dtype]
    low, high = min(e.low for e in alike), max(e.high for e in alike)
    whites = (1, 255, _WHITE_OF_16_BITS)[dtype.kind != "f" :]
    white = next((white for white in whites if high <= _OVERSHOOT * white), high)
    return (0 if low > -white / 2 else low), white


def is_clipped(extent: Extent, pixel_range: PixelRange) -> bool:
    """Whether much of its range is beyond black or white."""
    black, white = pixel_range
    margin = (white - black) / 10
    return extent.low < black - margin or extent.high > white + margin


def to_bytes(values: Array, pixel_range: PixelRange) -> Array:
    black, white = pixel_range
    shares = np.nan_to_num((values.astype(np.float64) - black) / (white - black))
    return np.asarray(np.rint(np.clip(shares, 0, 1) * 255), np.uint8)
