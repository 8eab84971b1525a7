"""What a loss's targets are, judged by their values."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import amount_text
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import Dim

TargetKind = Literal["classes", "binary", "one-hot", "tags", "soft", "shares", "numbers"]

_FEWEST_ROWS = 2
_MOST_VALUES = 2**14
_MOST_CLASSES = 100
_FEW_CLASSES = 4
_ROUNDING = 1e-3


@dataclass(frozen=True, eq=False)
class Targets:
    """A summary of the values that a prediction should match."""

    kind: TargetKind
    """Class numbers; one column of two values; rows with a single 1; rows of 0s and 1s; rows of
    probabilities; other numbers from 0 to 1; or any numbers."""
    low: float
    high: float
    width: Dim
    """The length of a row's last axis; 1 for a single column."""
    are_whole: bool
    step: float
    """The distance from one class's number to the next."""
    rows: Array
    """A fair draw of finite rows, as a table."""

    @property
    def classes(self) -> int:
        """How many classes there are, if they are classes."""
        if self.kind in ("one-hot", "soft"):
            return int(self.width)
        return round((self.high - self.low) / self.step) + 1

    @property
    def are_class_numbers(self) -> bool:
        return self.kind in ("classes", "binary")

    @property
    def span(self) -> str:
        return f"from {amount_text(self.low)} to {amount_text(self.high)}"

    def __str__(self) -> str:
        return {
            "classes": f"class numbers {self.span}",
            "binary": f"two classes, {amount_text(self.low)} and {amount_text(self.high)}",
            "one-hot": f"one-hot rows of {self.width} classes",
            "tags": "rows of yes-or-no tags, of which any number can apply",
            "soft": f"rows of probabilities for {self.width} classes",
        }.get(self.kind, f"numbers {self.span}")


def targets_of(context: AnalysisContext, value: Value, are_labels: bool = False) -> Targets | None:
    """None unless it is known data. With `are_labels`, each value is meant to name a class."""
    sample = context.sample_of(value)
    if sample is None or not sample.ndim or len(sample) < _FEWEST_ROWS or not sample.size:
        return None
    width = 1 if are_labels or value.rank == 1 else value.shape[-1]
    draws = {len(s.sample): s.drawn for s in context.stats.values() if s.sample is not None}
    drawn = draws.get(len(sample))
    rows, fair = (_table(part, width) for part in (sample, sample[:drawn]))
    if not rows.size or not fair.size:
        return None
    low, high, known = float(rows.min()), float(rows.max()), context.range_of(value)
    if known.attained and math.isfinite(known.magnitude):  # these rows may miss a rare class
        low, high = min(low, known.low), max(high, known.high)
    are_whole = bool((rows == np.rint(rows)).all()) and low % 1 == high % 1 == 0
    are_shares = low >= 0 and high <= 1
    kind: TargetKind = "shares" if are_shares else "numbers"
    step = None
    if rows.shape[1] > 1:
        errors = np.abs(rows.sum(axis=1) - 1)
        add_up = isinstance(width, int) and are_shares and errors.max() < _ROUNDING
        if are_shares and are_whole and low < high:
            kind = "one-hot" if add_up else "tags"
        elif add_up:
            kind = "soft"
    elif (are_whole or are_labels) and (step := _class_step(rows, low, high, are_whole)):
        kind = "binary" if step == high - low else "classes"
    return Targets(kind, low + 0.0, high + 0.0, width, are_whole, step or 1.0, fair)


def _table(sample: Array, width: Dim) -> Array:
    kept = sample[:: math.ceil(sample.size / _MOST_VALUES) or 1].astype(np.float64)
    rows = kept.reshape(-1, 1 if width == 1 else kept.shape[-1])
    return np.asarray(rows[np.isfinite(rows).all(axis=1)])


def _class_step(column: Array, low: float, high: float, are_whole: bool) -> float | None:
    """The spacing of values that look like classes: few, with few gaps, and mostly repeated."""
    values = np.unique(np.append(column, [low, high]))
    if len(values) <= 2:
        return high - low or None
    step = 1.0 if are_whole else float(np.diff(values).min())
    count = round(min((high - low) / step, _MOST_CLASSES)) + 1
    is_repeated = 2 * len(values) <= len(column) or (are_whole and len(values) <= _FEW_CLASSES)
    if count > _MOST_CLASSES or 2 * len(values) <= count or not is_repeated:
        return None
    step = (high - low) / (count - 1)
    places = (values - low) / step
    return step if np.abs(places - np.rint(places)).max() < _ROUNDING else None
