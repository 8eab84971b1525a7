"""Drives the doctor in the engine worker, a moment at a time, so that other calls get a turn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from gradloom.core.analysis import Fix
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import number_text
from gradloom.core.cures.report import DoctorProgress, DoctorReport, SuspectRow
from gradloom.core.data import Dataset, leave_out_fix, read_table
from gradloom.core.data.table import cell_text
from gradloom.core.document.document import Document
from gradloom.core.document.sources import DataSource, FileData
from gradloom.core.evaluation.cases import Cases

_MOST_CELLS = 500


@dataclass(frozen=True, eq=False)
class RowView:
    """One row of the data, as its owner knows it."""

    cells: dict[str, str] = field(default_factory=dict)
    """By column name."""
    image: Array | None = None
    """uint8 (channels, height, width)."""


class Examiner:
    """One examination, from its start to its report."""

    def __init__(self, document: Document, dataset: Dataset | None, seconds: float) -> None:
        from gradloom.core.cures.examination import Examination

        self._document, self._dataset = document, dataset
        self._examination = Examination(document, dataset or {}, document.training, seconds)
        self._steps: Iterator[DoctorProgress] = self._examination.run()
        self._report: DoctorReport | None = None

    def advance(self) -> DoctorProgress | DoctorReport:
        return next(self._steps, None) or self.end()

    def end(self) -> DoctorReport:
        self._steps = iter(())
        self._report = self._report or self._examination.report()
        return self._report

    def suspect_views(self) -> list[RowView]:
        source, suspects = self._document.data_source, self.end().suspect_rows
        if source is None or self._dataset is None or not suspects:
            return []
        return row_views(source, self._dataset, suspects)

    def leave_out_fix(self, examples: Sequence[int]) -> Fix | None:
        dataset = self._dataset
        return None if dataset is None else leave_out_fix(self._document, dataset, examples)


def row_views(source: DataSource, dataset: Dataset, rows: Sequence[SuspectRow]) -> list[RowView]:
    examples = np.array([row.example for row in rows])
    if (images := Cases(dataset, examples).images()) is not None:
        return [RowView(image=image) for image in images]
    if isinstance(source, FileData) and dataset.row_names is not None:
        return _file_rows(source, dataset.row_names.rows[examples].tolist())
    if dataset.texts:
        return [RowView(dataset.texts_of(example)) for example in examples]
    values = dataset.features[examples].reshape(len(examples), -1)[:, :_MOST_CELLS].tolist()
    return [
        RowView({f"feature {place}": number_text(x, 4) for place, x in enumerate(row, 1)})
        for row in values
    ]


def _file_rows(source: FileData, rows: Sequence[int]) -> list[RowView]:
    """Read the cells again, since the data set has scaled them, filled gaps and dropped columns."""
    own = read_table(source.origin, source.reading, source.kinds)
    validation, path = own, source.holdout.validation_path
    if path is not None and max(rows) >= own.rows:  # its rows follow those of the training file
        validation = read_table(path, source.reading, is_table=True)
    places = ((own, row) if row < own.rows else (validation, row - own.rows) for row in rows)
    return [
        RowView({column.name: cell_text(column, row) for column in table.columns[:_MOST_CELLS]})
        for table, row in places
    ]
