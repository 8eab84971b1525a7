"""The views of an evaluation, such as the confusion matrix. Each says which tasks it serves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data import Dataset
from gradloom.core.document.state import Progress
from gradloom.core.document.threshold import confidence_in
from gradloom.core.evaluation.cases import Cases
from gradloom.core.evaluation.plane import Plane
from gradloom.core.evaluation.results import Case, Confusion, Forecast, Scatter, Surface
from gradloom.core.evaluation.scores import AnswerSet
from gradloom.core.evaluation.units import target_name
from gradloom.core.tasks import CLASSIFICATION, RECONSTRUCTION, REGRESSION, Answers, Task

_MOST_CLASSES_SHOWN = 200
_MOST_POINTS = 2000
_MOST_FORECASTS = 1 << 20
_MOST_ROWS_A_SHARED_CELL = 50


@dataclass(frozen=True, eq=False)
class Scored:
    """A model's answers for some rows of a data set, from which the views are built."""

    dataset: Dataset
    rows: Array
    answer_set: AnswerSet
    encoded: Array
    """The predictions before they were brought to their own units."""
    plane: Plane | None
    predicted: Array
    """For the rows and then for the plane's grid, as are the probabilities."""
    probabilities: Array | None
    progress: Progress

    @property
    def answers(self) -> Answers:
        return self.answer_set.model

    @property
    def cases(self) -> Cases:
        return Cases(self.dataset, self.rows)

    @property
    def redrawn(self) -> Array:
        """A reconstruction's predictions, in the shape and the scale of the features."""
        return self.encoded.reshape(-1, *self.dataset.features.shape[1:])

    @property
    def labels(self) -> tuple[str, ...]:
        return self.answer_set.labels


Builder = TypeVar("Builder", bound=Callable[[Scored], object])

_VIEWS: dict[tuple[str, Task], Callable[[Scored], object]] = {}


def view(field: str, *tasks: Task) -> Callable[[Builder], Builder]:
    """Declare the function that fills a field of `Evaluation` for these tasks."""

    def declare(build: Builder) -> Builder:
        _VIEWS.update({(field, task): build for task in tasks})
        return build

    return declare


def build_views(task: Task, scored: Scored) -> dict[str, Any]:
    return {field: build(scored) for (field, served), build in _VIEWS.items() if served is task}


@view("confusion", CLASSIFICATION)
def _confusion(scored: Scored) -> Confusion:
    actual, predicted = scored.answers.actual.ravel(), scored.answers.predicted.ravel()
    labels = scored.labels
    totals = np.bincount(actual, minlength=len(labels))
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES_SHOWN])
    places = np.full(len(totals), len(shown))
    places[shown] = np.arange(len(shown))
    counts = np.zeros((len(shown) + 1, len(shown) + 1), np.int64)
    np.add.at(counts, (places[actual], places[predicted]), 1)
    names = tuple(labels[index] for index in shown)
    rows = _rows_by_cell(scored.rows, places[actual], places[predicted], len(shown))
    return Confusion(names, counts[:-1, :-1], totals[shown], len(totals) - len(shown), rows)


def _rows_by_cell(
    rows: Array, actual: Array, predicted: Array, classes: int
) -> dict[tuple[int, int], Array]:
    """The rows with an answer in each cell. The answers go row by row, and may be several each."""
    cells = (actual * (classes + 1) + predicted).reshape(len(rows), -1)
    most = None if cells.shape[1] == 1 else _MOST_ROWS_A_SHARED_CELL
    cells, members = np.divmod(np.unique(cells * len(rows) + np.c_[: len(rows)]), len(rows))
    filled, starts = np.unique(cells, return_index=True)
    groups = zip(filled.tolist(), np.split(members, starts[1:]), strict=True)
    found = {divmod(cell, classes + 1): rows[group[:most]] for cell, group in groups}
    return {cell: group for cell, group in found.items() if classes not in cell}


@view("scatter", REGRESSION, RECONSTRUCTION)
def _scatter(scored: Scored) -> Scatter:
    actual, predicted = scored.answers.actual, scored.answers.predicted
    name = "" if scored.dataset.target is None else target_name(scored.dataset)
    places = np.random.default_rng(0).choice(actual.size, min(actual.size, _MOST_POINTS), False)
    across, up = (a.ravel()[places].astype(np.float64) for a in (actual, predicted))
    return Scatter(name, across, up, scored.rows[places // actual.shape[1]])


@view("forecast", REGRESSION)
def _forecast(scored: Scored) -> Forecast | None:
    timeline, fitted = scored.dataset.timeline, scored.dataset.preprocessing
    if timeline is None or fitted is None or fitted.labels:
        return None
    answers, ordering = scored.answers, timeline.ordering
    latest = slice(-max(_MOST_FORECASTS // answers.actual.shape[1], 1), None)
    rows = scored.rows[latest]
    shape = len(rows), timeline.horizon, -1
    actual, predicted = (a[latest].reshape(shape) for a in (answers.actual, answers.predicted))
    if actual.shape[2] != len(fitted.targets):  # a target of arrays has no one line
        return None
    places, dates = timeline.places[rows, None] + np.arange(timeline.horizon), ordering.dates
    present, series = np.unique(timeline.series[rows], return_inverse=True)
    return Forecast(
        actual,
        predicted,
        places - ordering.firsts[places] + 1.0 if dates is None else dates[places],
        dates is not None,
        fitted.time if fitted.time and dates is not None else "row",
        tuple(target.name for target in fitted.targets),
        series,
        tuple(ordering.labels[index] for index in present if ordering.labels),
        rows,
    )


@view("surface", CLASSIFICATION, REGRESSION)
def _surface(scored: Scored) -> Surface | None:
    if scored.plane is None:
        return None
    chances = scored.probabilities
    confidence = None if chances is None else confidence_in(scored.predicted, chances)
    features, actual = scored.dataset.features[scored.rows], scored.answers.actual
    labels, rows = scored.labels, scored.rows
    return scored.plane.surface(features, actual, scored.predicted, confidence, labels, rows)


@view("mistakes", CLASSIFICATION)
def _wrong_classes(scored: Scored) -> tuple[Case, ...]:
    answers = scored.answers
    confidence = confidence_in(answers.predicted, answers.probabilities)
    return scored.cases.wrong_classes(answers.actual, answers.predicted, confidence, scored.labels)


@view("mistakes", REGRESSION)
def _wrong_numbers(scored: Scored) -> tuple[Case, ...]:
    answers = scored.answers
    return scored.cases.wrong_numbers(answers.actual, answers.predicted, answers.row_errors)


@view("mistakes", RECONSTRUCTION)
def _worst_reconstructions(scored: Scored) -> tuple[Case, ...]:
    return scored.cases.worst_reconstructions(scored.redrawn, scored.answers.row_errors)


@view("reconstructions", RECONSTRUCTION)
def _some_reconstructions(scored: Scored) -> tuple[Case, ...]:
    return scored.cases.some_reconstructions(scored.redrawn, scored.answers.row_errors)
