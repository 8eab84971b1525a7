"""The rhythm of a series' dates, by which gaps are found and later dates are made."""

from dataclasses import dataclass, replace

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import counted
from gradloom.core.data.encoders import DateEncoder, Encoder
from gradloom.core.data.series.ordering import Ordering
from gradloom.core.data.table import Column, Table, date_text

_HOUR, _DAY, _WEEK = 3600, 86_400, 7 * 86_400
_DAYS_A_MONTH = 30.44
_SHORTEST_MONTHLY_STEP = 28.5 * _DAY  # four weeks are no month
_THURSDAY, _SATURDAY, _SUNDAY = 3, 5, 6
_CLOCK_MONTHS = (3, 4, 9, 10, 11)
_LAST_CLOCK_HOUR = 4
_SHORTEST_WEEKLY_STEP = 60
# If fewer steps than this share are of the usual length, there is no rhythm to have gaps in.
_LEAST_REGULAR = 0.5
_FEWEST_YEARS = 2.5


@dataclass(frozen=True, eq=False)
class Cadence:
    """A usual step, in calendar months or else in seconds."""

    seconds: float
    months: int = 0
    origin: float = 0.0
    """The second at which the week's first slot begins."""
    open_slots: Array | None = None
    """The steps of a week that ever have a row, if some never do, as on weekends or at night."""

    @classmethod
    def of(cls, ordering: Ordering) -> "Cadence | None":
        if ordering.dates is None:
            return None
        seconds = _seconds(ordering.dates)
        steps = np.diff(seconds)[np.diff(ordering.series) == 0]
        if not len(steps := np.sort(steps[steps > 0])):
            return None
        step = float(steps[(len(steps) - 1) // 2])
        months = round(step / _DAY / _DAYS_A_MONTH)
        is_by_weeks = not (steps % _WEEK).any() and not step % (4 * _WEEK)
        is_monthly = abs(step / _DAY - months * _DAYS_A_MONTH) < 3 and not is_by_weeks
        if is_monthly and steps[-1] > _SHORTEST_MONTHLY_STEP:
            return cls(step, months)
        if step >= _DAY - _HOUR and abs(step - round(step / _DAY) * _DAY) <= _HOUR:
            step = round(step / _DAY) * _DAY  # a change of the clocks
        origin = float(seconds.min())
        return cls(step, 0, origin, _open_slots(seconds - origin, origin, step))

    def steps_between(self, dates: Array) -> Array:
        """How many steps lie between each date and the next."""
        if self.months:
            return np.asarray(np.rint(np.diff(dates) / _DAYS_A_MONTH / self.months))
        seconds = _seconds(dates)
        if self.open_slots is None:
            steps = np.rint(np.diff(seconds) / self.seconds)
        else:
            steps = np.diff(self._ticks(seconds, self.open_slots))
        is_an_hour_more = np.diff(seconds) == self.seconds + _HOUR
        return np.where(is_an_hour_more & _may_change_clocks(seconds[1:]), 1, steps)

    def after(self, dates: Array, count: int) -> Array:
        """The dates that follow those of one series."""
        ahead, seconds = np.arange(1, count + 1), _seconds(dates)
        if self.months:
            days, time_of_day = np.divmod(seconds, _DAY)
            months = _months(days)
            later = months[-1] + self.months * ahead
            day = (days - _first_days(months)).max()
            if (days + 1 == _first_days(months + 1)).all():
                day = np.inf  # each is the last of its month
            days = np.minimum(_first_days(later) + day, _first_days(later + 1) - 1)
            return np.asarray(days + time_of_day[-1] / _DAY)
        if (slots := self.open_slots) is not None:
            weeks, places = np.divmod(self._ticks(seconds[-1:], slots) + ahead, len(slots))
            last = np.rint((seconds[-1] - self.origin) / self.seconds)
            ahead = weeks * (_WEEK // self.seconds) + slots[places] - last
        return np.asarray((seconds[-1] + ahead * self.seconds) / _DAY)

    @property
    def text(self) -> str:
        if self.months:
            years, months = divmod(self.months, 12)
            return counted(self.months, "month") if months else counted(years, "year")
        for unit, size in (("week", _WEEK), ("day", _DAY), ("hour", _HOUR), ("minute", 60)):
            if not self.seconds % size:
                return counted(int(self.seconds // size), unit)
        return f"{self.seconds:g} s"

    def _ticks(self, seconds: Array, slots: Array) -> Array:
        """The open slots up to each moment."""
        steps = np.rint((seconds - self.origin) / self.seconds).astype(np.int64)
        weeks, places = np.divmod(steps, int(_WEEK // self.seconds))
        return np.asarray(weeks * len(slots) + np.searchsorted(slots, places))


def calendar_parts(time: Column) -> list[Array]:
    """Each date's hour and weekday as it was written, and over enough years its month."""
    seconds = _seconds(time.values + (0 if time.utc_offsets is None else time.utc_offsets))
    parts = seconds % _DAY // _HOUR, _weekdays(seconds), _months(seconds // _DAY) % 12
    has_seasons = np.ptp(time.values) >= _FEWEST_YEARS * 12 * _DAYS_A_MONTH
    return [part.astype(np.int64) for part in parts[: None if has_seasons else -1]]


def without_rare_seasons(encoder: Encoder, time: Column | None) -> Encoder:
    """A series' encoder, with no season or month if its dates span too few years.

    A month that training meets once only tells the model which rows to learn by heart.
    """
    if not isinstance(encoder, DateEncoder) or time is None or encoder.name != time.name:
        return encoder
    known = time.values[~time.is_missing]
    if len(known) and np.ptp(known) >= _FEWEST_YEARS * 12 * _DAYS_A_MONTH:
        return encoder
    parts = tuple(part for part in encoder.parts if part not in ("season", "month"))
    shorter = replace(encoder, parts=parts, unused=())  # those two come last
    return replace(shorter, unused=tuple(p for p in encoder.unused if p < shorter.width))


def order_notes(table: Table, time: Column | None, ordering: Ordering) -> list[str]:
    """Signs that the rows of a series are not evenly spaced, or not in order."""
    if time is None or ordering.dates is None:
        return [
            f"Column {column.name!r:.80} falls from row to row, but a series is read from the top. "
            "If the newest rows come first, reverse them."
            for column in table.columns[:1]
            if column.is_number and _falls(column.values[ordering.rows], ordering)
        ]
    if not time.is_date:
        return []
    dates, is_dated, notes = ordering.dates, ~time.is_missing[ordering.rows], []
    is_pair = (np.diff(ordering.series) == 0) & (np.diff(ordering.parts) == 0) & is_dated[1:]
    is_repeat = is_pair & is_dated[:-1] & (np.diff(dates) == 0)
    cadence = Cadence.of(ordering)
    if cadence is not None and cadence.seconds <= _HOUR:
        is_repeat &= ~_may_change_clocks(_seconds(dates[1:]))
    if repeats := int(is_repeat.sum()):
        notes.append(
            f"{repeats:,} dates in {time.name!r:.80} repeat"
            + (" within one series." if ordering.labels else ".")
            + " If they belong to several series, name the column that tells them apart as the "
            "series id."
        )
    if cadence is None:
        return notes
    # An undated row fills a step.
    dated = np.flatnonzero(is_dated)
    lacking = cadence.steps_between(dates[dated]) - np.diff(dated)
    is_pair = is_pair[dated[1:] - 1] & (ordering.firsts[dated[1:]] <= dated[:-1])
    lacking[~is_pair] = 0
    advice = "Windows go by rows, as if those were evenly spaced."
    if (lacking > 0).sum() > (1 - _LEAST_REGULAR) * is_pair.sum() or _is_uneven(dates, cadence):
        notes.append(f"The dates in {time.name!r:.80} are unevenly spaced, with gaps. {advice}")
    elif gaps := int((lacking > 0).sum()):
        widest = int(lacking.argmax())
        before, after = dated[widest : widest + 2]
        where = f" in {ordering.named(dated[[widest]])}" if ordering.labels else ""
        notes.append(
            f"The dates in {time.name!r:.80} have {counted(gaps, 'gap')}, with "
            f"{counted(int(lacking.clip(0).sum()), 'row')} missing at steps of {cadence.text}. "
            f"{'The longest' if gaps > 1 else 'It'} is between {date_text(dates[before])} and "
            f"{date_text(dates[after])}{where}. {advice}"
        )
    return notes


def _falls(values: Array, ordering: Ordering) -> bool:
    steps = np.diff(values)[np.diff(ordering.series) == 0]
    return bool(len(steps) and (steps < 0).all())


def _is_uneven(dates: Array, cadence: Cadence) -> bool:
    steps = np.diff(_seconds(dates))
    is_usual = np.abs(steps[steps > 0] / cadence.seconds - 1) < 0.25
    return bool(is_usual.mean() < _LEAST_REGULAR and cadence.open_slots is None)


def _open_slots(elapsed: Array, origin: float, step: float) -> Array | None:
    if _WEEK % step or not _SHORTEST_WEEKLY_STEP <= step <= _DAY:
        return None
    period = int(_WEEK // step)
    slots = np.unique(np.rint(elapsed / step).astype(np.int64) % period)
    if elapsed.max() >= 3 * _WEEK:
        return slots if len(slots) < period else None
    # So few weeks prove no pattern but the usual one.
    weekdays = _weekdays(origin + step * np.arange(period))
    working = np.flatnonzero(weekdays < _SATURDAY)
    skips_weekend = (weekdays[: int(elapsed.max() // step) + 1] >= _SATURDAY).any()
    return working if skips_weekend and np.isin(slots, working).all() else None


def _may_change_clocks(seconds: Array) -> Array:
    """Whether each is early on a Sunday in spring or autumn."""
    is_night = (_weekdays(seconds) == _SUNDAY) & (seconds % _DAY <= _LAST_CLOCK_HOUR * _HOUR)
    return np.asarray(is_night & np.isin(_months(seconds // _DAY) % 12 + 1, _CLOCK_MONTHS))


def _seconds(dates: Array) -> Array:
    return np.round(dates * _DAY, 3)


def _weekdays(seconds: Array) -> Array:
    """From 0 for Monday. 1970 began on a Thursday."""
    return np.asarray((seconds // _DAY + _THURSDAY) % 7)


def _months(days: Array) -> Array:
    return days.astype(np.int64).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def _first_days(months: Array) -> Array:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
