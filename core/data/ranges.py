"""Notices new data that is in other units or on another scale than the training rows were.

A row counts if it is far out by itself. So do rows that are only a little out, if they are too
large a share of the data to be chance.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import amount_text, counted
from gradloom.core.base.lazy_arrays import as_lazy, blocks_of, lazy_rows
from gradloom.core.document.sources import SHAPED_KINDS, Kind
from gradloom.core.document.value_ranges import Drift, Ranges, ValueRange

VALUE = "value"
COLUMN = "column"

_MOST_COLUMNS = 256
_SMALLEST_FLAT_IMAGE = 64
_COLUMN_NAMES = [f"{COLUMN} {number}" for number in range(1, _MOST_COLUMNS + 1)]
_MOST_ELEMENTS, _FEWEST_ARRAYS, _MOST_ARRAYS = 1 << 21, 256, 8192
# Percentiles and drift are judged by so many.
_SAMPLED_ROWS = 20_000
_BLOCK_ELEMENTS = 1 << 15  # so that the temporaries stay in the cache
# A column that is mostly 0, as a pixel near the edge is, shows little of its range.
_FEWEST_NONZERO = 0.5
_FEWEST_DRIFTING_ROWS = 10
_TREND_CORRELATION, _WALK_AUTOCORRELATION = 0.6, 0.7


def fit_ranges(values: Array, rows: Array) -> Ranges:
    """The ranges of these rows, which come in the order of time if the data has one."""
    chosen = _taken(values, sampled(rows, values))
    if chosen.ndim == 1 and chosen.dtype.kind == "f" and len(chosen) > 4 * _SAMPLED_ROWS:
        chosen = _thinned(chosen)
    names, measures = row_measures(chosen)
    ranges: list[ValueRange] = []
    step = max(_BLOCK_ELEMENTS // max(len(chosen), 1), 1)
    for start in range(0, len(names), step):
        block, named = np.ascontiguousarray(measures[start : start + step]), names[start:][:step]
        if (is_known := np.isfinite(block)).all():
            ranges += _ranges(named, block)
        else:
            for name, row, known in zip(named, block, is_known, strict=True):
                ranges += _ranges([name], row[None, known])
    return tuple(ranges)


def _taken(values: Array, rows: Array) -> Array:
    """Even a sample of large pictures is large."""
    is_large = len(rows) * math.prod(values.shape[1:]) > _MOST_ELEMENTS and values.ndim > 1
    return lazy_rows(values, rows) if is_large else values[rows]


def _thinned(numbers: Array) -> Array:
    """An evenly spaced sample, and the least and greatest numbers and magnitudes of all."""
    sizes = np.abs(numbers)
    sizes[sizes == 0] = np.nan
    extremes = np.fmin.reduce(numbers), np.fmax.reduce(numbers), np.fmin.reduce(sizes)
    pairs = zip((numbers, numbers, sizes), extremes, strict=True)
    places = [np.argmax(among == extreme) for among, extreme in pairs]
    spaced = np.arange(0, len(numbers), len(numbers) // _SAMPLED_ROWS)
    return np.asarray(numbers[np.union1d(spaced, places)])


def sampled(rows: Array, values: Array) -> Array:
    """All rows of lone numbers, but of many images or arrays a fixed sample, in order."""
    width = math.prod(values.shape[1:])
    most = min(max(_MOST_ELEMENTS // max(width, 1), _FEWEST_ARRAYS), _MOST_ARRAYS)
    if width == 1 or len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


def row_measures(values: Array) -> tuple[list[str], Array]:
    """The names that a `ValueRange` may be of, and their float64 values as (names, rows)."""
    if not values.size:
        return [], np.empty((0, len(values)))
    if as_lazy(values) is not None:
        parts = [row_measures(block) for block in blocks_of(values)]
        return parts[0][0], np.hstack([measures for _, measures in parts])
    flat = values.reshape(len(values), -1)
    if flat.shape[1] == 1:
        return [VALUE], flat.T.astype(np.float64)
    names = ["maximum", "minimum", "mean"]
    with np.errstate(all="ignore"):
        measures = [np.fmax.reduce(flat, 1), np.fmin.reduce(flat, 1), flat.mean(1, np.float64)]
        if (images := _as_images(values)) is not None:
            corners = images[..., [0, 0, -1, -1], [0, -1, 0, -1]]
            names.append("corners")
            measures.append(corners.reshape(len(values), -1).mean(1, np.float64))
        if values.ndim <= 3 and 1 < values.shape[-1] <= _MOST_COLUMNS:
            names += _COLUMN_NAMES[: values.shape[-1]]
            measures.append((values if values.ndim == 2 else values.mean(1, np.float64)).T)
    return names, np.vstack(measures)


def _as_images(values: Array) -> Array | None:
    """The rows with height and width as the last axes, if they could be images."""
    if values.ndim == 2:
        side = math.isqrt(width := values.shape[1])
        is_square = side * side == width >= _SMALLEST_FLAT_IMAGE
        return values.reshape(-1, side, side) if is_square else None
    if values.ndim == 4 and values.shape[3] <= 4 < values.shape[1]:
        return np.moveaxis(values, 3, 1)
    return values if values.ndim == 4 or values.shape[-1] == values.shape[-2] else None


def _ranges(names: list[str], table: Array) -> Iterator[ValueRange]:
    """Those of finite measures, as (names, rows), except for sparse columns."""
    if not table.size:
        return
    stride, sizes = math.ceil(table.shape[1] / _SAMPLED_ROWS), np.abs(table)
    counts = [int(np.count_nonzero(row)) for row in sizes != 0]
    if stride == 1:
        sizes.sort(axis=1)
    bounds = zip(table.min(axis=1).tolist(), table.max(axis=1).tolist(), strict=True)
    drifts = _drifts(table[:, ::stride])
    for name, own, count, (low, high), drift in zip(
        names, sizes, counts, bounds, drifts, strict=True
    ):
        if name.startswith(COLUMN) and count < _FEWEST_NONZERO * len(own):
            continue
        # Large numbers that lie close together, such as timestamps, need all their digits.
        if high - low > 1e-3 * abs(high):
            low, high = _rounded(low), _rounded(high)
        magnitudes = _magnitudes(own[len(own) - count :] if stride == 1 else _sorted_sample(own))
        yield ValueRange(name, low, high, count, magnitudes, drift)


def _sorted_sample(sizes: Array) -> Array:
    """Of those that are not 0. It starts with the least of all."""
    sizes = sizes[sizes != 0]
    sample = np.sort(sizes[:: max(math.ceil(len(sizes) / _SAMPLED_ROWS), 1)])
    sample[:1] = sizes.min(initial=math.inf)
    return sample


def _magnitudes(ascending: Array) -> tuple[float, float, float]:
    if not (count := len(ascending)):
        return 0.0, 0.0, 0.0
    small, large = (ascending.item(math.ceil(count * share) - 1) for share in (0.1, 0.9))
    return _rounded(ascending.item(0)), _rounded(small), _rounded(large)


def _rounded(number: float) -> float:
    return float(f"{number:.6g}")


def _drifts(table: Array) -> list[Drift]:
    """Each row's, by its correlations with its places and with itself a place later."""
    if table.shape[1] < _FEWEST_DRIFTING_ROWS:
        return ["none"] * len(table)
    with np.errstate(all="ignore"):
        centred = table - table.sum(axis=1, keepdims=True) / table.shape[1]
        places = np.arange(table.shape[1]) - (table.shape[1] - 1) / 2
        squares = np.einsum("ij,ij->i", centred, centred)
        trends = np.einsum("ij,j->i", centred, places) / np.sqrt(squares * (places * places).sum())
        # Without its first or its last number, a centred row's sum is minus that number.
        first, last, pairs = centred[:, 0], centred[:, -1], table.shape[1] - 1
        products = np.einsum("ij,ij->i", centred[:, 1:], centred[:, :-1]) - first * last / pairs
        later, earlier = (np.sqrt(squares - end**2 * (1 + 1 / pairs)) for end in (first, last))
        walks = np.where(np.minimum(later, earlier) > 1e-6 * np.sqrt(squares), products, 0)
        walks /= later * earlier
    return list(map(_drift, trends.tolist(), walks.tolist()))


def _drift(trend: float, autocorrelation: float) -> Drift:
    if abs(trend) > _TREND_CORRELATION:
        return "rising" if trend > 0 else "falling"
    return "wandering" if autocorrelation > _WALK_AUTOCORRELATION else "none"


# Margins around a range, in its widths.
_FAR_MARGIN, _NEAR_MARGIN, _DRIFT_MARGIN = 0.75, 0.1, 2.0
# Few rows show little of a range, so margins grow by this much over their number.
_SMALL_SAMPLE_ROWS = 10
# A tail shows itself even later.
_TAIL_SLACK = 8
# How many times its record a growing series may reach.
_MOST_GROWTH = 6
# How many times below the least magnitude a value is too small.
_FAR_FACTOR, _NEAR_FACTOR, _DRIFT_FACTOR = 3.0, 1.5, 4.0
# Rows that are a little out count from this share and this number on.
_TELLING_SHARE, _TELLING_ROWS = 0.25, 5
# Or from this share, if most other rows lie in that last tenth of the training rows.
_BACKED_SHARE = 0.05
# The range of a row's summary counts as at least this share of that of all elements.
_NARROWEST_SUMMARY = 0.25
# Without ranges: deviations from the mean for one row, for most rows, and for most images.
_LONE_DEVIATIONS, _COMMON_DEVIATIONS, _IMAGE_DEVIATIONS = 60, 4, 2

_MEASURE_NAMES = {
    "mean": "a row's mean",
    "minimum": "a row's least value",
    "maximum": "a row's greatest value",
    "corners": "the mean of a picture's corners",
}


class _RangeTable:
    """Ranges as upright columns, to hold against measures of the shape (ranges, rows) at once."""

    def __init__(self, ranges: Ranges) -> None:
        figures = np.array([(r.low, r.high, r.nonzero, *r.magnitudes) for r in ranges])
        self.low, self.high, nonzero, self.least, self.small, self.large = figures.T[..., None]
        names, drifts = np.array([(r.of, r.drift) for r in ranges]).T[..., None]
        self.is_steady = drifts == "none"
        self.slack = 1 + np.where(nonzero > 0, _SMALL_SAMPLE_ROWS / np.maximum(nonzero, 1), 0)
        self.largest = np.maximum(-self.low, self.high)
        extremes = [r for r in ranges if r.of in ("minimum", "maximum")]
        span = max(r.high for r in extremes) - min(r.low for r in extremes) if extremes else 0
        floors = [[_NARROWEST_SUMMARY * span * (r.of in _MEASURE_NAMES)] for r in ranges]
        width = np.maximum(self.high - self.low, floors)
        self.width = np.where(width > 0, width, np.maximum(self.largest, 1))
        # The longer a tail is in training, or the faster the growth, the farther it may reach.
        tail = (self.largest / self.large) ** (1 + _TAIL_SLACK * (self.slack - 1))
        growth = np.minimum(self.large / self.small, _MOST_GROWTH)
        self.reach = self.largest * np.where(self.is_steady, tail, np.maximum(tail, growth))
        # Near 0, these say nothing of the scale.
        is_level = (names == "minimum") | (names == "mean") | (names == "corners")
        nears_zero = (drifts == "falling") & (2 * self.low < self.high)
        self.shows_scale = ~is_level & ~nears_zero & (nonzero > 0)

    def is_beyond(self, numbers: Array) -> Array:
        """Whether each lies outside its range by more than chance or drift explains."""
        excess = np.maximum(numbers - self.high, self.low - numbers) / (self.width * self.slack)
        sizes = np.abs(numbers)
        is_in_tail = (sizes > self.largest) & (sizes < self.reach)
        is_far = (excess > np.where(self.is_steady, _FAR_MARGIN, _DRIFT_MARGIN)) & ~is_in_tail
        is_near = _if_telling(excess > _NEAR_MARGIN, sizes > self.large, _count(sizes > 0))
        return np.asarray(is_far | (is_near & self.is_steady))

    def is_shrunk(self, numbers: Array) -> Array:
        """Whether each is too near 0. A range that reaches 0 holds any smaller unit."""
        sizes = np.where(numbers == 0, np.nan, np.abs(numbers))
        nonzero = _count(sizes > 0)
        # Where small values thin out slowly, smaller ones are to be expected.
        factor = np.where(self.is_steady, _FAR_FACTOR * self.small / self.least, _DRIFT_FACTOR)
        is_far = sizes < self.least / (factor * self.slack)
        # Among many rows of a wide range, a few come near 0 by chance.
        share = np.where(10 * self.least >= self.large, _BACKED_SHARE, 0.5)
        is_far &= (3 * self.least >= self.largest) | (_count(is_far) > share * nonzero)
        is_near = _if_telling(
            sizes < self.least / (_NEAR_FACTOR * self.slack), sizes < self.small, nonzero
        )
        is_signed = (self.low < 0) & (_count(numbers < 0) > 0) & (_count(numbers > 0) > 0)
        is_small = sizes < np.where(is_signed, self.large / 6, self.small / 3)
        is_small &= (nonzero >= 2 * _TELLING_ROWS) & (_count(is_small) >= 0.9 * nonzero)
        return np.asarray(self.shows_scale & (is_far | (self.is_steady & (is_near | is_small))))


# A runner may be asked about one row after another.
_table_of = lru_cache(maxsize=16)(_RangeTable)


def range_warnings(subject: str, ranges: Ranges, values: Array) -> list[str]:
    """At most one warning, on the measure by which most rows are out."""
    rows = sampled(np.arange(len(values)), values)
    names, measures = row_measures(values if len(rows) == len(values) else _taken(values, rows))
    places = {name: place for place, name in enumerate(names)}
    if not (ranges := tuple(known for known in ranges if known.of in places)):
        return []
    numbers = measures[[places[known.of] for known in ranges]]
    numbers[np.isinf(numbers)] = np.nan
    with np.errstate(all="ignore"):
        table = _table_of(ranges)
        is_out = table.is_beyond(numbers) | table.is_shrunk(numbers)
    worst = int(_count(is_out).argmax())
    known, outliers = ranges[worst], numbers[worst, is_out[worst]]
    trained = _span(known.low, known.high)
    if len(outliers) and known.low <= outliers.min() <= outliers.max() <= known.high:
        trained += f", mostly of the size {_span(*known.magnitudes[1:])}"
    return _worded(subject, known.of, outliers, trained, len(rows), len(values))


def deviation_warnings(
    subject: str, kind: Kind, mean: float, deviation: float, values: Array, is_series: bool
) -> list[str]:
    """At most one warning, for a column of which only the mean and deviation were saved."""
    rows, values = len(values), values[sampled(np.arange(len(values)), values)]
    names, measures = row_measures(values)
    if not names:
        return []
    name = VALUE if VALUE in names else "mean"
    numbers = _finite(measures[names.index(name)])
    distances = np.abs(numbers - mean) / deviation
    is_out = distances > _LONE_DEVIATIONS
    if kind != "date":
        is_image = kind == "image"
        reach = _IMAGE_DEVIATIONS if is_image else _COMMON_DEVIATIONS * (3 if is_series else 1)
        is_enough = len(numbers) >= _TELLING_ROWS or kind in SHAPED_KINDS
        if is_enough and 2 * np.count_nonzero(distances > reach) > len(numbers):
            is_out |= distances > reach
        if abs(mean) > 3 * deviation:  # it keeps well away from 0, so ratios tell
            is_out |= (numbers / mean > 5) | (numbers / mean < 1 / (50 if is_series else 5))
        sizes = np.abs(_finite(values))
        is_many = np.count_nonzero(sizes) >= 2 * _TELLING_ROWS
        is_out |= is_many and sizes.max() < math.hypot(mean, deviation) / 30
    trained = f"a mean of {_span(mean)} and a deviation of {_span(deviation)}"
    return _worded(subject, name, numbers[is_out], trained, len(values), rows)


class Limits(NamedTuple):
    """Limits on one measure, which a quick screen counts rows against.

    Rows that keep within those of all measures get no warning. Others may get none either.
    """

    far_low: float = -math.inf
    far_high: float = math.inf
    """No row may lie outside these."""
    tiny: float = 0
    tiny_share: float = 0
    """At most this share of the rows that are not 0 may be smaller than `tiny`."""
    near_low: float = -math.inf
    near_high: float = math.inf
    near_size: float = 0
    near_rows: float = _TELLING_ROWS
    near_share: float = _BACKED_SHARE
    """The rows outside those, or smaller than `near_size`, must be fewer than one of these."""
    small: float = 0
    small_rows: float = 2 * _TELLING_ROWS
    small_share: float = 0.9
    """From `small_rows` rows on, less than this share may be smaller than `small`."""


def range_limits(ranges: Ranges) -> dict[str, Limits]:
    """The limits for `range_warnings`, by measure."""
    with np.errstate(all="ignore"):
        t = _table_of(ranges)
        far = t.width * t.slack * np.where(t.is_steady, _FAR_MARGIN, _DRIFT_MARGIN)
        near = t.width * t.slack * np.where(t.is_steady, _NEAR_MARGIN, np.inf)
        factor = np.where(t.is_steady, _FAR_FACTOR * t.small / t.least, _DRIFT_FACTOR)
        tiny = np.where(t.shows_scale, t.least / (factor * t.slack), 0)
    share = np.where(10 * t.least >= t.large, _BACKED_SHARE, 0.5) * (3 * t.least < t.largest)
    is_sized = t.shows_scale & t.is_steady
    near_size = is_sized * t.least / (_NEAR_FACTOR * t.slack)
    small = is_sized * np.maximum(t.large / 6, t.small / 3)
    columns = t.low - far, t.high + far, tiny, share, t.low - near, t.high + near, near_size, small
    rows = zip(ranges, np.hstack(columns).tolist(), strict=True)
    return {known.of: Limits(*row[:-1])._replace(small=row[-1]) for known, row in rows}


def standard_limits() -> dict[str, Limits]:
    """The limits for `deviation_warnings` on a series of mean 0 and deviation 1."""
    reach, sized = 3 * _COMMON_DEVIATIONS, Limits(tiny=1 / 30, tiny_share=0.99)
    lone = sized._replace(far_low=-reach, far_high=reach)
    return {VALUE: lone, "mean": Limits(-reach, reach), "maximum": sized, "minimum": sized}


def corner_places(shape: tuple[int, ...]) -> Array:
    """The places in a row of this shape whose mean is its 'corners', if it could be an image."""
    images = _as_images(np.arange(math.prod(shape)).reshape(1, *shape))
    return np.arange(0) if images is None else images[..., [0, 0, -1, -1], [0, -1, 0, -1]].ravel()


def widened(old: Ranges, new: Ranges) -> Ranges:
    """The ranges of both sets of rows together."""
    earlier, ranges = {known.of: known for known in old}, []
    for b in new:
        a = earlier.get(b.of, b)
        sizes = [known.magnitudes for known in (a, b) if known.nonzero] or [b.magnitudes]
        least, small, large = zip(*sizes, strict=True)
        ranges.append(
            ValueRange(
                b.of,
                min(a.low, b.low),
                max(a.high, b.high),
                max(a.nonzero, b.nonzero),
                (min(least), min(small), max(large)),
                a.drift if b.drift == "none" else b.drift,
            )
        )
    return tuple(ranges)


def _finite(values: Array) -> Array:
    return np.asarray(values[np.isfinite(values)], np.float64)


def _count(is_chosen: Array) -> Array:
    return np.asarray(is_chosen.sum(axis=1, keepdims=True))


def _if_telling(is_out: Array, is_in_last_tenth: Array, rows: Array) -> Array:
    """The rows that are out, if there are too many for chance."""
    share = np.where(2 * _count(is_in_last_tenth) > rows, _BACKED_SHARE, _TELLING_SHARE)
    return np.asarray(is_out & (_count(is_out) >= np.maximum(_TELLING_ROWS, share * rows)))


def _worded(
    subject: str, of: str, outliers: Array, trained: str, checked: int, rows: int
) -> list[str]:
    if not len(outliers):
        return []
    count = counted(len(outliers), "row") + f" of a sample of {checked:,}" * (checked < rows)
    measure = "it" if of == VALUE else _MEASURE_NAMES.get(of, of)
    cause = "on another scale, or inverted" if of in _MEASURE_NAMES else "in other units"
    return [
        f"{subject} is far outside its training range in {count}: {measure} is "
        f"{_span(outliers.min(), outliers.max())}, where training had {trained}."
        + f" It may be {cause}."
        * (len(outliers) >= _TELLING_SHARE * checked)
    ]


def _span(*numbers: float) -> str:
    ends = (amount_text(x) for x in numbers)
    return " to ".join(dict.fromkeys(ends))
