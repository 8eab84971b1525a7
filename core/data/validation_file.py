"""Joins a separate file of validation rows to the training table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gradloom.core.data.encoding import UNSEEN, as_labels, label_places
from gradloom.core.data.files import naming, read_table
from gradloom.core.data.saved_reading import validation_table
from gradloom.core.data.table import Column, Table
from gradloom.core.errors import DataError
from gradloom.core.graph.preprocessing import Labels
from gradloom.core.graph.sources import FileData


def with_validation_file(table: Table, names: Sequence[str], path: Path, source: FileData) -> Table:
    """The named columns of both, with the file's rows last and marked for validation."""
    own = table.require(names)
    kinds = {column.name: column.kind for column in own}
    labels = {column.name: column.labels for column in own}
    other = validation_table(
        lambda reading: read_table(path, reading, kinds, names, labels),
        replace(table, columns=own),
        source,
    )
    with naming(path):
        columns = [_joined(*pair) for pair in zip(own, other.require(names), strict=True)]
    added = np.arange(table.rows, table.rows + other.rows)
    ours = table.row_names or [f"row {row + 1}" for row in range(table.rows)]
    theirs = other.row_names or [f"row {row + 1}" for row in range(other.rows)]
    return Table(
        columns,
        table.reading,
        [*table.notes, *(f"In {path.name}: {note}" for note in other.notes)],
        [*ours, *(f"{path.name}, {name}" for name in theirs)],
        {**table.parts, "validation": added},
    )


def _joined(first: Column, second: Column) -> Column:
    if first.kind not in ("category", "text"):
        if first.values.shape[1:] != second.values.shape[1:] or second.labels:
            raise DataError(f"Column {first.name!r:.80} is not of the same kind in both files.")
        return replace(first, values=np.concatenate([first.values, second.values]))
    second = as_labels(second)
    known = Labels(first.name, (*first.labels,) or ("",), (0,) * max(len(first.labels), 1))
    is_new = label_places(known, replace(second, values=np.arange(len(second.labels)))) == UNSEEN
    labels = (*first.labels, *(x for x, new in zip(second.labels, is_new, strict=True) if new))
    places = label_places(Labels(first.name, labels, (0,) * len(labels)), second)
    return Column(first.name, first.kind, np.concatenate([first.values, places]), labels)
