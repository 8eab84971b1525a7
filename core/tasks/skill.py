"""How answers compare with a guess that needs no model, allowing for sampling error."""

import math
from typing import Literal, NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.tasks.answers import MOST_TAGS, Answers
from gradloom.core.tasks.metric import Metric

# Shares of the baseline's error that the model does away with.
_NOTICEABLE, _LARGE = 0.02, 0.5
_ONE_ANSWER_SPREAD = 0.02
"""Numbers count as one answer if they vary by less than this share of what the targets do."""
_MEDIAN_SPREAD = 1.6
"""The relative error of a ratio of two medians, times the root of the rows, for normal errors."""
_ROUNDING = 1e-5
"""Probabilities that vary by less than this are all the same."""
_FULL_CLASS = 5
"""A class with fewer rows counts for less, since its recall says little."""

Standing = Literal["one answer", "worse", "no better", "better", "far better"]


class Skill(NamedTuple):
    """The share of a guess's error that a model does away with: 1 is perfect, and 0 no better."""

    value: float
    standard_error: float


def standing(
    metric: Metric, score: float, baseline: float, cases: int, is_one_answer: bool = False
) -> Standing:
    """How a score on so many independent cases stands beside its baseline."""
    if is_one_answer:
        return "one answer"
    error, usual = metric.error(score), metric.error(baseline)
    margin = _NOTICEABLE * usual
    if metric.standard_error is not None:
        # On few rows, a lead of one standard error is as likely luck.
        margin = max(margin, metric.standard_error(baseline, cases))
    if abs(error - usual) <= margin:
        return "no better"
    if not error < usual:
        return "worse"
    return "far better" if error <= (1 - _LARGE) * usual else "better"


def gives_one_answer(answers: Answers) -> bool:
    actual, predicted = answers.actual, answers.predicted
    if predicted.dtype.kind != "f":
        return len(predicted) > 1 and bool((predicted == predicted[0]).all())
    return bool(predicted.var(axis=0).max() < _ONE_ANSWER_SPREAD**2 * actual.var(axis=0).max())


def squared_errors(actual: Array, predicted: Array) -> Array:
    """The mean of each row."""
    gaps = actual - predicted
    return np.asarray(np.einsum("ij,ij->i", gaps, gaps, dtype=np.float64) / gaps.shape[1])


def rmse_skill(errors: Array, usual: Array) -> Skill:
    """The skill by RMSE, from each row's squared error for the model and for the guess."""
    error, base = float(errors.sum()), float(usual.sum())
    if not math.isfinite(error):
        return Skill(-math.inf, 0.0)
    if not base or not error:
        return Skill(1.0, 0.0) if base else Skill(0.0, math.inf)
    ratio = math.sqrt(error / base)
    gaps = errors / error - usual / base  # the delta method, on paired rows
    spread = math.sqrt(gaps @ gaps + 1 / len(gaps) ** 2)
    return Skill(1 - ratio, ratio * spread / 2)


def class_weights(actual: Array) -> Array:
    """A weight for each answer, such that all classes count alike, or each tag's yes and no."""
    cells = actual
    if 1 < actual.shape[1] <= MOST_TAGS and actual.max() <= 1:
        cells = actual + 2 * np.arange(actual.shape[1])
    counts = np.bincount(cells.ravel())
    return np.asarray((1 / np.maximum(counts, _FULL_CLASS))[cells])


def accuracy_skill(answers: Answers, guess: Array, weights: Array | None = None) -> Skill:
    """The skill by accuracy, or with `class_weights` by balanced accuracy."""
    actual = answers.actual
    weights = np.ones(actual.shape) if weights is None else weights
    errors = ((answers.predicted != actual) * weights).sum(1)
    base, rows = float(((guess != actual) * weights).sum()), weights.sum(1)
    if not base:
        return Skill(0.0, math.inf)
    error = float(errors.sum())
    gaps = errors - rows * (error / rows.sum())
    # A few rows that happen to agree prove little, so one more is taken to disagree.
    spread = math.sqrt(gaps @ gaps + (rows @ rows) / len(rows) / 2)
    return Skill(1 - error / base, spread / base)


def median_skill(errors: Array, usual: Array) -> Skill:
    """The skill by the middle row's error, which outliers do not sway. Both are squares."""
    error, base = (math.sqrt(np.median(squares)) for squares in (errors, usual))
    if not base or not math.isfinite(error):
        return Skill(0.0, math.inf)
    return Skill(1 - error / base, _MEDIAN_SPREAD * error / base / math.sqrt(len(errors)))


def explained_share(answers: Answers) -> float:
    """How much of the classes their probabilities explain, with rows or classes counting alike.

    It is a squared correlation, so timid or lopsided probabilities do as well as calibrated ones.
    """
    by_row, by_class = np.ones(answers.actual.size), class_weights(answers.actual).ravel()
    return max(_explained(answers, weights / weights.sum()) for weights in (by_row, by_class))


def _explained(answers: Answers, weights: Array) -> float:
    chances = answers.probabilities.reshape(len(weights), -1).astype(np.float64)
    truth = answers.actual.reshape(-1, 1) == np.arange(chances.shape[1])
    chances, shares = chances - weights @ chances, weights @ truth
    if (variance := float((weights @ (chances * chances)).sum())) < _ROUNDING**2:
        return 0.0
    spread = variance * float((shares * (1 - shares)).sum())
    together = max(float((weights @ (chances * truth)).sum()), 0.0)
    return together**2 / spread if spread > 0 else 0.0
