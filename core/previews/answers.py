"""Previews of what a model answers, beside what it should."""

from collections.abc import Sequence

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.previews.data_view import DataView
from gradloom.core.previews.records import ClassScores, Lines, NamedValues, Pictures, Preview
from gradloom.core.previews.roles import Prediction
from gradloom.core.previews.tensors import Detail, is_vector, joined, shrunk, value_text

PREDICTED, TRUE = "predicted", "true"


def class_probabilities(values: Array, prediction: Prediction, are_probabilities: bool) -> Array:
    """One row's values or many rows', as (answers, classes)."""
    scores = class_scores(values, prediction)
    if are_probabilities:
        return np.hstack([1 - scores[:, 1:], scores[:, 1:]]) if _is_binary(prediction) else scores
    powers = np.exp(scores - scores.max(1, keepdims=True))
    return np.asarray(powers / powers.sum(1, keepdims=True))


def class_scores(values: Array, prediction: Prediction) -> Array:
    """As (answers, classes). A lone score for yes is set against 0 for no."""
    values = values.astype(np.float64)
    if _is_binary(prediction):
        return np.column_stack([np.zeros(values.size), values.ravel()])
    last = np.moveaxis(values, prediction.class_axis, -1)
    return last.reshape(-1, last.shape[-1])


def _is_binary(prediction: Prediction) -> bool:
    return prediction.kind == "yes or no"


def labels_of(prediction: Prediction, count: int) -> Sequence[str]:
    """At least `count` labels, as `class_labels` has them."""
    known = prediction.truth.labels if isinstance(prediction.truth, DataView) else ()
    if not known and _is_binary(prediction):
        return "no", "yes"
    unnamed = "{}" if not known or known[0] == "0" else "class {}"
    return (*known, *map(unnamed.format, range(len(known), count)))


def likeliest_classes(
    probabilities: Array,
    predicted: Array,
    scores: Array | None,
    actual: Array | None,
    labels: Sequence[str],
    detail: Detail,
) -> ClassScores:
    """The classes of one of the answers: the first that is wrong, or else the last.

    The predicted class leads, though under a threshold it may not be the likeliest.
    """
    steps = len(probabilities)
    wrong = [] if actual is None else np.flatnonzero(predicted != actual).tolist()
    step = wrong[0] if wrong else steps - 1
    is_other = np.arange(probabilities.shape[1]) != predicted[step]
    order = np.lexsort((-probabilities[step], is_other))[: detail.classes].tolist()
    true = None if actual is None else int(actual[step])
    if true is not None and true not in order and 0 <= true < probabilities.shape[1]:
        order[-1] = true
    return ClassScores(
        tuple(labels[n] for n in order),
        probabilities[step, order].astype(np.float32),
        order.index(true) if true in order else None,
        None if scores is None else scores[step, order].astype(np.float32),
        f"step {step + 1} of {steps}" if steps > 1 else "",
    )


def chosen_classes(
    predicted: Array, actual: Array | None, labels: Sequence[str], detail: Detail
) -> NamedValues:
    """The class of each step, above the true ones."""
    rows = [predicted, *([] if actual is None else [actual])]
    texts = (
        joined([labels[n] if 0 <= n < len(labels) else str(n) for n in row.tolist()], detail)
        for row in rows
    )
    return NamedValues((PREDICTED, TRUE)[: len(rows)], tuple(texts), len(rows))


def beside_truth(
    row: Array, truth: Array | None, view: DataView | None, past: Array | None, detail: Detail
) -> Preview | None:
    """Predicted numbers and the true ones, both encoded as the view's are. `past` leads to them."""
    rows = [row] if truth is None else [row, truth]
    names = (PREDICTED, TRUE)[: len(rows)]
    if view is not None and view.is_picture:
        captions = (TRUE, PREDICTED) if view.is_target else ("original", "redrawn")
        pictures = tuple(view.picture(each, detail) for each in reversed(rows))
        return Pictures(pictures, captions[-len(rows) :])
    if view is not None and view.is_table and len(view.names) > 1:
        columns = zip(*(view.cells(each, detail.values) for each in rows), strict=True)
        texts = tuple(f"{own} ({TRUE} {rest[0]})" if rest else own for own, *rest in columns)
        return NamedValues(view.names[: len(texts)], texts, len(view.names))
    lines = np.stack([each.ravel() if view is None else view.in_own_units(each) for each in rows])
    texts = tuple(map(value_text, lines[:, 0].tolist()))
    if past is not None:
        caption = ", ".join(map(" ".join, zip(names, texts, strict=True))) * (row.size == 1)
        return _forecast(past[-detail.steps :], shrunk(lines, detail.steps, (1,)), names, caption)
    if row.size == 1:
        return NamedValues(names, texts, len(rows))
    if not is_vector(row.shape):
        if row.ndim != 2:
            return None
        lines = lines.reshape(-1, *row.shape).take(0, 1 + int(np.argmin(row.shape)))
    return Lines(shrunk(lines, detail.steps, (1,)), names)


def _forecast(past: Array, ahead: Array, names: tuple[str, ...], caption: str) -> Lines:
    lines = np.full((1 + len(ahead), len(past) + ahead.shape[1]), np.nan, np.float32)
    lines[:-1, len(past) :] = ahead
    lines[:-1, len(past) - 1] = past[-1]  # so that even one step is a line
    lines[-1, : len(past)] = past
    return Lines(lines, (*names, "past"), caption)
