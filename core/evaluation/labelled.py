"""Evaluates a trained model on its held-out rows, on a further labelled file, or on arrays."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, FileError, GraphError, listed
from gradloom.core.base.formatting import counted
from gradloom.core.data import Dataset, load_dataset
from gradloom.core.data.encoders import OneHotEncoder
from gradloom.core.data.encoding import FEATURES, TARGET
from gradloom.core.data.hub_text import for_file, with_numbered_classes
from gradloom.core.data.labelled import (
    LabelledRows,
    labelled_arrays,
    labelled_file,
    names_of,
    plain_file,
    plain_target,
)
from gradloom.core.data.readers.files import naming
from gradloom.core.data.readers.frames import Frame, Readable
from gradloom.core.data.splits.sampling import Split
from gradloom.core.document.document import Document
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import FileData, ReadOptions
from gradloom.core.document.threshold import STALE_THRESHOLD
from gradloom.core.evaluation.evaluation import answer_rows, evaluate, evaluation_of
from gradloom.core.evaluation.hand_built import prediction_node
from gradloom.core.evaluation.language import evaluate_text_file
from gradloom.core.evaluation.predictor import Predictor
from gradloom.core.evaluation.reports import Report
from gradloom.core.evaluation.results import Part
from gradloom.core.lowering.input_binding import fit_rows
from gradloom.core.training.inference.input_ranges import range_check
from gradloom.core.training.steps.program import scored_loss
from gradloom.core.training.steps.targets import coding_of

_SUBJECTS: dict[Part, str] = {
    "test": "Scored on the {}, which training never saw.",
    "validation": "Scored on the {}.",
    "training": "Scored on the {}, which the model has seen. New rows will score worse.",
}


def evaluate_own(document: Document, part: Part | None = None) -> Report:
    """Score a part of the model's own data: by default the test rows, or else validation's."""
    if document.data_source is None:
        raise DataError("The graph names no data of its own. Give the data to evaluate it on.")
    _trained_predictor(document)
    dataset = load_dataset(document)
    split, partition = dataset.split, dataset.partition
    warnings = [note for note in dataset.notes if not partition or note != partition.method]
    if part is None and not len(split.test) + len(split.validation):
        causes = partition.shortfalls if partition else []
        cause = causes[0] if causes else "The model was trained on all of its rows."
        raise DataError(
            f"No rows are held out. {cause} Give a labelled file that it has not seen, or "
            "cross-validate with folds."
        )
    part = part or ("test" if len(split.test) else "validation")
    evaluation = evaluate(document, dataset, part)
    unit = "token" if evaluation.tokens else "row"
    subject = _SUBJECTS[part].format(
        counted(evaluation.tokens or evaluation.rows, f"{part} {unit}")
    )
    if part == "validation" and document.training.patience is not None:
        subject += (
            f" They also chose when training stopped, so new {unit}s may score a little worse."
        )
    if part == "validation" and not len(split.test):
        subject += f" There are no test {unit}s."
    trained = evaluation.rows if part == "training" else 0
    return Report(evaluation, part, subject, (*warnings, *_stale(document)), trained_rows=trained)


def evaluate_file(
    document: Document,
    origin: Readable,
    reading: ReadOptions | None = None,
    target: str | None = None,
) -> Report:
    """Score a further file, through the saved preprocessing.

    `target` names its column of right answers, for a model that was not trained on a file.
    """
    found = for_file(document, origin, reading, target)
    document, reading, notes = with_numbered_classes(found, origin)
    predictor = _trained_predictor(document)
    name = "the DataFrame" if isinstance(origin, Frame) else f"'{origin.name}'"
    if (fitted := document.preprocessing) is not None:
        if target is not None and [target] != [encoder.name for encoder in fitted.targets]:
            known = listed([encoder.name for encoder in fitted.targets]) or "its own features"
            raise DataError(f"The model predicts {known}, so its target cannot be chosen.")
        if fitted.is_language:
            return evaluate_text_file(document, origin, reading)
        rows = labelled_file(document, predictor.needed, origin, reading)
        return _report(document, replace(rows, warnings=notes + rows.warnings), name)
    document, features, answers, notes = plain_data(document, origin, reading, target)
    with naming(origin):
        rows = rows_of_arrays(document, features, answers)
    return _report(document, replace(rows, warnings=notes + rows.warnings), name)


def plain_data(
    document: Document, origin: Readable, reading: ReadOptions, target: str | None
) -> tuple[Document, dict[int, Array], Array, list[str]]:
    """For a model without preprocessing: a copy with its feeds, a file's arrays, and notes."""
    document = with_feeds(document)[0]
    predictor = Predictor(document)
    features, column, notes = plain_file(document, predictor.needed, origin, reading, target)
    with naming(origin):
        answers = plain_target(column, names_of(document).classes)
    first = predictor.outputs({node_id: array[:1] for node_id, array in features.items()})
    if not predictor.has_known_task and first.size > answers[0].size == 1:
        _add_class_loss(document)  # as in predict, several scores for one answer are classes
    return document, features, answers, notes


def evaluate_arrays(
    document: Document, arrays: Mapping[int, Array], fitted_on: Mapping[int, Array] | None = None
) -> Report:
    """Score arrays by Input id, as the Inputs get them. The baselines learn from `fitted_on`."""
    _trained_predictor(document)
    document, features, target = split_arrays(document, arrays)
    rows = rows_of_arrays(document, features, target)
    checks = ((range_check(document, n, array), array) for n, array in features.items())
    doubts = [doubt for check, array in checks if check for doubt in check.warnings(array)]
    own = None
    if fitted_on is not None:
        with suppress(DataError):  # they may have changed since, and so may the graph
            _, features, target = split_arrays(document, fitted_on)
            own = rows_of_arrays(document, features, target, are_own=True).dataset
    return _report(document, replace(rows, warnings=rows.warnings + doubts), "the arrays", own)


def split_arrays(
    document: Document, arrays: Mapping[int, Array]
) -> tuple[Document, dict[int, Array], Array | None]:
    """A copy of the document with its feeds, the features by Input id, and the target."""
    document, needed, target = with_feeds(document)
    graph = document.graph
    if target is not None and target not in arrays:
        raise DataError(
            f"The data lacks the target, '{graph.nodes[target].name}', so there are no right "
            "answers to compare with. Add it, or use predict instead."
        )
    if not graph.losses():
        raise GraphError("The graph has no loss, so no Input takes the right answers. Add one.")
    if not needed & arrays.keys():
        names = listed([graph.nodes[node_id].name for node_id in sorted(needed)])
        raise DataError(f"The data lacks the features, {names}.")
    answers = None if target is None else arrays[target]
    if target is not None and answers is not None and answers.dtype.kind == "f":
        arrays = {**arrays, target: np.nan_to_num(answers, nan=0, posinf=0, neginf=0)}
    fitted = fit_rows(graph, arrays)
    if target is not None and answers is not None:
        answers = answers.reshape(fitted[target].shape)
    return document, {n: array for n, array in fitted.items() if n in needed}, answers


def with_feeds(document: Document) -> tuple[Document, set[int], int | None]:
    """A copy whose Inputs say what they are fed, the ids of the features', and the target's."""
    copy = document.without_history()
    graph, output = copy.graph, prediction_node(copy.graph)
    inputs = {node.id for node in graph.of_type("Input")}
    needed = inputs & graph.ancestors([output.id] if output else [])
    scored = scored_loss(graph)
    losses = [scored[0]] if scored else graph.losses()
    target = min(inputs & graph.ancestors(loss.id for loss in losses) - needed, default=None)
    for node_id in inputs:
        feed = FEATURES if node_id in needed else TARGET if node_id == target else ""
        graph.set_settings(node_id, {"feed": feed})
    return copy, needed, target


def _add_class_loss(document: Document) -> None:
    graph = document.graph
    output = graph.output_node()
    assert output is not None
    target = graph.add_node("Input", None, {"shape": ("batch",), "dtype": "int64", "feed": TARGET})
    loss = graph.add_node("CrossEntropy")
    graph.connect(graph.parents(output.id)[0], loss.id, 0)
    graph.connect(target.id, loss.id, 1)


def rows_of_arrays(
    document: Document, features: Mapping[int, Array], target: Array | None, are_own: bool = False
) -> LabelledRows:
    predictor, scores = Predictor(document), None
    if predictor.is_classifier and len(next(iter(features.values()))):
        scores = predictor.outputs({node_id: array[:1] for node_id, array in features.items()}).size
        if target is not None and scored_loss(document.graph) is None:
            target = _without_one_hot(target)
    return labelled_arrays(document, features, target, scores, are_own)


def _without_one_hot(target: Array) -> Array:
    """One-hot rows as their classes' numbers, which is how training scores a hand-built loss."""
    if target.ndim < 2 or not (is_known := np.isfinite(target).all(-1)).any():
        return target
    if coding_of(target[is_known], "values", are_classes=False).kind != "one-hot":
        return target
    return np.where(is_known, target.argmax(-1), np.nan)


def _trained_predictor(document: Document) -> Predictor:
    predictor = Predictor(document)
    nodes = (node for scope in document.graph.scopes() for node in scope.nodes.values())
    learns = any(node.is_trainable for node in nodes)
    # Weights that were set by hand count, but those of a graph made from a file never are.
    has_weights = document.values and not isinstance(document.data_source, FileData)
    if learns and not (document.is_trained or has_weights):
        raise GraphError(
            "The model has not been trained, so it has no score. Train it first, or cross-validate "
            "it with folds, which trains copies."
        )
    predictor.require_trained()
    return predictor


def _stale(document: Document) -> list[str]:
    return [STALE_THRESHOLD] * document.is_threshold_stale


def _report(
    document: Document, rows: LabelledRows, name: str, own: Dataset | None = None
) -> Report:
    dataset, warnings, trained = rows.dataset, list(rows.warnings), rows.trained_rows
    reference, with_linear, notes = _reference(document, rows, own)
    scored = answer_rows(
        document, dataset, dataset.split.test, reference, with_linear=with_linear, feeds=rows.feeds
    )
    evaluation = evaluation_of(scored, "test")
    if trained:
        share = "All" if trained == evaluation.rows else f"{trained:,} of the"
        warnings.append(
            f"{share} {evaluation.rows:,} rows {'is' if trained == 1 else 'are'} among those that "
            "the model was trained on, so the scores flatter it."
        )
    subject = f"Scored on {counted(evaluation.rows, 'row')} of {name}."
    if not len(reference.split.training):
        subject += " The training rows are not at hand, so the baseline is fitted to these."
    return Report(
        evaluation, "file", subject, (*warnings, *notes, *_stale(document)), trained_rows=trained
    )


def _reference(
    document: Document, rows: LabelledRows, own: Dataset | None
) -> tuple[Dataset, bool, list[str]]:
    """The rows that the baselines learn from, whether a linear one can, and why not."""
    dataset, fitted, cause = rows.dataset, document.preprocessing, ""
    is_encoded = rows.feeds is None
    if own is None and document.data_source is not None and is_encoded == (fitted is not None):
        try:
            own = load_dataset(document)
        except (DataError, FileError) as error:
            cause = str(error)
    is_alike = own and (is_encoded or own.features.shape[1:] == dataset.features.shape[1:])
    if own and is_alike and len(own.split.training):
        return own, True, []
    if not is_encoded or fitted is None or not fitted.targets:
        return dataset, True, []
    note = f"There is no linear baseline, since it needs the training rows. {cause}"
    return _saved_targets(dataset, fitted), False, [note.strip()]


def _saved_targets(dataset: Dataset, fitted: Preprocessing) -> Dataset:
    """A stand-in for training rows that are gone, with their classes' counts or their mean."""
    assert dataset.preprocessing is not None
    assert dataset.target is not None
    first, shape = fitted.targets[0], dataset.target.shape[1:]
    values: Array = np.zeros(1, np.float32)  # which the mean is encoded as
    if isinstance(first, OneHotEncoder):
        values = np.repeat(np.arange(len(first.counts)), first.counts)
    rows = np.arange(len(values))
    arrays = {
        name: np.broadcast_to(np.zeros((), array.dtype), (len(rows), *array.shape[1:]))
        for name, array in dataset.named_arrays.items()
    }
    arrays[TARGET] = np.broadcast_to(values.reshape(-1, *[1] * len(shape)), (len(rows), *shape))
    known = replace(dataset.preprocessing, targets=fitted.targets)
    return Dataset(dataset.title, arrays, Split(rows, rows[:0], rows[:0]), known)
