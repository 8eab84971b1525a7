"""Measures the ranges of training rows: of numbers, and of summaries of pictures and arrays."""

import math

import numpy as np

from gradloom.core.dtypes import Array
from gradloom.core.graph.value_ranges import Drift, Ranges, ValueRange

VALUE = "value"
COLUMN = "column"

_MOST_COLUMNS = 256
_SMALLEST_FLAT_PICTURE = 64
_COLUMN_NAMES = [f"{COLUMN} {number}" for number in range(1, _MOST_COLUMNS + 1)]
_MOST_ELEMENTS, _FEWEST_ARRAYS, _MOST_ARRAYS = 1 << 24, 256, 8192
# Percentiles and drift are judged by so many.
_SAMPLED_ROWS = 20_000
# A column that is mostly 0, as a pixel near the edge is, shows little of its range.
_FEWEST_NONZERO = 0.5
_FEWEST_DRIFTING_ROWS = 10
_TREND_CORRELATION, _WALK_AUTOCORRELATION = 0.6, 0.7


def fit_ranges(values: Array, rows: Array) -> Ranges:
    """Of these rows, which come in the order of time if the data has one."""
    names, measures = row_measures(values[sampled(rows, values)])
    ranges = []
    for name, numbers in zip(names, measures, strict=True):
        known = numbers[np.isfinite(numbers)]
        is_sparse = np.count_nonzero(known) < _FEWEST_NONZERO * len(known)
        if len(known) and not (is_sparse and name.startswith(COLUMN)):
            ranges.append(_range(name, known))
    return tuple(ranges)


def sampled(rows: Array, values: Array) -> Array:
    """All rows of lone numbers, but of many pictures or arrays a fixed sample, in order."""
    width = math.prod(values.shape[1:])
    most = min(max(_MOST_ELEMENTS // max(width, 1), _FEWEST_ARRAYS), _MOST_ARRAYS)
    if width == 1 or len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


def row_measures(values: Array) -> tuple[list[str], Array]:
    """The names that a `ValueRange` may be of, and their float64 values as (names, rows)."""
    if not values.size:
        return [], np.empty((0, len(values)))
    flat = values.reshape(len(values), -1)
    if flat.shape[1] == 1:
        return [VALUE], flat.T.astype(np.float64)
    names = ["maximum", "minimum", "mean"]
    with np.errstate(all="ignore"):
        measures = [np.fmax.reduce(flat, 1), np.fmin.reduce(flat, 1), flat.mean(1, np.float64)]
        if (pictures := _as_pictures(values)) is not None:
            corners = pictures[..., [0, 0, -1, -1], [0, -1, 0, -1]]
            names.append("corners")
            measures.append(corners.reshape(len(values), -1).mean(1, np.float64))
        if values.ndim <= 3 and 1 < values.shape[-1] <= _MOST_COLUMNS:
            names += _COLUMN_NAMES[: values.shape[-1]]
            measures.append((values if values.ndim == 2 else values.mean(1, np.float64)).T)
    return names, np.vstack(measures)


def _as_pictures(values: Array) -> Array | None:
    """With height and width as the last axes, if the rows could be pictures."""
    if values.ndim == 2:
        side = math.isqrt(width := values.shape[1])
        is_square = side * side == width >= _SMALLEST_FLAT_PICTURE
        return values.reshape(-1, side, side) if is_square else None
    if values.ndim == 4 and values.shape[3] <= 4 < values.shape[1]:
        return np.moveaxis(values, 3, 1)
    return values if values.ndim == 4 or values.shape[-1] == values.shape[-2] else None


def _range(name: str, numbers: Array) -> ValueRange:
    sizes = np.abs(numbers[numbers != 0])
    least = small = large = 0.0
    if len(sizes):
        sample = sizes[:: math.ceil(len(sizes) / _SAMPLED_ROWS)]
        least, small, large = sizes.min(), *np.quantile(sample, [0.1, 0.9])
    magnitudes = _rounded(least), _rounded(small), _rounded(large)
    low, high = float(numbers.min()), float(numbers.max())
    # Large numbers that lie close together, such as timestamps, need all their digits.
    if high - low > 1e-3 * abs(high):
        low, high = _rounded(low), _rounded(high)
    return ValueRange(name, low, high, len(sizes), magnitudes, _drift(numbers))


def _rounded(number: float) -> float:
    return float(f"{number:.6g}")


def _drift(numbers: Array) -> Drift:
    if len(numbers) < _FEWEST_DRIFTING_ROWS:
        return "none"
    numbers = numbers[:: math.ceil(len(numbers) / _SAMPLED_ROWS)]
    with np.errstate(all="ignore"):
        trend = _correlation(numbers, np.arange(len(numbers)))
        if abs(trend) > _TREND_CORRELATION:
            return "rising" if trend > 0 else "falling"
        is_walk = _correlation(numbers[1:], numbers[:-1]) > _WALK_AUTOCORRELATION
    return "wandering" if is_walk else "none"


def _correlation(a: Array, b: Array) -> float:
    """NaN if either is constant."""
    return float(np.mean((a - a.mean()) * (b - b.mean())) / (a.std() * b.std()))
