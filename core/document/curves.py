"""Training curves, kept in bounded memory."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gradloom.core.base.dtypes import Array

_MOST_POINTS = 16_384
_SAVED_COLUMNS = 1024
_MOST_MARKS = 500
LONGEST_MARK = 200

BY_EPOCH = (
    "loss",
    "validation_loss",
    "score",
    "validation_score",
    "headline",
    "validation_headline",
)
SAVED_SERIES = ("epoch", *BY_EPOCH, "batch_loss")


@dataclass(frozen=True, eq=False)
class Series:
    """A value at each of some ascending steps."""

    steps: Array = field(default_factory=lambda: np.empty(0))
    values: Array = field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def last(self) -> float | None:
        return float(self.values[-1]) if len(self) else None

    def at(self, step: float) -> float | None:
        index = int(np.searchsorted(self.steps, step))
        return float(self.values[index]) if step in self.steps[index : index + 1] else None

    def last_by(self, step: float) -> float | None:
        """The value at this step, or else the last before it."""
        count = int(np.searchsorted(self.steps, step, side="right"))
        return float(self.values[count - 1]) if count else None

    def extended(
        self,
        steps: Sequence[int] | Array,
        values: Sequence[float | None] | Array,
        most: int = _MOST_POINTS,
    ) -> "Series":
        """The series with more points. Values that are None or not finite are left out."""
        numbers = np.asarray(values, dtype=np.float64)
        known = np.isfinite(numbers)
        if not known.any():
            return self
        return self._joined(np.asarray(steps)[known], numbers[known], most)

    def with_point(self, step: int, value: float | None, most: int) -> "Series":
        """As `extended` by one point, but quick enough to do for hundreds of layers at a time."""
        if value is None or not math.isfinite(value):
            return self
        return self._joined([step], [value], most)

    def _joined(self, steps: ArrayLike, values: ArrayLike, most: int) -> "Series":
        longer = Series(np.concatenate((self.steps, steps)), np.concatenate((self.values, values)))
        return longer.thinned(most // 4) if len(longer) > most else longer

    def thinned(self, columns: int) -> "Series":
        """The ends, and the lowest and highest point of each column, so that spikes show.

        A column's width is a power of two. Narrow columns then nest in wide ones, and the result
        does not depend on when the series was thinned before.
        """
        if len(self) <= 2 * columns:
            return self
        width = 2.0 ** math.ceil(math.log2((self.steps[-1] - self.steps[0]) / (columns - 2)))
        _, starts, sizes = np.unique(self.steps // width, return_index=True, return_counts=True)
        kept = [np.array([0, len(self) - 1])]
        for extreme in (np.minimum, np.maximum):
            extremes = np.repeat(extreme.reduceat(self.values, starts), sizes)
            hits = np.flatnonzero(self.values == extremes)
            kept.append(hits[np.searchsorted(hits, starts)])
        indices = np.unique(np.concatenate(kept))
        return Series(self.steps[indices], self.values[indices])


class Mark(NamedTuple):
    """An annotation of the curves: what was changed once this many steps had been made."""

    step: int
    label: str


@dataclass(frozen=True, eq=False)
class Curves:
    """The losses, scores and layer statistics of training, by step."""

    metric: str | None = None
    step: int = 0
    """Keeps counting when a new optimizer starts the document's progress over."""
    epoch: Series = field(default_factory=Series)
    """The number of the epoch that ended at each step. It keeps counting too."""
    batch_loss: Series = field(default_factory=Series)
    loss: Series = field(default_factory=Series)
    validation_loss: Series = field(default_factory=Series)
    score: Series = field(default_factory=Series)
    validation_score: Series = field(default_factory=Series)
    gradient_norms: Mapping[str, Series] = field(default_factory=dict)
    update_ratios: Mapping[str, Series] = field(default_factory=dict)
    """Like the norms, by layer."""
    marks: tuple[Mark, ...] = ()
    loss_terms: Mapping[str, Series] = field(default_factory=dict)
    """Where there are several losses, each one's share of `loss`, by node name."""
    kept_step: int | None = None
    """The earlier step whose weights training went back to, with patience or on diverging."""
    headline_metric: str | None = None
    """The metric that the run leads with, if it is not that of the scores."""
    headline: Series = field(default_factory=Series)
    validation_headline: Series = field(default_factory=Series)

    @property
    def leading_metric(self) -> str | None:
        return self.headline_metric or self.metric

    def scores_by(self, metric: str | None) -> tuple[Series, Series]:
        """A metric's series on training and on validation rows, which may be empty."""
        if metric is not None and metric == self.headline_metric:
            return self.headline, self.validation_headline
        return (self.score, self.validation_score) if metric == self.metric else (Series(),) * 2

    @property
    def epochs(self) -> int:
        return int(self.epoch.last or 0)

    def epochs_at(self, steps: Array) -> Array:
        """The epoch at each step, fractions included. It needs a finished epoch."""
        ends, numbers = np.append(0, self.epoch.steps), np.append(0, self.epoch.values)
        return np.asarray(np.interp(steps, ends, numbers))

    def marked(self, label: str) -> "Curves":
        """The curves with a mark at the last step."""
        marks = list(self.marks)
        if marks and marks[-1].step == self.step:
            label = f"{marks.pop().label}; {label}"
        if len(label) > LONGEST_MARK:
            label = label[: LONGEST_MARK - 1] + "…"
        return replace(self, marks=(*marks, Mark(self.step, label))[-_MOST_MARKS:])

    def is_like(self, other: "Curves") -> bool:
        """Whether both would be saved the same."""
        if self._outline() != other._outline():
            return False
        return all(
            np.array_equal(ours.steps, theirs.steps) and np.array_equal(ours.values, theirs.values)
            for ours, theirs in zip(self.compact()._saved(), other.compact()._saved(), strict=True)
        )

    def compact(self) -> "Curves":
        """The curves as a run or a file keeps them: thinner, and without the layers' series."""
        series = {name: getattr(self, name).thinned(_SAVED_COLUMNS) for name in SAVED_SERIES}
        terms = {name: term.thinned(_SAVED_COLUMNS) for name, term in self.loss_terms.items()}
        return replace(self, gradient_norms={}, update_ratios={}, loss_terms=terms, **series)

    def _outline(self) -> tuple[object, ...]:
        metrics = self.metric, self.headline_metric
        return metrics, self.step, self.marks, self.kept_step, list(self.loss_terms)

    def _saved(self) -> list[Series]:
        return [*(getattr(self, name) for name in SAVED_SERIES), *self.loss_terms.values()]
