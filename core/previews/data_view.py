"""Shows a part of the data as its owner knows it: as a picture, a series, tokens or columns."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data import Dataset
from gradloom.core.data.encoders import DateEncoder, Encoder
from gradloom.core.data.encoders.prose import ProseEncoder
from gradloom.core.data.encoders.sound import SoundEncoder, lone_sound
from gradloom.core.data.encoders.standardizer import BRIGHTEST
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.encoders.transforms import Affine
from gradloom.core.data.encoding import TARGET, column_names, split_columns, unscaled
from gradloom.core.data.selection import Selection
from gradloom.core.data.table import date_text
from gradloom.core.evaluation.cases import fixed_sample
from gradloom.core.evaluation.tokens import Tokens
from gradloom.core.evaluation.units import class_labels
from gradloom.core.previews.records import Lines, NamedValues, Pictures, Preview
from gradloom.core.previews.tensors import (
    LARGE,
    Detail,
    by_shape,
    in_proportion,
    is_vector,
    joined,
    lone_value,
    shrunk,
    value_text,
)

_LEAST_PICTURE_SIDE = 8
_MOST_UNNAMED_VALUES = 16
_RANGE_ELEMENTS = 1 << 20
# Noise may carry pixels this share of the way beyond black and white.
_PIXEL_SLACK = 0.6


@dataclass(frozen=True, eq=False)
class DataView:
    """The columns that one Input takes. Its methods take one encoded row of them."""

    dataset: Dataset
    selection: Selection

    @property
    def is_target(self) -> bool:
        return self.selection.array == TARGET and self.dataset.target is not None

    @property
    def holds_classes(self) -> bool:
        return self.is_target and self._first.dtype.kind == "i"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._first.shape[1:])

    @property
    def size(self) -> int:
        return int(self._first.size)

    @property
    def names(self) -> tuple[str, ...]:
        """Of its columns. A bundled set has no encoders, but may have names."""
        if self.selection.encoders:
            return tuple(encoder.name for encoder in self.selection.encoders)
        given = self.dataset.names
        return tuple(filter(None, [given.target])) if self.is_target else given.features

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return class_labels(self.dataset, 0) if self.holds_classes else ()

    @property
    def is_window(self) -> bool:
        fitted = self.dataset.preprocessing
        return bool(fitted and fitted.window) and not self.is_target

    @cached_property
    def is_picture(self) -> bool:
        return self.sound is not None or self._upright(self._first[0]) is not None

    @property
    def sound(self) -> SoundEncoder | None:
        """If each row is a recording, whose spectrogram is its picture."""
        return None if self.is_window else lone_sound(self.selection.encoders)

    @property
    def is_table(self) -> bool:
        """Whether each of its columns is a single cell."""
        encoders = self.selection.encoders
        if not encoders:
            return len(self.names) == self.size
        are_cells = all(e.classes or e.place_names or e.width == 1 for e in encoders)
        return are_cells and not self.is_window and not self.is_picture

    @property
    def text_encoder(self) -> TextEncoder | ProseEncoder | None:
        """If its rows are the tokens of a text."""
        first = next(iter(self.selection.encoders), None)
        return first if isinstance(first, TextEncoder | ProseEncoder) else None

    def unpadded(self, row: Array) -> Array:
        if self.text_encoder is None or (padding := self.text_encoder.padding) is None:
            return row
        return row[: np.flatnonzero(row != padding).max(initial=-1) + 1]

    def preview(self, row: Array, detail: Detail) -> Preview:
        if self.text_encoder is not None and row.ndim == 1:
            return Tokens.of(self.text_encoder.tokenizer, self.unpadded(row), detail.steps)
        if self.holds_classes and is_vector(row.shape):
            return lone_value(joined(self.tokens(row), detail), "".join(self.names))
        if self.is_picture:
            return Pictures(
                (self.picture(row, detail),), extent=self.sound.extent if self.sound else ""
            )
        if self.is_window:
            return self._lines(row.reshape(self.shape), detail)
        if self.is_table or len(self.selection.encoders) > 1:
            texts = self.cells(row, detail.values, has_gaps=True)
            return NamedValues(self.names[: len(texts)], texts, len(self.names))
        if row.dtype.kind != "f":
            return by_shape(row, detail)
        values, name = self.in_own_units(row), "".join(self.names[:1])
        if row.size <= _MOST_UNNAMED_VALUES and row.ndim <= 1 and not self._is_forecast:
            texts = tuple(map(value_text, values[: detail.values].tolist()))
            stem = name or ("target" if self.is_target else "feature")
            names = tuple(f"{stem} {n + 1}" for n in range(len(texts)))
            return NamedValues(names if row.size > 1 else (name,), texts, row.size)
        if is_vector(row.shape):
            return Lines(shrunk(values[None], detail.steps, (1,)), (name,))
        if row.ndim == 2 and min(row.shape) <= detail.lines:
            lines = values.reshape(row.shape)
            lines = lines.T if len(lines) > len(lines.T) else lines
            names = tuple(f"channel {n + 1}" for n in range(len(lines)))
            return Lines(shrunk(lines, detail.steps, (1,)), names)
        return by_shape(values.reshape(row.shape), detail)

    def tokens(self, row: Array) -> list[str]:
        labels, numbers = self.labels, row.ravel().astype(np.int64).tolist()
        return [labels[n] if 0 <= n < len(labels) else str(n) for n in numbers]

    def cells(self, row: Array, most: int, has_gaps: bool = False) -> tuple[str, ...]:
        """The first columns, as the user's file has them."""
        encoders = self.selection.encoders[:most]
        if not encoders:
            return tuple(map(value_text, row.ravel()[:most].tolist()))
        widths = [encoder.width for encoder in encoders]
        blocks = split_columns(row.ravel()[: sum(widths)], widths)
        return tuple(
            "missing" if has_gaps and _is_gap(encoder, block) else _cell_text(encoder, block)
            for encoder, block in zip(encoders, blocks, strict=True)
        )

    def in_own_units(self, rows: Array) -> Array:
        """One row or several, flattened."""
        if not self.selection.encoders or self.holds_classes:
            return rows.astype(np.float64).ravel()
        return unscaled(self.selection.encoders, rows).ravel()

    def picture(self, row: Array, detail: Detail) -> Array:
        if self.sound is not None:
            return as_picture(self.sound.picture(row), 0, BRIGHTEST, detail)
        black, white = self._black_and_white
        pixels = self._upright(self.in_own_units(row))
        assert pixels is not None
        return as_picture(pixels, black, white, detail)

    def past_of(self, target: "DataView", row: Array) -> Array | None:
        """The series in this row that the target continues, in its own units."""
        if self.dataset.preprocessing is None:
            return row.ravel() if self.shape[1:] == (1,) and row.dtype.kind == "f" else None
        if not self.is_window or len(target.names) != 1 or target.names[0] not in self.names:
            return None
        widths = [encoder.width for encoder in self.selection.encoders]
        column = split_columns(self.in_own_units(row), widths)[self.names.index(target.names[0])]
        return column.ravel()[: self.dataset.preprocessing.window] if column.shape[1] == 1 else None

    @cached_property
    def _first(self) -> Array:
        return self._rows(np.arange(1))

    @property
    def _is_forecast(self) -> bool:
        return self.is_target and self.size > 1 and self.dataset.features.ndim == 3

    def _rows(self, rows: Array) -> Array:
        return self.selection.of({n: a[rows] for n, a in self.dataset.named_arrays.items()})

    def _lines(self, window: Array, detail: Detail) -> Lines:
        """A lone column has its own units. Several share an axis, so they stay standardized."""
        window = window.reshape(len(window), -1)
        columns = column_names(self.selection.encoders)
        names = [": ".join(filter(None, (c.name, c.label, c.part))) for c in columns]
        if len(names) != window.shape[1]:
            names = [f"channel {n + 1}" for n in range(window.shape[1])]
        fitted = self.dataset.preprocessing
        targets = {encoder.name for encoder in fitted.targets} if fitted else set()
        order = sorted(range(len(names)), key=lambda n: names[n] not in targets)[: detail.lines]
        lines = self.in_own_units(window)[None] if len(names) == 1 else window.T[order]
        return Lines(shrunk(lines, detail.steps, (1,)), tuple(names[n] for n in order))

    def _upright(self, row: Array) -> Array | None:
        """The row as (channels, height, width), if it is a picture."""
        if self.is_window or self._first.dtype.kind != "f" or not self._may_be_pixels:
            return None
        row = row.reshape(self.shape)
        return (
            row
            if [e.is_image for e in self.selection.encoders] == [True] and len(row) in (1, 3)
            else upright(row)
        )

    @cached_property
    def _may_be_pixels(self) -> bool:
        """Whether it is one array, or columns that are numbered as 'pixel0' and 'pixel1' are."""
        encoders = self.selection.encoders
        if len(encoders) <= 1:
            return not any(encoder.classes or encoder.place_names for encoder in encoders)
        stems = {re.sub(r"\d+", "0", encoder.name) for encoder in encoders}
        is_pixel = len(stems) == 1 and re.search(r"(?i)pix|px|^0x0$", min(stems)) is not None
        return is_pixel and all(encoder.kind == "number" for encoder in encoders)

    @cached_property
    def _black_and_white(self) -> tuple[float, float]:
        rows = np.arange(len(self.dataset.features))
        sample = self._rows(fixed_sample(rows, max(_RANGE_ELEMENTS // self.size, 1)))
        return black_and_white(self.in_own_units(sample))


def upright(row: Array) -> Array | None:
    """A row as (1 or 3, height, width), if it has the shape of a picture, even a flattened one."""
    if row.ndim == 1 and (side := math.isqrt(row.size)) ** 2 == row.size:
        row = row.reshape(side, side)
    if row.ndim == 2:
        row = row[None]
    elif row.ndim == 3 and len(row) not in (1, 3):
        row = np.moveaxis(row, -1, 0)
    is_picture = row.ndim == 3 and len(row) in (1, 3) and min(row.shape[1:]) >= _LEAST_PICTURE_SIDE
    return row if is_picture else None


def black_and_white(pixels: Array) -> tuple[float, float]:
    """0 to 1 or 0 to 255 if the pixels are on such a scale, and else their own range."""
    finite = pixels[np.isfinite(pixels)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    for white in (1.0, float(BRIGHTEST)):
        if low >= -_PIXEL_SLACK * white and abs(high - white) <= _PIXEL_SLACK * white:
            return 0.0, white
    return low, high if high > low else low + 1


def as_picture(pixels: Array, black: float, white: float, detail: Detail) -> Array:
    shares = (in_proportion(pixels, detail.picture_side) - black) / (white - black)
    return np.asarray(np.rint(BRIGHTEST * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8))


def _is_gap(encoder: Encoder, encoded: Array) -> bool:
    """A gap takes the mean, which no real cell equals unless that is a round number."""
    mean = float(t.mean.flat[0]) if isinstance(t := encoder.transform, Affine) else 0.0
    return not encoded.any() and float(f"{mean:.9g}") != mean


def _cell_text(encoder: Encoder, encoded: Array) -> str:
    if encoder.classes:
        if encoded.max() > 0:
            return encoder.classes[int(encoded.argmax())]
        return "missing" if encoded.min() < 0 else "unseen"
    if isinstance(encoder, SoundEncoder):
        return "a recording"
    if isinstance(encoder, DateEncoder):
        return str(encoder.decode(encoded)[0]) or "missing"
    numbers = encoder.decode(encoded).ravel()[: LARGE.values].tolist()
    if encoder.kind == "date" and math.isfinite(numbers[0]):
        # float32 keeps a date to some seconds, which would show as a time of day.
        is_midnight = abs(numbers[0] - round(numbers[0])) < 1e-3
        return date_text(round(numbers[0]) if is_midnight else numbers[0])
    return " ".join(value_text(number, 5) for number in numbers)
