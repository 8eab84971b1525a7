"""The encoder of numbers, arrays and images."""

import math
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

import numpy as np

from gradloom.core.base.array_cache import Entry, derived, digest_of, mapped_rows
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.formatting import counted
from gradloom.core.base.lazy_arrays import read_rows, row_blocks
from gradloom.core.base.limits import MAX_ELEMENTS, MAX_RANK
from gradloom.core.data.encoders.encoder import (
    HISTOGRAM_BINS,
    Encoder,
    Preview,
    encoder_type,
)
from gradloom.core.data.encoders.transforms import Affine
from gradloom.core.data.ranges import deviation_warnings, fit_ranges, range_warnings
from gradloom.core.data.readers.progress import reporter
from gradloom.core.data.readers.request import PixelScale
from gradloom.core.data.table import Column, cell_text
from gradloom.core.document.images import STRETCH, ImageTransform
from gradloom.core.document.preprocessing import Preprocessing, SavedEncoder
from gradloom.core.document.sources import SHAPED_KINDS, Kind, PixelRange, ReadOptions
from gradloom.core.document.value_ranges import Ranges
from gradloom.core.ir.types import format_shape

BRIGHTEST = 255

# A column that is nearly always the same, as a corner pixel is, would otherwise get huge values.
_MOST_DEVIATIONS = 50
# Stands in for the training range of a column that has none saved.
_USUAL_DEVIATIONS = 4
_PREVIEWED_ELEMENTS = 1_000_000


@encoder_type("scaling", "number", "array", "image")
@dataclass(frozen=True)
class Standardizer(Encoder):
    """Standard scores: (x - mean) / deviation. A missing value takes the mean."""

    kind: Kind
    """Also `date`, in a model from format version 1."""
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    """One for each channel of an image or each place along an array's last axis, else one."""
    shape: tuple[int, ...] = ()
    """Of one row's image or array."""
    ranges: Ranges = ()
    """Of the training rows, in the column's own units."""
    pixel_range: PixelRange | None = None
    """What deep images were read with, unless that was the usual range of their format."""
    image_transform: ImageTransform | None = None
    """What brings a picture to the shape. None stretches."""

    def __post_init__(self) -> None:
        if self.is_image and len(self.shape) != 3:
            raise DataError(f"The pictures of {self.name!r:.80} need channels, height and width.")
        places = self.shape[0 if self.is_image else -1] if self.shape else 1
        if len(self.mean) not in (1, places) or len(self.deviation) != len(self.mean):
            raise DataError(f"{self.name!r:.80} needs {places} means and as many deviations.")
        if min(self.shape, default=1) < 1 or not all(d > 0 for d in self.deviation):
            raise DataError(f"The lengths and deviations of {self.name!r:.80} must be above 0.")
        if self.pixel_range and not 0 < self.pixel_range[1] - self.pixel_range[0] < math.inf:
            raise DataError(f"The pixel range of {self.name!r:.80} must rise from black to white.")
        if len(self.shape) >= MAX_RANK or self.width > MAX_ELEMENTS:
            raise DataError(
                f"The rows of {self.name!r:.80} are beyond the limit of {MAX_RANK - 1} axes "
                "and 2**53 elements."
            )

    @classmethod
    def stated(
        cls, name: str, shape: tuple[int, ...], transform: ImageTransform, white: float = BRIGHTEST
    ) -> Self:
        """For pictures, with the transform's own mean and deviation. Without any, 0 to 1."""
        mean = tuple(white * share for share in transform.mean or (0.0,))
        deviation = tuple(white * share for share in transform.deviation or (1.0,))
        if len(mean) > shape[0]:  # a colour model's figures, for grey pictures
            mean, deviation = (fmean(mean),), (fmean(deviation),)
        return cls(name, "image", mean, deviation, shape, image_transform=transform)

    @classmethod
    def fit(cls, column: Column, rows: Array) -> Self:
        shape, transform = column.values.shape[1:], column.image_transform
        if column.is_image and transform is not None and transform.mean is not None:
            are_shares = column.values.dtype.kind == "f" and np.nanmax(column.values) <= 1.5
            stated = cls.stated(column.name, shape, transform, 1 if are_shares else BRIGHTEST)
            ranges = fit_ranges(column.values, rows)
            return replace(stated, ranges=ranges, pixel_range=column.pixel_range)
        kept = () if not shape else (1,) if column.is_image else (len(shape),)
        axes = tuple(axis for axis in range(len(shape) + 1) if axis not in kept)
        mean, deviation = _moments(column.values, rows, axes)
        if not np.isfinite(deviation).all():
            raise DataError(
                f"Column {column.name!r:.80} holds numbers that are too large to scale."
            )
        deviation = np.where(deviation > 1e-13 * np.abs(mean), deviation, 1)
        means, deviations = (tuple(figures.ravel().tolist()) for figures in (mean, deviation))
        # Later dates are to be expected.
        ranges = () if column.is_date else fit_ranges(column.values, rows)
        return cls(
            column.name,
            column.kind,
            means,
            deviations,
            shape,
            ranges,
            column.pixel_range,
            transform,
        )

    @classmethod
    def preview(cls, column: Column) -> Preview:
        values, is_plain = column.values, column.values.ndim == 1
        if not is_plain:
            values = values[:: min(-(-values.size // _PREVIEWED_ELEMENTS), len(values))]
        known = values[np.isfinite(values)]
        if not len(known):
            return Preview("", distinct=0)
        low, high, bins = float(known.min()), float(known.max()), HISTOGRAM_BINS
        with np.errstate(all="ignore"):
            mean = float(known.mean(dtype=np.float64))
            places = np.nan_to_num((known.astype(np.float64) - low) / (high - low)) * bins
        span = " to ".join(f"{x:.6g}" for x in (low, high))
        return Preview(
            span if is_plain else f"{cell_text(column, 0)} values, {span}",
            tuple(np.bincount(np.minimum(places.astype(int), bins - 1), None, bins).tolist()),
            len(np.unique(known)) if is_plain else None,
            mean if np.isfinite(mean) else None,
        )

    @classmethod
    def pictures(cls, column: Column, rows: Array) -> Array | None:
        if not column.is_image:
            return None
        samples: Array = column.values[rows]
        if samples.dtype != np.uint8:
            samples = np.nan_to_num(samples.astype(np.float64), posinf=0, neginf=0)
            samples = (255 * (samples - samples.min()) / (np.ptp(samples) or 1)).astype(np.uint8)
        return samples

    def raw_values(self, column: Column) -> Array:
        if column.has_labels or column.values.shape[1:] != self.shape:
            found = format_shape(column.values.shape[1:]) if column.values.ndim > 1 else column.kind
            wanted = format_shape(self.shape) if self.shape else self.kind
            raise DataError(
                f"Column {column.name!r:.80} holds {found}, but the model takes {wanted}."
            )
        return column.values

    @property
    def transform(self) -> Affine:
        layout = (-1, 1, 1) if self.is_image else (-1,)
        return Affine(np.reshape(self.mean, layout), np.reshape(self.deviation, layout))

    def decode(self, encoded: Array) -> Array:
        # float32 knows about seven digits of the deviation, however large the mean is.
        return np.round(super().decode(encoded), 7 - int(np.ceil(np.log10(min(self.deviation)))))

    def read_options(self, reading: ReadOptions) -> ReadOptions:
        if not self.is_image:
            return reading
        channels, height, width = self.shape
        shape = channels, height, width
        return replace(reading, image_shape=shape, image_transform=self.image_transform)

    def pinned_options(self, reading: ReadOptions) -> ReadOptions:
        """The options with which other pictures are also normalised as these were."""
        white = 1 if self._were_shares else BRIGHTEST
        transform = self.image_transform or STRETCH
        if transform.mean is None:
            transform = replace(
                transform,
                mean=tuple(mean / white for mean in self.mean),
                deviation=tuple(deviation / white for deviation in self.deviation),
            )
        return replace(self.read_options(reading), image_transform=transform)

    def stand_in(self, column: Column) -> Column | None:
        """Images and arrays are named by their container, so any name will do."""
        if self.kind not in SHAPED_KINDS:
            return None
        return replace(column, values=self._pixels(column.values)) if column.is_image else column

    def _pixels(self, pixels: Array) -> Array:
        """As they were in training. They run from 0 to 1 in some files, and to 255 in others."""
        if pixels.dtype == np.uint8:
            are_too_bright = self._were_shares and pixels.max() > 1
            return mapped_rows(_as_shares, pixels, "shares") if are_too_bright else pixels
        were_bytes = min(self.mean) > 1 and max(self.mean) < BRIGHTEST
        if self.image_transform and self.image_transform.mean:
            were_bytes = not self._were_shares
        are_too_dark = were_bytes and pixels.min() >= 0 and pixels.max() <= 1
        return mapped_rows(_as_levels, pixels, "levels") if are_too_dark else pixels

    @property
    def pixel_span(self) -> PixelRange:
        """The raw values of black and of white."""
        met = {figures.of: figures for figures in self.ranges}
        low = min(met["minimum"].low, 0) if "minimum" in met else 0
        high = met["maximum"].high if "maximum" in met else 1 if self._were_shares else BRIGHTEST
        return low, max(high, BRIGHTEST if high > 1.5 and not low else 1)

    @property
    def _were_shares(self) -> bool:
        """Whether the training pixels ran from 0 to 1."""
        if (stated := self.image_transform) is not None and stated.deviation is not None:
            return fmean(self.deviation) < 2 * fmean(stated.deviation)
        return min(self.mean) >= 0 and max(self.mean) + max(self.deviation) <= 1.5

    @property
    def usual_range(self) -> tuple[float, float] | None:
        if self.shape:
            return None
        if self.ranges:
            return self.ranges[0].low, self.ranges[0].high
        mean, reach = self.mean[0], _USUAL_DEVIATIONS * self.deviation[0]
        return mean - reach, mean + reach

    def warnings(self, column: Column, is_series: bool) -> list[str]:
        about, missing = f"Column {self.name!r:.80}", int(column.is_missing.sum())
        gaps = f"{about} is missing in {counted(missing, 'row')}. Its mean in training is used."
        return [gaps] * bool(missing) + self.range_warnings(about, column.values, is_series)

    def range_warnings(self, subject: str, values: Array, is_series: bool = False) -> list[str]:
        """By its ranges; without any, by what its mean and deviation can tell."""
        if self.ranges:
            drifting = (
                replace(r, drift="wandering") if r.drift == "none" else r for r in self.ranges
            )
            return range_warnings(subject, tuple(drifting) if is_series else self.ranges, values)
        if self.image_transform and self.image_transform.mean:
            return []  # stated figures need not describe any pictures
        mean, deviation = float(np.mean(self.mean)), float(np.mean(self.deviation))
        if self.shape:
            deviation = math.hypot(deviation, float(np.std(self.mean)))
        return deviation_warnings(subject, self.kind, mean, deviation, values, is_series)

    def is_same_fit(self, other: SavedEncoder | None) -> bool:
        if not isinstance(other, Standardizer):
            return False
        ours, theirs = self.mean + self.deviation, other.mean + other.deviation
        return len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=1e-7, atol=0)

    @property
    def metadata(self) -> dict[str, object]:
        if not self.is_image:
            return super().metadata
        transform = vars(self.image_transform or STRETCH)
        names = "fit", "short_side", "interpolation", "rounds_offset"
        return super().metadata | {name: transform[name] for name in names}

    @property
    def digest_text(self) -> str:
        return self._spelled("Scaling", "name", "kind", "mean", "deviation", "shape")


def _as_shares(pixels: Array) -> Array:
    return pixels / np.float32(BRIGHTEST)


def _as_levels(pixels: Array) -> Array:
    return pixels * BRIGHTEST


def _moments(values: Array, rows: Array, axes: tuple[int, ...]) -> Array:
    """The rows' means and deviations. The data cache keeps those of a large array."""
    if values.ndim == 1:
        return _measured(values, rows, axes)
    key = "moments", digest_of(rows), axes
    return derived(key, [values], lambda: Entry({"": _measured(values, rows, axes)})).arrays[""]


@np.errstate(all="ignore")
def _measured(values: Array, rows: Array, axes: tuple[int, ...]) -> Array:
    parts = [rows[part] for part in row_blocks(len(rows), math.prod(values.shape[1:]))]
    count: Array = np.zeros(())
    mean, squares, farthest = count, count, count
    may_lack = values.dtype.kind == "f"
    report = reporter("Measuring the training rows", 2 * len(parts))
    for done, part in enumerate(parts, 1):
        block = read_rows(values, part).astype(np.float64)
        if may_lack and not (is_known := np.isfinite(block)).all():
            block[~is_known] = 0
            count = count + is_known.sum(axes, keepdims=True)
        else:
            count = count + math.prod(block.shape[axis] for axis in axes)
        mean = mean + block.sum(axes, keepdims=True)
        report(done)
    count = np.maximum(count, 1)
    mean = mean / count
    for done, part in enumerate(parts, len(parts) + 1):
        block = read_rows(values, part).astype(np.float64)
        is_lacking = ~np.isfinite(block) if may_lack else None
        offsets = np.abs(np.subtract(block, mean, out=block), out=block)
        if is_lacking is not None:
            offsets[is_lacking] = 0
        farthest = np.maximum(farthest, offsets.max(axes, keepdims=True))
        squares = squares + np.square(offsets, out=offsets).sum(axes, keepdims=True)
        report(done)
    return np.stack([mean, np.maximum(np.sqrt(squares / count), farthest / _MOST_DEVIATIONS)])


def trained_scale(fitted: Preprocessing | None) -> PixelScale:
    """The scale that a model's deep images were read on."""
    if fitted is None:
        return "fitted"
    ranges = (e.pixel_range for e in fitted.features if isinstance(e, Standardizer))
    return next(filter(None, ranges), "usual")
