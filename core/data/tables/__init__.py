"""Reads text tables, workbooks and Parquet files. polars is imported once one is read."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gradloom.core.data.table import Column, Table, fold, number_label
from gradloom.core.graph.sources import Kind, Reading

if TYPE_CHECKING:
    import polars as pl


def read_text_table(
    path: Path, reading: Reading, kinds: Mapping[str, Kind], only: Collection[str] | None = None
) -> Table:
    import polars as pl

    data = path.read_bytes()
    separator = reading.separator or max(",;\t", key=data[:4096].decode(errors="ignore").count)
    frame = pl.read_csv(
        data,
        separator=separator,
        null_values=["NA", "?"],
        infer_schema_length=None,
        try_parse_dates=True,
    )
    return _table(frame, replace(reading, separator=separator, header=1, decimal="."), kinds)


def read_workbook(
    path: Path, reading: Reading, kinds: Mapping[str, Kind], only: Collection[str] | None = None
) -> Table:
    import polars as pl
    from python_calamine import CalamineWorkbook

    names, *rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()
    frame = pl.DataFrame(rows, [str(name) for name in names], orient="row", strict=False)
    return _table(frame, reading, kinds)


def read_parquet(
    path: Path, reading: Reading, kinds: Mapping[str, Kind], only: Collection[str] | None = None
) -> Table:
    import polars as pl

    return _table(pl.read_parquet(path, glob=False), reading, kinds)


def _table(frame: "pl.DataFrame", reading: Reading, kinds: Mapping[str, Kind]) -> Table:
    forced = {fold(name): kind for name, kind in kinds.items()}
    return Table([_column(cells, forced.get(fold(cells.name))) for cells in frame], reading)


def _column(cells: "pl.Series", kind: Kind | None) -> Column:
    if cells.dtype.is_temporal():
        return Column(cells.name, "date", cells.dt.epoch("s").to_numpy() / 86400)
    if cells.dtype.is_numeric() and kind in (None, "number"):
        return Column(cells.name, "number", cells.to_numpy().astype(np.float32))
    distinct = cells.drop_nulls().unique().sort().to_list()
    places = {value: place for place, value in enumerate(distinct)}
    codes = np.array([places.get(value, -1) for value in cells], np.int32)
    labels = [value if isinstance(value, str) else number_label(value) for value in distinct]
    guess: Kind = "category" if 2 * len(labels) <= len(cells) else "text"
    return Column(cells.name, kind or guess, codes, labels)
