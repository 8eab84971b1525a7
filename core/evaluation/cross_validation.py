"""Cross-validates a graph: trains a fresh copy for each fold, and scores it on that fold alone."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, RunError, listed
from gradloom.core.base.formatting import counted
from gradloom.core.base.lazy_arrays import by_blocks, finite_rows
from gradloom.core.base.windows import take_rows
from gradloom.core.data import Dataset, Table, load_source, prepare
from gradloom.core.data.encoders import OneHotEncoder
from gradloom.core.data.encoders.prose import prose_encoder
from gradloom.core.data.encoding import TARGET, as_encoders
from gradloom.core.data.labelled import origin_for, require_two_classes
from gradloom.core.data.readers.files import naming
from gradloom.core.data.readers.frames import Readable
from gradloom.core.data.readers.options import require_reading_applies
from gradloom.core.data.saved_reading import SavedReadOptions, overlaid
from gradloom.core.data.sources import read_source
from gradloom.core.data.splits.fingerprints import hash_arrays
from gradloom.core.data.splits.folds import Folding
from gradloom.core.data.splits.groups import copy_groups, value_groups
from gradloom.core.data.splits.sampling import Split, quantile_strata
from gradloom.core.document.document import Document
from gradloom.core.document.sources import BundledData, FileData, ReadOptions
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import TrainingSettings
from gradloom.core.evaluation.evaluation import answer_rows, evaluation_of, pooled_evaluation
from gradloom.core.evaluation.labelled import plain_data, rows_of_arrays, split_arrays, with_feeds
from gradloom.core.evaluation.predictor import Predictor
from gradloom.core.evaluation.reports import Fold, FoldProgress, Report
from gradloom.core.evaluation.units import class_labels
from gradloom.core.lowering.input_binding import fit_rows
from gradloom.core.tasks.positive import positive_class
from gradloom.core.training.trainer import Trainer

FEWEST_FOLDS = 2

_COPIES_TOGETHER = "Equal rows stay in one fold."


@dataclass(frozen=True, eq=False)
class _Rows:
    """The data to fold."""

    whole: Dataset
    folding: Folding
    prepared: Callable[[Split], Dataset]
    """The data set of one fold, with whatever is fitted fitted to its training rows."""
    warnings: list[str]
    arrays: Mapping[int, Array] | None = None
    """By Input id, if the data set does not feed the graph."""
    together: str = ""
    """A sentence on the rows that stay in one fold."""
    remark: str = ""
    """A sentence on the rows that take no part."""


def fold_settings(document: Document) -> TrainingSettings:
    """The settings, with as many epochs as the model has had, if it has had any."""
    settings, made = document.training, document.progress.epoch
    epochs = (made or settings.epochs) if settings.patience is None else max(made, settings.epochs)
    return replace(settings, epochs=epochs)


def cross_validate(
    document: Document,
    folds: int,
    origin: Readable | Mapping[int, Array] | None = None,
    reading: ReadOptions | None = None,
    settings: TrainingSettings | None = None,
    target: str | None = None,
) -> Iterator[FoldProgress]:
    """Yields about every 50 ms, and last with the report. The document is left as it is.

    The rows are those of `origin`, a file or arrays by Input id, or else the model's own.
    """
    if not isinstance(folds, Integral) or folds < FEWEST_FOLDS:
        raise DataError(
            f"Cross-validation needs a whole number of at least {FEWEST_FOLDS} folds, "
            f"not {folds!r:.80}. Five is usual."
        )
    if prose_encoder(document.preprocessing) is not None:
        raise DataError(
            "Running text is not cross-validated, since its windows overlap. Score its held-out "
            "end, or another text file."
        )
    settings = settings or fold_settings(document)
    if not settings.epochs:
        raise DataError("With 0 epochs, the folds' models would learn nothing.")
    document, rows = _rows_of(document, origin, reading or ReadOptions(), settings, target)
    splits = rows.folding.splits(int(folds), settings)
    fresh = document.without_history()
    fresh.reset_training()
    fresh.training, fresh.preprocessing = settings, rows.whole.preprocessing or fresh.preprocessing
    warnings = [*rows.warnings, *_reset_notes(document, fresh)]
    if Predictor(fresh).is_classifier:
        warnings += _class_notes(rows, splits)
    finished, answers = tuple[Fold, ...](), []
    positive = _positive_of(document, rows.whole)
    for number, split in enumerate(splits, 1):
        yield FoldProgress(len(splits), finished, 0, settings.epochs)
        dataset, model = rows.prepared(split), fresh.without_history()
        if rows.arrays is None:
            _size_inputs(model, dataset)
        data = dataset if rows.arrays is None else rows.arrays
        trainer = Trainer(model, data, settings, judged=False, split=dataset.split)
        for snapshot in trainer.run():
            yield FoldProgress(len(splits), finished, snapshot.progress.epoch, settings.epochs)
        if (error := trainer.conclude(model).error) is not None:
            raise RunError(f"Training failed in fold {number}. {error.message}", error.nodes)
        # The baselines learn from all that the network had, with the rows that stopped it.
        training = np.union1d(dataset.split.training, dataset.split.validation)
        dataset = replace(dataset, split=Split(training, training[:0], split.test))
        scored = answer_rows(model, dataset, split.test, feeds=rows.arrays, positive=positive)
        # Only the answers are kept, or memory would hold the data once for each fold.
        answers.append(replace(scored, dataset=rows.whole))
        finished += (Fold(evaluation_of(scored, "test"), len(training), model.progress.epoch),)
    evaluation = pooled_evaluation(answers, "test")
    subject = _subject(rows, len(splits), evaluation.rows, settings)
    report = Report(evaluation, "folds", subject, tuple(warnings), finished)
    yield FoldProgress(len(splits), finished, 0, settings.epochs, report)


def _rows_of(
    document: Document,
    origin: Readable | Mapping[int, Array] | None,
    reading: ReadOptions,
    settings: TrainingSettings,
    target_name: str | None,
) -> tuple[Document, _Rows]:
    source = document.data_source
    if isinstance(origin, Mapping):
        document, features, target = split_arrays(document, origin)
        return document, _of_arrays(document, features, target, origin, [])
    if isinstance(source, FileData):
        if target_name is not None and [target_name] != source.named("target"):
            raise DataError("The graph names its target, so another cannot be chosen.")
        if origin is None:
            return document, _of_own_file(document, source, settings)
        return document, _of_further_file(document, source, origin, reading, settings)
    if origin is not None:
        document, features, target, notes = plain_data(document, origin, reading, target_name)
        return document, _of_arrays(document, features, target, {}, notes)
    if not isinstance(source, BundledData):
        raise DataError("The graph names no data of its own. Give the data to cross-validate on.")
    whole = load_source(source, replace(settings, validation=0))
    folding = Folding(whole.split.training, _strata(whole))
    return document, _Rows(whole, folding, lambda split: replace(whole, split=split), [])


def _of_arrays(
    document: Document,
    features: Mapping[int, Array],
    target: Array | None,
    given: Mapping[int, Array],
    notes: list[str],
) -> _Rows:
    rows = rows_of_arrays(document, features, target)
    whole, arrays = rows.dataset, dict(rows.feeds or {})
    others = {node_id: array for node_id, array in given.items() if node_id not in arrays}
    if target is not None:
        if (target_id := with_feeds(document)[2]) is not None:
            others[target_id] = target
        kept = np.flatnonzero(by_blocks(finite_rows, target))
        others = {node_id: take_rows(array, kept) for node_id, array in others.items()}
    arrays = {node_id: (arrays | others)[node_id] for node_id in {**given, **arrays, **others}}
    count, targets = len(whole.features), [] if whole.target is None else [whole.target]
    copies = copy_groups(hash_arrays([whole.features], count), hash_arrays(targets, count))
    source, fitted = document.data_source, document.preprocessing
    is_dated = isinstance(source, FileData) and source.holdout.ordered
    if is_ordered := bool(is_dated or (fitted and fitted.window)):
        copies = None
    folding = Folding(np.arange(count), _strata(whole), copies, "different ones", is_ordered)
    fed = fit_rows(document.graph, arrays)
    together = "" if copies is None else _COPIES_TOGETHER
    return _Rows(
        whole, folding, lambda s: replace(whole, split=s), notes + rows.warnings, fed, together
    )


def _of_own_file(document: Document, source: FileData, settings: TrainingSettings) -> _Rows:
    """The training and validation rows. The test rows stay for the final model."""
    history = document.split_history
    table, source = read_source(source, source.origin, document.kept_preprocessing, history)
    table = replace(table, parts={p: rows for p, rows in table.parts.items() if p == "test"})
    remark = "The validation file takes no part." * bool(source.holdout.validation_path)
    source = replace(source, holdout=replace(source.holdout, validation_path=None))
    # The model's own seed has drawn its test rows.
    rows = _of_table(table, source, replace(settings, seed=document.training.seed), history)
    if tests := len(rows.whole.split.test):
        remark += f" The {counted(tests, 'test row')} {'take' + 's' * (tests == 1)} no part."
    return replace(rows, remark=remark.strip())


def _of_further_file(
    document: Document,
    source: FileData,
    origin: Readable,
    given: ReadOptions,
    settings: TrainingSettings,
) -> _Rows:
    """All rows of a file that has the model's columns."""
    require_reading_applies(origin, given)
    own, fitted = source.reading, document.preprocessing
    holdout = replace(source.holdout, test=0.0, validation_path=None, left_out=())
    source = replace(source, origin=origin_for(origin), holdout=holdout)
    given = replace(
        given,
        missing=(*given.missing, *own.missing),
        match_case=own.match_case if given.match_case is None else given.match_case,
        image_shape=given.image_shape or own.image_shape,
        image_transform=own.image_transform,
    )
    for encoder in as_encoders(fitted.features if fitted else ()):
        given = encoder.read_options(given)
    table = SavedReadOptions(
        lambda reading: read_source(replace(source, reading=reading), origin, None, SplitHistory())[
            0
        ],
        lambda table: all(map(table.find, source.named("feature"))),
        overlaid(fitted.reading if fitted else ReadOptions(), own),
        {},
    ).table(given)
    with naming(origin):
        for name in source.named("target"):
            if table.find(name) is None:
                raise DataError(f"It lacks the target, {name!r:.80}, so nothing can be learned.")
    return _of_table(replace(table, parts={}), source, settings, SplitHistory())


def _of_table(
    table: Table, source: FileData, settings: TrainingSettings, history: SplitHistory
) -> _Rows:
    settings = replace(settings, validation=0)
    whole = prepare(table, source, settings, None, history)
    fitted, partition, rows = whole.preprocessing, whole.partition, whole.split.training
    assert fitted is not None
    assert partition is not None
    assert whole.row_names is not None
    groups, name = partition.groups, "different ones"
    together = "" if groups is None else _COPIES_TOGETHER
    if group := source.holdout.group:
        name = f"values of {group!r:.80}"
        together = f"Rows with the same {group!r:.80} stay in one fold."
    if whole.timeline is not None:
        groups, name = whole.timeline.moments, "moments to forecast"
    elif partition.is_ordered and groups is None and fitted.time:
        (dates,) = table.require([fitted.time])
        groups, name = value_groups(dates)[whole.row_names.rows], "dates"
    within = None if groups is None else groups[rows]
    folding = Folding(rows, _strata(whole)[rows], within, name, partition.is_ordered)
    prepared = partial(prepare, table, source, settings, None, history)
    warnings = [note for note in whole.notes if note != partition.method]
    return _Rows(whole, folding, prepared, warnings, together=together)


def _positive_of(document: Document, whole: Dataset) -> int | None:
    """The model's own positive class, so that the folds' scores compare with its other ones."""
    fitted, labels, own = document.preprocessing, whole.names.classes, document.positive_class
    if (
        fitted is None
        or len(fitted.labels) != 2
        or not isinstance(target := fitted.targets[0], OneHotEncoder)
    ):
        return own
    label = fitted.labels[positive_class(fitted.labels, target.counts) if own is None else own]
    return labels.index(label) if len(labels) == 2 and label in labels else None


def _strata(dataset: Dataset) -> Array:
    target = dataset.target
    if target is None or target[0].size > 1:
        return np.zeros(len(dataset.features), np.int64)
    target = target.ravel()
    are_classes = target.dtype == np.int64 and 0 <= target.min() <= target.max() < len(target)
    return target if are_classes else quantile_strata(target)


def _class_notes(rows: _Rows, splits: list[Split]) -> list[str]:
    """Refuses a fold with nothing to learn, and says which classes some fold has no row of."""
    whole = rows.whole
    target = whole.target
    if target is None or target.dtype != np.int64:
        return []
    labels = class_labels(whole, 0)
    require_two_classes(target[rows.folding.rows], labels, "The target")
    for number, split in enumerate(splits, 1):
        if len(found := np.unique(target[split.training])) == 1:
            cure = "fewer folds" if rows.folding.is_ordered else "more rows of the other classes"
            raise DataError(
                f"Fold {number} would train on one class only, {labels[found[0]]!r:.80}, "
                f"so it could learn nothing. It takes {cure}."
            )
    present = np.unique(target[rows.folding.rows])
    is_absent = np.any([~np.isin(present, target[split.test]) for split in splits], axis=0)
    if not is_absent.any():
        return []
    return [
        f"Some folds have no row of {listed([labels[n] for n in present[is_absent]], 5)}, so their "
        "own scores say little or are undefined. The overall scores count every row."
    ]


def _reset_notes(document: Document, fresh: Document) -> list[str]:
    notes = []
    if fresh.split_history.rows:
        notes.append(
            "A layer that was frozen after training keeps its weights in every fold. If it has "
            "learned from these rows, the scores flatter the model."
        )
    if document.threshold is not None:
        notes.append(
            "The saved threshold belongs to the saved weights, so the folds' models predict the "
            "likelier class."
        )
    return notes


def _size_inputs(model: Document, dataset: Dataset) -> None:
    """Another file may have more or fewer labels in a column, and so another width."""
    graph = model.graph
    for node_id, selection in dataset.selections(graph).items():
        labelled = [encoder.name for encoder in selection.encoders if encoder.classes]
        shape = graph.nodes[node_id].settings["shape"]
        width = sum(encoder.width for encoder in selection.encoders)
        if not labelled or selection.array == TARGET or not isinstance(shape[-1], int):
            continue
        if shape[-1] != width and graph.of_type("SliceRange"):
            raise DataError(
                f"The data has other labels in {listed(labelled)} than the graph was made for, "
                "which takes its columns by their places. Make a new graph from this data."
            )
        graph.set_settings(node_id, {"shape": (*shape[:-1], width)})


def _subject(rows: _Rows, folds: int, scored: int, settings: TrainingSettings) -> str:
    folding = rows.folding
    epochs = "up to " * (settings.patience is not None) + counted(settings.epochs, "epoch")
    if folding.is_ordered:
        kind, others = "folds in order of time", "the rows before it"
    else:
        kind, others = "stratified folds" if folding.strata.any() else "folds", "the others"
    sentences = [
        f"Cross-validated on {counted(scored, 'row')} in {folds:,} {kind}.",
        f"Each is scored by a fresh model, trained for {epochs} on {others}.",
        rows.together,
        rows.remark,
    ]
    return " ".join(filter(None, sentences))
