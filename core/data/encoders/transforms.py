"""The arithmetic that encoders are made of, as node types are made of primitives.

A transform takes a column's raw values, which are already numbers, to what the graph gets. NumPy
runs it here, and each exporter writes the same four, so none needs to know an encoder.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.encoders.calendar import Calendar

MISSING, UNSEEN = -1, -2
"""The raw values of a missing label, and of one that the encoder lacks."""

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Affine:
    """(x - mean) / deviation, where both broadcast to a row. A missing value gives 0."""

    mean: Array
    deviation: Array
    dtype: ClassVar[str] = "float32"

    def apply(self, raw: Array) -> Array:
        is_by_channel = raw.ndim == 4 and self.mean.ndim == 3
        if raw.dtype != np.uint8 or not (is_by_channel or self.mean.size == 1):
            return self._computed(raw)
        # Looking bytes up is several times as fast.
        if len(self._levels) == 1:
            return np.asarray(self._levels[0].take(raw, mode="clip"))
        scaled = np.empty(raw.shape, np.float32)
        for channel, levels in enumerate(self._levels):
            scaled[:, channel] = levels.take(raw[:, channel], mode="clip")
        return scaled

    @cached_property
    def _levels(self) -> Array:
        """(channels, 256): what each byte becomes."""
        upright = Affine(self.mean.reshape(-1, 1), self.deviation.reshape(-1, 1))
        return upright._computed(np.tile(np.arange(256), (self.mean.size, 1)))

    def _computed(self, raw: Array) -> Array:
        with np.errstate(all="ignore"):
            scaled: Array = ((raw - self.mean) * (1 / self.deviation)).astype(np.float32)
        if not (is_finite := np.isfinite(scaled)).all():
            overflowed = np.copysign(_LARGEST, scaled[~is_finite])
            scaled[~is_finite] = np.where(np.isfinite(raw[~is_finite]), overflowed, 0)
        return scaled

    def invert(self, encoded: Array) -> Array:
        return np.asarray(np.asarray(encoded, np.float64) * self.deviation + self.mean)


@dataclass(frozen=True, eq=False)
class OneHot:
    """A label's index becomes a row with a 1 at that place. Any other index gives zeros."""

    labels: list[str | None]
    """None marks a place that is never turned on."""
    missing_row: list[float]
    dtype: ClassVar[str] = "float32"

    @cached_property
    def codes(self) -> Array:
        """The index that turns each place on. No raw value equals the number of places."""
        return np.array([len(self.labels) if x is None else n for n, x in enumerate(self.labels)])

    def apply(self, raw: Array) -> Array:
        cells = np.asarray(self.codes[:, None] == raw).T
        if (is_missing := raw == MISSING).any():
            cells = cells.astype(np.float32)
            cells[is_missing] = self.missing_row
        return cells

    def invert(self, encoded: Array) -> Array:
        return np.asarray(encoded.argmax(axis=1))


@dataclass(frozen=True, eq=False)
class Indices:
    """Whole numbers, such as tokens, that reach the graph as they are."""

    dtype: ClassVar[str] = "int64"

    def apply(self, raw: Array) -> Array:
        return raw

    def invert(self, encoded: Array) -> Array:
        return encoded


Transform = Affine | OneHot | Indices | Calendar
