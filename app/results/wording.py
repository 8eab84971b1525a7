"""Scores, intervals and thresholds as short texts, and the help that several views share."""

import math

from gradloom.core.base.formatting import amount_text, counted
from gradloom.core.tasks import Metric
from gradloom.core.tasks.metric import share_text
from gradloom.core.tasks.thresholds import OperatingPoint
from gradloom.core.tasks.uncertainty import Interval

NO_FIGURE = "–"
INTERVAL_HELP = (
    "The 95% interval: where the score on many more rows like these would most likely lie. "
    "More rows make it narrower."
)
LINEAR_HELP = (
    "The score of a linear model that is fitted to the same training rows. For text it is a "
    "bigram model, which sees only the last token. A network earns its keep if it does better by "
    "more than noise."
)
PRECISION_HELP = "Precision: of the rows that are given the class, the share that are of it."
RECALL_HELP = "Recall: of the rows that are of the class, the share that are found."


def score_text(metric: Metric, score: float) -> str:
    if math.isnan(score):
        return NO_FIGURE
    if metric.higher_is_better and abs(score) <= 1:
        return metric.text(score, _thousandths)
    return metric.text(score, _three_digits)


def interval_text(metric: Metric, interval: Interval | None) -> str:
    if interval is None:
        return ""
    low, high = (score_text(metric, end) for end in interval)
    return low.removesuffix("%") + (" to " if interval.low < 0 else "–") + high


def share_or_dash(share: float) -> str:
    return NO_FIGURE if math.isnan(share) else share_text(share)


def share_with_interval(share: float, interval: Interval | None) -> str:
    known = f" (95% interval {interval.low:.0%} to {interval.high:.0%})" if interval else ""
    return share_or_dash(share) + known


def probability_text(probability: float) -> str:
    return f"{probability:.7g}"


def counts_text(point: OperatingPoint) -> str:
    alarms = counted(point.false_positives, "false alarm")
    return f"{point.true_positives:,} found · {point.false_negatives:,} missed · {alarms}"


def _three_digits(score: float) -> str:
    """With trailing zeros, so that a column of scores lines up."""
    return f"{score:#.3g}" if 0.001 <= abs(score) < 99.9 else amount_text(score, 3)


def _thousandths(score: float) -> str:
    """Three decimals, which read 1.000 only for a perfect score."""
    return f"{score if score == 1 else min(score, 0.999):z.3f}"
