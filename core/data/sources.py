"""Loads the data that a document names."""

from pathlib import Path

import numpy as np

from gradloom.core.base.dtypes import FLOATS, dtype_for
from gradloom.core.base.errors import DataError
from gradloom.core.data.bundled import BundledSet, bundled_names, bundled_set
from gradloom.core.data.dataset import Dataset
from gradloom.core.data.encoders.standardizer import trained_scale
from gradloom.core.data.encoding import FEATURES, TARGET, as_encoders
from gradloom.core.data.painting import Points, partition_points, ranked_points
from gradloom.core.data.preparation import needed_columns, prepare
from gradloom.core.data.proposal import without_new_columns
from gradloom.core.data.readers.files import read_table
from gradloom.core.data.readers.frames import Readable
from gradloom.core.data.splits.holdouts import candidate_columns
from gradloom.core.data.splits.partition import partition_arrays
from gradloom.core.data.table import Table
from gradloom.core.document.document import Document
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import PAINTED, BundledData, ColumnUse, DataSource, FileData
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import TrainingSettings


def load_dataset(document: Document, settings: TrainingSettings | None = None) -> Dataset:
    if document.data_source is None:
        raise DataError("The document has no data source.")
    kept, history = document.kept_preprocessing, document.split_history
    settings = document.split_settings(settings or document.training)
    return load_source(document.data_source, settings, kept, history)


def load_source(
    source: DataSource,
    settings: TrainingSettings | None = None,
    kept: Preprocessing | None = None,
    history: SplitHistory | None = None,
) -> Dataset:
    """A source's data set. The settings and history fix the split, and so the rows fitted to."""
    settings, history = settings or TrainingSettings(), history or SplitHistory()
    if isinstance(source, BundledData):
        return _load_bundled(source, settings, kept, history)
    return prepare(*read_source(source, source.origin, kept, history), settings, kept, history)


def read_source(
    source: FileData, origin: Readable, kept: Preprocessing | None, history: SplitHistory
) -> tuple[Table, FileData]:
    """The columns that a source uses or splits by, and the source to prepare them with."""
    kinds, wanted = source.kinds, needed_columns(source)
    if wanted is not None:
        once_used = [name for key in history.rows for name in key if name in kinds]
        once_used += source.holdout.telling_columns
        wanted = list(dict.fromkeys([*wanted, *candidate_columns(source), *once_used]))
        # Dates that the user did not choose are no reason to ask for the order of day and month.
        is_unasked = source.holdout.ordered is None or source.holdout.drifts_with
        lenient = source.named("ignore") if is_unasked and not source.window else []
        kinds = {
            name: kind
            for name, kind in kinds.items()
            if name in wanted and not (kind == "date" and name in lenient)
        }
    reading = source.reading
    if kept is not None and reading.image_shape is None:  # a source that was written by hand
        for encoder in as_encoders(kept.features):
            reading = encoder.read_options(reading)
    table = read_table(origin, reading, kinds, wanted, None, trained_scale(kept), source.is_table)
    if wanted is None and kept is not None:
        source = without_new_columns(table, source, kept)
    return table, source


def points_of(source: BundledData, settings: TrainingSettings, history: SplitHistory) -> Points:
    """The rows of a set on the plane, as points to go on painting from."""
    if source.name == PAINTED:
        return source.points
    data = _load_bundled(source, settings, None, history)
    return ranked_points(data.features, data.named_arrays[TARGET], data.split, settings.validation)


def _load_bundled(
    source: BundledData,
    settings: TrainingSettings,
    kept: Preprocessing | None,
    history: SplitHistory,
) -> Dataset:
    bundled = bundled_set(source.name)
    if isinstance(loaded := bundled.load(source), Table):
        return prepare(loaded, _as_file(bundled, loaded), settings, kept, history)
    features, target = loaded
    are_labels = np.all((target >= 0) & (np.mod(target, 1) == 0))
    features = np.ascontiguousarray(features, "float32" if dtype_for(features) in FLOATS else None)
    target = target.astype(np.int64 if are_labels else np.float32)
    if source.name == PAINTED:
        partition = partition_points(source, settings.validation, history)
    else:
        partition = partition_arrays([features], [target], settings, history, is_bundled=True)
    return Dataset(
        bundled.title,
        {FEATURES: features, TARGET: target},
        partition.split,
        notes=partition.notes,
        partition=partition,
        given_names=bundled_names(source),
    )


def _as_file(bundled: BundledSet, table: Table) -> FileData:
    """The source that a bundled table would have as a file of the user's."""
    uses = tuple(
        ColumnUse(c.name, "target" if c.name == table.suggested_target else "feature", c.kind)
        for c in table.columns
    )
    return FileData(Path(bundled.title), uses, bundled.task, bundled.window)
