"""Scores a document on one part of its data, or on any rows, beside its baselines."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, GraphError, RunError
from gradloom.core.base.lazy_arrays import as_lazy
from gradloom.core.base.windows import take_rows
from gradloom.core.data import Dataset
from gradloom.core.data.encoding import FEATURES
from gradloom.core.data.selection import select_for
from gradloom.core.data.summary import input_feeds
from gradloom.core.document.document import Document
from gradloom.core.document.sources import FileData
from gradloom.core.evaluation.baselines import Truth
from gradloom.core.evaluation.cases import fixed_sample
from gradloom.core.evaluation.language import evaluate_text, unigram_answers
from gradloom.core.evaluation.plane import Plane
from gradloom.core.evaluation.predictor import Predictor
from gradloom.core.evaluation.results import PARTS, Baseline, Evaluation, Part
from gradloom.core.evaluation.scores import AnswerSet, best_guess
from gradloom.core.evaluation.units import as_used, class_labels, positive_of
from gradloom.core.evaluation.views import Scored, build_views
from gradloom.core.graph.generators import refuse_generator
from gradloom.core.graph.model import GraphModel
from gradloom.core.tasks import (
    BALANCED_ACCURACY,
    CLASSIFICATION,
    METRICS,
    RECONSTRUCTION,
    REGRESSION,
    Task,
)
from gradloom.core.tasks.headline import headline_metric
from gradloom.core.tasks.uncertainty import row_clusters

_GRID_SIDE = 128
_MOST_LAZY_ANSWERS, _FEWEST_ROWS = 1 << 22, 32
_CURES = {
    "validation": "Hold some out with Validation, in the training settings.",
    "test": "Set a test share when you import the data.",
    "training": "Hold fewer out.",
}


def evaluate(
    document: Document,
    dataset: Dataset,
    part: Part,
    most_rows: int | None = None,
    with_linear: bool = True,
) -> Evaluation:
    """The scores and views of one part. Beyond `most_rows`, a fixed sample stands for it."""
    refuse_generator(document.graph)
    rows = _rows_of(dataset, part)
    if dataset.tokens:
        return evaluate_text(document, dataset, part, most_rows)
    scored = answer_rows(document, dataset, rows, None, most_rows, with_linear)
    return evaluation_of(scored, part, len(rows))


def evaluation_of(scored: Scored, part: Part, part_rows: int | None = None) -> Evaluation:
    return Evaluation(
        part=part,
        rows=len(scored.rows),
        part_rows=part_rows or len(scored.rows),
        independent_cases=scored.dataset.independent_cases(scored.rows),
        progress=scored.progress,
        **scored.answer_set.figures(),
        **build_views(scored.answer_set.task, scored),
    )


def pooled_evaluation(folds: Sequence[Scored], part: Part) -> Evaluation:
    """The scores and curves of all folds' answers together. It has no views of single rows."""
    rows = sum(len(fold.rows) for fold in folds)
    return Evaluation(
        part=part,
        rows=rows,
        part_rows=rows,
        independent_cases=sum(fold.dataset.independent_cases(fold.rows) for fold in folds),
        **AnswerSet.pooled([fold.answer_set for fold in folds]).figures(),
    )


def answer_rows(
    document: Document,
    dataset: Dataset,
    rows: Array,
    reference: Dataset | None = None,
    most_rows: int | None = None,
    with_linear: bool = True,
    feeds: Mapping[int, Array] | None = None,
    positive: int | None = None,
) -> Scored:
    """What the model and its baselines answer to any rows of a data set.

    `reference` is the model's own data, if that is another set with the same encoding. The
    baselines learn from its training rows, and it settles the positive class and the headline.
    `feeds` are whole arrays by Input id, to be fed in place of the data set's. `positive` is the
    index of the positive class, if the caller has settled it.
    """
    predictor, owner = Predictor(document, caches=True), reference or dataset
    dataset = as_used(dataset, document.graph)
    wanted = dataset.features if dataset.target is None else dataset.target
    rows = fixed_sample(rows, most_rows)
    if as_lazy(wanted) is not None:  # the answers are held, and are as large as the data
        rows = fixed_sample(
            rows, max(_MOST_LAZY_ANSWERS * len(wanted) // wanted.size, _FEWEST_ROWS)
        )
    reference = dataset if reference is None else as_used(reference, document.graph)
    side = _GRID_SIDE if most_rows is None else min(_GRID_SIDE, math.isqrt(6 * most_rows))
    plane = Plane.of(dataset, side) if feeds is None else None
    if feeds is None:
        # The plane shares a pass with the rows, since planning one costs more than running it.
        outputs = predictor.outputs(_feeds(document.graph, predictor.needed, dataset, rows, plane))
    else:
        outputs = predictor.outputs({node_id: take_rows(a, rows) for node_id, a in feeds.items()})
    _require_finite(outputs[: len(rows)])
    if predictor.is_classifier:
        outputs = predictor.probabilities(outputs, has_one_each=outputs[0].size == wanted[0].size)
    task, chances = _task(dataset, predictor.is_classifier), None
    if task.predicts_classes:
        outputs, chances = document.classify(outputs), outputs
    elif predictor.is_classifier:  # each feature is redrawn as a yes or no
        outputs = outputs[..., -1]
    chosen = document.positive_class if positive is None else positive
    positive = positive_of(reference) if chosen is None else chosen
    truth = Truth(dataset, task, rows, reference, positive)
    compared = "the target" if task.has_target else "the features"
    _require_same_size(truth.actual, outputs[: len(rows)], compared)
    outputs = outputs.reshape(len(outputs), -1)
    predicted = truth.in_units(outputs)
    if chances is not None:
        chances = chances.reshape(*outputs.shape, -1)
    soft = None if chances is None else chances[: len(rows)]
    answers = truth.beside(predicted[: len(rows)], soft)
    # A threshold gives up accuracy on purpose, to find more of one class.
    usual = None if document.threshold is None else BALANCED_ACCURACY.name
    answer_set = AnswerSet(
        task,
        headline_metric(task, document.training.metric or usual, reference.target),
        answers,
        truth.guesses,
        truth.linear(document, owner, most_rows) if with_linear else None,
        clusters_of(document, dataset, rows),
        class_labels(dataset, answers.class_count) if task.predicts_classes else (),
        None if document.threshold is None else document.threshold.probability,
    )
    return Scored(dataset, rows, answer_set, outputs, plane, predicted, chances, document.progress)


def clusters_of(document: Document, dataset: Dataset, rows: Array) -> Array | None:
    """Which of these rows are not independent: a group's, copies, or neighbours in time."""
    source, fitted = document.data_source, dataset.preprocessing
    is_ordered = isinstance(source, FileData) and bool(source.holdout.ordered)
    groups = None if dataset.partition is None else dataset.partition.groups
    return row_clusters(rows, groups, is_ordered or bool(fitted and fitted.window))


def baseline(
    dataset: Dataset, part: Part, metric_name: str, positive: int | None = None
) -> Baseline | None:
    """The score of the task's constant answer; for a series, of an earlier value if that is better.

    Each place in a row has its own answer. Without a target, it is the features that are guessed,
    and a metric of classes has none.
    """
    metric = METRICS[metric_name]
    if dataset.tokens:
        return best_guess(metric, unigram_answers(dataset, _rows_of(dataset, part)))[0]
    task = _task(dataset, metric.scores_classes)
    if task not in metric.tasks:
        return None
    positive = positive_of(dataset) if positive is None else positive
    truth = Truth(dataset, task, _rows_of(dataset, part), dataset, positive)
    return best_guess(metric, truth.guesses)[0]


def _rows_of(dataset: Dataset, part: Part) -> Array:
    if part not in PARTS:
        raise DataError(f"The part must be validation, test or training, not {part!r:.80}.")
    rows: Array = getattr(dataset.split, part)
    if not len(rows):
        raise DataError(f"There are no {part} rows. {_CURES[part]}")
    return rows


def _feeds(
    graph: GraphModel, needed: set[int], dataset: Dataset, rows: Array, plane: Plane | None
) -> dict[int, Array]:
    """What each Input is fed: these rows, and after them the plane's grid."""
    count = len(rows) + (plane.side**2 if plane else 0)
    arrays = {
        name: take_rows(array, np.resize(rows, count))
        for name, array in dataset.named_arrays.items()
    }
    if plane is not None:
        arrays[FEATURES] = np.concatenate(
            [arrays[FEATURES][: len(rows)], plane.grid()], dtype=dataset.features.dtype
        )
    return {
        node_id: select_for(dataset.preprocessing, graph.nodes[node_id], feed).of(arrays)
        for node_id, feed in input_feeds(graph).items()
        if node_id in needed
    }


def _task(dataset: Dataset, is_classifier: bool) -> Task:
    """The task that the model is put to, which may not be the one that the data was meant for."""
    if dataset.target is None:
        return RECONSTRUCTION
    return CLASSIFICATION if is_classifier else REGRESSION


def _require_same_size(wanted: Array, outputs: Array, name: str) -> None:
    if outputs.size != wanted.size:
        raise GraphError(
            f"The graph gives {outputs.size // len(wanted):,} values a row, but there are "
            f"{wanted[0].size:,} in {name}, so they cannot be compared. Wire the prediction "
            "to the Output."
        )


def _require_finite(outputs: Array) -> None:
    if not np.isfinite(outputs).all():
        raise RunError(
            "The model gives NaN or infinity, so it has no score. Mend what Problems lists, "
            "or reset the weights."
        )
