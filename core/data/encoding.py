"""Fits and applies the encoders of several columns, and lays their results out in named arrays.

All float32 columns of a feed stand side by side in one array, so that an Input takes them without
a copy. A column of another dtype, such as tokens, is an array of its own.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar, cast

import numpy as np

from gradloom.core.analysis.data_stats import ColumnName
from gradloom.core.base.array_cache import Entry, derived, digest_of, new_array
from gradloom.core.base.dtypes import Array
from gradloom.core.base.lazy_arrays import (
    Derivation,
    LazyArray,
    is_too_large_to_hold,
    read_rows,
    row_blocks,
)
from gradloom.core.base.limits import require_memory
from gradloom.core.data.encoders import ENCODERS, Encoder, TextEncoder
from gradloom.core.data.encoders.transforms import Affine, Transform
from gradloom.core.data.readers.media.medium import medium_among
from gradloom.core.data.table import Column
from gradloom.core.document.preprocessing import Preprocessing, SavedEncoder
from gradloom.core.document.sources import PretrainedTokenizer

Item = TypeVar("Item")
Result = TypeVar("Result")

FEATURES, TARGET = FEEDS = "features", "target"
"""What an Input can be fed with. Each is also the name of that feed's first array."""

_MOST_THREADS = 4
_LEAST_LAZY_WIDTH = 32
_MOST_NAMED_PLACES = 10_000


def as_encoders(saved: Sequence[SavedEncoder]) -> Sequence[Encoder]:
    """A document's encoders with their behaviour, of which its own layer knows nothing."""
    return cast(Sequence[Encoder], saved)


def feature_arrays(features: Sequence[SavedEncoder]) -> dict[str, Sequence[Encoder]]:
    """The encoders of each array of features, by the array's name."""
    shared: list[Encoder] = []
    groups = [shared]
    for encoder in as_encoders(features):
        if encoder.dtype == "float32":
            shared.append(encoder)
        else:
            groups.append([encoder])
    first, *others = filter(None, groups)
    return {FEATURES: first} | {f"{FEATURES}/{group[0].name}": group for group in others}


def feed_arrays(fitted: Preprocessing, feed: str) -> dict[str, Sequence[Encoder]]:
    """As `feature_arrays`, for either feed. Without a target, the features serve as one."""
    if feed == TARGET and (fitted.targets or fitted.is_language):
        return {TARGET: as_encoders(fitted.targets or fitted.features)}
    return feature_arrays(fitted.features)


def feed_encoders(fitted: Preprocessing | None, feed: str) -> Sequence[Encoder]:
    """The encoders of the array that an Input gets if it names no columns."""
    return next(iter(feed_arrays(fitted, feed).values())) if fitted else ()


def fit_encoders(
    columns: Sequence[Column], rows: Array, tokenizer: PretrainedTokenizer | None = None
) -> tuple[Encoder, ...]:
    """Texts get the `tokenizer`, if there is one, and no vocabulary of their own."""

    def fit(column: Column) -> Encoder:
        if tokenizer is not None and column.kind == "text":
            return TextEncoder.pretrained(column, tokenizer)
        return ENCODERS[column.kind].fit(column, rows)

    return tuple(_in_parallel(fit, columns))


def encode(
    encoders: Sequence[Encoder],
    columns: Sequence[Column],
    rows: Array | None = None,
    may_be_lazy: bool = True,
) -> Array:
    """One array, with the columns side by side. A lone image or array keeps its shape.

    A large one is lazy or on disk.
    """
    raw = [encoder.raw_values(column) for encoder, column in zip(encoders, columns, strict=True)]
    count, dtype = len(raw[0]) if rows is None else len(rows), np.dtype(encoders[0].dtype)
    shape, width = (count, *row_shape(encoders)), sum(encoder.width for encoder in encoders)
    widest = max(encoders, key=lambda encoder: encoder.width)
    detail = f"Column {widest.name!r:.80} takes {widest.width:,} numbers a row."
    layout = _Layout.of(encoders)
    if not is_too_large_to_hold(size := count * width * dtype.itemsize):
        require_memory(size, "Preparing it", lambda: detail)
        return layout.filled(np.empty(shape, dtype), raw, rows)
    # Rows are slow to gather from many columns, so those are laid side by side once.
    if may_be_lazy and width >= _LEAST_LAZY_WIDTH * len(encoders):
        return LazyArray(
            partial(layout.read, raw, rows), shape, dtype, layout.recipe(raw, rows)
        ).as_array()

    def make() -> Entry:
        room = new_array(shape, dtype, "Preparing it", lambda: detail)
        return Entry({"rows": layout.filled(room, raw, rows)})

    if not may_be_lazy:  # a forecast writes into its rows
        return make().arrays["rows"]
    key = encoders, [column.labels for column in columns], digest_of(rows)
    return derived(key, [column.values for column in columns], make).arrays["rows"]


def encode_raw(encoders: Sequence[Encoder], raw: Sequence[Array]) -> Array:
    """As `encode`, given each column's raw values, and always in memory."""
    shape = len(raw[0]), *row_shape(encoders)
    return _Layout.of(encoders).filled(np.empty(shape, encoders[0].dtype), raw, None)


class _Layout(NamedTuple):
    """The transforms of the columns that stand side by side, and the places that each takes."""

    transforms: Sequence[Transform]
    widths: Sequence[int]
    row: tuple[int, ...]

    @classmethod
    def of(cls, encoders: Sequence[Encoder]) -> "_Layout":
        widths = [encoder.width for encoder in encoders]
        return cls([encoder.transform for encoder in encoders], widths, row_shape(encoders))

    def read(self, raw: Sequence[Array], rows: Array | None, places: Array | slice) -> Array:
        """The encoded rows at some places among `rows`."""
        picked = places if rows is None else rows[places]
        pairs = zip(self.transforms, raw, strict=True)
        parts = (transform.apply(read_rows(values, picked)) for transform, values in pairs)
        first, dtype = next(parts), self.transforms[0].dtype
        if len(raw) == 1:
            return np.asarray(first, dtype).reshape(-1, *self.row)
        # Column by column in the processor's cache, and then into the rows at once.
        block, start = np.empty((len(first), sum(self.widths)), dtype, order="F"), 0
        for part, width in zip(chain([first], parts), self.widths, strict=True):
            block[:, start : start + width] = part.reshape(-1, width)
            start += width
        return block

    def recipe(self, raw: Sequence[Array], rows: Array | None) -> Derivation | None:
        match self.transforms, raw:
            case [Affine(mean, deviation)], [values] if np.can_cast(values.dtype, np.float32):
                return Derivation(values, rows, (mean, 1 / deviation))
        return None

    def filled(self, encoded: Array, raw: Sequence[Array], rows: Array | None) -> Array:
        if rows is not None and np.array_equal(rows, np.arange(len(raw[0]))):
            rows = None

        def fill(part: slice) -> None:
            encoded[part] = self.read(raw, rows, part)

        width = min(sum(self.widths), max(self.widths) * 32)
        _in_parallel(fill, list(row_blocks(len(encoded), width)))
        return encoded


def row_shape(encoders: Sequence[Encoder]) -> tuple[int, ...]:
    if len(encoders) == 1 and encoders[0].shape:
        return encoders[0].shape
    return (sum(encoder.width for encoder in encoders),)


def shared_unit(encoders: Sequence[Encoder]) -> Affine | None:
    """The one scaling of all their numbers, as grey pixels have, if there is one."""
    match [encoder.transform for encoder in encoders]:
        case [Affine(mean) as scaling] if mean.size == 1:
            return scaling
    return None


def unit_sizes(encoders: Sequence[Encoder]) -> Array:
    """What each encoded number was divided by, in the shape of a row."""
    sizes = [
        np.broadcast_to(t.deviation if isinstance(t := e.transform, Affine) else 1, e.shape or 1)
        for e in encoders
    ]
    return np.concatenate(sizes, axis=None).reshape(row_shape(encoders))


def compact(figures: Array) -> Array:
    """The figures with length 1 on each axis along which they are equal, as an image's rows."""
    for axis in range(figures.ndim):
        if (figures == (first := figures.take([0], axis))).all():
            figures = first
    return figures


def column_names(encoders: Sequence[Encoder]) -> tuple[ColumnName, ...]:
    """What each place of their array's last axis is. Media and very wide rows have no names."""
    if medium_among(e.kind for e in encoders) or row_shape(encoders)[-1] > _MOST_NAMED_PLACES:
        return ()
    names: list[ColumnName] = []
    for encoder in encoders:
        if encoder.classes:
            names += [ColumnName(encoder.name, label) for label in encoder.classes]
            continue
        if encoder.place_names:
            names += [ColumnName(encoder.name, part=part) for part in encoder.place_names]
            continue
        width = row_shape(encoders)[-1] if len(encoders) == 1 else encoder.width
        t = encoder.transform
        figures = (t.mean, t.deviation) if isinstance(t, Affine) else (0.0, 1.0)
        means, deviations = (np.resize(row, width).tolist() for row in figures)
        names += [
            ColumnName(encoder.name, None, place if width > 1 else None, *scale)
            for place, scale in enumerate(zip(means, deviations, strict=True))
        ]
    return tuple(names)


def unscaled(encoders: Sequence[Encoder], encoded: Array) -> Array:
    """(rows, width) as float64, with each scaled column back in its own units."""
    blocks = split_columns(encoded, [encoder.width for encoder in encoders])
    parts = [
        t.invert(block.reshape(-1, *e.shape)) if isinstance(t := e.transform, Affine) else block
        for e, block in zip(encoders, blocks, strict=True)
    ]
    flat = [part.reshape(block.shape) for part, block in zip(parts, blocks, strict=True)]
    return np.concatenate(flat, axis=1, dtype=np.float64)


def split_columns(rows: Array, widths: Sequence[int]) -> list[Array]:
    """A (rows, width) view for each of the columns that stand side by side."""
    return np.split(rows.reshape(-1, sum(widths)), np.cumsum(widths)[:-1], axis=1)


def _in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Threads suffice, since NumPy lets go of the GIL."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        return list(pool.map(function, items))
