"""Joins a separate file of validation rows to the training table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from gradloom.core.base.array_cache import joined_rows
from gradloom.core.base.errors import DataError
from gradloom.core.data.readers.files import naming, read_table
from gradloom.core.data.readers.label_matching import match_labels
from gradloom.core.data.readers.request import PixelScale
from gradloom.core.data.saved_reading import validation_table
from gradloom.core.data.table import Column, Table, TypedLabels, as_labels
from gradloom.core.document.sources import FileData


def with_validation_file(table: Table, names: Sequence[str], path: Path, source: FileData) -> Table:
    """The named columns of both, with the file's rows last and marked for validation."""
    own = table.require(names)
    kinds = {column.name: column.kind for column in own}
    labels = {column.name: column.labels for column in own}
    scale: PixelScale = next((c.pixel_range for c in own if c.pixel_range), "usual")
    other = validation_table(
        lambda reading: read_table(path, reading, kinds, names, labels, scale),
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
    if first.has_labels:
        return _joined_labels(first, second)
    if first.values.shape[1:] != second.values.shape[1:] or second.labels:
        raise DataError(f"Column {first.name!r:.80} is not of the same kind in both files.")
    values = joined_rows([first.values, second.values], f"Joining {first.name!r:.80} of both files")
    typed = TypedLabels(values, cache(lambda: _joined_labels(as_labels(first), second)))
    offsets = None
    if first.utc_offsets is not None or second.utc_offsets is not None:
        offsets = np.concatenate(
            [
                np.zeros(len(c.values)) if c.utc_offsets is None else c.utc_offsets
                for c in (first, second)
            ]
        )
    typed_labels = typed if first.is_number else None
    return replace(first, values=values, typed=typed_labels, utc_offsets=offsets)


def _joined_labels(first: Column, second: Column) -> Column:
    """Both columns as one, in the first's spellings, with the second's new labels last."""
    second = as_labels(second)
    labels, places = list(first.labels), []
    for label, place in zip(second.labels, match_labels(first.labels, second), strict=True):
        places.append(len(labels) if place is None else place)
        labels += [label] * (place is None)
    values = np.concatenate([first.values, np.array([*places, -1], np.int32)[second.values]])
    return Column(first.name, first.kind, values, labels, match_case=first.match_case)
