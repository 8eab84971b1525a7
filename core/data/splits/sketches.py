"""Kernel mean embeddings, which recognise a sample of rows after it is rescaled or rounded.

Fingerprints then match no row. But the means of random Fourier features of the standardised rows
carry the sample's own noise, so they tell it even from a fresh sample of the same distribution.
Graph files hold these means, so the features must never change.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.lazy_arrays import cells_at
from gradloom.core.data.splits.sampling import NEW, TRAINING, Split
from gradloom.core.document.split_history import SKETCH_LENGTH, Sketch
from gradloom.core.nodes.initializers import unit_uniform

_MOST_COLUMNS = 8
_FREQUENCY = 12
_FEWEST_ROWS = 20
_BLOCK_ROWS = 1024  # so few that BLAS keeps to one thread
_SAME_SAMPLE, _SAME_HELD_OUT_ROWS = 0.3, 0.01
"""Two samples' distance is about the share of rows that they do not have in common."""


class Sketcher:
    """Sketches a data set, and parts of it, by a few of its number columns."""

    def __init__(self, columns: Sequence[Array], rows: Array) -> None:
        """`rows` ascend."""
        self._scores = np.empty((len(columns), len(rows)), np.float32)
        for column, scores in zip(columns, self._scores, strict=True):
            _standardize(column if len(column) == len(rows) else column[rows], scores)
        draws = unit_uniform([0], (len(columns) + 1) * SKETCH_LENGTH).reshape(-1, SKETCH_LENGTH)
        self._phases = (2 * np.pi * draws[0]).astype(np.float32)
        self._weights = ((2 * draws[1:] - 1) * _FREQUENCY / len(columns) ** 0.5).astype(np.float32)
        self._whole = self._moments(self._scores)

    @classmethod
    def of(cls, arrays: Sequence[Array], rows: Array) -> "Sketcher | None":
        """A sketcher of these rows, by evenly spaced columns. None without columns or many rows."""
        arrays = [array for array in arrays if array.size]
        ends = np.cumsum([array.size // len(array) for array in arrays])
        if not arrays or len(rows) < _FEWEST_ROWS:
            return None
        count = min(ends[-1], _MOST_COLUMNS)
        places = (2 * np.arange(count) + 1) * ends[-1] // (2 * count)
        owners = np.searchsorted(ends, places, "right")
        columns: list[Array] = []
        for number in np.unique(owners):
            columns += list(cells_at(arrays[number], places[owners == number] - ends[number]).T)
        return cls(columns, rows)

    def sketches(self, split: Split) -> tuple[Sketch, Sketch]:
        """The sketches of all rows, and of the held-out ones."""
        return self._whole.sketch, self._held_out(split).sketch

    def rewritten_parts(self, earlier: Array, recorded: Sequence[Sketch], fresh: Split) -> Array:
        """The rows' earlier parts, given the sketches of the data that the weights last met.

        If this is that data with other values, any unknown row may have trained the weights, unless
        the `fresh` split holds out the same rows as then.
        """
        is_new = earlier == NEW
        known = len(earlier) - np.count_nonzero(is_new)
        if not recorded or 2 * known > recorded[0].rows or not self._whole.matches(recorded[0]):
            return earlier
        is_same_split = self._held_out(fresh).matches(recorded[1], _SAME_HELD_OUT_ROWS)
        return np.where(is_new, fresh.parts(len(earlier)) if is_same_split else TRAINING, earlier)

    def _held_out(self, split: Split) -> "_Moments":
        return self._moments(self._scores.take(np.concatenate([split.validation, split.test]), 1))

    def _moments(self, scores: Array) -> "_Moments":
        sums, squares = np.zeros((2, SKETCH_LENGTH))
        rows = scores.shape[1]
        for start in range(0, rows, _BLOCK_ROWS):
            features = self._weights.T @ scores[:, start : start + _BLOCK_ROWS]
            features += self._phases[:, None]
            sums += np.cos(features, out=features).sum(axis=1)
            squares += np.einsum("ij,ij->i", features, features)
        means = sums / max(rows, 1)
        variance = float(np.mean(squares / max(rows, 1) - means**2))
        return _Moments(Sketch(rows, tuple(means.round(6).tolist())), variance)


class _Moments(NamedTuple):
    sketch: Sketch
    variance: float
    """The mean variance of a Fourier feature over the rows."""

    def matches(self, other: Sketch, limit: float = _SAME_SAMPLE) -> bool:
        if not self.sketch.rows or not other.rows:
            return False
        chance = self.variance * (1 / self.sketch.rows + 1 / other.rows)
        return math.dist(self.sketch.means, other.means) ** 2 < limit * chance * SKETCH_LENGTH


@np.errstate(all="ignore")
def _standardize(column: Array, scores: Array) -> None:
    """Fill `scores`, with 0 for what is missing or never varies."""
    values = column if column.dtype == np.float32 else column.astype(np.float64)
    is_missing = ~np.isfinite(values)
    known = values[~is_missing] if is_missing.any() else values
    np.subtract(values, known.sum(dtype=np.float64) / len(known), out=scores, casting="unsafe")
    scores[is_missing] = 0
    deviation = np.sqrt(np.einsum("i,i->", scores, scores, dtype=np.float64) / len(known))
    if 0 < deviation < np.inf:
        scores /= np.float32(deviation)
    else:
        scores[:] = 0
