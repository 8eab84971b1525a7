"""Predicts for a new file, through the preprocessing that the document was trained with."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, GraphError
from gradloom.core.data.encoders.prose import prose_encoder
from gradloom.core.data.encoding import TARGET, feed_encoders
from gradloom.core.data.hub_text import for_file
from gradloom.core.data.new_rows import NewRows, read_new_rows
from gradloom.core.data.plain_rows import takes_tokens
from gradloom.core.data.readers.frames import Readable
from gradloom.core.data.table import Column, Listing, Table, number_label
from gradloom.core.document.document import Document
from gradloom.core.document.images import STRETCH, ImageTransform
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import ReadOptions
from gradloom.core.document.threshold import STALE_THRESHOLD, Threshold, confidence_in
from gradloom.core.evaluation.forecasting import row_outputs
from gradloom.core.evaluation.predictor import Predictor
from gradloom.core.training.inference.frozen_graph import Inference

Columns = dict[str, list[Any]]

_MOST_UNASKED = 2_000_000
_DIGITS = 7
_NO_PROBABILITIES = "This model predicts numbers and not classes, so it has no probabilities."


@dataclass(frozen=True, eq=False)
class Predictions:
    columns: Columns
    """What identifies each row, then the answers. A row that has none holds None."""
    answers: list[str]
    """The names of the columns that hold the prediction itself."""
    warnings: list[str]
    numbered: dict[str, int | float]
    """The number that each class stands for, if all are numbers."""
    has_classes: bool = False
    probabilities: dict[str, Array] = field(default_factory=dict)
    """By label, if they were asked for: the class's probability in each row, or NaN."""
    threshold: Threshold | None = None
    inputs: dict[str, Column] = field(default_factory=dict)
    """The file's columns that the model read, if they were asked for. Pictures are left out."""
    assumed_transform: ImageTransform | None = None
    """How pictures were prepared, if the model does not say, so that the user may choose."""

    @property
    def with_probabilities(self) -> Columns:
        """The columns, and after them one for each class."""
        columns = dict(self.columns)
        for label, values in self.probabilities.items():
            cells = np.where(np.isnan(values), np.array(None), values)
            columns |= _as_columns(f"probability {label}", cells)
        return columns

    @property
    def rows(self) -> int:
        return len(self.columns[self.answers[0]])

    def to_array(self) -> Array:
        """The answers alone, with NaN or an empty label for a row that has none."""
        columns = [self.columns[name] for name in self.answers]
        columns = [[self.numbered.get(cell, cell) for cell in cells] for cells in columns]
        has_words = any(isinstance(cell, str) for cells in columns for cell in cells)
        absent = "" if has_words else np.nan
        filled = np.array([[absent if x is None else x for x in cells] for cells in columns]).T
        return np.asarray(filled[:, 0] if len(columns) == 1 else filled)


def predict_file(
    document: Document,
    origin: Readable,
    reading: ReadOptions | None = None,
    device: str | None = None,
    inference: Inference | None = None,
    *,
    probabilities: bool = False,
    is_for_viewing: bool = False,
) -> Predictions:
    """One that `is_for_viewing` has the inputs too, and any probabilities that are not many."""
    given, (document, reading, notes) = document, for_file(document, origin, reading)
    if prose_encoder(document.preprocessing) is not None:
        raise DataError(
            "A language model has no rows to predict for. To continue a text, use generate or the "
            "Write panel. To score a text file, use evaluate."
        )
    predictor = Predictor(document, device, inference if document is given else None)
    predictor.require_trained()
    if probabilities and predictor.has_known_task and not predictor.is_classifier:
        raise GraphError(_NO_PROBABILITIES)
    new = read_new_rows(document, predictor.needed, origin, reading)
    outputs, warnings = row_outputs(document, predictor, new), [*notes, *new.warnings]
    if not document.values:
        warnings.insert(0, "The model has not been trained, so its predictions are guesses.")
    threshold = document.threshold
    if document.is_threshold_stale:
        warnings.append(STALE_THRESHOLD)
    fitted, extras = document.preprocessing, {}
    labels: tuple[str, ...] = ()
    is_finite = np.asarray(np.isfinite(outputs.astype(float)).reshape(len(outputs), -1).all(1))
    if not is_finite.all():
        warnings.append(f"{(~is_finite).sum():,} rows gave NaN or infinity and have no prediction.")
    if predictor.is_classifier:
        chances = _of_known_classes(predictor.probabilities(outputs), fitted)
        classes, labels = document.classify(chances), _labels(document, chances)
        answers = _classes(classes, labels)
        extras = _as_columns("confidence", confidence_in(classes, chances).round(4))
    elif _are_unexplained_scores(predictor, outputs):
        answers = _classes(outputs.argmax(-1), ())
        extras = {f"score {n}": cells for n, cells in enumerate(_shortened(outputs).T.tolist())}
        warnings.append(
            "The model does not say what its outputs mean. They are listed as scores, and the "
            "prediction is the number of the highest."
        )
    elif _are_word_scores(document, predictor, outputs):
        answers = _classes(outputs.argmax(-1), ())
        warnings.append("Each prediction is the number of the likeliest token at that place.")
    else:
        answers = _numbers(outputs, fitted)
    if threshold and not (predictor.is_classifier and chances.shape[-1] == 2):
        threshold = None
        warnings.append("The saved threshold is not used, as the output is not of two classes.")
    results = {name: _by_row(new, cells, is_finite) for name, cells in (answers | extras).items()}
    by_class = {}
    has_classes = predictor.is_classifier or _are_unexplained_scores(predictor, outputs)
    if probabilities or (is_for_viewing and has_classes and outputs.size <= _MOST_UNASKED):
        found, doubts = class_probabilities(document, predictor, outputs)
        if probabilities or not doubts:
            by_class = {label: _placed(new, values, is_finite) for label, values in found.items()}
            warnings += doubts
    taken = {*results}
    for label, values in by_class.items():
        taken |= _as_columns(f"probability {label}", values[:1]).keys()
    identity = {
        _free_name(name, taken, new.identity): cells for name, cells in new.identity.items()
    }
    predictions = Predictions(
        identity | results,
        list(answers),
        warnings,
        _numbered(labels),
        has_classes,
        by_class,
        threshold,
        _inputs(new, taken | identity.keys()) if is_for_viewing else {},
        _assumed_transform(new.table) if fitted is None else None,
    )
    listing = new.table.listing
    return predictions if listing is None else _as_listed(predictions, listing)


def _assumed_transform(table: Table) -> ImageTransform | None:
    return (table.columns[0].image_transform or STRETCH) if table.row_names else None


def _as_listed(found: Predictions, listing: Listing) -> Predictions:
    """With one row for each row of the file, and None where its picture is lacking."""
    rows = listing.rows
    columns = {
        name: [None if row < 0 else cells[row] for row in rows.tolist()]
        for name, cells in found.columns.items()
    }
    probabilities = {label: values[rows] for label, values in found.probabilities.items()}
    for values in probabilities.values():
        values[rows < 0] = np.nan
    columns["file"] = list(listing.names)
    return replace(found, columns=columns, probabilities=probabilities, inputs={})


def class_probabilities(
    document: Document, predictor: Predictor, outputs: Array
) -> tuple[dict[str, Array], list[str]]:
    """Each class's probabilities by its label, and warnings about them.

    They have seven significant digits, and all where rounding would change the predicted class.
    """
    if not isinstance(outputs, np.ndarray) or not outputs.ndim:
        raise GraphError("The output is not one result for each row, so it has no probabilities.")
    if not predictor.is_classifier and not _are_unexplained_scores(predictor, outputs):
        raise GraphError(_NO_PROBABILITIES)
    fitted, warnings = document.preprocessing, []
    exact = _of_known_classes(predictor.probabilities(outputs), fitted)
    short = _rounded(exact)
    is_changed = document.classify(short) != document.classify(exact)
    short[is_changed] = exact[is_changed]
    if not predictor.is_classifier:
        warnings.append("The probabilities hold only if the outputs are the scores of classes.")
    elif predictor.names_class(outputs):
        warnings.append("The model gives a class and no scores, so each probability is 0 or 1.")
    labels = _labels(document, short) or map(str, range(short.shape[-1]))
    columns = np.moveaxis(short[:, 0] if short.shape[1:-1] == (1,) else short, -1, 0)
    return dict(zip(labels, columns, strict=True)), warnings


def _rounded(probabilities: Array) -> Array:
    """Those near 1 keep as many digits of what they lack, or the surest rows would all tie."""
    with np.errstate(all="ignore"):
        doubt = np.minimum(probabilities, 1 - probabilities)
        scale = 10.0 ** (_DIGITS - 1 - np.floor(np.log10(doubt)))
        rounded = np.rint(probabilities * scale) / scale
    return np.where(np.isfinite(rounded), rounded, probabilities)


def _are_unexplained_scores(predictor: Predictor, outputs: Array) -> bool:
    are_several = outputs.ndim == 2 and outputs.shape[1] > 1
    return not predictor.has_known_task and are_several and outputs.dtype.kind not in "iub"


def _are_word_scores(document: Document, predictor: Predictor, outputs: Array) -> bool:
    """A language model's logits would make a column for every word at every place."""
    graph = document.graph
    is_named = any(node.name == "logits" for node in graph.of_type("Output")[:1])
    has_tokens = any(map(takes_tokens, graph.of_type("Input")))
    return not predictor.has_known_task and is_named and has_tokens and outputs.ndim == 3


def _free_name(name: str, taken: Container[str], others: Container[str]) -> str:
    """The name of one of the file's columns, with a prefix if an answer has it too."""
    free = name
    while free in taken or (free != name and free in others):
        free = f"input {free}"
    return free


def _inputs(new: NewRows, taken: Container[str]) -> dict[str, Column]:
    names = set(new.table.names)
    identifiers = {new.table.find(name) for name in list(new.identity)[1:]}
    return {
        _free_name(column.name, taken, names): replace(column, typed=None)
        for column in new.table.columns
        if column.values.ndim == 1 and column not in identifiers
    }


def _labels(document: Document, probabilities: Array) -> tuple[str, ...]:
    labels, count = document.labels, probabilities.shape[-1]
    if labels and len(labels) != count:
        name = document.graph.of_type("Output")[0].name
        raise GraphError(
            f"'{name}' scores {count} classes, but has {len(labels)} labels. Correct them.",
            [name],
        )
    return labels


def _numbered(labels: tuple[str, ...]) -> dict[str, int | float]:
    try:
        numbers = {label: float(label) for label in labels}
        is_exact = all(label in (number_label(x), str(x)) for label, x in numbers.items())
    except (ValueError, OverflowError):
        return {}
    return {label: int(x) if x % 1 == 0 else x for label, x in numbers.items() if is_exact}


def _of_known_classes(probabilities: Array, fitted: Preprocessing | None) -> Array:
    """The probabilities of the target's classes. A model may score more, which never win."""
    if fitted is None:
        return probabilities
    if probabilities.shape[-1] < len(fitted.labels):
        raise GraphError(
            f"The output scores {probabilities.shape[-1]} classes, "
            f"but the target has {len(fitted.labels)}."
        )
    return probabilities[..., : len(fitted.labels)]


def _classes(best: Array, labels: tuple[str, ...]) -> Columns:
    return _as_columns("prediction", np.array(labels, object)[best] if labels else best)


def _numbers(outputs: Array, fitted: Preprocessing | None) -> Columns:
    encoders, flat = feed_encoders(fitted, TARGET), outputs.reshape(len(outputs), -1)
    has_text = any(encoder.padding is not None for encoder in encoders)
    if has_text or sum(encoder.width for encoder in encoders) != flat.shape[1]:
        # Such as an autoencoder's code, or a text's vector: it has no units to go back to.
        return _as_columns("prediction", _shortened(flat))
    columns: Columns = {}
    for encoder in encoders:
        name = "prediction" if len(encoders) == 1 else f"prediction {encoder.name}"
        columns |= _as_columns(name, encoder.decode(flat[:, : encoder.width]))
        flat = flat[:, encoder.width :]
    return columns


def _shortened(numbers: Array) -> Array:
    """The numbers as float64 by their shortest digits, so that float32's 0.1 stays 0.1."""
    return numbers.astype(str).astype(np.float64) if numbers.dtype == np.float32 else numbers


def _as_columns(name: str, values: Array) -> Columns:
    flat = values.reshape(len(values), -1)
    if flat.shape[1] == 1:
        return {name: flat[:, 0].tolist()}
    return {f"{name} {place}": cells for place, cells in enumerate(flat.T.tolist(), 1)}


def _placed(new: NewRows, numbers: Array, is_finite: Array) -> Array:
    """The numbers in the order of the file, with NaN for a row that has none."""
    placed = np.full((new.count, *numbers.shape[1:]), np.nan)
    placed[new.rows[is_finite]] = numbers[is_finite]
    return placed


def _by_row(new: NewRows, cells: list[Any], is_finite: Array) -> list[Any]:
    placed = np.full(new.count, None, object)
    placed[new.rows[is_finite]] = np.array(cells, object)[is_finite]
    return list(placed)
