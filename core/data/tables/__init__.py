"""Reads text tables, workbooks and Parquet files. polars is imported once one is read.

`kinds` forces columns' kinds. `only` lists the columns that matter; the others raise nothing.
"""

from collections.abc import Collection, Mapping
from pathlib import Path

from gradloom.core.data.table import Table
from gradloom.core.data.tables.request import Request
from gradloom.core.graph.sources import Kind, Reading


def read_text_table(
    path: Path, reading: Reading, kinds: Mapping[str, Kind], only: Collection[str] | None = None
) -> Table:
    from gradloom.core.data.tables import text

    return text.read(Request(path, reading, kinds, only))


def read_workbook(
    path: Path, reading: Reading, kinds: Mapping[str, Kind], only: Collection[str] | None = None
) -> Table:
    from gradloom.core.data.tables import workbook

    return workbook.read(Request(path, reading, kinds, only))


def read_parquet(
    path: Path, reading: Reading, kinds: Mapping[str, Kind], only: Collection[str] | None = None
) -> Table:
    from gradloom.core.data.tables import parquet

    return parquet.read(Request(path, reading, kinds, only))
