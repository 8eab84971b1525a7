"""Makes a table ready to train on: leaves rows out, splits the rest, fits and encodes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed
from gradloom.core.base.formatting import counted
from gradloom.core.base.limits import require_memory
from gradloom.core.data.dataset import Dataset, RowNames
from gradloom.core.data.date_parts import with_telling_parts, without_refused_parts
from gradloom.core.data.encoders import OneHotEncoder
from gradloom.core.data.encoders.transforms import UNSEEN
from gradloom.core.data.encoding import (
    TARGET,
    as_encoders,
    encode,
    feature_arrays,
    fit_encoders,
)
from gradloom.core.data.language import prepare_language
from gradloom.core.data.missing_marks import likely_marks
from gradloom.core.data.proposal import propose
from gradloom.core.data.prose import is_prose
from gradloom.core.data.readers.files import naming
from gradloom.core.data.readers.media.medium import medium_among
from gradloom.core.data.saved_reading import reading_to_save
from gradloom.core.data.series.baselines import naive_forecasts
from gradloom.core.data.series.cadence import order_notes, without_rare_seasons
from gradloom.core.data.series.clock import full_time
from gradloom.core.data.series.ordering import Ordering, series_column, time_order
from gradloom.core.data.series.roles import with_known_ahead, with_series_id
from gradloom.core.data.series.timeline import Timeline, series_notes, windows_of
from gradloom.core.data.splits.holdouts import propose_holdout, require_usable_group
from gradloom.core.data.splits.partition import Examples
from gradloom.core.data.splits.sampling import Split
from gradloom.core.data.table import Column, Table, as_labels, name_key, require_values
from gradloom.core.data.validation_file import with_validation_file
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import FileData
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import TrainingSettings
from gradloom.core.tasks import REGRESSION, TASKS, Task

_BYTES_A_ROW = 128

_MOST_CLASSES = 10_000
_TO_WRITE = "For a model that writes texts, save them as a .txt file and train on that."


def prepare(
    table: Table,
    source: FileData,
    settings: TrainingSettings,
    kept: Preprocessing | None = None,
    history: SplitHistory | None = None,
    split: Split | None = None,
) -> Dataset:
    """A table's data set, encoded by `kept` if that suits, and else by a fresh fit.

    A `split` of the examples takes the place of the source's own.
    """
    with naming(source.origin):
        if source.is_language or is_prose(table):
            return prepare_language(table, source, settings, kept, history or SplitHistory())
        source = propose_holdout(table, _completed(table, source))
        require_usable_group(table, source)
        marks = likely_marks(table, source.named("feature") + source.named("target"))
        own = table = replace(table, notes=[*table.notes, *(mark.note for mark in marks)])
        if (path := source.holdout.validation_path) is not None:
            table = _with_validation_rows(table, path, source)
        table = _with_series_names(table, source)
        return _prepare(table, own, source, settings, kept, history or SplitHistory(), split)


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
    used = [use.name for use in source.columns if use.role != "ignore"]
    placing = [name for name in (_time_column(source), source.clock, source.series_id) if name]
    return list(dict.fromkeys([*used, *placing]))


def _is_complete(source: FileData) -> bool:
    """Whether it needs no proposal. One lists every column, even if none is a feature."""
    has_kinds = len(source.kinds) == len(source.columns) > 0 and source.task is not None
    return bool(source.named("feature")) or (has_kinds and source.window > 0)


def _completed(table: Table, source: FileData) -> FileData:
    if not _is_complete(source):
        return propose(table, source).source
    if source.is_series and not source.window:
        source = with_known_ahead(table, with_series_id(table, source))
    if source.task is None:
        used = tuple(use for use in source.columns if use.role != "ignore")  # the rest go unread
        return replace(source, task=propose(table, replace(source, columns=used)).source.task)
    return source


def _time_column(source: FileData) -> str | None:
    if source.holdout.ordered and source.holdout.drifts_with and not source.window:
        return source.holdout.drifts_with
    return source.time if source.window or source.holdout.ordered else None


def _prepare(
    table: Table,
    own: Table,
    source: FileData,
    settings: TrainingSettings,
    kept: Preprocessing | None,
    history: SplitHistory,
    split: Split | None,
) -> Dataset:
    require_memory(_BYTES_A_ROW * table.rows, f"Ordering and splitting {table.rows:,} rows")
    task, window, time = TASKS[source.task or REGRESSION.name], source.window, _time_column(source)
    require_values(table.require(source.named("target") + source.named("feature")))
    targets = _targets(table, source, task, kept)
    features = table.require(source.named("feature")) + (targets if window else [])
    _require_usable(features, table, window > 0)
    if len(table.row_names) == 1 and (medium := medium_among(c.kind for c in features)):
        raise DataError(
            f"One {medium.noun} is too little to learn from. Choose a folder of them, with a "
            "subfolder for each class."
        )
    if source.augmentation and not any(column.is_image for column in features):
        raise DataError("Only pictures can be augmented, and it holds none.")
    dates = table.require([time])[0] if time else None
    if dates is not None and not (dates.is_date or dates.is_number):
        raise DataError(f"Column {dates.name!r:.80} puts the rows in order, but holds no dates.")
    has_target, notes = _has_target(table.rows, targets)
    timeline, moments = None, None
    if window:
        names = table.find(source.series_id) if source.series_id else None
        timed = full_time(table, time, source.clock)
        ordering = Ordering.of(table, timed, names)
        timeline = Timeline.of(ordering, has_target[ordering.rows], window, max(source.horizon, 1))
        order, ends = ordering.rows, timeline.places
        moments = timeline.moments if timeline.has_several else None
        notes += order_notes(table, timed, ordering)
        source = replace(source, holdout=replace(source.holdout, ordered=True))
    else:
        order = time_order(dates, table.rows)
        ends = np.flatnonzero(has_target[order])
    examples = Examples(source, table, own, features, targets, dates, order, ends, moments)
    partition = examples.partition(settings, history, kept)
    rows, split = examples.rows, split or partition.split
    if timeline is not None:
        split = timeline.purged(split)
        notes += series_notes(source, timeline, split)
    partition = partition._replace(split=split)
    fitted = kept
    if fitted is None or not _suits(fitted, features, targets, task, source):
        seen = order[timeline.seen(split.training)] if timeline else rows[split.training]
        feature_encoders = fit_encoders(features, seen, source.tokenizer)
        feature_encoders = without_refused_parts(feature_encoders, source)
        if window:
            feature_encoders = tuple(without_rare_seasons(e, dates) for e in feature_encoders)
        else:
            feature_encoders = with_telling_parts(feature_encoders, features, targets, seen)
        target_encoders = (
            (OneHotEncoder.fit(targets[0], seen),)
            if task.predicts_classes
            else fit_encoders(targets, seen)
        )
        reading = reading_to_save(table.reading, source.reading)
        fitted = Preprocessing(
            task.name,
            feature_encoders,
            target_encoders,
            window,
            time,
            reading,
            source.horizon,
            source.series_id or None,
            source.known_ahead or (),
            source.clock,
        )
    arrays: dict[str, Array] = {}
    for name, encoders in feature_arrays(fitted.features).items():
        columns = table.require([encoder.name for encoder in encoders])
        encoded = encode(encoders, columns, order if window else rows, may_be_lazy=not window)
        arrays[name] = windows_of(encoded, ends, encoders, fitted) if window else encoded
    forecasts: dict[str, Array] = {}
    if timeline is not None:
        in_order = _encoded_target(fitted, table, order)
        arrays[TARGET] = timeline.at_targets(in_order)
        forecasts = naive_forecasts(in_order, has_target[order], timeline, split.training)
    elif fitted.targets:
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
        timeline=timeline,
        texts={} if window else _texts(fitted, table, rows),
    )


def _texts(fitted: Preprocessing, table: Table, rows: Array) -> dict[str, Column]:
    names = [encoder.name for encoder in as_encoders(fitted.features) if encoder.kind == "text"]
    return {name: c.take(rows) for name, c in zip(names, table.require(names), strict=True)}


def _with_series_names(table: Table, source: FileData) -> Table:
    """The table with its series id as a category, even if the series are numbered."""
    if not source.series_id:
        return table
    names = series_column(table, source.series_id)
    if name_key(names.name) in map(name_key, source.named("target")):
        raise DataError(f"Column {names.name!r:.80} cannot be both the target and the series id.")
    return replace(table, columns=[names if c.name == names.name else c for c in table.columns])


def _untrained_classes(fitted: Preprocessing) -> list[str]:
    targets = [target for target in fitted.targets if isinstance(target, OneHotEncoder)]
    absent = [x for t in targets for x, count in zip(t.labels, t.counts, strict=True) if not count]
    return [f"No training row has the class {listed(absent, 5)}."] if absent else []


def _suits(
    kept: Preprocessing, features: list[Column], targets: list[Column], task: Task, source: FileData
) -> bool:
    """Whether it was fitted to these columns. Undo or a hand-edited file can leave another."""
    names = [{name_key(c.name) for c in group} for group in (features, targets)]
    known = [{name_key(e.name) for e in group} for group in (kept.features, kept.targets)]
    ours = source.window, source.horizon, source.series_id or None, source.known_ahead or ()
    theirs = kept.window, kept.horizon, kept.series_id, kept.known_ahead
    return (names, task.name, ours) == (known, kept.task, theirs)


def _targets(
    table: Table, source: FileData, task: Task, kept: Preprocessing | None
) -> list[Column]:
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
    are_unique = classes > 0.9 * rows and rows > 20 and not (kept and kept.labels)
    if classes > _MOST_CLASSES or are_unique:
        raise DataError(
            f"The target {target.name!r:.80} has {classes:,} different values in {rows:,} rows, "
            "too many to learn as classes. Choose "
            + ("regression." if targets[0].is_number else "another target.")
            + f" {_TO_WRITE}" * (targets[0].kind == "text")
        )
    return [target]


def _require_usable(features: Sequence[Column], table: Table, is_series: bool) -> None:
    if not features and all(column.kind == "text" for column in table.columns):
        raise DataError(
            f"It holds only texts, and no class or number to predict from them. {_TO_WRITE}"
        )
    if not features:
        raise DataError("No column is left to learn from. Make at least one a feature.")
    if is_series and (texts := [column.name for column in features if column.kind == "text"]):
        raise DataError(
            f"A series cannot learn from texts. Ignore {listed(texts)}, or make it a category."
        )


def _has_target(rows: int, targets: Sequence[Column]) -> tuple[Array, list[str]]:
    """Whether each row has a target, and a note on those that lack one."""
    has_target = np.ones(rows, bool)
    for column in targets:
        has_target &= ~column.is_missing
        if column.is_number:
            has_target &= np.isfinite(column.values)
    if not has_target.any():
        raise DataError(f"No row has a value for the target {listed([c.name for c in targets])}.")
    lacking = rows - int(has_target.sum())
    verbs = "has no target and is" if lacking == 1 else "have no target and are"
    return has_target, [f"{counted(lacking, 'row')} {verbs} left out."] if lacking else []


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
