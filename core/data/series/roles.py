"""Proposes a series' window, the column that tells several apart, and those known ahead."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed
from gradloom.core.data.identifiers import words_of
from gradloom.core.data.series.cadence import calendar_parts
from gradloom.core.data.series.clock import full_time, times_of_day
from gradloom.core.data.series.ordering import Ordering, series_column
from gradloom.core.data.splits.holdouts import group_effect
from gradloom.core.data.table import Column, Table, as_labels
from gradloom.core.document.sources import ColumnUse, FileData, Role

_DEFAULT_WINDOW = 24
_MOST_SERIES_AS_FEATURE = 50
_FEWEST_ROWS_A_SERIES = 4
# Of the rows, whose date may still repeat within their series: a slip, or a change of the clocks.
_STRAY_REPEATS = 0.01
_FEWEST_REPEATS = 0.05
_MOST_PLANNED_VALUES = 31
_NEGLIGIBLE_CHANCE = 1e-3
_RARE_ZEROS = 0.1
# As for a drift: noise passes both in about one table of a thousand.
_LEAST_SHARE, _LEAST_DEVIATIONS = 0.02, 5

_PLAN = re.compile(
    r"\b((on)?promo\w*|\w*holidays?|discount\w*|campaigns?|coupons?|markdowns?|offers?|deals?"
    r"|on sale|advert\w*|ads?|events?|festivals?|vacations?|christmas|easter|payday|open|closed"
    r"|week ?(end|day)|work(ing)? ?day|business ?day|day ?of ?(week|month)|dow|hour|hr|month|mnth"
    r"|quarter|season|is sale|sale (day|flag|period|week)|specials?|featured|marketing)\b"
)
_SURE_PLAN = re.compile(r"\b(planned|scheduled|budgeted)\b")
_PRICE = re.compile(r"\b(prices?|discount\w*|tariff)\b")
_PROMOTION = re.compile(r"\b((on)?promo\w*|on (sale|offer)|coupons?|markdowns?)\b")
_SOLD = re.compile(r"\b(sales|sold|units|quantity|qty|orders)\b")
_OUTCOME = re.compile(r"\b(sales|sold|revenue|actual|clicks|views|visits|visitors|customers)\b")
_MEASURED = re.compile(
    r"\b(sales|sold|units|revenue|orders|total|count|number|num|n|avg|average|mean|max|min|peak"
    r"|actual|paid|used|redeemed|clicks|views|visits|visitors|customers|tickets|per|closing|close"
    r"|spot|market|competitor|unplanned|unscheduled|adverse|failure|fault|error|alarm|rain|storm"
    r"|weather|door|window|valve)\b"
)


def default_window(rows: int, horizon: int = 0) -> int:
    """For a series of so many rows. It looks twice as far back as ahead, if there is room."""
    return max(min(_DEFAULT_WINDOW, rows // 8), min(2 * horizon, rows // 4), 1)


def with_series_id(table: Table, source: FileData) -> FileData:
    """A source that the user has made a series, with its series id settled and a window."""
    if not source.is_series:
        return source
    source = with_clock(table, source)
    name = source.series_id
    if name is None:
        name = _explaining_column(table, source, time_of(table, source))
    columns, rows = source.columns, table.rows
    if name:
        column = series_column(table, name)
        name, rows = column.name, int(np.median(np.bincount(column.values)))
        if len(column.labels) == table.rows > 1 and table.find(name) not in _targets(table, source):
            raise DataError(
                f"Column {name!r:.80} has another value in every row, so it names no series. A "
                "series id is the same in all rows of a series, as a store's name is."
            )
        if all(table.find(use.name) is not table.find(name) for use in columns):
            is_telling = 1 < len(column.labels) <= _MOST_SERIES_AS_FEATURE
            role: Role = "feature" if is_telling else "ignore"
            columns += (ColumnUse(name, role),)
    window = source.window or default_window(rows, source.horizon)
    return replace(source, columns=columns, series_id=name, window=window)


def with_clock(table: Table, source: FileData) -> FileData:
    """A series' source, with the column that tells the rows of one day apart, if there is one."""
    taken = [*_targets(table, source), table.find(source.series_id or "")]
    clocks = [c for c in table.columns if c not in taken and times_of_day(c) is not None]
    dates = [column for column in table.columns if column.is_date]
    time = next((column for column in dates if column not in clocks), None)
    if time is None or not clocks:
        return replace(source, clock=None)
    if dates[0] in clocks:  # by itself it would put the rows out of order
        return replace(source, clock=dates[0].name)
    others = replace(table, columns=[c for c in table.columns if c not in clocks])
    name = source.series_id or _explaining_column(others, source, time)
    series = series_column(table, name).values if name else np.zeros(table.rows)

    def repeats(clock: Column | None) -> int:
        moments = full_time(table, time.name, clock.name if clock else None) or time
        keys = series + 1j * moments.values
        keys = keys[~moments.is_missing]
        return len(keys) - len(np.unique(keys))

    before, best = repeats(None), min(clocks, key=repeats)
    helps = before - repeats(best) > _FEWEST_REPEATS * table.rows
    return replace(source, clock=best.name if helps and time.date_form == "day" else None)


def time_of(table: Table, source: FileData) -> Column | None:
    """The moments that put a series in order."""
    names = (c.name for c in table.columns if c.is_date and c.name != source.clock)
    return full_time(table, next(names, None), source.clock)


def with_known_ahead(table: Table, source: FileData) -> FileData:
    """A source whose roles are settled, with the features that are known ahead."""
    if not source.window:
        return source
    name = source.series_id or ""
    uses = tuple(replace(u, kind="category") if u.name == name else u for u in source.columns)
    time = replace(source, columns=uses).time
    if source.known_ahead is None:
        known = _proposed_ahead(table, source, time)
    else:
        known = [column.name for column in table.require(source.known_ahead)]
        if targets := [name for name in known if name in source.named("target")]:
            raise DataError(f"{listed(targets)} is the target, so it cannot be known ahead.")
    features = source.named("feature")
    ahead = tuple(n for n in features if n in (*known, time, source.clock) and n != name)
    return replace(source, columns=uses, series_id=name, known_ahead=ahead)


def follows_calendar(
    table: Table, time: Column, targets: Sequence[Column], series_id: str | None
) -> bool:
    """Whether a target's steps depend on the hour, the weekday or the month.

    Its level would not tell, since one that wanders is high in some months by chance.
    """
    if time.is_missing.any() or time.has_doubtful_order:
        return False
    ordering = Ordering.of(table, time, series_column(table, series_id) if series_id else None)
    _, firsts, moments = np.unique(ordering.moments, return_index=True, return_inverse=True)
    parts = calendar_parts(time.take(ordering.rows[firsts]))
    for target in (target for target in targets if target.values.ndim == 1):
        values = np.where(target.is_missing, np.nan, target.values)[ordering.rows]
        outcome = values.astype(np.float64) if target.has_labels else np.full(len(values), np.nan)
        for span in ordering.spans * (not target.has_labels):
            steps = np.diff(values[span])
            known = np.sort(steps[np.isfinite(steps)])  # ranks put all series on one scale
            ranks = known.searchsorted(steps) / max(len(known), 1)
            outcome[span][1:] = np.where(np.isfinite(steps), ranks, np.nan)
        # Series move together, so those of one date count as one case.
        is_known = np.isfinite(outcome)
        counts = np.bincount(moments, is_known)
        outcome = np.bincount(moments, np.nan_to_num(outcome)) / np.where(counts, counts, np.nan)
        effects = (group_effect(part, outcome) for part in parts)
        if any(e.share > _LEAST_SHARE and e.deviations > _LEAST_DEVIATIONS for e in effects):
            return True
    return False


def _targets(table: Table, source: FileData) -> list[Column]:
    return table.require(source.named("target"))


def _explaining_column(table: Table, source: FileData, time: Column | None) -> str:
    """The column with the fewest values, within each of which the dates no longer repeat."""
    if time is None:
        return ""
    is_dated = ~time.is_missing
    dates, days = np.unique(time.values[is_dated], return_inverse=True)
    repeats = len(days) - len(dates)
    if repeats <= _FEWEST_REPEATS * len(days):
        return ""
    found: list[tuple[int, int, bool, int, str]] = []
    for column in table.columns:
        is_whole = column.is_number and not np.mod(column.values, 1).any()
        if not (column.has_labels or is_whole) or column.is_missing.any():
            continue
        names, series = np.unique(column.values[is_dated], return_inverse=True)
        left = len(days) - len(np.unique(series * len(dates) + days))
        # A measurement with many values would tell the rows of a date apart too.
        most = min(len(days) // _FEWEST_ROWS_A_SERIES, 2 * int(np.bincount(days).max()))
        is_target = column in _targets(table, source)
        if left <= _STRAY_REPEATS * len(days) and len(names) <= most and not is_target:
            found.append((left, len(names), column.is_number, len(found), column.name))
    return min(found)[-1] if found else ""


def _proposed_ahead(table: Table, source: FileData, time: str | None) -> list[str]:
    features, targets = (table.require(source.named(role)) for role in ("feature", "target"))
    if not targets:
        return []
    names = series_column(table, source.series_id) if source.series_id else None
    ordering = Ordering.of(table, full_time(table, time, source.clock), names)
    is_blank = np.all([target.is_missing[ordering.rows] for target in targets], axis=0)
    future = _future_rows(is_blank, ordering, max(source.horizon, 1))
    sells = any(_SOLD.search(words_of(target.name)) for target in targets)
    sells |= any(_PROMOTION.search(words_of(column.name)) for column in features)
    return [
        column.name
        for column in features
        if _is_filled_ahead(column, future) or _looks_planned(column, ordering, sells)
    ]


def _future_rows(is_blank: Array, ordering: Ordering, steps: int) -> Array:
    """The rows that a forecast would be for, if the file plainly ends with them."""
    future, trailing = [], 0
    for span in ordering.spans:
        blanks = int(is_blank[span][::-1].argmin())
        trailing += blanks
        if blanks >= steps:
            future.append(ordering.rows[span.stop - blanks :][:steps])
    # A target that is often missing may be so at the end too, or in a few of many series.
    is_chance = ((is_blank.sum() - trailing) / len(is_blank)) ** trailing > _NEGLIGIBLE_CHANCE
    if is_chance or 2 * len(future) <= len(ordering.spans):
        return ordering.rows[:0]
    return np.concatenate(future)


def _is_filled_ahead(column: Column, future: Array) -> bool:
    if not len(future) or column.is_missing[future].any() or _OUTCOME.search(words_of(column.name)):
        return False
    is_zero = column.values == 0
    is_placeholder = column.is_number and is_zero[future].all() and is_zero.mean() < _RARE_ZEROS
    return not is_placeholder


def _looks_planned(column: Column, ordering: Ordering, sells: bool) -> bool:
    """By its name and its values. A yes or no alone could as well be a measurement."""
    name = words_of(column.name)
    if not (column.has_labels or column.is_number):
        return False
    if _SURE_PLAN.search(name):
        return True
    if _MEASURED.search(name):
        return False
    is_price = bool(_PRICE.search(name))
    if is_price and sells:  # the seller sets it
        return True
    if not (is_price or _PLAN.search(name)):
        return False
    values = as_labels(column).values[ordering.rows]
    is_held = np.mean(values[1:] == values[:-1]) > 0.75
    count = len(np.unique(values))
    return bool(is_held or count <= min(_MOST_PLANNED_VALUES, len(values) // 4))
