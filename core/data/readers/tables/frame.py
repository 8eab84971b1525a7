"""Reads a pandas or polars DataFrame as the file that it came from would be read.

A pandas column goes through NumPy, since polars' own conversion needs pyarrow.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.formatting import counted
from gradloom.core.data.readers.frames import Frame
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.tables.layout import distinct_names
from gradloom.core.data.readers.tables.parquet import read_typed
from gradloom.core.data.table import Table, name_key

_LOST_LABELS = ("None", "NA", "N/A", "n/a", "NULL", "null")
"""Labels that pandas reads as missing values."""
_UNNAMED = re.compile(r"Unnamed: \d+")


def read_frame(frame: Frame, request: ReadRequest) -> Table:
    notes: list[str] = []
    try:
        if frame.library == "polars":
            columns, has_names = _of_polars(frame.cells.lazy().collect(), request)
        else:
            columns, has_names = _of_pandas(frame.cells, request, notes)
        if not columns:
            raise DataError("It has no columns.")
        table = read_typed(pl.DataFrame(list(map(_plain_dates, columns))).lazy(), request)
    except pl.exceptions.PolarsError as error:
        raise DataError(f"polars says: {str(error).splitlines()[0]:.200}") from None
    # As in a text file, the saved options then settle its decimal mark and unnamed columns.
    reading = replace(table.reading, header=int(has_names))
    return replace(table, reading=reading, notes=[*notes, *table.notes])


def _of_polars(frame: pl.DataFrame, request: ReadRequest) -> tuple[list[pl.Series], bool]:
    columns = [
        _of_cells(cells.name, cells.to_list(), cells.is_null().to_numpy())
        if cells.dtype == pl.Object
        else cells
        for cells in frame
    ]
    for first in (0, 1):
        if _are_places(frame.columns, request, "column_{}", first):
            return [cells.alias(f"column {n}") for n, cells in enumerate(columns, 1)], False
    return columns, True


def _of_pandas(frame: Any, request: ReadRequest, notes: list[str]) -> tuple[list[pl.Series], bool]:
    names = [_name(label, request) for label in frame.columns]
    columns = [frame.iloc[:, place] for place in range(len(names))]
    has_names = not _are_places(names, request, "{}", 0)
    if has_names:
        for name, cells in _index_columns(frame.index, names, request).items():
            names, columns = [*names, name], [*columns, cells]
    converted = []
    for name, cells in zip(
        distinct_names([name * has_names for name in names]), columns, strict=True
    ):
        if request.wants(name):
            converted.append(_with_lost_label(_of_series(name, cells), request, notes))
        else:
            converted.append(pl.Series(name, dtype=pl.String).extend_constant(None, len(frame)))
    return converted, has_names


def _are_places(names: list[str], request: ReadRequest, form: str, first: int) -> bool:
    """Whether the names only count the columns, as those of a file without a header do."""
    are_counted = names == [form.format(first + place) for place in range(len(names))]
    is_known = not request.known_names.isdisjoint(names) or not set(request.kinds).isdisjoint(names)
    return are_counted and not is_known


def _name(label: object, request: ReadRequest) -> str:
    parts = map(_text, label if isinstance(label, tuple) else [label])
    name = " ".join(" ".join(parts).split())
    return "" if _UNNAMED.fullmatch(name) and name_key(name) not in request.known_names else name


def _index_columns(index: Any, names: list[str], request: ReadRequest) -> dict[str, Any]:
    """The levels of the index that the model knows as columns, such as a series' dates."""
    lacking = request.known_names - set(map(name_key, names))
    dates = [n for n, kind in request.kinds.items() if kind == "date" and name_key(n) in lacking]
    found = {}
    for level, label in enumerate(index.names):
        cells = index.get_level_values(level).to_series()
        if label is not None and name_key(_text(label)) in lacking:
            found[_text(label)] = cells
        elif label is None and cells.dtype.kind == "M" and len(dates) == 1:
            found[dates[0]] = cells
    return found


def _of_series(name: str, cells: Any) -> pl.Series:
    is_missing, kind = np.asarray(cells.isna(), bool), cells.dtype.kind
    # Dates with a zone go as text, which keeps both their moment and their local hour.
    if kind == "M" and isinstance(cells.dtype, np.dtype):
        values = cells.to_numpy("datetime64[us]", na_value=np.datetime64("NaT", "us"))
    elif kind == "m":
        values = cells.to_numpy("timedelta64[us]", na_value=np.timedelta64("NaT", "us"))
    elif kind == "f":
        exact = np.float32 if getattr(cells.dtype, "itemsize", 0) == 4 else np.float64
        values = cells.to_numpy(exact, na_value=np.nan)
    elif kind in "iub":
        exact_type = {"i": np.int64, "u": np.uint64, "b": np.bool_}[kind]
        values = cells.to_numpy(exact_type, na_value=0)
    else:
        return _of_cells(name, cells.tolist(), is_missing)
    return pl.Series(name, np.array(values)).scatter(np.flatnonzero(is_missing), None)


def _of_cells(name: str, cells: list[object], is_missing: Array) -> pl.Series:
    """Any Python objects: as lists of numbers if all are such, and else as text."""
    known = [None if gap else cell for cell, gap in zip(cells, is_missing.tolist(), strict=True)]
    if _are_arrays(cell for cell in known if cell is not None):
        try:
            lists = [None if c is None else np.asarray(c, np.float64).tolist() for c in known]
            return pl.Series(name, lists)
        except (TypeError, ValueError):
            raise DataError(f"Column {name!r:.60} holds lists that are not of numbers.") from None
    return pl.Series(name, [None if cell is None else _text(cell) for cell in known], pl.String)


def _are_arrays(cells: Iterable[object]) -> bool:
    kinds = set(map(type, cells))
    return bool(kinds) and kinds <= {list, tuple, np.ndarray}


def _text(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else str(cell).removesuffix(".0")
    return str(cell)


def _plain_dates(cells: pl.Series) -> pl.Series:
    """Midnights as days, which is how a file spells them if they serve as labels."""
    if cells.dtype != pl.Datetime or getattr(cells.dtype, "time_zone", None):
        return cells
    return cells.dt.date() if (cells.dt.truncate("1d") == cells).all() else cells


def _with_lost_label(cells: pl.Series, request: ReadRequest, notes: list[str]) -> pl.Series:
    """The column with the label, such as 'None', that pandas has taken for a missing value."""
    lost = [label for label in _LOST_LABELS if label in request.labels_of(cells.name)]
    if len(lost) != 1 or not cells.has_nulls():
        return cells
    text = cells.cast(pl.String)
    if (text == lost[0]).any():  # so its gaps are real ones
        return cells
    notes.append(
        f"Column {cells.name!r:.60} is taken as {lost[0]!r} in "
        f"{counted(cells.null_count(), 'empty row')}, since the model knows that label and pandas "
        "reads it as missing."
    )
    return (text.str.strip_suffix(".0") if cells.dtype.is_float() else text).fill_null(lost[0])
