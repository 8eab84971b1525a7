"""Makes a table ready to train on: leaves rows out, splits the rest, fits and encodes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed
from gradloom.core.base.limits import require_memory
from gradloom.core.data import series
from gradloom.core.data.dataset import Dataset, RowNames
from gradloom.core.data.encoders import ENCODERS, OneHotEncoder
from gradloom.core.data.encoders.transforms import UNSEEN
from gradloom.core.data.encoding import (
    TARGET,
    as_encoders,
    encode,
    feature_arrays,
    fit_encoders,
)
from gradloom.core.data.missing_marks import likely_marks
from gradloom.core.data.proposal import propose
from gradloom.core.data.readers.files import naming
from gradloom.core.data.saved_reading import reading_to_save
from gradloom.core.data.splits.holdouts import propose_holdout, require_usable_group
from gradloom.core.data.splits.partition import Examples
from gradloom.core.data.table import Column, Table, as_labels, counted, name_key, require_values
from gradloom.core.data.validation_file import with_validation_file
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import FileData
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import TrainingSettings
from gradloom.core.tasks import REGRESSION, TASKS, Task

_BYTES_A_ROW = 128

_MOST_CLASSES = 10_000


def prepare(
    table: Table,
    source: FileData,
    settings: TrainingSettings,
    kept: Preprocessing | None = None,
    history: SplitHistory | None = None,
) -> Dataset:
    """A table's data set, encoded by `kept` if that suits, and else by a fresh fit."""
    with naming(source.origin):
        source = propose_holdout(table, _completed(table, source))
        require_usable_group(table, source)
        marks = likely_marks(table, source.named("feature") + source.named("target"))
        own = table = replace(table, notes=[*table.notes, *(mark.note for mark in marks)])
        if (path := source.holdout.validation_path) is not None:
            table = _with_validation_rows(table, path, source)
        return _prepare(table, own, source, settings, kept, history or SplitHistory())


def _with_validation_rows(table: Table, path: Path, source: FileData) -> Table:
    """Both files as one table, if possible with the ignored columns that tell left-out rows."""
    needed = needed_columns(source) or []
    keys = set(map(name_key, needed))
    telling = dict.fromkeys(n for n in source.holdout.telling_columns if name_key(n) not in keys)
    if telling:
        with suppress(DataError):
            return with_validation_file(table, [*needed, *telling], path, source)
    return with_validation_file(table, needed, path, source)


def needed_columns(source: FileData) -> list[str] | None:
    """The columns to read, or None while the features are still to be proposed."""
    if not _is_complete(source):
        return None
    time = _time_column(source)
    return [use.name for use in source.columns if use.role != "ignore" or use.name == time]


def _is_complete(source: FileData) -> bool:
    """Whether it needs no proposal. One lists every column, even if none is a feature."""
    has_kinds = len(source.kinds) == len(source.columns) > 0 and source.task is not None
    return bool(source.named("feature")) or (has_kinds and source.window > 0)


def _completed(table: Table, source: FileData) -> FileData:
    if not _is_complete(source):
        return propose(table, source).source
    if source.task is None:
        used = tuple(use for use in source.columns if use.role != "ignore")  # the rest go unread
        return replace(source, task=propose(table, replace(source, columns=used)).source.task)
    return source


def _time_column(source: FileData) -> str | None:
    if source.holdout.ordered and source.holdout.drifts_with and not source.window:
        return source.holdout.drifts_with
    dates = (use.name for use in source.columns if use.kind == "date")
    return next(dates, None) if source.window or source.holdout.ordered else None


def _prepare(
    table: Table,
    own: Table,
    source: FileData,
    settings: TrainingSettings,
    kept: Preprocessing | None,
    history: SplitHistory,
) -> Dataset:
    require_memory(_BYTES_A_ROW * table.rows, f"Ordering and splitting {table.rows:,} rows")
    task, window, time = TASKS[source.task or REGRESSION.name], source.window, _time_column(source)
    require_values(table.require(source.named("target") + source.named("feature")))
    targets = _targets(table, source, task)
    features = table.require(source.named("feature")) + (targets if window else [])
    _require_usable(features)
    if source.augmentation and not any(column.is_image for column in features):
        raise DataError("Only pictures can be flipped and shifted, and it holds none.")
    dates = table.require([time])[0] if time else None
    if dates is not None and not (dates.is_date or dates.is_number):
        raise DataError(f"Column {dates.name!r:.80} puts the rows in order, but holds no dates.")
    order = series.time_order(dates, table.rows)
    parts = np.zeros(table.rows, np.int8)
    for number, rows in enumerate(table.parts.values(), 1):
        parts[rows] = number
    if window:
        series.require_window(table.rows, window)
        order = order[np.argsort(parts[order], kind="stable")]
    ends, notes = _examples(order, parts, targets, window)
    notes += series.order_warnings(table, dates) if window else []
    if window:
        source = replace(source, holdout=replace(source.holdout, ordered=True))
    examples = Examples(source, table, own, features, targets, dates, order, ends)
    partition = examples.partition(settings, history, kept)
    rows, split = examples.rows, partition.split
    fitted = kept
    if fitted is None or not _suits(fitted, features, targets, task, window):
        seen = order[: ends[split.training[-1]] + 1] if window else rows[split.training]
        feature_encoders = fit_encoders(features, seen)
        target_encoders = (
            (OneHotEncoder.fit(targets[0], seen),)
            if task.predicts_classes
            else fit_encoders(targets, seen)
        )
        reading = reading_to_save(table.reading, source.reading)
        fitted = Preprocessing(task.name, feature_encoders, target_encoders, window, time, reading)
    arrays: dict[str, Array] = {}
    for name, encoders in feature_arrays(fitted.features).items():
        columns = table.require([encoder.name for encoder in encoders])
        arrays[name] = encode(encoders, columns, order if window else rows)
        if window:
            arrays[name] = series.windows(arrays[name], ends, window)
    forecasts: dict[str, Array] = {}
    if window:
        is_known = ~np.any([target.is_missing[order] for target in targets], axis=0)
        in_order = _encoded_target(fitted, table, order)
        forecasts = series.naive_forecasts(in_order, is_known, ends, split.training)
    if fitted.targets:
        arrays[TARGET] = _encoded_target(fitted, table, rows)
    return Dataset(
        source.origin.name,
        arrays,
        split,
        fitted,
        source.augmentation,
        RowNames(rows, table.row_names),
        [*table.notes, *notes, *partition.notes, *_untrained_classes(fitted)],
        partition,
        forecasts,
    )


def _untrained_classes(fitted: Preprocessing) -> list[str]:
    targets = [target for target in fitted.targets if isinstance(target, OneHotEncoder)]
    absent = [x for t in targets for x, count in zip(t.labels, t.counts, strict=True) if not count]
    return [f"No training row has the class {listed(absent, 5)}."] if absent else []


def _suits(
    kept: Preprocessing, features: list[Column], targets: list[Column], task: Task, window: int
) -> bool:
    """Whether it was fitted to these columns. Undo or a hand-edited file can leave another."""
    names = [{name_key(c.name) for c in group} for group in (features, targets)]
    known = [{name_key(e.name) for e in group} for group in (kept.features, kept.targets)]
    return (names, task.name, window) == (known, kept.task, kept.window)


def _targets(table: Table, source: FileData, task: Task) -> list[Column]:
    if not task.has_target:
        if source.window:
            raise DataError("A series needs a target to predict. Choose one, or no window.")
        return []
    targets = table.require(source.named("target"))
    if not targets:
        raise DataError("Choose the column to predict as the target.")
    if not task.predicts_classes:
        if worded := [c.name for c in targets if c.has_labels or c.is_date]:
            raise DataError(
                f"Regression predicts numbers, but {listed(worded)} holds none. "
                + ("Choose one target." if len(targets) > 1 else "Choose classification.")
            )
        return targets
    if len(targets) > 1:
        names = listed([column.name for column in targets])
        raise DataError(f"Classification has one target, but {names} are all chosen.")
    target = as_labels(targets[0])
    classes, rows = len(target.labels), int((target.values >= 0).sum())
    if classes < 2:
        held = f"only {target.labels[0]!r:.80}" if classes else "nothing"
        raise DataError(f"The target {target.name!r:.80} holds {held}, so nothing can be learned.")
    if classes > _MOST_CLASSES or (classes > 0.9 * rows and rows > 20):
        raise DataError(
            f"The target {target.name!r:.80} has {classes:,} different values in {rows:,} rows, "
            "too many to learn as classes. Choose "
            + ("regression." if targets[0].is_number else "another target.")
        )
    return [target]


def _require_usable(features: Sequence[Column]) -> None:
    if not features:
        raise DataError("No column is left to learn from. Make at least one a feature.")
    if texts := [column.name for column in features if column.kind not in ENCODERS]:
        raise DataError(
            f"Free text cannot be a feature. Ignore {listed(texts)}, or make it a category."
        )


def _examples(
    order: Array, parts: Array, targets: Sequence[Column], window: int
) -> tuple[Array, list[str]]:
    """The places in `order` of the rows that have a target, and a whole window before them."""
    has_target = np.ones(len(order), bool)
    for column in targets:
        has_target &= ~column.is_missing
        if column.is_number:
            has_target &= np.isfinite(column.values)
    lacking = len(order) - int(has_target.sum())
    is_example = has_target[order]
    if window:
        is_example[window:] &= parts[order[window:]] == parts[order[:-window]]
        is_example[:window] = False
    if not is_example.any():
        raise DataError(f"No row has a value for the target {listed([c.name for c in targets])}.")
    verbs = "has no target and is" if lacking == 1 else "have no target and are"
    notes = [f"{counted(lacking, 'row')} {verbs} left out."] if lacking else []
    return np.flatnonzero(is_example), notes


def _encoded_target(fitted: Preprocessing, table: Table, rows: Array) -> Array:
    encoders = as_encoders(fitted.targets)
    columns = table.require([encoder.name for encoder in encoders])
    if not fitted.labels:
        encoded = encode(encoders, columns, rows)
        return encoded[:, 0] if encoded.shape[1:] == (1,) else encoded
    column = as_labels(columns[0])
    places = encoders[0].raw_values(column)
    if (is_new := places == UNSEEN).any():
        new = [column.labels[place] for place in np.unique(column.values[is_new])]
        raise DataError(
            f"The target now holds {listed(new)}, for which the trained model has no class. "
            "Reset the training to start over with all classes."
        )
    return np.asarray(places[rows], np.int64)
