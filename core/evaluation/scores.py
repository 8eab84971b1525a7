"""Turns a model's answers, and its baselines', into scores, figures by class and curves."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.evaluation.results import Baseline, Calibration, ClassScore, Score
from gradloom.core.tasks import Answers, Estimate, Metric, Task, metrics_of
from gradloom.core.tasks.skill import gives_one_answer
from gradloom.core.tasks.thresholds import ThresholdCurve
from gradloom.core.tasks.uncertainty import (
    Interval,
    compare_estimates,
    interval,
    share_interval,
    wilson,
)

_MOST_THRESHOLDS = 20_000
_MOST_THRESHOLDS_AT_A_GLANCE = 200
"""For the curves of many classes, or of many answers a row, on which no threshold is chosen."""
_MOST_CURVES = 10
_MOST_BINS, _LEAST_ROWS_A_BIN = 10, 20


@dataclass(frozen=True, eq=False)
class AnswerSet:
    """What a model and each of its baselines answered to the same rows."""

    task: Task
    headline: Metric
    model: Answers
    guesses: Mapping[str, Answers]
    """By what they answer, such as "the mean"."""
    linear: tuple[str, Answers] | None
    clusters: Array | None
    """A number for each row, equal for rows that are not independent."""
    labels: tuple[str, ...]
    threshold: float | None

    @classmethod
    def pooled(cls, sets: Sequence["AnswerSet"]) -> "AnswerSet":
        """The rows of all, as from the folds of a cross-validation."""
        first, linears = sets[0], [one.linear for one in sets if one.linear]
        labels = tuple(dict.fromkeys(label for one in sets for label in one.labels))

        def joined(parts: Sequence[Answers]) -> Answers:
            pairs = zip(parts, sets, strict=True)
            return _joined([_relabelled(part, one.labels, labels) for part, one in pairs])

        names = [name for name in first.guesses if all(name in one.guesses for one in sets)]
        guesses = {name: _levelled(joined([one.guesses[name] for one in sets])) for name in names}
        linear = None
        if len(linears) == len(sets):
            linear = linears[-1][0], joined([answers for _, answers in linears])
        return replace(
            first,
            model=joined([one.model for one in sets]),
            guesses=guesses,
            linear=linear,
            clusters=_joined_clusters(sets),
            labels=labels,
        )

    def figures(self) -> dict[str, Any]:
        """The fields of an `Evaluation` that rest on the answers alone."""
        scores = {metric.name: self._score(metric) for metric in metrics_of(self.task)}
        is_defined = not scores[self.headline.name].reason
        found = {
            "task": self.task.name,
            "scores": scores,
            "headline": self.headline.name if is_defined else self.task.metric,
            "gives_one_answer": gives_one_answer(self.model),
        }
        if not self.task.predicts_classes or self.task.predicts_next:
            return found
        positive = self.labels[self.model.positive] if self.model.known_classes == 2 else None
        return found | {
            "positive": positive,
            "threshold": self.threshold,
            "classes": self._classes(),
            "curves": self._curves(),
            "calibration": _calibration(self.model.for_ranking, positive),
        }

    def _score(self, metric: Metric) -> Score:
        own = metric.formula(self.model)
        usual, guess = best_guess(metric, self.guesses)
        score = Score(
            own.value,
            usual,
            interval(metric, own, self.clusters),
            own.reason,
            against_baseline=compare_estimates(metric, own, guess, self.clusters),
        )
        if self.linear is None:
            return score
        linear = metric.formula(self.linear[1])
        return score._replace(
            linear=Baseline(linear.value, self.linear[0]),
            against_linear=compare_estimates(metric, own, linear, self.clusters),
        )

    def _classes(self) -> dict[str, ClassScore]:
        actual, predicted = self.model.actual, self.model.predicted
        clusters, hits, count = self.clusters, actual == predicted, len(self.labels)
        if clusters is None and actual.shape[1] > 1:
            clusters = np.arange(len(actual))
        recalls = _shares_by_class(actual, hits, clusters, count)
        precisions = _shares_by_class(predicted, hits, clusters, count)
        return {
            label: ClassScore(precision if named else 0.0, recall, rows, around, span, named)
            for label, (precision, named, around), (recall, rows, span) in zip(
                self.labels, precisions, recalls, strict=True
            )
        }

    def _curves(self) -> tuple[ThresholdCurve, ...]:
        answers, most = self.model.for_ranking, _MOST_THRESHOLDS_AT_A_GLANCE
        rows = np.bincount(answers.actual.ravel())[: answers.known_classes]
        if np.count_nonzero(rows) < 2:
            return ()
        if answers.known_classes == 2:
            shown = [answers.positive]
            most = _MOST_THRESHOLDS if answers.actual.shape[1] == 1 else most
        else:
            commonest = np.argsort(-rows, kind="stable")[:_MOST_CURVES]
            shown = sorted(commonest[rows[commonest] > 0].tolist())
        chances = answers.probabilities
        return tuple(
            ThresholdCurve.of(answers.actual == c, chances[..., c], self.labels[c]).thinned(most)
            for c in shown
        )


def best_guess(metric: Metric, guesses: Mapping[str, Answers]) -> tuple[Baseline, Estimate]:
    estimates = {name: metric.formula(guess) for name, guess in guesses.items()}
    best = min(estimates, key=lambda name: metric.rank(estimates[name].value))
    return Baseline(estimates[best].value, best), estimates[best]


def _shares_by_class(
    classes: Array, hits: Array, clusters: Array | None, count: int
) -> Iterator[tuple[float, int, Interval | None]]:
    """For each class: the share of its answers that are hits, their number, and the interval."""
    units = 1 if clusters is None else int(clusters.max()) + 1
    cells = (classes * units + (0 if clusters is None else clusters[:, None])).ravel()
    totals, rights = (
        np.bincount(counted, minlength=count * units).reshape(count, units)
        for counted in (cells, cells[hits.ravel()])
    )
    for sizes, right in zip(totals, rights, strict=True):
        if not (total := int(sizes.sum())):
            yield math.nan, 0, None
            continue
        share = int(right.sum()) / total
        span = wilson(share, total)
        if clusters is not None:
            influence = (right - share * sizes)[sizes > 0] / total
            wide = share_interval(Estimate(share, influence, total), np.arange(len(influence)))
            low, high = wide or wilson(share, 1)
            span = Interval(min(low, span.low), max(high, span.high))
        yield share, total, span


def _calibration(answers: Answers, positive: str | None) -> Calibration:
    """Bins of about equally many rows, so that a rare class's small probabilities are resolved."""
    if positive is None:
        stated = answers.probabilities.max(-1).ravel()
        came_true = (answers.predicted == answers.actual).ravel()
    else:
        stated = answers.probabilities[..., answers.positive].ravel()
        came_true = answers.actual.ravel() == answers.positive
    count = int(np.clip(len(stated) // _LEAST_ROWS_A_BIN, 2, _MOST_BINS))
    bins = np.searchsorted(np.quantile(stated, np.arange(1, count) / count), stated)
    rows = np.bincount(bins)
    predicted, observed = (np.bincount(bins, x)[rows > 0] for x in (stated, came_true))
    rows = rows[rows > 0]
    low, high = np.transpose(list(map(wilson, observed / rows, rows)))
    return Calibration(positive or "", predicted / rows, observed / rows, rows, low, high)


def _relabelled(answers: Answers, own: Sequence[str], labels: tuple[str, ...]) -> Answers:
    """The answers by the indices of `labels`, since a fold may not have met every class."""
    if not labels:
        return answers
    places = np.array([labels.index(label) for label in own])
    soft = np.zeros((*answers.actual.shape, len(labels)))
    soft[..., places[: answers.class_count]] = answers.probabilities
    positive = int(places[answers.positive])
    return Answers(places[answers.actual], places[answers.predicted], soft, positive)


def _joined(parts: Sequence[Answers]) -> Answers:
    softs = [part.soft for part in parts if part.soft is not None]
    return replace(
        parts[0],
        actual=np.concatenate([part.actual for part in parts]),
        predicted=np.concatenate([part.predicted for part in parts]),
        soft=np.concatenate(softs) if softs else None,
    )


def _levelled(guess: Answers) -> Answers:
    """A guess with one set of probabilities: the folds' own differ, and so would rank rows."""
    if guess.soft is None or np.isin(guess.soft, (0, 1)).all():
        return guess
    return replace(guess, soft=np.broadcast_to(guess.soft.mean(0), guess.soft.shape))


def _joined_clusters(sets: Sequence[AnswerSet]) -> Array | None:
    if all(one.clusters is None for one in sets):
        return None
    parts, start = [], 0
    for one in sets:
        rows = len(one.model.actual)
        parts.append(start + (np.arange(rows) if one.clusters is None else one.clusters))
        start += rows
    return np.concatenate(parts)
