"""What a metric takes, and what it gives."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array

MOST_TAGS = 64
"""More places in a row than this are pixels or steps, which are scored together."""
_MOST_RANKED = 1_000_000


class Estimate(NamedTuple):
    """A metric's value on some rows, with what its sampling error is worked out from."""

    value: float
    """NaN if the metric is undefined on these rows."""
    influence: Array | None = None
    """How far each row moves the value (its influence function). The squares sum to the value's
    variance. Without it there is no interval."""
    cases: float = 0
    """For a share, how many rows it rests on: few, if a class is rare."""
    reason: str = ""
    """Why the metric is undefined, as a sentence."""

    @classmethod
    def undefined(cls, reason: str) -> "Estimate":
        return cls(math.nan, reason=reason)

    @classmethod
    def mean_of(cls, values: Array) -> "Estimate":
        """The mean of one value for each row."""
        shares = np.asarray(values, np.float64) / len(values)
        mean = float(np.mean(values)) if values.dtype.kind == "b" else float(shares.sum())
        return cls(mean, shares - mean / len(values), len(values))


@dataclass(frozen=True, eq=False)
class Answers:
    """The true and predicted values of all scored rows, both as (rows, places).

    They are class indices, or numbers in the target's own units.
    """

    actual: Array
    predicted: Array
    soft: Array | None = None
    """The classes' probabilities, if the answers came with any."""
    positive: int = 1
    """Of two classes, the one that is looked for."""
    is_reconstruction: bool = False
    losses: Array | None = None
    """Each answer's log loss, where the classes are too many to keep their probabilities."""

    @cached_property
    def class_count(self) -> int:
        given = 0 if self.soft is None else self.soft.shape[-1]
        return max(given, int(self.actual.max()) + 1, int(self.predicted.max()) + 1, 2)

    @property
    def known_classes(self) -> int:
        """How many classes have probabilities. A new file may hold further ones."""
        return self.class_count if self.soft is None else max(int(self.soft.shape[-1]), 2)

    @property
    def are_tags(self) -> bool:
        """Whether each place in a row is a yes-or-no question of its own."""
        return 1 < self.actual.shape[1] <= MOST_TAGS and self.class_count == 2

    @cached_property
    def probabilities(self) -> Array:
        """(rows, places, classes). An answer that came without them counts as certain."""
        if self.soft is None:
            return np.asarray(self.predicted[..., None] == np.arange(self.class_count), np.float64)
        if lacking := self.class_count - self.soft.shape[-1]:
            return np.pad(self.soft, ((0, 0), (0, 0), (0, lacking)))
        return self.soft

    @cached_property
    def row_errors(self) -> Array:
        """The root mean squared error within each row."""
        gaps = self.actual - self.predicted
        if gaps.shape[1] == 1:
            return np.asarray(np.abs(gaps[:, 0]), np.float64)
        scale = 1.0
        if gaps.dtype == np.float64:  # the squares of any narrower type fit
            gaps = gaps / (scale := magnitude(gaps))
        squares = np.einsum("ij,ij->i", gaps, gaps, dtype=np.float64)
        return np.asarray(scale * np.sqrt(squares / gaps.shape[1]))

    @property
    def for_ranking(self) -> "Answers":
        """These answers, or of millions of pixels or steps a fixed sample from each row."""
        rows, places = self.actual.shape
        kept = max(_MOST_RANKED // rows, MOST_TAGS + 1)
        if places <= kept:
            return self
        starts = np.random.default_rng(0).random((rows, kept))
        picked = np.c_[:rows], ((np.arange(kept) + starts) * places / kept).astype(np.int64)
        soft = None if self.soft is None else self.soft[picked]
        return Answers(self.actual[picked], self.predicted[picked], soft, self.positive)

    def at_place(self, place: int) -> "Answers":
        only = np.s_[:, place : place + 1]
        soft = None if self.soft is None else self.soft[only]
        return Answers(self.actual[only], self.predicted[only], soft, self.positive)


def magnitude(values: Array) -> float:
    """A power of two to divide values by, so that their squares neither overflow nor vanish."""
    return math.ldexp(0.5, math.frexp(max(float(values.max()), -float(values.min())))[1])
