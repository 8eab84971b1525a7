"""A summary of a table, for `gradloom data` and the import dialog."""

from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.encoders import ENCODERS
from gradloom.core.data.missing_marks import LikelyMark, likely_marks
from gradloom.core.data.prose import is_prose, prose_of
from gradloom.core.data.readers.media.medium import Medium, medium_among
from gradloom.core.data.table import Column, Part, Table, cell_text
from gradloom.core.document.sources import Kind, ReadOptions

_HEAD_ROWS, _CELL_CHARACTERS = 20, 1000
_IMAGES = 24


@dataclass(frozen=True)
class ColumnOverview:
    name: str
    kind: Kind
    missing: int
    mean: float | None
    """Of numbers, arrays and images."""
    distinct: int | None
    """None for arrays and images."""
    histogram: tuple[int, ...]
    span: str
    """The range, the commonest labels, or the size."""


@dataclass(frozen=True, eq=False)
class Overview:
    rows: int
    columns: list[ColumnOverview]
    reading: ReadOptions
    notes: list[str]
    sheets: list[str]
    parts: dict[Part, int]
    head: list[list[str]]
    """The first rows. A missing cell is empty."""
    images: list[tuple[Array, str]]
    """uint8 (channels, height, width), each with its label or name."""
    marks: list[LikelyMark]
    """Numbers that seem to stand for missing values. The notes tell of them."""
    text: str = ""
    """The start of a running text, whose rows are its lines."""

    @property
    def medium(self) -> Medium | None:
        """What `images` shows."""
        return medium_among(column.kind for column in self.columns)


def overview(table: Table) -> Overview:
    marks = likely_marks(table)
    shown = range(min(table.rows, _HEAD_ROWS))
    text = prose_of(table.columns[0]) if is_prose(table) else None
    return Overview(
        table.rows if text is None else text.line_count,
        [_describe(column) for column in table.columns],
        table.reading,
        [*table.notes, *(mark.note for mark in marks)],
        list(table.sheets),
        {part: len(rows) for part, rows in table.parts.items()},
        [[cell_text(column, row)[:_CELL_CHARACTERS] for column in table.columns] for row in shown],
        sample_images(table, table.suggested_target),
        marks,
        "" if text is None else "\n".join(text),
    )


def _describe(column: Column) -> ColumnOverview:
    preview = ENCODERS[column.kind].preview(column)
    missing = int(column.is_missing.sum())
    return ColumnOverview(column.name, column.kind, missing, **preview._asdict())


def sample_images(table: Table, target: str | None) -> list[tuple[Array, str]]:
    """Pictures or spectrograms from all over the table, each with its target, or else its name."""
    rows = np.unique(np.linspace(0, table.rows - 1, _IMAGES).astype(int))
    found = (ENCODERS[c.kind].pictures(c, rows) for c in table.columns if c.kind in ENCODERS)
    if (samples := next((pictures for pictures in found if pictures is not None), None)) is None:
        return []
    label = table.find(target or "")
    if label is not None and label.values.ndim == 1:
        return [(sample, cell_text(label, row)) for sample, row in zip(samples, rows, strict=True)]
    names = [table.row_names[row] if table.row_names else "" for row in rows]
    return list(zip(samples, names, strict=True))
