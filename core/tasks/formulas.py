"""The metrics' formulas. Their values are scikit-learn's, and each comes with its influence.

A row's influence is the derivative of the value by that row's weight.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial, wraps

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.tasks.answers import MOST_TAGS, Answers, Estimate, magnitude

Formula = Callable[[Answers], Estimate]

_LARGEST_EXPONENT = 700
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
_ONE_CLASS = "All of these rows are of one class."
_NO_POSITIVES = "None of these rows is of a class that the model looks for."
_ONE_VALUE = "All of these rows have the same target."


def _macro_average(estimates: Iterable[Estimate], reason: str) -> Estimate:
    """The plain mean of those that are defined."""
    count, total, rarity = 0, 0.0, 0.0
    influence: Array | float = 0.0
    for estimate in estimates:
        if estimate.influence is not None:
            count, total = count + 1, total + estimate.value
            influence, rarity = influence + estimate.influence, rarity + 1 / estimate.cases
    if not count:
        return Estimate.undefined(reason)
    return Estimate(total / count, np.asarray(influence / count), count**2 / rarity)


def _by_class(formula: Formula) -> Formula:
    """A formula that tells classes apart, and gives an influence for each answer in a flat array.

    It needs two classes among the rows. Tags are scored one by one, and averaged.
    """

    @wraps(formula)
    def scored(answers: Answers) -> Estimate:
        rows, places = answers.actual.shape
        if answers.are_tags:
            tags = (scored(answers.at_place(place)) for place in range(places))
            return _macro_average(tags, _ONE_CLASS)
        if answers.actual.min() == answers.actual.max():
            return Estimate.undefined(_ONE_CLASS)
        found = formula(answers)
        if found.influence is None:
            return found
        return found._replace(influence=found.influence.reshape(rows, places).sum(1))

    return scored


def _bessel(rows: Array | int) -> Array:
    """Makes up for measuring the spread within a class around that class's own mean."""
    return np.asarray(np.sqrt(rows / np.maximum(rows - 1, 1)))


def accuracy(answers: Answers) -> Estimate:
    hits = answers.predicted == answers.actual
    return Estimate.mean_of(hits.mean(1))._replace(value=float(hits.mean()), cases=hits.size)


def log_loss(answers: Answers) -> Estimate:
    """Answers of a class that the model does not know are left out, since theirs is infinite."""
    if answers.losses is not None:
        return Estimate.mean_of(answers.losses.mean(1))
    is_known = answers.actual < answers.known_classes
    if not (count := int(is_known.sum())):
        return Estimate.undefined(_NO_POSITIVES)
    given = np.take_along_axis(answers.probabilities, answers.actual[..., None], -1)[..., 0]
    clipped = np.clip(given.astype(np.float64), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    losses = -np.log(clipped)
    mean = float(losses.sum(where=is_known) / count)
    return Estimate(mean, (losses - mean).sum(1, where=is_known) / count, count)


def perplexity_of(loss: float) -> float:
    return math.exp(min(loss, _LARGEST_EXPONENT))


def perplexity(answers: Answers) -> Estimate:
    loss = log_loss(answers)
    value = perplexity_of(loss.value)
    return loss._replace(
        value=value, influence=None if loss.influence is None else value * loss.influence
    )


@_by_class
def balanced_accuracy(answers: Answers) -> Estimate:
    actual = answers.actual.ravel()
    hits, rows = actual == answers.predicted.ravel(), np.bincount(actual)
    classes, divisors = np.count_nonzero(rows), np.maximum(rows, 1)
    recalls = np.bincount(actual, hits) / divisors
    # A small class's recall looks too steady near 0 or 1, so its spread is that of a recall
    # drawn towards the middle (Price and Bonett).
    drawn = (recalls * rows + 2 / classes) / (rows + 4 / classes)
    spreads = recalls * (1 - recalls)
    widening = np.sqrt(drawn * (1 - drawn) / np.where(spreads > 0, spreads, 1)) * _bessel(rows)
    influence = (hits - recalls[actual]) * (widening / divisors / classes)[actual]
    cases = float(classes * (classes - 1) / (1 / rows[rows > 0]).sum())
    return Estimate(float(recalls.sum() / classes), influence, cases)


@_by_class
def f1(answers: Answers) -> Estimate:
    actual, predicted = answers.actual.ravel(), answers.predicted.ravel()
    hits, count = actual == predicted, answers.class_count
    right = np.bincount(actual, hits, count)
    named = np.bincount(actual, minlength=count) + np.bincount(predicted, minlength=count)
    is_scored = np.arange(count) == answers.positive if answers.known_classes == 2 else named > 0
    if not named[is_scored].any():
        return Estimate.undefined(_NO_POSITIVES)
    classes, divisors = np.count_nonzero(is_scored), np.maximum(named, 1)
    scores, weights = 2 * right / divisors, is_scored / divisors / classes
    shares = scores * weights
    influence = 2 * hits * weights[actual] - shares[actual] - shares[predicted]
    cases = classes**2 / float((1 / (named - right)[is_scored]).sum())
    return Estimate(float(scores[is_scored].mean()), influence, cases)


class _Ranking:
    """Where all answers stand among the distinct probabilities that a class's own rows got."""

    def __init__(self, is_positive: Array, probabilities: Array) -> None:
        levels, self.positives = np.unique(probabilities[is_positive], return_counts=True)
        self.is_positive = is_positive
        self.reached = np.searchsorted(levels, probabilities, "right")
        """For each answer, how many levels are at or below its probability."""
        self.is_tied = levels[self.reached - 1] == probabilities

    def count(self, is_counted: Array | None = None) -> Array:
        """For each level, how many of these answers reach it and no higher one."""
        return np.bincount(self.reached, is_counted, len(self.positives) + 1)[1:]


def _from_top(counts: Array) -> Array:
    return np.cumsum(counts[::-1])[::-1]


def _one_against_rest(formula: Callable[[_Ranking], Estimate], answers: Answers) -> Estimate:
    actual = answers.actual.ravel()
    present = np.flatnonzero(np.bincount(actual)[: answers.known_classes])
    classes = present[present == answers.positive] if answers.known_classes == 2 else present
    rankings = (_Ranking(actual == c, answers.probabilities[..., c].ravel()) for c in classes)
    return _macro_average(map(formula, rankings), _NO_POSITIVES)


def _class_auc(ranking: _Ranking) -> Estimate:
    """The Mann-Whitney statistic, with DeLong's placement values as the influence."""
    is_negative, at_level = ~ranking.is_positive, ranking.positives
    positives, negatives = int(at_level.sum()), int(is_negative.sum())
    above = _from_top(ranking.count(is_negative)) - ranking.count(is_negative & ranking.is_tied) / 2
    beats = 1 - above / negatives
    value = float((negatives - above) @ at_level / (positives * negatives))
    level = ranking.reached - 1
    higher = np.append(_from_top(at_level), 0)[ranking.reached]
    beaten_by = (higher + ranking.is_tied * at_level[level] / 2) / positives
    influence = np.where(
        is_negative,
        (beaten_by - value) * (_bessel(negatives) / negatives),
        (beats[level] - value) * (_bessel(positives) / positives),
    )
    # A stray row lands halfway down on average, so it costs half of what a wrong answer does.
    return Estimate(value, influence, 2 * min(positives, negatives))


def _class_average_precision(ranking: _Ranking) -> Estimate:
    at_level, positives = ranking.positives, int(ranking.positives.sum())
    flagged = _from_top(ranking.count())
    precisions = _from_top(at_level) / flagged
    value = float(precisions @ at_level / positives)

    def up_to(terms: Array) -> Array:
        return np.asarray(np.append(0, np.cumsum(terms))[ranking.reached])

    # A row changes the precision at every level that it reaches, and a positive adds its own.
    own = precisions[ranking.reached - 1] - value + up_to(at_level / flagged)
    influence = ranking.is_positive * own - up_to(at_level * precisions / flagged)
    return Estimate(value, influence * (_bessel(positives) / positives), positives)


def auc(answers: Answers) -> Estimate:
    return _by_class(partial(_one_against_rest, _class_auc))(answers.for_ranking)


def average_precision(answers: Answers) -> Estimate:
    return _by_class(partial(_one_against_rest, _class_average_precision))(answers.for_ranking)


def rmse(answers: Answers) -> Estimate:
    scale = magnitude(answers.row_errors)
    squares = (answers.row_errors / scale) ** 2
    mean = float(squares.mean())
    root = math.sqrt(mean)
    influence = (squares - mean) * (scale / (2 * (root or 1) * len(squares)))
    return Estimate(scale * root, influence, len(squares))


def mae(answers: Answers) -> Estimate:
    return Estimate.mean_of(np.abs(answers.actual - answers.predicted).mean(1, np.float64))


def r2(answers: Answers) -> Estimate:
    """Several targets count alike, whatever their units. Pixels count by how much they vary."""
    places = answers.actual.shape[1]
    if 1 < places <= MOST_TAGS and not answers.is_reconstruction:
        return _macro_average((r2(answers.at_place(p)) for p in range(places)), _ONE_VALUE)
    actual = answers.actual
    if (actual == actual[0]).all():
        return Estimate.undefined(_ONE_VALUE)
    mean = actual.mean(0, np.float64).astype(np.result_type(actual, np.float32))
    spreads = Answers(actual, np.broadcast_to(mean, actual.shape)).row_errors
    scale = magnitude(spreads)
    with np.errstate(over="ignore", invalid="ignore"):  # a hopeless model's is minus infinity
        errors, usual = (answers.row_errors / scale) ** 2, (spreads / scale) ** 2
        ratio = float(errors.sum() / usual.sum())
        return Estimate(1 - ratio, (ratio * usual - errors) / usual.sum(), len(actual))
