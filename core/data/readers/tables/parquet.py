"""Reads a Parquet file. Its numbers and dates keep their types, and its text is judged as any."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from gradloom.core.base.array_cache import new_array
from gradloom.core.base.errors import DataError, FileError
from gradloom.core.base.limits import require_memory
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.tables.columns import ColumnReader
from gradloom.core.data.readers.tables.layout import distinct_names, require_width
from gradloom.core.data.readers.tables.numbers import are_long_codes, missing_values, narrowed
from gradloom.core.data.readers.tables.rows import Batch
from gradloom.core.data.table import Column, Table
from gradloom.core.document.sources import Kind

_MICROSECONDS_A_DAY = 86_400e6
_CELLS_AT_ONCE = 2_000_000
_BYTES_A_CELL = 8
_WORKING_BYTES_A_CELL = 24
_PANDAS_INDEX = "__index_level_0__"


def read(request: ReadRequest) -> Table:
    try:
        file = pl.scan_parquet(request.path, glob=False, hive_partitioning=False)
        return read_typed(file, request)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise FileError(f"It is not a Parquet file, or is damaged ({cause:.120}).") from None


def read_typed(file: pl.LazyFrame, request: ReadRequest) -> Table:
    """The table of columns that already have types, as those of a DataFrame do too."""
    schema, rows = file.collect_schema(), file.select(pl.len()).collect().item()
    if not rows:
        raise DataError("It has no rows.")
    require_width(len(schema))
    stored = [
        name for name, dtype in schema.items() if name != _PANDAS_INDEX or not dtype.is_integer()
    ]
    names = distinct_names([" ".join(name.split()) for name in stored])
    lists_all = request.lists_all(names)
    chosen = {s: n for s, n in zip(stored, names, strict=True) if lists_all or request.wants(n)}
    widths = [_width(file, place, schema[s]) for place, s in enumerate(schema) if s in chosen]
    numbers = sum(schema[name].is_numeric() for name in chosen)
    held = _BYTES_A_CELL * (sum(widths) - numbers)
    require_memory(rows * (held + _WORKING_BYTES_A_CELL * max(widths, default=0)), "Reading it")
    rooms = iter(new_array((numbers, rows), np.float32, "Reading it"))
    typed = ColumnReader([], request, "Row", expects_point=True)
    columns: dict[str, Column] = {}
    texts: list[pl.Series] = []
    kinds = dict(request.kinds)
    for cells in _columns(file, chosen, rows, request):
        name, dtype = cells.name, cells.dtype
        kind = request.kind_of(name) if request.wants(name) else None
        if (column := _typed_column(cells, kind, typed)) is not None:
            if dtype.is_numeric() and column.values.dtype == np.float32:
                (room := next(rooms))[:] = column.values
                column = replace(column, values=room)
            columns[name] = column
        elif dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            if request.wants(name):
                typed.notes.append(f"Column {name!r:.60} was left out, as it holds {dtype!s:.60}.")
        else:
            if kind is None and dtype in (pl.Categorical, pl.Enum):
                kinds[name] = "category"
            texts.append(_as_text(cells))
    notes = typed.notes
    if texts:
        text_names = [cells.name for cells in texts]
        only = [name for name in text_names if request.wants(name)]
        reader = ColumnReader(text_names, replace(request, kinds=kinds, only=only), "Row", True)
        batch = Batch(pl.DataFrame(texts), np.arange(1, rows + 1), 1, np.zeros(rows, bool))
        columns |= {column.name: column for column in reader.read(lambda _: [batch]).values()}
        notes += reader.notes
    if not columns:
        raise DataError("It has no column of numbers, dates or text.")
    return Table([columns[name] for name in names if name in columns], request.reading, notes)


def _width(file: pl.LazyFrame, place: int, dtype: pl.DataType) -> int:
    """A cell's room in numbers. For lists, only reading the first row can tell."""
    if dtype not in (pl.List, pl.Array):
        return 1 if dtype.is_numeric() else 2
    cells = file.select(pl.nth(place)).head(1).collect().to_series()
    while cells.dtype in (pl.List, pl.Array):
        cells = cells.explode()
    return len(cells)


def _columns(
    file: pl.LazyFrame, names: dict[str, str], rows: int, request: ReadRequest
) -> Iterator[pl.Series]:
    """Yields the columns, read a few at a time so that the file is never in memory whole."""
    # By place, since polars takes a name such as "*" for a pattern.
    places = [place for place, name in enumerate(file.collect_schema()) if name in names]
    report, step = request.reporter(len(places)), _CELLS_AT_ONCE // rows + 1
    for start in range(0, len(places), step):
        part = file.select(pl.nth(places[start : start + step])).collect()
        for cells in part:
            if len(cells) != rows:
                raise FileError(f"It is damaged: it declares {rows:,} rows but has {len(cells):,}.")
            yield cells.alias(names[cells.name])
        report(start + step)


def _typed_column(cells: pl.Series, kind: Kind | None, reader: ColumnReader) -> Column | None:
    name, dtype = cells.name, cells.dtype
    if dtype in (pl.Date, pl.Datetime) and kind in (None, "date"):
        moments, offsets = cells.dt.epoch("us"), None
        if getattr(dtype, "time_zone", None):
            written = cells.dt.replace_time_zone(None).dt.epoch("us")
            offsets = (written - moments).fill_null(0).to_numpy() / _MICROSECONDS_A_DAY
        return Column(name, "date", moments.to_numpy() / _MICROSECONDS_A_DAY, utc_offsets=offsets)
    if dtype in (pl.List, pl.Array):
        return _array_column(cells)
    if dtype == pl.Duration:
        cells = _seconds(cells)
    if not cells.dtype.is_numeric() or kind not in (None, "number"):
        return None
    values = cells.cast(pl.Float64).to_numpy(writable=True)
    is_whole = cells.dtype.is_integer() or getattr(cells.dtype, "scale", None) == 0
    if kind is None and is_whole and are_long_codes(name, values):
        return None  # as text, they keep every digit
    if len(infinite := np.flatnonzero(np.isinf(values))):
        reader.note_strays(
            name, infinite, cells.gather(infinite).cast(pl.String), "a finite number"
        )
        values[infinite] = np.nan
    if reader.reading.missing:
        values[np.isin(values, missing_values(reader.reading.missing))] = np.nan
    return Column(name, "number", narrowed(values))


def _as_text(cells: pl.Series) -> pl.Series:
    """A column as text.

    Whole floats lose their '.0': pandas stores integers so where one is missing.
    """
    if cells.dtype == pl.Duration:
        cells = _seconds(cells)
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def _seconds(cells: pl.Series) -> pl.Series:
    return cells.dt.total_microseconds() / 1e6


def _array_column(cells: pl.Series) -> Column | None:
    """A column of lists as an array; None unless all its rows hold numbers in one shape."""
    flat, shape = cells.drop_nulls(), []
    while flat.dtype in (pl.List, pl.Array):
        lists = flat.arr.to_list() if flat.dtype == pl.Array else flat
        lengths = lists.list.len().unique()
        if len(lengths) != 1 or not lengths[0]:
            return None
        shape.append(lengths[0])
        flat = lists.list.explode()
    if not (flat.dtype.is_numeric() or flat.dtype == pl.Boolean):
        return None
    require_memory(_WORKING_BYTES_A_CELL * len(cells) * math.prod(shape), f"{cells.name!r:.60}")
    numbers = narrowed(flat.cast(pl.Float64).to_numpy()).reshape(-1, *shape)
    values = np.full((len(cells), *shape), np.nan, numbers.dtype)
    values[cells.is_not_null().to_numpy()] = np.where(np.isinf(numbers), np.nan, numbers)
    return Column(cells.name, "array", values)
