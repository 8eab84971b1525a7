"""95% confidence intervals of scores, and whether two scores differ by more than noise.

The variance comes from each row's influence (the delta method), summed within clusters of rows
that are not independent. That costs one pass over the rows, and draws no random numbers.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.tasks.answers import Answers, Estimate, magnitude
from gradloom.core.tasks.metric import Metric

_Z = 1.959963984540054
"""The normal distribution's 97.5% point."""
_WIDEST_LOG_RATIO = 10.0


class Interval(NamedTuple):
    low: float
    high: float


class Comparison(NamedTuple):
    """How a first score stands beside a second."""

    difference: float
    """The first less the second."""
    interval: Interval
    outcome: Literal["better", "worse", "within noise"]

    @property
    def is_within_noise(self) -> bool:
        return self.outcome == "within noise"


class _Spread(NamedTuple):
    standard_error: float
    units: int
    """The independent rows, or clusters."""
    degrees: float
    """Of freedom, by Satterthwaite's rule: few, if a few units make most of the variance."""


def row_clusters(rows: Array, groups: Array | None, is_ordered: bool = False) -> Array | None:
    """A number for each of these rows, equal for those that are not independent, if any are.

    `groups` has one for each row of the data set. Neighbours in a series err alike, so its rows
    are taken in blocks.
    """
    if groups is not None:
        found, clusters = np.unique(groups[rows], return_inverse=True)
        if len(found) < len(rows):
            return clusters
    if not is_ordered:
        return None
    blocks = max(math.isqrt(len(rows)) // 2, 2)
    return np.asarray(np.argsort(np.argsort(rows)) * blocks // len(rows))


def interval(metric: Metric, estimate: Estimate, clusters: Array | None = None) -> Interval | None:
    """The range that would hold the score on endless rows of this kind, 19 times in 20.

    There is none for an undefined score, or for one that rests on a single row or cluster.
    """
    if metric.is_share:
        return share_interval(estimate, clusters)
    if (spread := _spread(estimate, clusters)) is None:
        return None
    # An error cannot fall below zero, and is more often underrated than overrated.
    error = metric.error(estimate.value)
    relative = spread.standard_error * _bessel(spread.units) / error if error else 0.0
    factor = math.exp(min(_student(spread.degrees) * relative, _WIDEST_LOG_RATIO))
    low, high = sorted((metric.error(error / factor), metric.error(error * factor)))
    return Interval(min(low, estimate.value), max(high, estimate.value))


def share_interval(estimate: Estimate, clusters: Array | None = None) -> Interval | None:
    """Wilson's interval, for as many independent rows as would give the estimate's variance."""
    spread, alone = _spread(estimate, clusters), _spread(estimate, None)
    if spread is None or alone is None:
        return None
    share, cases = estimate.value, estimate.cases
    z = _Z if clusters is None else _student(spread.units - 1)
    error = spread.standard_error
    if clusters is not None:
        error = max(error * _bessel(spread.units), alone.standard_error)
    if not (0 < share < 1 and error > 0):  # nothing varied, so every cluster may be one case
        return wilson(share, max(min(cases, spread.units), 1))
    low, high = wilson(share, share * (1 - share) / error**2, z)
    # Few cases may lack a kind of mistake altogether, which the variance then knows nothing of.
    unseen = _Z**2 / (cases + _Z**2)
    return Interval(min(low, share * (1 - unseen)), max(high, share + (1 - share) * unseen))


def wilson(share: float, rows: float, z: float = _Z) -> Interval:
    """Wilson's score interval for a share of so many independent rows."""
    centre = share * rows + z * z / 2
    reach = z * math.sqrt(max(share * (1 - share), 0) * rows + z * z / 4)
    low, high = ((centre + side * reach) / (rows + z * z) for side in (-1, 1))
    return Interval(max(min(low, share), 0.0), min(max(high, share), 1.0))


def compare_paired(
    metric: Metric, first: Answers, second: Answers, clusters: Array | None = None
) -> Comparison | None:
    """Compares two models' answers to the same rows. A row that is hard for both adds no noise."""
    return compare_estimates(metric, metric.formula(first), metric.formula(second), clusters)


def compare_estimates(
    metric: Metric, first: Estimate, second: Estimate, clusters: Array | None = None
) -> Comparison | None:
    """As `compare_paired`, given what the metric made of both."""
    if first.influence is None or second.influence is None:
        return None
    gap = Estimate(first.value - second.value, first.influence - second.influence)
    if (spread := _spread(gap, clusters)) is None:
        return None
    # A few rows that all favour one model prove little, so one more is taken to differ.
    one_row = 1 / min(first.cases, second.cases) if metric.is_share else 0.0
    error = math.hypot(spread.standard_error * _bessel(spread.units), one_row)
    reach = _student(spread.degrees) * error
    return _comparison(metric, gap.value, reach, reach)


def compare_scores(
    metric: Metric,
    first: float,
    first_interval: tuple[float, float] | None,
    second: float,
    second_interval: tuple[float, float] | None,
) -> Comparison | None:
    """Compares two scores by their intervals alone (Newcombe's method).

    It takes their rows to be unrelated, so on shared rows it is slower to see a difference.
    """
    if first_interval is None or second_interval is None or not math.isfinite(first - second):
        return None
    down = math.hypot(first - first_interval[0], second_interval[1] - second)
    up = math.hypot(first_interval[1] - first, second - second_interval[0])
    return _comparison(metric, first - second, down, up)


def _comparison(metric: Metric, difference: float, down: float, up: float) -> Comparison:
    span = Interval(difference - down, difference + up)
    if span.low <= 0 <= span.high:
        return Comparison(difference, span, "within noise")
    return Comparison(difference, span, "better" if metric.rank(difference) < 0 else "worse")


def _spread(estimate: Estimate, clusters: Array | None) -> _Spread | None:
    moves = estimate.influence
    if moves is None or not math.isfinite(estimate.value):
        return None
    if clusters is not None:
        moves = np.bincount(clusters, moves)[np.bincount(clusters) > 0]
    if (units := len(moves)) < 2 or not np.isfinite(moves).all():
        return None
    scale = magnitude(moves)
    squares = (moves / scale) ** 2
    total = float(squares.sum())
    unevenness = float((squares**2).sum()) - total**2 / units
    degrees = min(2 * total**2 / unevenness, units - 1) if unevenness > 0 else units - 1
    return _Spread(scale * math.sqrt(total), units, degrees)


def _bessel(units: int) -> float:
    return math.sqrt(units / (units - 1))


def _student(degrees: float) -> float:
    """The 97.5% point of Student's t, by the Cornish-Fisher expansion."""
    z, z2 = _Z, _Z * _Z
    terms = (
        z,
        z * (z2 + 1) / 4,
        z * ((5 * z2 + 16) * z2 + 3) / 96,
        z * (((3 * z2 + 19) * z2 + 17) * z2 - 15) / 384,
        z * ((((79 * z2 + 776) * z2 + 1482) * z2 - 1920) * z2 - 945) / 92160,
    )
    return sum(term / degrees**power for power, term in enumerate(terms))
