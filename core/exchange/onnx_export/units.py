"""The fitted preprocessing inside the model: raw values go in, and the target's units come out.

A category takes one column, which holds its label's index, and a date one with its days since 1970.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.limits import require_memory
from gradloom.core.data.encoders import Encoder
from gradloom.core.data.encoders.calendar import Calendar
from gradloom.core.data.encoders.transforms import Indices, OneHot
from gradloom.core.data.encoding import (
    compact,
    encode_raw,
    row_shape,
    split_columns,
    unit_sizes,
    unscaled,
)
from gradloom.core.data.missing_marks import marks_of
from gradloom.core.exchange.onnx_export.calendar import write_calendar
from gradloom.core.exchange.onnx_export.writer import Writer

_NEGLIGIBLE = 1e-7
_BYTES_A_NUMBER = 64


@dataclass(frozen=True)
class Units:
    """How the columns of an Input or of the prediction are encoded."""

    encoders: Sequence[Encoder]
    window: int = 0
    """The rows of an example, with those ahead."""
    missing: Sequence[str] = ()
    """The spellings that the user reads as missing."""
    hidden: Array | None = None
    """(window, width): the encoded numbers that are 0, since they lie in the future."""

    def __post_init__(self) -> None:
        subject = f"Writing the preprocessing of {self.width:,} numbers a row"
        require_memory(_BYTES_A_NUMBER * self.width, subject)

    @property
    def width(self) -> int:
        return sum(encoder.width for encoder in self.encoders)

    @property
    def dtype(self) -> str:
        """Of the raw values, and of the encoded ones."""
        return self.encoders[0].dtype

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        """Of one example, as is `raw_shape`."""
        return (self.window, self.width) if self.window else row_shape(self.encoders)

    @property
    def raw_shape(self) -> tuple[int, ...]:
        if not (self.has_labels or self.has_dates):
            return self.encoded_shape
        return (*self.encoded_shape[:-1], sum(map(_raw_width, self.encoders)))

    @property
    def has_labels(self) -> bool:
        return any(isinstance(encoder.transform, OneHot) for encoder in self.encoders)

    @property
    def has_dates(self) -> bool:
        return any(map(_is_calendar, self.encoders))

    def columns(self) -> list[dict[str, Any]]:
        """The columns as the model's metadata lists them."""
        return [{"name": e.name, "kind": e.kind, **e.metadata} for e in self.encoders]

    # In ONNX

    def write_encoding(self, w: Writer, raw: str) -> str:
        encoded = self._write_columns(w, raw)
        if self.hidden is None:
            return encoded
        return w.add("Where", w.constant(self.hidden, "bool"), w.constant(0, self.dtype), encoded)

    def _write_columns(self, w: Writer, raw: str) -> str:
        if self.dtype == Indices.dtype:
            return raw
        raw = self._write_unmarked(w, raw)
        if self.has_dates:
            return self._write_in_runs(w, raw)
        if self.has_labels:
            widths = [np.full(n := _raw_width(e), e.width // n) for e in self.encoders]
            repeats = np.concatenate(widths)
            raw = w.add("Gather", raw, w.constant(np.arange(len(repeats)).repeat(repeats)), axis=-1)
        layout = self.encoded_shape[1:] if self.window else self.encoded_shape
        mean, deviation = (compact(figures.reshape(layout)) for figures in self._figures())
        encoded = w.add("Sub", raw, w.constant(mean, "float32"))
        # A mean that is large beside its deviation takes two float32 numbers.
        if np.abs((rest := mean - mean.astype(np.float32)) / deviation).max() > _NEGLIGIBLE:
            encoded = w.add("Sub", encoded, w.constant(rest, "float32"))
        encoded = w.add("Div", encoded, w.constant(deviation, "float32"))
        if_missing = np.zeros(())
        if self.has_labels:
            codes, if_missing = map(np.concatenate, zip(*map(_codes, self.encoders), strict=True))
            hot = w.cast(w.add("Equal", raw, w.constant(codes, "float32")), "float32")
            encoded = w.add("Where", w.constant(np.isnan(codes), "bool"), encoded, hot)
        is_known = w.add("Less", w.add("Abs", raw), w.constant(math.inf, "float32"))
        return w.add("Where", is_known, encoded, w.constant(if_missing, "float32"))

    def _write_unmarked(self, w: Writer, raw: str) -> str:
        """Turns each number that marks a missing value into NaN."""
        marks = [
            marks_of(e.name, self.missing) if e.kind == "number" else [] for e in self.encoders
        ]
        for by_column in zip_longest(*marks, fillvalue=math.nan):
            row = np.repeat(by_column, list(map(_raw_width, self.encoders)))
            is_mark = w.add("Equal", raw, w.constant(row, "float32"))
            raw = w.add("Where", is_mark, w.constant(math.nan, "float32"), raw)
        return raw

    def _write_in_runs(self, w: Writer, raw: str) -> str:
        """Encodes each date, and each run of other columns between the dates."""
        blocks, start = [], 0
        for _, group in groupby(self.encoders, lambda e: e.name if _is_calendar(e) else None):
            run = list(group)
            stop = start + sum(map(_raw_width, run))
            cells, start = w.slice(raw, len(self.raw_shape), start, stop), stop
            if isinstance(calendar := run[0].transform, Calendar):
                blocks.append(write_calendar(w, calendar, cells))
            else:  # as in a window, an array's numbers lie flat
                blocks.append(Units(run, window=1).write_encoding(w, cells))
        return w.add("Concat", *blocks, axis=-1)

    def write_restoring(self, w: Writer, scaled: str, row: tuple[int, ...], dtype: str) -> str:
        mean, deviation = (compact(np.resize(figures, row)) for figures in self._figures())
        stretched = w.add("Mul", scaled, w.constant(deviation, dtype))
        return w.add("Add", stretched, w.constant(mean, dtype))

    def _figures(self) -> tuple[Array, Array]:
        """The mean and the deviation of each encoded number."""
        return self.restored(np.zeros((1, self.width))).ravel(), unit_sizes(self.encoders).ravel()

    # As the canvas does it

    def encoded(self, raw: Array) -> Array:
        blocks = split_columns(raw, list(map(_raw_width, self.encoders)))
        columns = [
            b.reshape(-1, *_raw_shape(e)) for e, b in zip(self.encoders, blocks, strict=True)
        ]
        encoded = encode_raw(self.encoders, columns).reshape(len(raw), *self.encoded_shape)
        return encoded if self.hidden is None else np.where(self.hidden, 0, encoded)

    def restored(self, scaled: Array) -> Array:
        """A matrix in the columns' own units, in which a category keeps its scores."""
        return unscaled(self.encoders, scaled)

    def raw(self, encoded: Array) -> Array:
        blocks = split_columns(encoded, [encoder.width for encoder in self.encoders])
        parts = [
            e.transform.invert(block.reshape(-1, *e.shape)).reshape(len(block), -1)
            for e, block in zip(self.encoders, blocks, strict=True)
        ]
        return np.concatenate(parts, axis=1).astype(self.dtype).reshape(-1, *self.raw_shape)


def _raw_shape(encoder: Encoder) -> tuple[int, ...]:
    return () if isinstance(encoder.transform, OneHot | Calendar) else encoder.shape


def _is_calendar(encoder: Encoder) -> bool:
    return isinstance(encoder.transform, Calendar)


def _raw_width(encoder: Encoder) -> int:
    return math.prod(_raw_shape(encoder))


def _codes(encoder: Encoder) -> tuple[Array, Array]:
    """The index that turns each encoded number on (NaN if none), and its value if missing."""
    if not isinstance(one_hot := encoder.transform, OneHot):
        return np.full(encoder.width, np.nan), np.zeros(encoder.width)
    codes = np.where(one_hot.codes < encoder.width, one_hot.codes, np.inf)
    return codes, np.array(one_hot.missing_row)
