"""Loads the data that a document names."""

import numpy as np

from gradloom.core.data.bundled import BUNDLED
from gradloom.core.data.dataset import Dataset
from gradloom.core.data.files import read_table
from gradloom.core.data.preparation import needed_columns, prepare
from gradloom.core.data.splits import random_split
from gradloom.core.dtypes import FLOATS, dtype_for
from gradloom.core.errors import DataError
from gradloom.core.graph.document import Document
from gradloom.core.graph.preprocessing import Preprocessing
from gradloom.core.graph.sources import BundledData, DataSource
from gradloom.core.graph.state import TrainingSettings


def load_dataset(document: Document) -> Dataset:
    if document.data_source is None:
        raise DataError("The document has no data source.")
    return load_source(document.data_source, document.training, document.kept_preprocessing)


def load_source(
    source: DataSource, settings: TrainingSettings | None = None, kept: Preprocessing | None = None
) -> Dataset:
    """The settings fix the split, and so the rows that preprocessing is fitted to."""
    settings = settings or TrainingSettings()
    if isinstance(source, BundledData):
        return _load_bundled(source.name, settings)
    needed = needed_columns(source)
    kinds = {name: kind for name, kind in source.kinds.items() if needed is None or name in needed}
    return prepare(read_table(source.origin, source.reading, kinds, needed), source, settings, kept)


def _load_bundled(name: str, settings: TrainingSettings) -> Dataset:
    if name not in BUNDLED:
        raise DataError(
            f"There is no bundled data set {name!r:.80}. The sets are {', '.join(BUNDLED)}."
        )
    features, target = BUNDLED[name].load()
    are_labels = np.all((target >= 0) & (np.mod(target, 1) == 0))
    return Dataset(
        BUNDLED[name].title,
        np.ascontiguousarray(features, "float32" if dtype_for(features) in FLOATS else None),
        target.astype(np.int64 if are_labels else np.float32),
        random_split(len(features), settings),
    )
