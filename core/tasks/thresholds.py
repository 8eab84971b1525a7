"""What each threshold on a class's probability would give: the ROC and precision-recall curves.

A row is predicted positive if its probability is at least the threshold.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.tasks.uncertainty import Interval, wilson

_MOST_DECIMALS = 17
_MARGIN = 0.1
"""A chosen threshold keeps this share of the gap between two rows clear of each."""


class OperatingPoint(NamedTuple):
    """A threshold, and the four counts that it gives. A share of no rows is NaN."""

    threshold: float
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int

    @property
    def positives(self) -> int:
        return self.true_positives + self.false_negatives

    @property
    def flagged(self) -> int:
        """The rows that are predicted positive."""
        return self.true_positives + self.false_positives

    @property
    def precision(self) -> float:
        return _share(self.true_positives, self.flagged)

    @property
    def recall(self) -> float:
        return _share(self.true_positives, self.positives)

    @property
    def f1(self) -> float:
        return _share(2 * self.true_positives, self.flagged + self.positives)

    @property
    def false_positive_rate(self) -> float:
        return _share(self.false_positives, self.false_positives + self.true_negatives)

    @property
    def accuracy(self) -> float:
        right = self.true_positives + self.true_negatives
        return _share(right, right + self.false_positives + self.false_negatives)

    @property
    def precision_interval(self) -> Interval | None:
        """For independent rows, as is `recall_interval`."""
        return wilson(self.precision, self.flagged) if self.flagged else None

    @property
    def recall_interval(self) -> Interval | None:
        return wilson(self.recall, self.positives) if self.positives else None

    def to_dict(self) -> dict[str, float | None]:
        shares = {"precision": self.precision, "recall": self.recall, "f1": self.f1}
        return self._asdict() | {k: None if math.isnan(x) else x for k, x in shares.items()}


def _share(part: int, whole: int) -> float:
    return part / whole if whole else math.nan


@dataclass(frozen=True, eq=False)
class ThresholdCurve:
    """One class against the rest, at each probability that a row was given, highest first."""

    label: str
    thresholds: Array
    true_positives: Array
    """The class's rows that reach each threshold. `false_positives` are the others that do."""
    false_positives: Array
    next_lower: Array | None = None
    """If thresholds were left out, the next probability below each that was kept."""

    @classmethod
    def of(cls, is_positive: Array, probabilities: Array, label: str = "") -> "ThresholdCurve":
        probabilities = np.asarray(probabilities, np.float64).ravel()
        levels, counts = np.unique(probabilities, return_counts=True)
        own = np.sort(probabilities[np.asarray(is_positive, bool).ravel()])
        found = (len(own) - np.searchsorted(own, levels))[::-1]
        others = np.cumsum(counts[::-1]) - found
        return cls(label, levels[::-1].copy(), found.astype(np.int32), others.astype(np.int32))

    def thinned(self, most: int) -> "ThresholdCurve":
        """About so many thresholds, evenly along the ROC curve. Each keeps its true counts."""
        if len(self.thresholds) <= most:
            return self
        way = sum(rates[1:] for rates in self.roc)
        steps = np.searchsorted(way, np.linspace(0, np.max(way), most))
        kept = np.unique(np.append(steps, len(self.thresholds) - 1))
        return replace(
            self,
            thresholds=self.thresholds[kept],
            true_positives=self.true_positives[kept],
            false_positives=self.false_positives[kept],
            next_lower=self._lower[kept],
        )

    @property
    def positives(self) -> int:
        return int(self.true_positives[-1])

    @property
    def negatives(self) -> int:
        return int(self.false_positives[-1])

    @property
    def roc(self) -> tuple[Array, Array]:
        """The false and the true positive rates, from (0, 0)."""
        return (
            np.append(0, self.false_positives / max(self.negatives, 1)),
            np.append(0, self.true_positives / max(self.positives, 1)),
        )

    @property
    def precision_recall(self) -> tuple[Array, Array]:
        """The recall and the precision at each threshold."""
        found = self.true_positives
        return found / max(self.positives, 1), found / (found + self.false_positives)

    def at(self, threshold: float) -> OperatingPoint:
        """A thinned curve answers for the next threshold that it kept, and says which."""
        reached = int(np.count_nonzero(self.thresholds >= threshold))
        if not reached:
            return OperatingPoint(threshold, 0, 0, self.positives, self.negatives)
        point = self._point(reached - 1)
        is_exact = self.next_lower is None or threshold > self.next_lower[reached - 1]
        return point._replace(threshold=threshold) if is_exact else point

    def for_recall(self, recall: float) -> OperatingPoint:
        """The threshold that flags the fewest rows, and still finds this share of the class."""
        self._require_choice("recall", recall)
        return self._point(int(np.argmax(self.precision_recall[0] >= recall)))

    def for_precision(self, precision: float) -> OperatingPoint | None:
        """The threshold that finds the most of the class at this precision, if any reaches it."""
        self._require_choice("precision", precision)
        found = np.where(self.precision_recall[1] >= precision, self.true_positives, 0)
        return self._point(int(found.argmax())) if found.any() else None

    def best_f1(self) -> OperatingPoint:
        self._require_choice()
        found = self.true_positives
        return self._point(int(np.argmax(found / (found + self.false_positives + self.positives))))

    def _require_choice(self, name: str = "", wanted: float = 1) -> None:
        if not 0 < wanted <= 1:
            raise DataError(
                f"The {name} must be above 0 and at most 1, such as 0.8, not {wanted:g}."
            )
        if not self.positives or not self.negatives:
            raise DataError("All of these rows are of one class, so no threshold can be chosen.")

    @property
    def _lower(self) -> Array:
        return np.append(self.thresholds[1:], 0) if self.next_lower is None else self.next_lower

    def _point(self, index: int) -> OperatingPoint:
        found, others = int(self.true_positives[index]), int(self.false_positives[index])
        threshold = _short_decimal(float(self._lower[index]), float(self.thresholds[index]))
        missed, cleared = self.positives - found, self.negatives - others
        return OperatingPoint(threshold, found, others, missed, cleared)


def _short_decimal(low: float, high: float) -> float:
    """The highest of the shortest numbers well between two, so that rounding flips neither row."""
    margin = _MARGIN * (high - low)
    for decimals in range(1, _MOST_DECIMALS):
        number: float = math.floor((high - margin) * 10**decimals) / 10**decimals
        if low + margin < number <= high:
            return number
    middle = (low + high) / 2
    return middle if middle > low else high
