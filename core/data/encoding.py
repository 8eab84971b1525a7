"""Fits an encoding to a column's training rows, and turns columns into the numbers a graph gets."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gradloom.core.data.table import Column, fold, number_label
from gradloom.core.dtypes import Array
from gradloom.core.errors import DataError
from gradloom.core.graph.preprocessing import Encoding, Labels, Scaling
from gradloom.core.ir.types import format_shape
from gradloom.core.limits import require_memory

UNSEEN = -2
"""The place of a label that the encoding lacks. A missing one has -1."""

_BLOCK_ELEMENTS = 1 << 18
# A column that is nearly always the same, as a corner pixel is, would otherwise get huge values.
_MOST_DEVIATIONS = 50
_LARGEST = float(np.finfo(np.float32).max)


def as_labels(column: Column) -> Column:
    """Each different number becomes a label."""
    if column.kind in ("category", "text"):
        return column
    if column.kind != "number":
        raise DataError(f"Column {column.name!r:.80} holds {column.kind}s, which are no classes.")
    is_known = np.isfinite(column.values)
    numbers = np.unique(column.values[is_known])
    places = np.where(is_known, np.searchsorted(numbers, column.values), -1).astype(np.int32)
    return Column(column.name, "category", places, [number_label(float(str(n))) for n in numbers])


def fit_encoding(column: Column, rows: Array) -> Encoding:
    if column.kind in ("category", "text"):
        # Every label has a place, so that another split leaves the graph's sizes as they are.
        counts = np.bincount(column.values[rows] + 1, minlength=len(column.labels) + 1)[1:]
        if not column.labels:
            raise DataError(f"Column {column.name!r:.80} is empty.")
        return Labels(column.name, tuple(column.labels), tuple(counts.tolist()))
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
    return Scaling(column.name, column.kind, means, deviations, shape)


def label_places(encoding: Labels, column: Column) -> Array:
    """Each row's place among the encoding's labels, which match whatever their case."""
    column = as_labels(column)
    places = {fold(label): place for place, label in enumerate(encoding.labels)}
    exact = {label: place for place, label in enumerate(encoding.labels)}
    table = [exact.get(label, places.get(fold(label), UNSEEN)) for label in column.labels]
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
    encoded = np.zeros((count, width), np.float32)
    for part in _blocks(count, min(width, widest.width * 16)):
        start, picked = 0, part if rows is None else rows[part]
        for encoding, values in zip(encodings, sources, strict=True):
            block = encoded[part, start : start + encoding.width]
            if isinstance(encoding, Labels):
                _write_one_hot(encoding, values[picked], block)
            else:
                block[:] = _scaled(encoding, values[picked]).reshape(block.shape)
            start += encoding.width
    return encoded.reshape(count, *row_shape(encodings))


def row_shape(encodings: Sequence[Encoding]) -> tuple[int, ...]:
    if len(encodings) == 1 and encodings[0].shape:
        return encodings[0].shape
    return (sum(encoding.width for encoding in encodings),)


def restore(scaling: Scaling, scaled: Array) -> Array:
    """Back in the column's own units, as float64."""
    mean, deviation = _figures(scaling)
    return np.asarray(np.asarray(scaled, np.float64) * deviation + mean)


def _source(encoding: Encoding, column: Column) -> Array:
    if isinstance(encoding, Labels):
        return label_places(encoding, column)
    if column.kind in ("category", "text") or column.values.shape[1:] != encoding.shape:
        found = format_shape(column.values.shape[1:]) if column.values.ndim > 1 else column.kind
        wanted = format_shape(encoding.shape) if encoding.shape else encoding.kind
        raise DataError(f"Column {column.name!r:.80} holds {found}, but the model takes {wanted}.")
    return column.values


def _write_one_hot(encoding: Labels, places: Array, block: Array) -> None:
    counts = np.array(encoding.counts)
    places = np.where(places == -1, counts.argmax(), places)
    (seen,) = np.nonzero((places >= 0) & (counts[np.maximum(places, 0)] > 0))
    block[seen, places[seen]] = 1


def _scaled(scaling: Scaling, values: Array) -> Array:
    mean, deviation = _figures(scaling)
    with np.errstate(all="ignore"):
        scaled = np.clip((values - mean) / deviation, -_LARGEST, _LARGEST)
    return np.where(np.isfinite(values), scaled, 0)


def _figures(scaling: Scaling) -> tuple[Array, Array]:
    layout = (-1, 1, 1) if scaling.kind == "image" else (-1,)
    return np.reshape(scaling.mean, layout), np.reshape(scaling.deviation, layout)


def _blocks(rows: int, width: int) -> Iterator[slice]:
    """Temporaries then stay small beside the data."""
    step = max(_BLOCK_ELEMENTS // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, rows, step))
