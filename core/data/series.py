"""Turns the rows of a series into windows, each of which predicts the row after it."""

import numpy as np

from gradloom.core.data.table import Column, Table
from gradloom.core.dtypes import Array
from gradloom.core.errors import DataError
from gradloom.core.limits import require_memory


def time_order(time: Column | None, rows: int) -> Array:
    """The rows from earliest to latest. One without a date stays after the row before it."""
    if time is None or (is_missing := time.is_missing).all():
        return np.arange(rows)
    dated = np.flatnonzero(~is_missing)
    nearest = np.maximum.accumulate(np.where(is_missing, dated[0], np.arange(rows)))
    return np.argsort(time.values[nearest], kind="stable")


def doubts(table: Table, dates: Column | None) -> list[str]:
    """Signs that the rows are not one series in order."""
    if dates is not None:
        known = dates.values[~dates.is_missing]
        repeats = len(known) - len(np.unique(known))
        advice = "If they belong to several series, give each a file or a column of its own."
        return [f"{repeats:,} dates in {dates.name!r:.80} repeat. {advice}"] if repeats else []
    return [
        f"Column {column.name!r:.80} falls from row to row, but a series is read from the top. "
        "If the newest rows come first, reverse them."
        for column in table.columns[:1]
        if column.kind == "number" and (np.diff(column.values) < 0).all()
    ]


def require_window(rows: int, window: int) -> None:
    if rows <= window:
        raise DataError(
            f"A window of {window:,} needs at least {window + 1:,} rows, but there are {rows:,}."
        )


def windows(encoded: Array, ends: Array, window: int) -> Array:
    """(len(ends), window, width): the rows just before each end."""
    flat = encoded.reshape(len(encoded), -1)
    require_memory(len(ends) * window * (flat[0].nbytes + 8), f"A window of {window:,} rows")
    return np.asarray(flat[ends[:, None] + np.arange(-window, 0)])
