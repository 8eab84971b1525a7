"""Makes a Table of the rows below a header, for text files and sheets alike."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradloom.core.base.errors import DataError
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.tables.columns import ColumnReader
from gradloom.core.data.readers.tables.layout import Layout, distinct_names
from gradloom.core.data.readers.tables.rows import Batch, Batches, data_rows
from gradloom.core.data.table import Column, Table, name_key


def read_grid(
    batches: Batches,
    layout: Layout,
    request: ReadRequest,
    unit: str,
    expects_point: bool,
) -> Table:
    names, row_notes = distinct_names(layout.names), list[str]()
    reader = ColumnReader(names, request, unit, expects_point)
    columns = reader.read(
        lambda settled: _reported(data_rows(batches(settled), layout, unit, row_notes), request)
    )
    notes = [*layout.notes, *dict.fromkeys(row_notes)]
    for place, column in list(columns.items()):
        given = layout.names[place]
        if name_key(column.name) in request.known_names or given not in ("", "Unnamed: 0"):
            if given and given != column.name and request.wants(column.name):
                notes.append(f"A further column named {given!r:.60} is called {column.name!r:.70}.")
        elif layout.header and column.is_missing.all():
            del columns[place]
        elif layout.header and place == 0 and len(columns) > 1 and _numbers_rows(column):
            notes.append("The first column has no name and numbers the rows, so it was left out.")
            del columns[place]
    if not columns:
        raise DataError("It has no values.")
    reading = replace(reader.reading, header=layout.header)
    return Table(list(columns.values()), reading, [*notes, *reader.notes])


def _numbers_rows(column: Column) -> bool:
    values = column.values
    is_whole = column.kind == "number" and bool(((values >= 0) & (values % 1 == 0)).all())
    return is_whole and len(np.unique(values)) == len(values)


def _reported(batches: Iterator[Batch], request: ReadRequest) -> Iterator[Batch]:
    size = request.path.stat().st_size
    report = request.reporter(size)
    for batch in batches:
        yield batch
        report(int(batch.share * size))
