"""A series' time of day where it has a column of its own, beside the dates."""

import re
from dataclasses import replace

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.identifiers import words_of
from gradloom.core.data.table import Column, Table

_HOUR, _DAY = 3600, 86_400
_HOUR_NAME = re.compile(r"(hour|hr|hh)( (of (the )?day|ending|beginning))?")
_TIME_LABEL = re.compile(r"([0-9]{1,2})([.:])([0-5][0-9])(?:\2([0-5][0-9]))?")


def times_of_day(column: Column) -> Array | None:
    """In days, if the column holds the likes of 14:30 or 14.30.00, or is named as the hour."""
    is_hour = _HOUR_NAME.fullmatch(words_of(column.name))
    if column.is_date:
        days = column.written_days
    elif column.has_labels:
        seconds = [_label_seconds(label, bool(is_hour)) for label in column.labels]
        if np.isnan(seconds).any():
            return None
        days = np.append(seconds, np.nan)[column.values] / _DAY
    elif column.is_number and is_hour:
        days = column.values.astype(np.float64) * _HOUR / _DAY
    else:
        return None
    known = days[~np.isnan(days)]
    return days if len(known) and known.min() >= 0 and known.max() <= 1 else None


def full_time(table: Table, time: str | None, clock: str | None) -> Column | None:
    """The column `time`, with the times of day in `clock` added, as far as the table has them."""
    dates, hours = (table.find(name) if name else None for name in (time, clock))
    if dates is None or hours is None or (added := times_of_day(hours)) is None:
        return dates
    return replace(dates, values=np.floor(dates.written_days) + added, utc_offsets=None)


def days_and_times(moments: Array, clock: Column) -> tuple[Array, Array]:
    """Whole days, and the seconds into each. Midnight ends a day if the clock runs to 24."""
    known = times_of_day(clock)
    late = int(known is not None and np.nanmax(known) == 1)
    days, seconds = np.divmod(np.rint(moments * _DAY) - late, _DAY)
    return days, seconds + late


def with_later_times(clock: Column, seconds: Array) -> Column:
    """The column with these times of day at its end, in its own form."""
    if not clock.has_labels:
        later = seconds / (_DAY if clock.is_date else _HOUR)
        own = clock.written_days if clock.is_date else clock.values
        return Column(clock.name, clock.kind, np.append(own, later.astype(own.dtype)))
    labels = list(clock.labels)
    places = {_label_seconds(label, True): place for place, label in enumerate(labels)}
    for second in sorted(set(seconds.tolist()) - places.keys()):
        places[second] = len(labels)
        labels.append(_label_like(labels[0], int(second)))
    values = np.append(clock.values, [places[second] for second in seconds.tolist()])
    return Column(clock.name, clock.kind, values.astype(np.int32), labels)


def _label_seconds(label: str, is_hour: bool) -> float:
    if found := _TIME_LABEL.fullmatch(label):
        return int(found[1]) * _HOUR + int(found[3]) * 60 + int(found[4] or 0)
    return int(label) * _HOUR if is_hour and re.fullmatch("[0-9]{1,2}", label) else np.nan


def _label_like(model: str, seconds: int) -> str:
    parts = seconds // _HOUR, seconds // 60 % 60, seconds % 60
    found = _TIME_LABEL.fullmatch(model)
    if found is None:
        return f"{parts[0]:02}"
    return found[2].join(f"{part:02}" for part in parts[: 3 if found[4] else 2])
