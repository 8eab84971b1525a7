"""Proposes how to hold rows out: by groups where an identifier repeats, by time where it drifts."""

import math
import re
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data.identifiers import FEWEST_GROUPS, counts_rows, identifiers_of
from gradloom.core.data.splits.groups import value_groups
from gradloom.core.data.table import Column, Table, as_labels, name_key
from gradloom.core.document.sources import FileData

FEWEST_DATES = 5

_BIRTH = re.compile(r"birth|born|\bdob\b", re.IGNORECASE)
_TIME_NAME = re.compile(r"date|time|\b(day|ts|epoch)\b")
# Dates written as numbers: a spreadsheet's days, YYYYMM, YYYYMMDD, and Unix seconds or finer.
_NUMBERED_DATES = (2e4, 6e4), (190001, 210012), (19000101, 21001231), (1e8, 5e18)
_FEWEST_DATED_ROWS = 30
_ROWS_A_SHORT_PERIOD = 10
# Noise passes both in about one table of a thousand.
_LEAST_SHARE, _LEAST_DEVIATIONS = 0.02, 5


class Effect(NamedTuple):
    """A one-way analysis of variance."""

    share: float
    """The share of the target's variance that the groups explain, beyond what chance would."""
    deviations: float
    """How far the F statistic lies above chance."""


def candidate_columns(source: FileData) -> list[str]:
    """The listed columns that the source's holdout uses, or that a proposal may."""
    holdout = source.holdout
    names = [name for name in (holdout.group, holdout.drifts_with) if name]
    if holdout.ordered is None:
        names += [name for name, kind in source.kinds.items() if kind == "date"]
        names += _named_as_times(source)
    if holdout.group is None:
        names += identifiers_of(source)
    return names


def _named_as_times(source: FileData) -> list[str]:
    """Number columns that may hold dates. A year counts only beside a month, unlike a car's."""
    keys = {name_key(name): name for name, kind in source.kinds.items() if kind == "number"}
    has_months = not {"month", "quarter", "week"}.isdisjoint(map(name_key, source.kinds))
    names = [
        n for key, n in keys.items() if _TIME_NAME.search(key) or (key == "year" and has_months)
    ]
    return [name for name in names if name not in source.named("target")]


def _holds_times(column: Column) -> bool:
    if not column.is_number or column.is_missing.all():
        return column.is_date
    key, low, high = name_key(column.name), np.nanmin(column.values), np.nanmax(column.values)
    is_in_range = any(first <= low and high <= last for first, last in _NUMBERED_DATES)
    return key == "year" or bool(_TIME_NAME.search(key) and is_in_range)


def propose_holdout(table: Table, source: FileData) -> FileData:
    """Settles what the source leaves open. Its roles and task must be known."""
    holdout = source.holdout
    if holdout.ordered is not None and holdout.group is not None:
        return source
    is_given = holdout.validation_path is not None or "validation" in table.parts
    is_open = not source.window and (not is_given or holdout.test > 0)
    columns = [c for name in candidate_columns(source) if is_open and (c := table.find(name))]
    targets = [c for name in source.named("target") if (c := table.find(name)) is not None]
    outcomes = [_outcome(c, source.predicts_classes) for c in targets if c.values.ndim == 1]
    group, group_share = holdout.group or "", math.inf
    if holdout.group is None and not holdout.ordered:
        identifiers = [column for column in columns if column.name in identifiers_of(source)]
        group_share, group = _best_group(identifiers, outcomes)
    if holdout.ordered is None and not holdout.group:
        drift, time = _strongest_drift(columns, outcomes)
        holdout = replace(holdout, ordered=bool(time or source.window), drifts_with=time)
        # Stores that each have rows on every day cannot stay whole in a split by time.
        group = "" if time and drift > group_share else group
    return replace(source, holdout=replace(holdout, ordered=bool(holdout.ordered), group=group))


def require_usable_group(table: Table, source: FileData) -> None:
    if not (name := source.holdout.group):
        return
    (column,) = table.require([name])
    if source.window:
        raise DataError("A series holds out its last rows, so it cannot be split by groups.")
    if column.values.ndim > 1 or name_key(name) in map(name_key, source.named("target")):
        raise DataError(f"Column {column.name!r:.80} cannot group the rows. Choose an identifier.")
    if value_groups(column).max() == 0:
        raise DataError(f"Column {column.name!r:.80} has one value, so no group can be held out.")


def _best_group(columns: list[Column], outcomes: list[Array]) -> tuple[float, str]:
    """The repeating identifier that explains most of the target, after its share."""
    found = []
    for column in columns:
        if not column.is_date and column.values.ndim == 1:
            groups = value_groups(column)
            if FEWEST_GROUPS <= groups.max() + 1 < len(groups):
                effect = max((group_effect(groups, x) for x in outcomes), default=Effect(0, 0))
                # A count that starts over may number subjects in each wave, or only the rows.
                is_count = column.kind == "number" and counts_rows(
                    column.values[~column.is_missing]
                )
                if is_count and effect.deviations < _LEAST_DEVIATIONS:
                    continue
                repeats = 1 - (groups.max() + 1) / len(groups)
                found.append((repeats * max(effect.share, _LEAST_SHARE), effect.share, column.name))
    return max(found, key=lambda entry: entry[0])[1:] if found else (0.0, "")


def _strongest_drift(columns: list[Column], outcomes: list[Array]) -> tuple[float, str | None]:
    """The date column that explains most of a drifting target, after its share."""
    best: tuple[float, str | None] = 0.0, None
    for column in columns:
        if not _holds_times(column) or _BIRTH.search(name_key(column.name)):
            continue
        is_dated = ~column.is_missing
        dates, places, counts = np.unique(
            column.values[is_dated], return_inverse=True, return_counts=True
        )
        rows = len(places)
        if len(dates) < FEWEST_DATES or rows < _FEWEST_DATED_ROWS or 0 <= dates[0] <= dates[-1] < 1:
            continue  # the last are times of day
        earlier_rows = (np.cumsum(counts) - counts)[places]
        # A slow drift counts however slight it is; quicker swings only if they dominate.
        limits = [(3, _LEAST_SHARE), (10, 0.35), (rows // _ROWS_A_SHORT_PERIOD, 0.6)]
        effects = [
            (group_effect(earlier_rows * periods // rows, outcome[is_dated]), least)
            for periods, least in limits
            for outcome in outcomes
        ]
        if any(e.share > least and e.deviations > _LEAST_DEVIATIONS for e, least in effects):
            best = max(best, (max(e.share for e, _ in effects), column.name), key=itemgetter(0))
    return best


def _outcome(target: Column, is_class: bool) -> Array:
    """Classes as integers, with -1 for none; or numbers as ranks, which outliers cannot sway."""
    if is_class or target.labels:
        return as_labels(target).values
    _, places, counts = np.unique(target.values, return_inverse=True, return_counts=True)
    return np.where(target.is_missing, np.nan, (np.cumsum(counts) - counts / 2)[places])


def group_effect(groups: Array, outcome: Array) -> Effect:
    is_class = outcome.dtype.kind == "i"
    is_known = outcome >= 0
    groups, outcome = groups[is_known], outcome[is_known]
    sizes = np.bincount(groups)
    rows, count = len(groups), np.count_nonzero(sizes)
    if not 1 < count < rows:
        return Effect(0, 0)
    if is_class:  # the sums of squares of one-hot columns
        cells, filled = np.unique(outcome * np.int64(len(sizes)) + groups, return_counts=True)
        within = rows - np.sum(filled**2 / sizes[cells % len(sizes)])
        total = rows - np.sum(np.bincount(outcome) ** 2) / rows
    else:
        means = np.bincount(groups, outcome) / np.maximum(sizes, 1)
        within, total = np.sum((outcome - means[groups]) ** 2), rows * outcome.var()
    if total <= 0:
        return Effect(0, 0)
    noise = max(within / (rows - count), 1e-12 * total)
    f_statistic = (total - within) / (count - 1) / noise
    spread = math.sqrt(2 / (count - 1) + 2 / (rows - count))
    return Effect(1 - noise / (total / (rows - 1)), (f_statistic - 1) / spread)
