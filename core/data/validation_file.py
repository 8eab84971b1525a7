"""Joins a separate file of validation rows to the training table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gradloom.core.data.readers.files import naming, read_table
from gradloom.core.data.readers.joining import joined_columns
from gradloom.core.data.readers.request import PixelScale
from gradloom.core.data.saved_reading import validation_table
from gradloom.core.data.table import Table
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
        columns = [joined_columns(*pair) for pair in zip(own, other.require(names), strict=True)]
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
