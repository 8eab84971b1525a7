"""A run's final score with its sampling error, from which two runs are told apart or not."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.tasks import Estimate, Metric, metric_named
from gradloom.core.tasks.uncertainty import compare_estimates, compare_scores, interval

_BLOCKS = 48
"""So many sums stand for all rows. They estimate a difference's noise to about a tenth."""
_ROUNDING = 1e-6


@dataclass(frozen=True)
class RareClass:
    """How the rarest class fares."""

    label: str
    recall: float
    precision: float | None
    """None if no row is given this class."""


@dataclass(frozen=True)
class Headline:
    """The headline score of a run's kept weights, on the validation rows."""

    metric: str
    score: float
    interval: tuple[float, float] | None = None
    """The 95% confidence interval."""
    rare_class: RareClass | None = None
    rows: int = 0
    """A checksum of the scored rows and their targets. Runs that share it are compared in pairs."""
    cases: float = 0
    influence: tuple[float, ...] = ()
    """How far each of some fixed blocks of the rows moves the score."""

    @classmethod
    def of(
        cls, metric: Metric, estimate: Estimate, rows: Array, actual: Array, clusters: Array | None
    ) -> "Headline":
        """`clusters` are as `row_clusters` gives them."""
        if (span := interval(metric, estimate, clusters)) is None or estimate.influence is None:
            return cls(metric.name, estimate.value)
        blocks = (np.arange(len(rows)) if clusters is None else clusters) % _BLOCKS
        sums = np.bincount(blocks, estimate.influence)
        return cls(
            metric.name,
            estimate.value,
            (float(span.low), float(span.high)),
            rows=zlib.crc32(np.ascontiguousarray(actual).data, zlib.crc32(rows.tobytes())),
            cases=float(estimate.cases),
            influence=tuple(float(f"{total:.4g}") for total in sums),
        )

    def as_interval_of(self, score: float | None) -> "Headline | None":
        """The same around the run's own figure for this metric, which may be of more rows.

        There is none if the two disagree, as when the graph has rescaled its target.
        """
        if score is None or self.interval is None:
            return None
        low, high = self.interval
        slack = _ROUNDING * abs(score)
        return replace(self, score=score) if low - slack <= score <= high + slack else None

    def is_within_noise_of(self, other: "Headline") -> bool | None:
        """Whether the choice of rows could account for the difference. None if that is unknown."""
        metric = metric_named(self.metric)
        if self.metric != other.metric:
            return None
        is_paired = (self.rows, len(self.influence)) == (other.rows, len(other.influence))
        if is_paired and self.influence and min(self.cases, other.cases) > 0:
            ours, its = (Estimate(h.score, np.array(h.influence), h.cases) for h in (self, other))
            found = compare_estimates(metric, ours, its)
        else:
            found = compare_scores(metric, self.score, self.interval, other.score, other.interval)
        return None if found is None else found.is_within_noise
