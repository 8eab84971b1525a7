"""Puts a table's rows in order: series by series, and each from earliest to latest."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed
from gradloom.core.base.formatting import counted
from gradloom.core.data.table import Column, Table, as_labels

_MOST_NAMED = 5


def time_order(time: Column | None, rows: int) -> Array:
    """The rows from earliest to latest. One without a date stays after the row before it."""
    if time is None or time.is_missing.all():
        return np.arange(rows)
    return np.argsort(_filled(time.values), kind="stable")


def _filled(dates: Array) -> Array:
    is_missing = np.isnan(dates)
    nearest = np.where(is_missing, is_missing.argmin(), np.arange(len(dates)))
    return np.asarray(dates[np.maximum.accumulate(nearest)])


def _evenly_spaced(time: Column) -> Array:
    """Hours are even in UTC, but days and months by the clock that they were written in."""
    if time.utc_offsets is None:
        return time.values
    written = time.values + time.utc_offsets
    times_of_day = np.round(written[~time.is_missing], 6) % 1
    return written if np.ptp(times_of_day) < 1e-5 else time.values


def series_column(table: Table, name: str) -> Column:
    """The column that says which series each row is of, as a category."""
    (column,) = table.require([name])
    if not (column.has_labels or column.is_number):
        raise DataError(f"Column {column.name!r:.80} holds {column.kind}s, which name no series.")
    column = replace(as_labels(column), kind="category")
    if len(empty := np.flatnonzero(column.is_missing)):
        raise DataError(
            f"Column {column.name!r:.80} names the series, but is empty in "
            f"{counted(len(empty), 'row')}, first in row {empty[0] + 1:,}. Fill it in."
        )
    return column


@dataclass(frozen=True, eq=False)
class Ordering:
    """A table's rows in order. A place is a position in that order, and indexes each array."""

    rows: Array
    series: Array
    """Indices into `labels`, which never fall."""
    parts: Array
    """0, or the number of the part that the source itself sets apart. Those end their series."""
    dates: Array | None
    """An undated row has the date of the one before it."""
    labels: tuple[str, ...] = ()
    """The names of the series, if a column has them."""

    @classmethod
    def of(cls, table: Table, time: Column | None, names: Column | None) -> "Ordering":
        series = np.zeros(table.rows, np.int32) if names is None else names.values
        parts, dates = np.zeros(table.rows, np.int8), None
        for number, rows in enumerate(table.parts.values(), 1):
            parts[rows] = number
        rows = np.argsort(series, kind="stable")
        if time is not None and not time.is_missing.all():
            dates, times = np.empty(table.rows), _evenly_spaced(time)
            for own in np.split(rows, np.flatnonzero(np.diff(series[rows])) + 1):
                dates[own] = _filled(times[own])
            dates[np.isnan(dates)] = np.nanmin(dates)
        rows = np.lexsort((parts, series) if dates is None else (dates, parts, series))
        labels = () if names is None else tuple(names.labels)
        return cls(rows, series[rows], parts[rows], None if dates is None else dates[rows], labels)

    @cached_property
    def bounds(self) -> Array:
        """The first place of each series that has rows, and the place after the last."""
        return np.append(np.flatnonzero(np.diff(self.series, prepend=-1)), len(self.rows))

    @property
    def spans(self) -> list[slice]:
        """The places of each series."""
        return [slice(*pair) for pair in pairwise(self.bounds.tolist())]

    @cached_property
    def firsts(self) -> Array:
        """For each place, the first of its series."""
        return np.repeat(self.bounds[:-1], np.diff(self.bounds))

    @cached_property
    def moments(self) -> Array:
        """For each place, a number that rises with time, and is equal where series meet.

        Without dates, all series are taken to start and to end together.
        """
        places, lengths = np.arange(len(self.rows)), np.diff(self.bounds)
        if len(lengths) == 1:
            return places
        times = self.dates
        if times is None:
            times = (places - self.firsts + 1) / np.repeat(lengths, lengths)
        ranks = np.unique(times, return_inverse=True)[1]
        return np.asarray(ranks + self.parts.astype(np.int64) * len(places))

    def named(self, places: Array) -> str:
        """The series of these places, for a message."""
        return listed([self.labels[index] for index in np.unique(self.series[places])], _MOST_NAMED)

    def require_rows(self, needed: int, subject: str) -> None:
        if (longest := int(np.diff(self.bounds).max())) < needed:
            found = "the longest series has" if self.labels else "there are"
            raise DataError(f"{subject} needs at least {needed:,} rows, but {found} {longest:,}.")
