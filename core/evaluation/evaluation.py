"""Scores a document on one part of its data, beside a model that ignores the features."""

import math
from collections.abc import Sequence

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, GraphError, RunError
from gradloom.core.data import Dataset
from gradloom.core.data.selection import select_for
from gradloom.core.data.summary import input_feeds
from gradloom.core.document.document import Document
from gradloom.core.evaluation.cases import Cases, spread
from gradloom.core.evaluation.plane import Plane
from gradloom.core.evaluation.predictor import Predictor
from gradloom.core.evaluation.results import PARTS, Baseline, Confusion, Evaluation, Part, Scatter
from gradloom.core.evaluation.units import (
    as_used,
    class_labels,
    features_in_own_units,
    in_own_units,
    target_name,
)
from gradloom.core.graph.model import GraphModel

_MOST_CLASSES_SHOWN = 200
_MOST_POINTS = 2000
_GRID_SIDE = 128
_ONE_ANSWER_SPREAD = 0.02
"""Numbers count as one answer if they vary by less than this share of what the targets do."""
_CURES = {
    "validation": "Hold some out with Validation, in the training settings.",
    "test": "Set a test share when you import the data.",
    "training": "Hold fewer out.",
}


def evaluate(
    document: Document, dataset: Dataset, part: Part, most_rows: int | None = None
) -> Evaluation:
    """A part with more than `most_rows` is sampled, in the same way every time."""
    rows = spread(_rows_of(dataset, part), most_rows)
    predictor, dataset = Predictor(document), as_used(dataset, document.graph)
    side = _GRID_SIDE if most_rows is None else min(_GRID_SIDE, math.isqrt(6 * most_rows))
    plane = Plane.of(dataset, side)
    # The plane shares a pass with the rows, since planning one costs more than running it.
    outputs = predictor.outputs(_feeds(document.graph, predictor.needed, dataset, rows, plane))
    _require_finite(outputs[: len(rows)])
    if predictor.is_classifier:
        wanted = dataset.features if dataset.target is None else dataset.target
        outputs = predictor.probabilities(outputs, has_one_each=outputs[0].size == wanted[0].size)
    if dataset.target is None:
        redrawn = outputs[..., -1] if predictor.is_classifier else outputs
        return _of_reconstruction(dataset, part, rows, redrawn)
    score = _of_classes if predictor.is_classifier else _of_numbers
    return score(dataset, part, rows, outputs, plane)


def baseline(dataset: Dataset, part: Part, is_classifier: bool) -> Baseline:
    """The training rows' commonest class or mean; for a series, an earlier value if that is better.

    Each place in a row has its own. Without a target, it is the features that are guessed.
    """
    rows = _rows_of(dataset, part)
    if dataset.target is None:
        return _feature_baseline(dataset, rows)
    return (_class_baseline if is_classifier else _number_baseline)(dataset, rows)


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
    """By Input: these rows, and after them the plane's grid."""
    features = target = dataset.features[rows]
    if plane is not None:
        features = np.concatenate([features, plane.grid()])
    if dataset.target is not None:
        target = dataset.target[np.resize(rows, len(features))]
    arrays = {"features": features, "target": target}
    return {
        node_id: select_for(dataset.preprocessing, graph.nodes[node_id], feed).of(arrays[feed])
        for node_id, feed in input_feeds(graph).items()
        if node_id in needed
    }


def _of_classes(
    dataset: Dataset, part: Part, rows: Array, chances: Array, plane: Plane | None
) -> Evaluation:
    actual, labels = _classes(dataset, rows), class_labels(dataset, chances.shape[-1])
    best, sureness = chances.argmax(-1), chances.max(-1)
    predicted, confidence = (_like(actual, a[: len(rows)], "the target") for a in (best, sureness))
    surface = None
    if plane is not None:
        surface = plane.surface(dataset.features[rows], actual, best, sureness, labels)
    return Evaluation(
        part,
        metric="accuracy",
        score=float(np.mean(predicted == actual)),
        baseline=_class_baseline(dataset, rows),
        gives_one_answer=_gives_one_answer(actual, predicted),
        rows=len(rows),
        part_rows=len(_rows_of(dataset, part)),
        mistakes=Cases(dataset, rows).wrong_classes(actual, predicted, confidence, labels),
        confusion=_confusion(actual.ravel(), predicted.ravel(), labels),
        surface=surface,
    )


def _of_numbers(
    dataset: Dataset, part: Part, rows: Array, outputs: Array, plane: Plane | None
) -> Evaluation:
    actual = in_own_units(dataset, _target(dataset, rows))
    _like(actual, outputs[: len(rows)], "the target")
    numbers = in_own_units(dataset, outputs.reshape(len(outputs), -1))
    predicted = numbers[: len(rows)]
    errors = _row_errors(actual, predicted)
    return Evaluation(
        part,
        metric="rmse",
        score=_rms(errors),
        baseline=_number_baseline(dataset, rows),
        gives_one_answer=_gives_one_answer(actual, predicted),
        rows=len(rows),
        part_rows=len(_rows_of(dataset, part)),
        mistakes=Cases(dataset, rows).wrong_numbers(actual, predicted, errors),
        scatter=_scatter(target_name(dataset), actual, predicted),
        surface=plane.surface(dataset.features[rows], actual, numbers) if plane else None,
    )


def _of_reconstruction(dataset: Dataset, part: Part, rows: Array, outputs: Array) -> Evaluation:
    features, cases = dataset.features[rows], Cases(dataset, rows)
    outputs = _like(features, outputs, "the features")
    actual, predicted = (features_in_own_units(dataset, a) for a in (features, outputs))
    errors = _row_errors(actual, predicted)
    return Evaluation(
        part,
        metric="rmse",
        score=_rms(errors),
        baseline=_feature_baseline(dataset, rows),
        gives_one_answer=_gives_one_answer(actual, predicted),
        rows=len(rows),
        part_rows=len(_rows_of(dataset, part)),
        mistakes=cases.worst_reconstructions(outputs, errors),
        scatter=_scatter("", actual, predicted),
        reconstructions=cases.some_reconstructions(outputs, errors),
    )


def _class_baseline(dataset: Dataset, rows: Array) -> Baseline:
    commonest = [_commonest(place) for place in _classes(dataset, dataset.split.training).T]
    guesses = {"the commonest class": np.array(commonest)} | _naive_guesses(dataset, rows)
    actual = _classes(dataset, rows)
    found = (Baseline(float(np.mean(actual == guess)), name) for name, guess in guesses.items())
    return max(found, key=lambda baseline: baseline.score)


def _commonest(classes: Array) -> int:
    distinct, counts = np.unique(classes, return_counts=True)
    return int(distinct[counts.argmax()])


def _number_baseline(dataset: Dataset, rows: Array) -> Baseline:
    mean = _target(dataset, dataset.split.training).mean(0, np.float64, keepdims=True)
    actual = in_own_units(dataset, _target(dataset, rows))
    found = (
        Baseline(_rms(_row_errors(actual, in_own_units(dataset, guess))), name)
        for name, guess in ({"the mean": mean} | _naive_guesses(dataset, rows)).items()
    )
    return min(found, key=lambda baseline: baseline.score)


def _naive_guesses(dataset: Dataset, rows: Array) -> dict[str, Array]:
    return {name: a[rows].reshape(len(rows), -1) for name, a in dataset.naive_forecasts.items()}


def _gives_one_answer(actual: Array, predicted: Array) -> bool:
    if predicted.dtype.kind != "f":
        return len(predicted) > 1 and bool((predicted == predicted[0]).all())
    return bool(predicted.std(axis=0).max() < _ONE_ANSWER_SPREAD * actual.std(axis=0).max())


def _feature_baseline(dataset: Dataset, rows: Array) -> Baseline:
    features = dataset.features
    is_training = np.zeros(len(features), bool)  # a mask, since a copy of the rows may be huge
    is_training[dataset.split.training] = True
    mean = features.mean(0, np.float64, where=is_training.reshape(-1, *[1] * (features.ndim - 1)))
    actual, guess = (features_in_own_units(dataset, a) for a in (features[rows], mean))
    return Baseline(_rms(_row_errors(actual, guess)), "the mean")


def _target(dataset: Dataset, rows: Array) -> Array:
    """As (rows, places)."""
    assert dataset.target is not None
    return dataset.target[rows].reshape(len(rows), -1)


def _classes(dataset: Dataset, rows: Array) -> Array:
    target = _target(dataset, rows)
    return (target > 0.5).astype(np.int64) if target.dtype.kind == "f" else target


def _like(wanted: Array, outputs: Array, name: str) -> Array:
    if outputs.size != wanted.size:
        raise GraphError(
            f"The graph gives {outputs.size // len(wanted):,} values a row, but there are "
            f"{wanted[0].size:,} in {name}, so they cannot be compared. Wire the prediction "
            "to the Output."
        )
    return outputs.reshape(wanted.shape)


def _require_finite(outputs: Array) -> None:
    if not np.isfinite(outputs).all():
        raise RunError(
            "The model gives NaN or infinity, so it has no score. Mend what Problems lists, "
            "or reset the weights."
        )


def _row_errors(actual: Array, predicted: Array) -> Array:
    """The root mean square within each row."""
    gaps = (actual - predicted).reshape(len(actual), -1)
    errors: Array = np.sqrt(np.einsum("ij,ij->i", gaps, gaps, dtype=np.float64) / gaps.shape[1])
    return errors


def _rms(errors: Array) -> float:
    return math.sqrt(np.mean(errors**2))


def _confusion(actual: Array, predicted: Array, labels: Sequence[str]) -> Confusion:
    totals = np.bincount(actual, minlength=len(labels))
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES_SHOWN])
    places = np.full(len(totals), len(shown))
    places[shown] = np.arange(len(shown))
    counts = np.zeros((len(shown) + 1, len(shown) + 1), np.int64)
    np.add.at(counts, (places[actual], places[predicted]), 1)
    names = tuple(labels[index] for index in shown)
    return Confusion(names, counts[:-1, :-1], totals[shown], len(totals) - len(shown))


def _scatter(name: str, actual: Array, predicted: Array) -> Scatter:
    places = np.random.default_rng(0).choice(actual.size, min(actual.size, _MOST_POINTS), False)
    return Scatter(name, *(a.ravel()[places].astype(np.float64) for a in (actual, predicted)))
