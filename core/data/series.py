"""Turns the rows of a series into windows, each of which predicts the row after it."""

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import require_memory
from gradloom.core.data.table import Column, Table

_LONGEST_SEASON = 1000
_SEASON_ROWS = 20_000
_SEASON_SLACK = 1.15
"""A multiple of a season fits about as well, so the shortest within this factor is taken."""
# A level wanders if the means of its quarters differ by this share of its deviation; or by the
# smaller share, if it also moves in small steps.
_UNEVEN, _SOMEWHAT_UNEVEN, _SMALL_STEP = 0.5, 0.15, 0.7
_SEGMENTS = 4


def time_order(time: Column | None, rows: int) -> Array:
    """The rows from earliest to latest. One without a date stays after the row before it."""
    if time is None or (is_missing := time.is_missing).all():
        return np.arange(rows)
    dated = np.flatnonzero(~is_missing)
    nearest = np.maximum.accumulate(np.where(is_missing, dated[0], np.arange(rows)))
    return np.argsort(time.values[nearest], kind="stable")


def order_warnings(table: Table, dates: Column | None) -> list[str]:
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
        if column.is_number and (np.diff(column.values) < 0).all()
    ]


def require_window(rows: int, window: int) -> None:
    if rows <= window:
        raise DataError(
            f"A window of {window:,} needs at least {window + 1:,} rows, but there are {rows:,}."
        )


def windows(encoded: Array, ends: Array, window: int) -> Array:
    """The rows just before each end, as (len(ends), window, width)."""
    flat = encoded.reshape(len(encoded), -1)
    require_memory(len(ends) * window * (flat[0].nbytes + 8), f"A window of {window:,} rows")
    return np.asarray(flat[ends[:, None] + np.arange(-window, 0)])


def naive_forecasts(
    targets: Array, is_known: Array, ends: Array, training: Array
) -> dict[str, Array]:
    """For each example, the last known target, and that of a season ago if there is a season.

    `targets` has every row in order of time, and `ends` the places of the examples.
    """
    first = int(is_known.argmax())
    filled = targets[np.maximum.accumulate(np.where(is_known, np.arange(len(targets)), first))]
    lags = {"the last value": 1}
    if season := _season(filled[: ends[training[-1]] + 1][-_SEASON_ROWS:]):
        lags[f"the value {season:,} rows earlier"] = season
    return {name: filled[np.maximum(ends - lag, 0)] for name, lag in lags.items()}


def _season(targets: Array) -> int | None:
    """The lag at which repeating an earlier value works best, if it beats those beside it."""

    def error(lag: int) -> float:
        later, earlier = targets[lag:], targets[:-lag]
        return float(
            np.mean(later != earlier if targets.dtype.kind == "i" else (later - earlier) ** 2)
        )

    errors = np.array([error(lag) for lag in range(1, min(len(targets) // 2, _LONGEST_SEASON) + 2)])
    dips = np.flatnonzero((errors[1:-1] < errors[:-2]) & (errors[1:-1] <= errors[2:])) + 1
    if not len(dips):
        return None
    return int(dips[errors[dips] <= _SEASON_SLACK * errors[dips].min()][0]) + 1


def wandering_steps(windows: Array, training: Array) -> tuple[float, ...]:
    """For each feature, the root mean square of its steps if its level wanders, and else 0."""
    rows = windows[training, -1].astype(np.float64)
    if len(rows) < 2 * _SEGMENTS:
        return (0.0,) * int(rows.shape[1])
    steps, deviations = np.sqrt(np.mean(np.diff(rows, axis=0) ** 2, axis=0)), rows.std(axis=0)
    levels = np.std([part.mean(axis=0) for part in np.array_split(rows, _SEGMENTS)], axis=0)
    wanders = (
        levels > np.where(steps < _SMALL_STEP * deviations, _SOMEWHAT_UNEVEN, _UNEVEN) * deviations
    )
    return tuple(map(float, np.where(wanders, steps, 0)))
