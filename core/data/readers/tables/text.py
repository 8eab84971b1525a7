"""Reads CSV, TSV and other delimited text a block at a time, so that it is never all in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import MAX_LINE_BYTES, format_bytes
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.tables.decoding import TextFile
from gradloom.core.data.readers.tables.grid import read_grid
from gradloom.core.data.readers.tables.layout import SAMPLE_ROWS, find_layout, require_width
from gradloom.core.data.readers.tables.records import (
    require_short_line,
    split_batches,
    split_sample,
)
from gradloom.core.data.readers.tables.rows import Batch
from gradloom.core.data.readers.tables.separator import (
    checked_separator,
    declared_separator,
    find_separator,
)
from gradloom.core.data.readers.tables.spellings import CellMark
from gradloom.core.data.table import Table

_SAMPLE_BYTES = 128 * 1024
_FEWEST_SAMPLE_LINES = 12
_LARGEST_SAMPLE_BYTES = 2 * MAX_LINE_BYTES


def read(request: ReadRequest) -> Table:
    reading = request.reading
    file = TextFile(request.path, reading.encoding)
    sample = _first_lines(file, max(reading.header or 0, 0))
    # Before the separator is sought, as that splits the sample in several ways.
    for line in sample.splitlines():
        if b'"' not in line:
            require_width(max(map(line.count, b",;\t|")) + 1)
    if declared := declared_separator(sample):
        sample = sample[sample.index(b"\n") :]
    separator = checked_separator(
        reading.separator or declared or find_separator(sample, request.known_names)
    )
    layout = find_layout(
        split_sample(sample, separator), reading.header, request.known_names, "Line"
    )

    def batches(settled: Mapping[int, CellMark]) -> Iterator[Batch]:
        return split_batches(file.blocks(), separator, layout, settled)

    # Where decimal commas are the custom, spreadsheets part cells with semicolons or tabs.
    table = read_grid(batches, layout, request, "Line", expects_point=separator not in ";\t")
    reading = replace(table.reading, separator=separator, encoding=file.encoding or "utf-8")
    return replace(table, reading=reading, notes=[*file.notes, *table.notes])


def _first_lines(file: TextFile, skipped: int) -> bytes:
    """Enough to judge the layout by, after `skipped` lines. They end in a line feed."""
    data = b""
    for block, share in file.blocks():
        data += block + b"\n" * (share == 1)
        if data.lstrip().count(b"\n") > skipped + _FEWEST_SAMPLE_LINES:
            break
        require_short_line(len(data) - data.rfind(b"\n"))
        if len(data) > _LARGEST_SAMPLE_BYTES:
            limit = format_bytes(_LARGEST_SAMPLE_BYTES)
            raise DataError(f"Its header and first rows must lie within the limit of {limit}.")
    end = len(data) - len(data.lstrip())
    for line in range(skipped + SAMPLE_ROWS):
        is_enough = end > _SAMPLE_BYTES and line > skipped + _FEWEST_SAMPLE_LINES
        if is_enough or not (following := data.find(b"\n", end) + 1):
            break
        end = following
    return data[:end]
