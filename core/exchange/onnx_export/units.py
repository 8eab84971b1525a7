"""The fitted preprocessing inside the model: raw values go in, and the target's units come out.

A category takes one column, which holds its label's index.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.limits import require_memory
from gradloom.core.data.encoding import encode, restore, row_shape, unit_sizes
from gradloom.core.data.table import Column
from gradloom.core.document.preprocessing import Encoding, Labels
from gradloom.core.exchange.onnx_export.writer import Writer

_NEGLIGIBLE = 1e-7
_BYTES_A_NUMBER = 64


@dataclass(frozen=True)
class Units:
    """How the columns of an Input or of the prediction are encoded."""

    encodings: Sequence[Encoding]
    window: int = 0

    def __post_init__(self) -> None:
        subject = f"Writing the preprocessing of {self.width:,} numbers a row"
        require_memory(_BYTES_A_NUMBER * self.width, subject)

    @property
    def width(self) -> int:
        return sum(encoding.width for encoding in self.encodings)

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        """Of one example, as is `raw_shape`."""
        return (self.window, self.width) if self.window else row_shape(self.encodings)

    @property
    def raw_shape(self) -> tuple[int, ...]:
        if not self._has_labels:
            return self.encoded_shape
        return (*self.encoded_shape[:-1], sum(map(_raw_width, self.encodings)))

    @property
    def _has_labels(self) -> bool:
        return any(isinstance(encoding, Labels) for encoding in self.encodings)

    def columns(self) -> list[dict[str, Any]]:
        """For the model's metadata."""
        return [
            {"name": e.name, "kind": e.kind}
            | ({"labels": e.labels} if isinstance(e, Labels) else {"shape": e.shape})
            for e in self.encodings
        ]

    # In ONNX

    def write_encoding(self, w: Writer, raw: str) -> str:
        if self._has_labels:
            widths = [[e.width] if isinstance(e, Labels) else [1] * e.width for e in self.encodings]
            repeats = np.concatenate(widths)
            raw = w.add("Gather", raw, w.constant(np.arange(len(repeats)).repeat(repeats)), axis=-1)
        layout = self.encoded_shape[1:] if self.window else self.encoded_shape
        mean, deviation = (_compact(figures.reshape(layout)) for figures in self._figures())
        encoded = w.add("Sub", raw, w.constant(mean, "float32"))
        # A mean that is large beside its deviation takes two float32 numbers.
        if np.abs((rest := mean - mean.astype(np.float32)) / deviation).max() > _NEGLIGIBLE:
            encoded = w.add("Sub", encoded, w.constant(rest, "float32"))
        encoded = w.add("Div", encoded, w.constant(deviation, "float32"))
        if_missing = np.zeros(())
        if self._has_labels:
            codes, if_missing = map(np.concatenate, zip(*map(_codes, self.encodings), strict=True))
            hot = w.cast(w.add("Equal", raw, w.constant(codes, "float32")), "float32")
            encoded = w.add("Where", w.constant(np.isnan(codes), "bool"), encoded, hot)
        is_known = w.add("Less", w.add("Abs", raw), w.constant(math.inf, "float32"))
        return w.add("Where", is_known, encoded, w.constant(if_missing, "float32"))

    def write_restoring(self, w: Writer, scaled: str, row: tuple[int, ...], dtype: str) -> str:
        mean, deviation = (_compact(figures.reshape(row)) for figures in self._figures())
        stretched = w.add("Mul", scaled, w.constant(deviation, dtype))
        return w.add("Add", stretched, w.constant(mean, dtype))

    def _figures(self) -> tuple[Array, Array]:
        """The mean and the deviation of each encoded number."""
        return self.restored(np.zeros((1, self.width))).ravel(), unit_sizes(self.encodings).ravel()

    # As the canvas does it

    def encoded(self, raw: Array) -> Array:
        columns = []
        for e, block in self._blocks(raw, list(map(_raw_width, self.encodings))):
            if isinstance(e, Labels):
                columns.append(Column(e.name, e.kind, block[:, 0].astype(np.int32), e.labels))
            else:
                columns.append(Column(e.name, e.kind, block.reshape(-1, *e.shape)))
        return encode(self.encodings, columns).reshape(len(raw), *self.encoded_shape)

    def restored(self, scaled: Array, indices: bool = False) -> Array:
        """As a matrix. A category keeps its scores, unless `indices` are asked for."""
        parts = []
        for e, block in self._blocks(scaled, [encoding.width for encoding in self.encodings]):
            if isinstance(e, Labels):
                parts.append(block.argmax(1)[:, None] if indices else block)
            else:
                parts.append(restore(e, block.reshape(-1, *e.shape)).reshape(block.shape))
        return np.concatenate(parts, axis=1)

    def raw(self, encoded: Array) -> Array:
        return self.restored(encoded, indices=True).astype(np.float32).reshape(-1, *self.raw_shape)

    def _blocks(self, rows: Array, widths: Sequence[int]) -> list[tuple[Encoding, Array]]:
        blocks = np.split(rows.reshape(-1, sum(widths)), np.cumsum(widths)[:-1], axis=1)
        return list(zip(self.encodings, blocks, strict=True))


def _raw_width(encoding: Encoding) -> int:
    return 1 if isinstance(encoding, Labels) else encoding.width


def _codes(encoding: Encoding) -> tuple[Array, Array]:
    """The index that turns each encoded number on (NaN if none), and its value if missing."""
    if not isinstance(encoding, Labels):
        return np.full(encoding.width, np.nan), np.zeros(encoding.width)
    places, counts = np.arange(encoding.width), np.array(encoding.counts)
    return np.where(counts > 0, places, np.inf), np.array(encoding.missing_row)


def _compact(figures: Array) -> Array:
    """Axes along which nothing changes, such as a picture's rows, shrink to length 1."""
    for axis in range(figures.ndim):
        if (figures == (first := figures.take([0], axis))).all():
            figures = first
    return figures
