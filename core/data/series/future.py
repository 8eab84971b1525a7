"""The rows of a further file that a series' model answers for, with those beyond its end."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed
from gradloom.core.base.formatting import counted
from gradloom.core.base.limits import require_memory
from gradloom.core.data.series.cadence import Cadence, order_notes
from gradloom.core.data.series.clock import (
    days_and_times,
    full_time,
    times_of_day,
    with_later_times,
)
from gradloom.core.data.series.ordering import Ordering, series_column
from gradloom.core.data.table import Column, Table
from gradloom.core.document.preprocessing import Preprocessing

_BYTES_A_ROW = 256


@dataclass(frozen=True, eq=False)
class Future:
    """One example for each row that gets a prediction. The forecasts come last, in turn.

    A row within the known values is predicted one step ahead. Beyond them, a whole horizon is
    forecast from one window, and goes into the window of the next.
    """

    table: Table
    """With any added rows at its end."""
    order: Array
    """The table's row at each place. A series' last is repeated where a window reaches past it."""
    origins: Array
    """For each example, the place of the row after its window."""
    steps: Array
    """How far from its origin the row that it stands for is."""
    leads: Array
    """How many rows after the last known target that row is; 0 if it is no forecast."""
    past_rows: Array
    """The rows before the forecasts."""
    windowed_rows: Array
    """Those, and the forecast rows that a later window holds."""
    warnings: list[str]

    @property
    def rows(self) -> Array:
        return np.asarray(self.order[self.origins + self.steps])


def future_of(table: Table, fitted: Preprocessing, used: Collection[str]) -> Future:
    """`used` names the columns that the model's Inputs take."""
    window, horizon = fitted.window, fitted.steps_forecast
    time = full_time(table, fitted.time, fitted.clock)
    names = series_column(table, fitted.series_id) if fitted.series_id else None
    ordering = Ordering.of(replace(table, parts={}), time, names)
    ordering.require_rows(window + (not fitted.horizon), f"A window of {window:,}")
    firsts, lengths = ordering.bounds[:-1], np.diff(ordering.bounds)
    targets = [column for t in fitted.targets if (column := table.find(t.name)) is not None]
    known = _known_lengths(targets, ordering)
    if not (fitted.horizon or names):
        known = np.maximum(known, window)  # an empty value counts as the mean
    is_long = (known >= window) & (lengths + fitted.horizon > window)
    if not is_long.any():
        found = "the longest series has" if names else "there are"
        raise DataError(
            f"A forecast needs {counted(window, 'row')} that have the target, "
            f"but {found} {known.max():,}."
        )
    each = " of each series" if names else ""
    warnings = [f"The first {window:,} rows{each} have no window, so no prediction."]
    warnings += order_notes(table, time, ordering) if time else []
    if not is_long.all():
        warnings.append(
            f"Too short for a window of {window:,}, so without a prediction: the series "
            f"{ordering.named(firsts[~is_long])}."
        )
    added = np.where(is_long, np.maximum(known + fitted.horizon - lengths, 0), 0)
    cadence = Cadence.of(ordering) if added.any() else None
    timing = fitted.time, fitted.clock
    planned = [n for n in fitted.known_ahead if n in used and (n not in timing or not cadence)]
    lacks_rows = added > 0
    if not fitted.horizon and (known == lengths).all():
        planned, lacks_rows = [name for name in planned if name not in timing], is_long
    if planned and lacks_rows.any():
        whose = f" They are lacking for {ordering.named(firsts[lacks_rows])}." if names else ""
        warnings.append(
            f"To forecast {counted(horizon, 'step')} beyond the end, the model needs "
            f"{listed(planned)} there. End the file with {counted(horizon, 'row')}"
            f"{' for each series' if names else ''} in which the target is empty and "
            f"{listed(planned)} filled in.{whose}"
        )
        added[:] = 0
    require_memory(_BYTES_A_ROW * int(added.sum()), f"A horizon of {horizon:,} rows")
    padding, new_row = max(fitted.rows_ahead - 1, 0), table.rows
    order, examples, past, windowed, place = [], [], [], [], 0
    for span, given, more in zip(ordering.spans, known.tolist(), added.tolist(), strict=True):
        rows = np.append(ordering.rows[span], np.arange(new_row, new_row + more))
        own = np.arange(window if given >= window else len(rows), len(rows))
        leads = np.maximum(own - given + 1, 0)
        steps = np.where(leads > 0, (leads - 1) % horizon, 0)
        examples.append(np.stack([place + own - steps, steps, leads]))
        past.append(rows[:given])
        windowed.append(rows[: max((own - steps).max(initial=0), given)])
        order.append(np.append(rows, np.full(padding, rows[-1])))
        place, new_row = place + len(order[-1]), new_row + more
    origins, steps, leads = np.concatenate(examples, axis=1)
    turns = np.argsort(leads, kind="stable")
    if added.any():
        table = _extended(table, ordering, added, fitted, cadence)
    places, before, within = map(np.concatenate, (order, past, windowed))
    return Future(
        table,
        places,
        origins[turns],
        steps[turns],
        leads[turns],
        before,
        within,
        warnings,
    )


def _known_lengths(targets: Sequence[Column], ordering: Ordering) -> Array:
    """For each series, its rows up to the last that has a target."""
    if not targets:
        return np.diff(ordering.bounds)
    is_given = np.any([~target.is_missing[ordering.rows] for target in targets], axis=0)
    lengths = np.where(is_given, np.arange(len(is_given)) - ordering.firsts + 1, 0)
    return np.maximum.reduceat(lengths, ordering.bounds[:-1])


def _extended(
    table: Table,
    ordering: Ordering,
    added: Array,
    fitted: Preprocessing,
    cadence: Cadence | None,
) -> Table:
    """With further rows for each series, which are empty but for its name and their dates."""
    lasts = np.repeat(ordering.bounds[1:] - 1, added)
    last_rows = ordering.rows[lasts]
    time, clock, names = (
        table.find(n or "") for n in (fitted.time, fitted.clock, fitted.series_id)
    )
    later, longer_clock = None, None
    if time is not None and cadence is not None and (dates := ordering.dates) is not None:
        pairs = zip(ordering.spans, added.tolist(), strict=True)
        later = np.concatenate([cadence.after(dates[span], count) for span, count in pairs])
        if clock is not None and times_of_day(clock) is not None:
            later, seconds = days_and_times(later, clock)
            later -= np.nan_to_num((time.written_days - time.values)[last_rows])
            longer_clock = with_later_times(clock, seconds)
        else:
            later += np.nan_to_num(time.values[last_rows] - dates[lasts])  # the time zone

    def further(column: Column) -> Array:
        if column is names:
            return np.asarray(column.values[last_rows])
        if column is time and later is not None:
            return later
        shape = len(last_rows), *column.values.shape[1:]
        return np.full(shape, -1, np.int32) if column.has_labels else np.full(shape, np.nan, "f")

    rows = np.append(np.arange(table.rows), last_rows)
    columns = [
        longer_clock
        if c is clock and longer_clock is not None
        else replace(c.take(rows), values=np.concatenate([c.values, further(c)]))
        for c in table.columns
    ]
    return replace(table, columns=columns)
