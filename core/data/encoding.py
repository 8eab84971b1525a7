"""Fits an encoding to a column's training rows, and turns columns into the numbers a graph gets."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import require_memory
from gradloom.core.data.ranges import fit_ranges
from gradloom.core.data.readers.label_matching import match_labels
from gradloom.core.data.table import Column, as_labels
from gradloom.core.document.preprocessing import Encoding, Labels, Scaling
from gradloom.core.ir.types import format_shape

Item = TypeVar("Item")
Result = TypeVar("Result")

UNSEEN = -2
"""The place of a label that the encoding lacks. A missing one has -1."""

_BLOCK_ELEMENTS = 1 << 18
_MOST_THREADS = 4
# A column that is nearly always the same, as a corner pixel is, would otherwise get huge values.
_MOST_DEVIATIONS = 50
_LARGEST = float(np.finfo(np.float32).max)


def fit_encodings(columns: Sequence[Column], rows: Array) -> tuple[Encoding, ...]:
    return tuple(_in_parallel(lambda column: _fit(column, rows), columns))


def _fit(column: Column, rows: Array) -> Encoding:
    if column.kind in ("category", "text"):
        # Every label has a place, so that another split leaves the graph's sizes as they are.
        tally = np.bincount(column.values[rows] + 1, minlength=len(column.labels) + 1)
        missing, *counts = tally.tolist()
        if not column.labels:
            raise DataError(f"Column {column.name!r:.80} is empty.")
        return Labels(column.name, tuple(column.labels), tuple(counts), missing)
    shape = column.values.shape[1:]
    kept = () if not shape else (1,) if column.kind == "image" else (len(shape),)
    axes = tuple(axis for axis in range(len(shape) + 1) if axis not in kept)

    def blocks() -> Iterator[Array]:
        for part in _blocks(len(rows), math.prod(shape)):
            yield column.values[rows[part]].astype(np.float64)

    count: Array = np.zeros(())
    mean, squares, farthest = count, count, count
    with np.errstate(all="ignore"):
        for block in blocks():
            is_known = np.isfinite(block)
            count = count + is_known.sum(axes, keepdims=True)
            mean = mean + np.where(is_known, block, 0).sum(axes, keepdims=True)
        mean = mean / np.maximum(count, 1)
        for block in blocks():
            offsets = np.where(np.isfinite(block), np.abs(block - mean), 0)
            squares = squares + np.square(offsets).sum(axes, keepdims=True)
            farthest = np.maximum(farthest, offsets.max(axes, keepdims=True))
        deviation = np.maximum(np.sqrt(squares / np.maximum(count, 1)), farthest / _MOST_DEVIATIONS)
    if not np.isfinite(deviation).all():
        raise DataError(f"Column {column.name!r:.80} holds numbers that are too large to scale.")
    deviation = np.where(deviation > 1e-13 * np.abs(mean), deviation, 1)
    means, deviations = (tuple(figures.ravel().tolist()) for figures in (mean, deviation))
    # Later dates are to be expected.
    ranges = () if column.kind == "date" else fit_ranges(column.values, rows)
    return Scaling(column.name, column.kind, means, deviations, shape, ranges, column.pixel_range)


def label_places(encoding: Labels, column: Column) -> Array:
    """Each row's place among the encoding's labels, however it spells them."""
    column = as_labels(column)
    table = [UNSEEN if place is None else place for place in match_labels(encoding.labels, column)]
    if table == list(range(len(table))):
        return column.values
    return np.asarray(np.array([*table, -1], np.int32)[column.values])


def encode(
    encodings: Sequence[Encoding], columns: Sequence[Column], rows: Array | None = None
) -> Array:
    """float32, with the encodings side by side. A lone picture or array keeps its shape."""
    count = len(columns[0].values) if rows is None else len(rows)
    width = sum(encoding.width for encoding in encodings)
    widest = max(encodings, key=lambda encoding: encoding.width)
    detail = f"Column {widest.name!r:.80} takes {widest.width:,} numbers a row."
    require_memory(4 * count * width, "Preparing it", lambda: detail)
    sources = [_source(*pair) for pair in zip(encodings, columns, strict=True)]
    encoded = np.empty((count, width), np.float32)
    is_whole = rows is None or np.array_equal(rows, np.arange(len(columns[0].values)))

    def fill(part: slice) -> None:
        picked = part if rows is None or is_whole else rows[part]
        # Column by column in the cache, and then into the rows at once.
        block = encoded[part] if len(encodings) == 1 else np.empty_like(encoded[part], order="F")
        start = 0
        for encoding, values in zip(encodings, sources, strict=True):
            if isinstance(encoding, Labels):
                cells = _one_hot(encoding, values[picked])
            else:
                cells = _scaled(encoding, values[picked])
            block[:, start : start + encoding.width] = cells.reshape(len(block), -1)
            start += encoding.width
        encoded[part] = block

    _in_parallel(fill, list(_blocks(count, min(width, widest.width * 32))))
    return encoded.reshape(count, *row_shape(encodings))


def row_shape(encodings: Sequence[Encoding]) -> tuple[int, ...]:
    if len(encodings) == 1 and encodings[0].shape:
        return encodings[0].shape
    return (sum(encoding.width for encoding in encodings),)


def restore(scaling: Scaling, scaled: Array) -> Array:
    """Back in the column's own units, as float64."""
    mean, deviation = _figures(scaling)
    return np.asarray(np.asarray(scaled, np.float64) * deviation + mean)


def unit_sizes(encodings: Sequence[Encoding]) -> Array:
    """What each encoded number was divided by, in the shape of a row."""
    sizes = [
        np.broadcast_to(1 if isinstance(e, Labels) else _figures(e)[1], e.shape or 1).ravel()
        for e in encodings
    ]
    return np.concatenate(sizes).reshape(row_shape(encodings))


def _source(encoding: Encoding, column: Column) -> Array:
    if isinstance(encoding, Labels):
        return label_places(encoding, column)
    if column.kind in ("category", "text") or column.values.shape[1:] != encoding.shape:
        found = format_shape(column.values.shape[1:]) if column.values.ndim > 1 else column.kind
        wanted = format_shape(encoding.shape) if encoding.shape else encoding.kind
        raise DataError(f"Column {column.name!r:.80} holds {found}, but the model takes {wanted}.")
    return column.values


def _one_hot(encoding: Labels, places: Array) -> Array:
    counts = np.array(encoding.counts)
    seen = np.where(counts > 0, np.arange(len(counts)), len(counts))
    cells = np.asarray(seen[:, None] == places).T
    if (is_missing := places == -1).any():
        cells = cells.astype(np.float32)
        cells[is_missing] = encoding.missing_row
    return cells


def _scaled(scaling: Scaling, values: Array) -> Array:
    mean, deviation = _figures(scaling)
    with np.errstate(all="ignore"):
        scaled: Array = ((values - mean) * (1 / deviation)).astype(np.float32)
    if not (is_finite := np.isfinite(scaled)).all():
        overflowed = np.copysign(_LARGEST, scaled[~is_finite])
        scaled[~is_finite] = np.where(np.isfinite(values[~is_finite]), overflowed, 0)
    return scaled


def _figures(scaling: Scaling) -> tuple[Array, Array]:
    layout = (-1, 1, 1) if scaling.kind == "image" else (-1,)
    return np.reshape(scaling.mean, layout), np.reshape(scaling.deviation, layout)


def _in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """NumPy lets go of the GIL."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        return list(pool.map(function, items))


def _blocks(rows: int, width: int) -> Iterator[slice]:
    """Temporaries then stay small beside the data."""
    step = max(_BLOCK_ELEMENTS // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, rows, step))
